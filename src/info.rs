//! What a file holds, without its data.

use std::ops::Range;

use matgpu_core::{ElementType, Result, element_count, recurse};
use matgpu_format::objects::{Form, Native, Payload};
use matgpu_format::{
    ArrayId, Catalog, Container, Fields, Filter, Kind, Node, Piece, Role, Stored, Version, Visitor,
    quoted_field,
};

use crate::budget::MemoryBudget;
use crate::objects::{Decoding, Objects};
use crate::select::Selector;
use crate::select::path;
use crate::select::subscripts::{Subset, children_within};
use crate::{LoadOptions, MatFile, read};

/// A description of one value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Info {
    /// What MATLAB's `class` would say.
    pub class: String,
    /// Its MATLAB shape. An object that cannot be decoded may have none.
    pub shape: Vec<usize>,
    /// What it holds.
    pub kind: InfoKind,
    /// Whether its data is compressed in the file.
    pub compressed: bool,
    /// The shape of the chunks in which a v7.3 array is stored, if it is.
    pub chunk_shape: Option<Vec<usize>>,
    /// Why an object is opaque, if objects of its class are not always so.
    pub fault: Option<String>,
    /// What is inside, as deep as was asked, each with what it adds to the path: `.x`, `{3}` or
    /// `(2).x`. Cells that hold `[]` are left out.
    pub children: Vec<(String, Info)>,
}

/// What an [`Info`] describes. Later releases may add kinds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum InfoKind {
    /// A numeric or logical array.
    Array(ElementType),
    /// A char array.
    Text,
    /// A sparse matrix. The header of a compressed one does not tell `nonzeros`.
    Sparse { element: ElementType, nonzeros: Option<usize> },
    /// A cell array.
    Cell,
    /// A struct array or an old-style object. `fields` may be empty at depth 0.
    Struct { fields: Vec<String> },
    /// A `string` array, with this many UTF-16 units unless it is a slice.
    Strings { units: Option<usize> },
    /// A `datetime` array.
    Datetime { time_zone: Option<String> },
    /// A `duration` array.
    Duration,
    /// A `categorical` array.
    Categorical,
    /// An array of an enumeration's members.
    Enumeration,
    /// A `table` or `timetable`, whose row times are its first column.
    Table { columns: Vec<String> },
    /// A `containers.Map` or `dictionary`, with its keys as paths name them.
    Map { keys: Vec<String> },
    /// One object of any other class.
    Object { properties: Vec<String> },
    /// An array of those.
    ObjectArray,
    /// A function handle, or an object that cannot be decoded.
    Opaque,
}

impl InfoKind {
    /// The names of a struct's fields, a table's columns, a map's keys or an object's properties.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Struct { fields: names }
            | Self::Table { columns: names }
            | Self::Map { keys: names }
            | Self::Object { properties: names } => names,
            _ => &[],
        }
    }

    fn of_fields(fields: &Fields, is_whole: bool) -> Self {
        let names = fields.names().to_vec();
        match fields.form() {
            None => Self::Struct { fields: names },
            Some(Form::Object | Form::Wrapper) => Self::Object { properties: names },
            Some(Form::Array) => Self::ObjectArray,
            Some(Form::Table(_)) => Self::Table { columns: names },
            Some(Form::Map(_)) => Self::Map { keys: names },
            Some(Form::Native(Native::Strings(array))) => {
                Self::Strings { units: is_whole.then(|| array.unit_count()) }
            }
            Some(Form::Native(Native::Datetime(times))) => {
                Self::Datetime { time_zone: times.time_zone().map(String::from) }
            }
            Some(Form::Native(Native::Duration(_))) => Self::Duration,
            Some(Form::Native(Native::Categorical(_))) => Self::Categorical,
            Some(Form::Native(Native::Enumeration(_))) => Self::Enumeration,
        }
    }
}

impl Info {
    /// The bytes that its own data takes once loaded, with 32-bit sparse indices, if that is known.
    pub fn bytes(&self) -> Option<usize> {
        match self.kind {
            InfoKind::Array(element) => element_count(&self.shape)?.checked_mul(element.size()),
            InfoKind::Text => element_count(&self.shape)?.checked_mul(2),
            InfoKind::Strings { units } => units?.checked_mul(2),
            InfoKind::Datetime { .. } | InfoKind::Duration => {
                element_count(&self.shape)?.checked_mul(size_of::<i64>())
            }
            InfoKind::Categorical | InfoKind::Enumeration => {
                element_count(&self.shape)?.checked_mul(size_of::<i32>())
            }
            InfoKind::Sparse { element, nonzeros } => nonzeros?
                .checked_mul(element.size() + 4)?
                .checked_add(self.shape[1].checked_add(1)?.checked_mul(4)?),
            _ => None,
        }
    }

    /// The [`bytes`](Self::bytes) of it and of all its described children, saturating.
    pub fn described_bytes(&self) -> usize {
        let children = self.children.iter().map(|(_, child)| recurse(|| child.described_bytes()));
        children.fold(self.bytes().unwrap_or(0), usize::saturating_add)
    }
}

pub(crate) fn describe(file: &MatFile, path: &str, depth: usize) -> Result<Info> {
    let catalog = file.catalog();
    let (entry, steps) = path::parse(catalog, path)?;
    let describe = || {
        let head = entry.head.as_ref().map_err(Clone::clone)?;
        let (options, budget) = (&LoadOptions::new(), &MemoryBudget::for_listing());
        let mut lister = Lister {
            decoding: Decoding { file, options, budget },
            objects: None,
            selector: Selector::new([&steps[..]].into_iter()),
            depth,
            looks_at_pieces: catalog.version() != Version::V4,
            in_stream: entry.stream().is_some(),
            arrays: Vec::new(),
            budget,
        };
        let is_outside = match head.kind {
            Kind::Container { .. } => depth == 0 && steps.is_empty(),
            Kind::Opaque { .. } => false,
            _ => true,
        };
        // Other writers than MATLAB count bytes or code points, so only the text tells its width.
        let is_short_text =
            matches!(head.kind, Kind::Text { .. }) && element_count(&head.shape) < Some(1 << 20);
        let walked = if is_outside && !is_short_text && catalog.version() != Version::V73 {
            None
        } else {
            Some(read::describe(file, entry, &mut lister)?)
        };
        let found = path::follow(Some(walked.as_ref().unwrap_or(head)), &steps)?;
        let mut info = lister.found(&found, depth)?;
        respell_taken_paths(catalog, path, &mut info);
        Ok(info)
    };
    describe().map_err(|error: matgpu_core::Error| error.within(&entry.name).at(entry.offset))
}

/// A variable may be named `a.b`, which then is not the path to field `b` of `a`.
fn respell_taken_paths(catalog: &Catalog, path: &str, info: &mut Info) {
    for (step, child) in &mut info.children {
        let Some(field) = step.strip_prefix('.').filter(|field| !field.starts_with('(')) else {
            continue;
        };
        if catalog.position(&format!("{path}{step}")).is_some() {
            *step = quoted_field(field);
        } else if !child.children.is_empty() {
            recurse(|| respell_taken_paths(catalog, &format!("{path}{step}"), child));
        }
    }
}

struct Lister<'a> {
    selector: Selector<'a>,
    decoding: Decoding<'a>,
    objects: Objects,
    depth: usize,
    looks_at_pieces: bool,
    in_stream: bool,
    arrays: Vec<Storage>,
    budget: &'a MemoryBudget,
}

struct Storage {
    shape: matgpu_core::Dims,
    compressed: bool,
    chunk_shape: Option<Vec<usize>>,
}

impl Lister<'_> {
    fn found(&self, found: &path::Found, depth: usize) -> Result<Info> {
        let (Some(node), Some(column)) = (found.node, &found.column) else {
            return self.info(found.node.unwrap_or(&Node::empty()), found.subset.as_ref(), depth);
        };
        let kind = Kind::Container { fields: None, children: Vec::new() };
        let mut info = self.info(&Node { shape: column.shape.clone(), kind }, None, 0)?;
        for (index, cell) in column.cells(node)?.into_iter().filter(|_| depth > 0) {
            let cell = recurse(|| self.found(&cell, depth - 1))?;
            info.compressed |= cell.compressed;
            info.children.push((format!("{{{}}}", index + 1), cell));
        }
        Ok(info)
    }

    fn info(&self, node: &Node, subset: Option<&Subset>, depth: usize) -> Result<Info> {
        // Three short allocations come with it.
        self.budget.keep(size_of::<(String, Info)>() + node.footprint())?;
        let (kind, id) = match &node.kind {
            Kind::Dense { element, id } => (InfoKind::Array(*element), *id),
            Kind::Text { id } => (InfoKind::Text, *id),
            &Kind::Sparse { element, nonzeros, ref parts } => (
                InfoKind::Sparse { element, nonzeros: nonzeros.filter(|_| subset.is_none()) },
                parts.as_ref().map(|parts| parts.values),
            ),
            Kind::Container { fields: None, .. } => (InfoKind::Cell, None),
            Kind::Container { fields: Some(fields), .. } => {
                let names = fields.names();
                let len = names.iter().map(String::len).sum();
                self.budget.keep(Fields::footprint(names.len(), len))?;
                (InfoKind::of_fields(fields, subset.is_none()), None)
            }
            Kind::Opaque { .. } => (InfoKind::Opaque, None),
        };
        let shape = subset.map_or(&node.shape, |subset| &subset.shape);
        let mut children = Vec::new();
        if let Some(container) = node.container().filter(|_| depth > 0) {
            let container = Container { shape, ..container };
            let mut inside = children_within(node, subset);
            // A field that holds `[]` is still worth a line, unless there are a great many.
            let empty = Node::empty();
            if container.fields.is_some() && container.child_count() <= inside.len() * 2 + 4096 {
                let mut assigned = inside.into_iter().peekable();
                let child =
                    |index| assigned.next_if(|&(own, _)| own == index).unwrap_or((index, &empty));
                inside = (0..container.child_count()).map(child).collect();
            }
            self.budget.borrow(inside.len() * size_of::<(String, Info)>())?;
            children.reserve_exact(inside.len());
            for (index, child) in inside {
                let step = container.step(index);
                self.budget.keep(step.len())?;
                children.push((step, recurse(|| self.info(child, None, depth - 1))?));
            }
        }
        let storage = id.map(|id| &self.arrays[id]);
        let has_compressed_child = children.iter().any(|(_, child): &(_, Info)| child.compressed);
        Ok(Info {
            class: node.class().to_owned(),
            shape: match node.container() {
                Some(container) if subset.is_none() => container.matlab_shape().to_vec(),
                _ => shape.to_vec(),
            },
            fault: match &node.kind {
                Kind::Opaque { fault, .. } => fault.as_ref().map(|fault| fault.reason.clone()),
                _ => None,
            },
            kind,
            compressed: self.in_stream
                || has_compressed_child
                || storage.is_some_and(|storage| storage.compressed),
            chunk_shape: storage.and_then(|storage| storage.chunk_shape.clone()),
            children,
        })
    }
}

/// It asks for the first element of each v7.3 array, whose piece tells how all are stored.
impl Visitor for Lister<'_> {
    fn enter(&mut self, parent: Container<'_>, index: usize) -> bool {
        self.selector.enter(parent, index, self.depth)
    }

    fn next_child(&mut self, parent: Container<'_>, index: usize) -> usize {
        self.selector.next_child(parent, index, self.depth)
    }

    fn enter_if_named(&mut self, parent: Container<'_>, index: usize) -> bool {
        self.selector.enter(parent, index, 0)
    }

    fn takes_value(&self) -> bool {
        self.selector.takers().next().is_some()
    }

    fn wants_objects(&self) -> bool {
        true
    }

    fn object(&mut self, payload: Payload) -> Result<Node> {
        self.decoding.describe(payload, self, |lister| &mut lister.objects)
    }

    fn is_selective(&self) -> bool {
        self.selector.is_selective()
    }

    fn leave(&mut self) {
        self.selector.leave();
    }

    fn is_finished(&self) -> bool {
        self.selector.is_finished()
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        // A list that grows is at times half empty.
        self.budget.keep(2 * bytes)
    }

    fn borrow(&mut self, bytes: usize) -> Result<()> {
        self.budget.borrow(bytes)
    }

    fn wants_data(&self) -> bool {
        self.looks_at_pieces
    }

    fn array(&mut self, _role: Role, _element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        self.keep(size_of::<Storage>() + size_of_val(shape))?;
        self.arrays.push(Storage { shape: shape.into(), compressed: false, chunk_shape: None });
        Ok(self.arrays.len() - 1)
    }

    fn bounds(&self, id: ArrayId) -> Option<Vec<Range<usize>>> {
        Some(self.arrays[id].shape.iter().map(|&extent| 0..extent.min(1)).collect())
    }

    fn piece(&mut self, id: ArrayId, piece: Piece) -> Result<()> {
        let storage = &mut self.arrays[id];
        storage.compressed |= matches!(&piece.stored, Stored::Filtered { filters, .. } if filters.contains(&Filter::Deflate));
        if piece.extent != storage.shape && !matches!(piece.stored, Stored::Repeated(_)) {
            storage.chunk_shape = Some(piece.extent.to_vec());
        }
        Ok(())
    }
}
