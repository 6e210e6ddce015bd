//! v7.3: MATLAB's classes as HDF5 datasets, groups and attributes.
//!
//! The size of a deflated chunk is known only afterwards. So the caller first stores the chunks of
//! every array that [`Contents`] lists, and a [`Writer`] then adds all that describes them.

mod hdf5;

use std::{mem, vec};

use matgpu_core::{Dims, ElementType, Error, Result, Scalar, recurse};

use self::hdf5::{Attributes, Dataset, Link, SequenceHeap, datatype, write_group};
use super::{Array, Children, Item, Part, Sink, SparseMatrix};
use crate::Fields;

/// The most bytes in a chunk, as in MATLAB's own files.
pub const LARGEST_CHUNK: usize = 64 << 10;
/// The bytes that must be left free at the start of the file, for [`Writer::finish`].
pub const FRONT_LEN: u64 = hdf5::BASE + hdf5::SUPERBLOCK_LEN;

/// Where a chunk is in the file.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct StoredChunk {
    pub offset: u64,
    pub len: usize,
}

/// All the chunks of an array.
#[derive(Debug)]
pub struct Chunks {
    /// That of each, in MATLAB's order. Those at an edge are padded to it.
    pub shape: Dims,
    /// In column-major order.
    pub stored: Vec<StoredChunk>,
    /// Whether each is a zlib stream.
    pub is_deflated: bool,
}

/// Fails if HDF5 cannot describe an array of this many dimensions.
pub fn check_rank(rank: usize) -> Result<()> {
    match rank {
        ..=32 => Ok(()),
        _ => Err(Error::invalid(format!(
            "it has {rank} dimensions, and v7.3 holds 32; use format 7"
        ))),
    }
}

/// What must be stored before some variables can be described.
pub struct Contents<'a, D> {
    /// The arrays that are worth compressing, in the order in which they are described.
    pub large_arrays: Vec<&'a Array<D>>,
    fields: Vec<&'a Fields>,
}

impl<D> Default for Contents<'_, D> {
    fn default() -> Self {
        Self { large_arrays: Vec::new(), fields: Vec::new() }
    }
}

impl<'a, D> Contents<'a, D> {
    /// Adds the next variable, or fails if a v7.3 file cannot hold it.
    pub fn add(&mut self, item: &'a Item<D>) -> Result<()> {
        check_rank(item.shape().len())?;
        let arrays = match item {
            Item::Dense(array) | Item::Text { units: array, .. } => &[array][..],
            Item::Sparse(matrix) => &sparse_members(matrix).map(|(_, array)| array),
            Item::Container(children) => {
                self.fields.extend(&children.fields);
                return children.assigned.iter().try_for_each(|(index, child)| {
                    recurse(|| self.add(child))
                        .map_err(|error| error.within(&children.container().step(*index)))
                });
            }
        };
        self.large_arrays.extend(arrays.iter().filter(|array| is_large(array)));
        Ok(())
    }
}

fn is_large<D>(array: &Array<D>) -> bool {
    array.bytes() > Dataset::LARGEST_COMPACT
}

fn sparse_members<D>(matrix: &SparseMatrix<D>) -> [(&'static str, &Array<D>); 3] {
    [("data", &matrix.values), ("ir", &matrix.row_indices), ("jc", &matrix.column_starts)]
}

/// Describes variables one after another.
#[derive(Default)]
pub struct Writer {
    variables: Vec<Link>,
    /// The addresses of the members of `#refs#`. The first is the `[]` that all gaps share.
    referenced: Vec<u64>,
    field_names: SequenceHeap,
    chunks: vec::IntoIter<Chunks>,
}

impl Writer {
    /// Precedes the variables of `contents`. `chunks` are those of each large array, or else there
    /// are none, and the arrays are written uncompressed.
    pub fn begin<D>(
        &mut self,
        contents: &Contents<D>,
        chunks: Vec<Chunks>,
        sink: &mut impl Sink<D>,
    ) -> Result<()> {
        self.chunks = chunks.into_iter();
        self.field_names.add(contents.fields.iter().flat_map(|fields| fields.names()), sink)
    }

    /// Writes the next of the variables that were begun.
    pub fn variable<D>(
        &mut self,
        name: &str,
        item: &Item<D>,
        sink: &mut impl Sink<D>,
    ) -> Result<()> {
        let address = self.item(item, sink)?;
        self.variables.push((name.to_owned(), address));
        Ok(())
    }

    /// Writes a numeric variable whose chunks are stored.
    pub fn chunked_variable<D>(
        &mut self,
        name: &str,
        (element, shape): (ElementType, &[usize]),
        chunks: &Chunks,
        sink: &mut impl Sink<D>,
    ) -> Result<()> {
        let (attributes, datatype) = (numeric_class(element), &datatype::element(element));
        let dataset = Dataset { attributes, datatype, element_size: element.size(), shape };
        self.variables.push((name.to_owned(), dataset.write_chunked(sink, chunks)?));
        Ok(())
    }

    /// Ends the file, and gives its first [`FRONT_LEN`] bytes.
    pub fn finish<D>(&mut self, sink: &mut impl Sink<D>) -> Result<Vec<u8>> {
        let mut links = mem::take(&mut self.variables);
        if !self.referenced.is_empty() {
            let members = (0..).map(reference_name).zip(self.referenced.drain(..)).collect();
            let group = write_group(sink, members, Attributes::default())?;
            links.push(("#refs#".to_owned(), group.header));
        }
        let root = write_group(sink, links, Attributes::default())?;
        let mut front = super::header::file_header(true);
        front.resize(hdf5::BASE as usize, 0);
        front.extend(hdf5::superblock(&root, sink.position()));
        Ok(front)
    }

    fn item<D>(&mut self, item: &Item<D>, sink: &mut impl Sink<D>) -> Result<u64> {
        match item {
            Item::Dense(array) => self.array(array, numeric_class(array.element), sink),
            Item::Text { units, .. } if units.count() == 0 => {
                empty(&units.shape, class("char"), sink)
            }
            Item::Text { units, .. } => self.array(units, decoded_as(class("char"), 2), sink),
            Item::Sparse(matrix) => self.sparse(matrix, sink),
            Item::Container(children) => recurse(|| self.container(children, sink)),
        }
    }

    fn array<D>(
        &mut self,
        array: &Array<D>,
        attributes: Attributes,
        sink: &mut impl Sink<D>,
    ) -> Result<u64> {
        let Array { element, shape, .. } = array;
        if array.count() == 0 {
            return empty(shape, class(element.scalar.matlab_name()), sink);
        }
        let datatype = &datatype::element(*element);
        let dataset = Dataset { attributes, datatype, element_size: element.size(), shape };
        match is_large(array).then(|| self.chunks.next()).flatten() {
            Some(chunks) => dataset.write_chunked(sink, &chunks),
            None => dataset.write(sink, |sink| sink.elements(array, Part::Whole, element.scalar)),
        }
    }

    fn sparse<D>(&mut self, matrix: &SparseMatrix<D>, sink: &mut impl Sink<D>) -> Result<u64> {
        let mut links = Vec::new();
        for (name, array) in sparse_members(matrix).into_iter().filter(|(_, part)| part.count() > 0)
        {
            links.push((name.to_owned(), self.array(array, Attributes::default(), sink)?));
        }
        let (datatype, rows) = (datatype::number(Scalar::U64), matrix.shape[0].to_le_bytes());
        let attributes = numeric_class(matrix.values.element);
        Ok(write_group(sink, links, attributes.with("MATLAB_sparse", &datatype, &[], &rows))?
            .header)
    }

    fn container<D>(&mut self, children: &Children<D>, sink: &mut impl Sink<D>) -> Result<u64> {
        let shape = &children.shape;
        let attributes = match &children.fields {
            Some(fields) => self.struct_class(fields, sink)?,
            None => class("cell"),
        };
        if children.container().child_count() == 0 {
            return empty(shape, attributes, sink);
        }
        let is_single = children.fields.is_some() && shape.iter().all(|&extent| extent == 1);
        let addresses = children.iter().map(|child| match (child, is_single) {
            (Some(child), true) => self.item(child, sink),
            (None, true) => empty(&[0, 0], class("double"), sink),
            (Some(child), false) => self.item(child, sink).and_then(|at| self.refer_to(at, sink)),
            (None, false) => self.canonical_empty(sink),
        });
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        let Some(fields) = &children.fields else {
            return references(shape, addresses.iter(), attributes, sink);
        };
        let mut links = Vec::new();
        for (field, name) in fields.names().iter().enumerate() {
            let column = addresses[field..].iter().step_by(fields.names().len());
            let address = match is_single {
                true => addresses[field],
                false => references(shape, column, Attributes::default(), sink)?,
            };
            links.push((name.clone(), address));
        }
        Ok(write_group(sink, links, attributes)?.header)
    }

    fn struct_class<D>(
        &mut self,
        fields: &crate::Fields,
        sink: &mut impl Sink<D>,
    ) -> Result<Attributes> {
        /// From this many characters on, MATLAB keeps the names in a dataset.
        const LONG: usize = 4096;
        let (names, mut attributes) = (fields.names(), class(fields.class()));
        if fields.object_class().is_some() {
            let (datatype, old_style) = (datatype::number(Scalar::I32), 2_i32.to_le_bytes());
            attributes = attributes.with("MATLAB_object_decode", &datatype, &[], &old_style);
        }
        let shape = &[names.len()];
        let elements = self.field_names.elements(names);
        Ok(match names.iter().map(String::len).sum() {
            0 => attributes,
            1..LONG => attributes.with("MATLAB_fields", datatype::CHARACTERS, shape, &elements),
            _ => {
                let (datatype, none) = (datatype::CHARACTERS, Attributes::default());
                let dataset = Dataset { attributes: none, datatype, element_size: 16, shape };
                let address = dataset.write(sink, |sink| sink.bytes(&elements))?;
                let reference = self.refer_to(address, sink)?.to_le_bytes();
                attributes.with("MATLAB_fields", datatype::REFERENCE, &[], &reference)
            }
        })
    }

    /// Makes an object a member of `#refs#`.
    fn refer_to<D>(&mut self, address: u64, sink: &mut impl Sink<D>) -> Result<u64> {
        self.canonical_empty(sink)?;
        self.referenced.push(address);
        Ok(address)
    }

    fn canonical_empty<D>(&mut self, sink: &mut impl Sink<D>) -> Result<u64> {
        if self.referenced.is_empty() {
            self.referenced.push(empty(&[0, 0], class("canonical empty"), sink)?);
        }
        Ok(self.referenced[0])
    }
}

/// `a`, `b` and so on, with the lowest digit first.
fn reference_name(number: usize) -> String {
    let rests =
        std::iter::successors(Some(number), |rest| Some(rest / 26).filter(|&rest| rest > 0));
    rests.map(|rest| char::from(b'a' + (rest % 26) as u8)).collect()
}

fn class(name: &str) -> Attributes {
    Attributes::default().with("MATLAB_class", &datatype::string(name.len()), &[], name.as_bytes())
}

fn numeric_class(element: ElementType) -> Attributes {
    let attributes = class(element.scalar.matlab_name());
    if element.scalar == Scalar::Bool { decoded_as(attributes, 1) } else { attributes }
}

fn decoded_as(attributes: Attributes, code: i32) -> Attributes {
    attributes.with("MATLAB_int_decode", &datatype::number(Scalar::I32), &[], &code.to_le_bytes())
}

/// A value without elements is stored as its shape.
fn empty<D>(shape: &[usize], attributes: Attributes, sink: &mut impl Sink<D>) -> Result<u64> {
    let attributes = attributes.with("MATLAB_empty", &datatype::number(Scalar::U8), &[], &[1]);
    let datatype = &datatype::number(Scalar::U64);
    Dataset { attributes, datatype, element_size: 8, shape: &[shape.len()] }
        .write(sink, |sink| shape.iter().try_for_each(|extent| sink.bytes(&extent.to_le_bytes())))
}

fn references<'a, D>(
    shape: &[usize],
    mut addresses: impl Iterator<Item = &'a u64>,
    attributes: Attributes,
    sink: &mut impl Sink<D>,
) -> Result<u64> {
    Dataset { attributes, datatype: datatype::REFERENCE, element_size: 8, shape }
        .write(sink, |sink| addresses.try_for_each(|address| sink.bytes(&address.to_le_bytes())))
}
