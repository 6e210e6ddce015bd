//! A visitor that notes where every array of a value is, and finds the references among them.

use std::sync::Arc;

use matgpu_core::{ElementType, Error, Result, Scalar, element_count, recurse};

use super::item::{Items, Reference, StoredArray};
use super::{Access, Item};
use crate::{ArrayId, Kind, Node, Piece, Role, SharedBytes, Stored, Visitor};

/// The first word of a reference, and the tag of an enumeration.
const TAG: u32 = 0xDD00_0000;
const HIGHEST_RANK: usize = 64;

/// What a variable holds in place of an object, or why that cannot be read.
#[derive(Debug)]
pub struct Payload {
    pub(crate) class: String,
    /// The nesting of the object within its variable.
    pub(crate) depth: usize,
    pub(crate) recorded: Result<(Node, Recording)>,
}

/// What the ids in a walked tree stand for. Each is taken once.
#[derive(Debug, Default)]
pub(crate) struct Recording(Vec<Option<Slot>>);

#[derive(Debug)]
enum Slot {
    Array(Arc<StoredArray>),
    Object(Box<Payload>),
}

pub(crate) struct Recorder<'a> {
    recording: Recording,
    /// The bytes being walked, if they are in memory.
    bytes: Option<&'a SharedBytes>,
    /// Whether objects that are marked as such can be inside.
    has_objects: bool,
    /// Counts memory. A payload's is soon given back.
    keep: &'a dyn Fn(usize) -> Result<()>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn for_payload() -> Self {
        Self { recording: Recording::default(), bytes: None, has_objects: false, keep: &|_| Ok(()) }
    }

    pub(super) fn for_cell(
        bytes: Option<&'a SharedBytes>,
        keep: &'a dyn Fn(usize) -> Result<()>,
    ) -> Self {
        Self { bytes, has_objects: true, keep, ..Self::for_payload() }
    }

    pub(crate) fn finish(self) -> Recording {
        self.recording
    }

    fn array_mut(&mut self, id: ArrayId) -> &mut StoredArray {
        let Some(Slot::Array(array)) = &mut self.recording.0[id] else {
            unreachable!("a reader names only the arrays that it began")
        };
        Arc::get_mut(array).expect("it is not shared until the walk is over")
    }

    fn push(&mut self, slot: Slot) -> Result<ArrayId> {
        (self.keep)(2 * size_of::<Slot>() + size_of::<StoredArray>())?;
        self.recording.0.push(Some(slot));
        Ok(self.recording.0.len() - 1)
    }
}

impl Visitor for Recorder<'_> {
    fn keep(&mut self, bytes: usize) -> Result<()> {
        (self.keep)(bytes)
    }

    fn borrow(&mut self, bytes: usize) -> Result<()> {
        (self.keep)(bytes)
    }

    fn warn(&mut self, id: Option<ArrayId>, warning: &'static str) {
        if let Some(id) = id {
            self.array_mut(id).warning = Some(warning);
        }
    }

    fn wants_data(&self) -> bool {
        true
    }

    fn array(&mut self, role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        self.push(Slot::Array(Arc::new(StoredArray::new(role, element, shape))))
    }

    fn piece(&mut self, id: ArrayId, mut piece: Piece) -> Result<()> {
        (self.keep)(size_of::<Piece>())?;
        if let (&Stored::Plain { offset }, Some(bytes)) = (&piece.stored, self.bytes) {
            piece.stored = Stored::Shared { bytes: bytes.clone(), offset: offset as usize };
        }
        self.array_mut(id).push(piece);
        Ok(())
    }

    fn wants_objects(&self) -> bool {
        self.has_objects
    }

    /// Its node only carries the id of the payload.
    fn object(&mut self, payload: Payload) -> Result<Node> {
        let id = Some(self.push(Slot::Object(Box::new(payload)))?);
        Ok(Node { shape: [1, 1].into(), kind: Kind::Text { id } })
    }
}

impl Payload {
    pub(super) fn into_item(self, access: Access) -> Result<Item> {
        let (node, mut recording) = self.recorded?;
        let is_words =
            matches!(node.kind, Kind::Dense { element, .. } if element == Scalar::U32.into());
        match recording.item(node, access)? {
            item @ (Item::Object { .. } | Item::Objects(_) | Item::Enumeration(_)) => Ok(item),
            _ if is_words => Err(Error::corrupt("its reference is malformed")),
            _ => Err(Error::unsupported("it is not stored as a reference")),
        }
    }
}

impl Recording {
    pub(super) fn item(&mut self, node: Node, access: Access) -> Result<Item> {
        Ok(match node.kind {
            Kind::Dense { id: None, .. } | Kind::Text { id: None } => Item::Empty,
            Kind::Dense { id: Some(id), .. } | Kind::Text { id: Some(id) } => {
                match self.0[id].take().expect("an id is in a tree once") {
                    Slot::Array(array) => match reference(&array, access)? {
                        Some(reference) => reference,
                        None => Item::Array(array),
                    },
                    Slot::Object(payload) => {
                        let class = payload.class.clone();
                        match payload.into_item(access) {
                            Ok(item) => item,
                            Err(error) => Item::Opaque(super::Fault::node(&class, error)?.into()),
                        }
                    }
                }
            }
            Kind::Sparse { ref parts, .. } => {
                let parts = parts.as_ref().expect("a recorder wants all data");
                let vector = |id: ArrayId| match self.0[id].take() {
                    Some(Slot::Array(array)) => array,
                    _ => unreachable!("the parts of a sparse matrix are arrays"),
                };
                let vectors = [parts.column_starts, parts.row_indices, parts.values].map(vector);
                Item::Sparse(Arc::new((node, vectors)))
            }
            Kind::Container { fields, children } => {
                let child = |(index, node)| Ok((index, recurse(|| self.item(node, access))?));
                let children = children.into_iter().map(child).collect::<Result<_>>()?;
                let items = Arc::new(Items { shape: node.shape, fields, children });
                match is_enumeration(&items, access)? {
                    true => Item::Enumeration(items),
                    false => Item::Container(items),
                }
            }
            Kind::Opaque { .. } => Item::Opaque(Arc::new(node)),
        })
    }
}

/// Nothing marks a reference but its form: a column of the tag, a rank, dimensions, an id for each
/// element and a class.
fn reference(array: &StoredArray, access: Access) -> Result<Option<Item>> {
    let len = array.len();
    if array.element != Scalar::U32.into() || len < 5 || array.shape[0] != len {
        return Ok(None);
    }
    let front = array.read_part::<u32>(access, 0, len.min(2 + HIGHEST_RANK))?;
    let rank = front[1] as usize;
    let Some(dimensions) = front[2..].get(..rank).filter(|_| front[0] == TAG && rank >= 2) else {
        return Ok(None);
    };
    let shape: matgpu_core::Dims = dimensions.iter().map(|&extent| extent as usize).collect();
    if element_count(&shape).and_then(|count| count.checked_add(rank + 3)) != Some(len) {
        return Ok(None);
    }
    let words = if front.len() == len { front } else { array.read(access)? };
    Ok(Some(match words[2 + rank..] {
        [id, class] => Item::Object { id, class },
        [ref ids @ .., class] => {
            Item::Objects(Arc::new(Reference { shape, ids: ids.to_vec(), class }))
        }
        [] => unreachable!("the length has room for a class"),
    }))
}

fn is_enumeration(items: &Items, access: Access) -> Result<bool> {
    let position = items.fields.as_ref().and_then(|own| own.position("EnumerationInstanceTag"));
    match position.filter(|_| items.is_single_struct()).map(|position| items.child(position)) {
        Some(Item::Array(tag)) if tag.len() == 1 => Ok(tag.read::<u32>(access)? == [TAG]),
        _ => Ok(false),
    }
}
