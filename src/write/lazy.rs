//! Values that stay in their file until they are saved to another.

use std::convert::Infallible;
use std::ops::Range;

use super::{Elements, LazyArray, Savable};
use crate::{
    ArrayView, Cell, ElementType, HostArray, Info, InfoKind, LoadOptions, MatFile, Result, Scalar,
    Selection, Struct, Value, Variables, Version, element_count, recurse,
};

/// An array of any kind that a thread can be given.
pub type AnySavable = Box<dyn Savable + Send + Sync>;

/// A value of this many bytes is loaded whole.
const SMALL: usize = 16 << 20;
/// In a container that is larger than that, an array of this many is.
const SMALL_CHILD: usize = 16 << 10;

impl MatFile {
    /// A value to save in bounded memory: its large arrays are read only then, a slab at a time.
    ///
    /// All else is loaded now, as is the whole of a v6 or v7 container, which has under 2 GiB.
    /// `options`, which must select nothing, say how.
    pub fn lazy(
        &self,
        selection: impl Into<Selection>,
        options: &LoadOptions,
    ) -> Result<Value<AnySavable>> {
        let Selection { path, cast } = selection.into();
        let path = crate::select::pattern::resolve(self.catalog(), &path)?.into_owned();
        let is_hdf5 = self.version() == Version::V73;
        let info = self.info(&path, if is_hdf5 { usize::MAX } else { 0 })?;
        let reader = Reader { file: self.clone(), options: options.clone(), cast };
        let is_array = matches!(info.kind, InfoKind::Array(_));
        if info.described_bytes() <= SMALL || !(is_array || is_hdf5 && !self.is_slice(&path)) {
            return Ok(boxed(reader.load([path.clone()])?.take(&path)?));
        }
        let mut small = Vec::new();
        list_small(&path, &info, &mut small);
        // A load tests each child of a variable against every path into it.
        let loads = small.chunks(1024).map(|paths| reader.load(paths.iter().cloned()));
        let loaded = loads.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        reader.assemble(&path, &info, &mut loaded.collect())
    }
}

/// Whether it is a container that is taken apart. One with `[]` that the listing left out is not.
fn is_opened(info: &Info) -> bool {
    let per_element = match &info.kind {
        InfoKind::Cell => 1,
        InfoKind::Struct { fields } if info.class == "struct" => fields.len(),
        _ => return false,
    };
    let count = element_count(&info.shape).and_then(|count| count.checked_mul(per_element));
    let is_dense = count.is_some_and(|count| count <= 2 * info.children.len() + 4096);
    is_dense && info.described_bytes() > SMALL_CHILD
}

fn is_lazy(info: &Info) -> bool {
    matches!(info.kind, InfoKind::Array(_)) && info.described_bytes() > SMALL_CHILD
}

fn list_small(path: &str, info: &Info, paths: &mut Vec<String>) {
    if is_opened(info) {
        for (step, child) in &info.children {
            recurse(|| list_small(&format!("{path}{step}"), child, paths));
        }
    } else if !is_lazy(info) {
        paths.push(path.to_owned());
    }
}

fn boxed(value: Value<HostArray>) -> Value<AnySavable> {
    let Ok(value) = value.try_map::<AnySavable, Infallible>(&mut |array| Ok(Box::new(array)));
    value
}

#[derive(Clone)]
struct Reader {
    file: MatFile,
    options: LoadOptions,
    cast: Option<Scalar>,
}

impl Reader {
    fn load(&self, paths: impl IntoIterator<Item = String>) -> Result<Variables<HostArray>> {
        let selections = paths.into_iter().map(|path| Selection { path, cast: self.cast });
        self.file.load_host(&selections.fold(self.options.clone(), LoadOptions::select))
    }

    fn assemble(
        &self,
        path: &str,
        info: &Info,
        small: &mut Variables<HostArray>,
    ) -> Result<Value<AnySavable>> {
        if let (InfoKind::Array(element), true) = (&info.kind, is_lazy(info)) {
            // A v7 stream is one block: a slab costs all that comes before it.
            let block =
                info.chunk_shape.clone().or_else(|| info.compressed.then(|| info.shape.clone()));
            return Ok(Value::Array(Box::new(Stored {
                reader: self.clone(),
                path: path.to_owned(),
                element: element.cast(self.cast)?,
                shape: info.shape.clone(),
                block,
            })));
        }
        if !is_opened(info) {
            return small.take(path).map(boxed);
        }
        let mut child = |(step, child): &(String, Info)| {
            recurse(|| self.assemble(&format!("{path}{step}"), child, small))
        };
        if let InfoKind::Struct { fields } = &info.kind {
            let values = info.children.iter().map(child).collect::<Result<Vec<_>>>()?;
            return Struct::new(&info.shape, fields, values).map(Value::Struct);
        }
        let mut listed = info.children.iter().peekable();
        let cells = (1..=element_count(&info.shape).unwrap_or(0)).map(|number| {
            match listed.next_if(|(step, _)| *step == format!("{{{number}}}")) {
                Some(found) => child(found),
                None => {
                    Ok(Value::Array(Box::new(ArrayView::from_slice::<f64>(&[], &[0, 0])?) as _))
                }
            }
        });
        Cell::new(&info.shape, cells.collect::<Result<Vec<_>>>()?).map(Value::Cell)
    }
}

/// A numeric array in a file.
struct Stored {
    reader: Reader,
    path: String,
    element: ElementType,
    shape: Vec<usize>,
    block: Option<Vec<usize>>,
}

impl Savable for Stored {
    fn elements(&self) -> Elements<'_> {
        Elements::Lazy(self)
    }
}

impl LazyArray for Stored {
    fn element(&self) -> ElementType {
        self.element
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn block_shape(&self) -> Option<&[usize]> {
        self.block.as_deref()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<Box<dyn Savable + '_>> {
        let ranges: Vec<_> =
            ranges.iter().map(|range| format!("{}:{}", range.start + 1, range.end)).collect();
        let path = format!("{}({})", self.path, ranges.join(","));
        Ok(Box::new(self.reader.load([path.clone()])?.take_array(&path)?))
    }
}
