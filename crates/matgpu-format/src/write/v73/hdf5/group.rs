//! Groups as symbol tables: a heap of names, nodes of links and a B-tree over those.

use matgpu_core::Result;

use super::object::Attributes;
use super::{Record, btree, next_address};
use crate::write::Sink;

pub(super) const LINKS_PER_NODE: usize = 8;
pub(super) const FANOUT: usize = 32;

/// A member's name and address.
pub(crate) type Link = (String, u64);

/// The addresses of a group's parts.
pub(crate) struct Group {
    pub header: u64,
    pub(super) btree: u64,
    pub(super) heap: u64,
}

pub(crate) fn write_group<D>(
    sink: &mut impl Sink<D>,
    mut links: Vec<Link>,
    attributes: Attributes,
) -> Result<Group> {
    const HEAP_HEADER_LEN: u64 = 32;
    const NO_FREE_BLOCK: u64 = 1;
    const SYMBOL_TABLE: usize = 0x11;
    links.sort_unstable();

    // The first key of the tree is the empty name.
    let (mut names, mut offsets) = (Record::new(&[0; 8]), Vec::with_capacity(links.len()));
    for (name, _) in &links {
        offsets.push(names.0.len() as u64);
        names = names.padded(format!("{name}\0").as_bytes());
    }
    let heap = Record::new(b"HEAP\0\0\0\0").u64(names.0.len() as u64).u64(NO_FREE_BLOCK);
    let heap = heap.u64(next_address(sink) + HEAP_HEADER_LEN).write(sink)?;
    names.write(sink)?;

    let mut nodes = Vec::new();
    for (links, offsets) in links.chunks(LINKS_PER_NODE).zip(offsets.chunks(LINKS_PER_NODE)) {
        let mut node = Record::new(b"SNOD\x01\0").u16(links.len());
        for ((_, address), &offset) in links.iter().zip(offsets) {
            node = node.u64(offset).u64(*address).bytes(&[0; 24]);
        }
        nodes.push(node.filled_to(8 + 40 * LINKS_PER_NODE).write(sink)?);
    }
    // A key is the last name before it.
    let key = |record: Record, node: usize| {
        record.u64(offsets[..links.len().min(node * LINKS_PER_NODE)].last().map_or(0, |&at| at))
    };
    let btree = btree::write(sink, 0, FANOUT, nodes.into_iter(), key)?;
    let table = Record::default().u64(btree).u64(heap);
    let header = attributes.0.with(SYMBOL_TABLE, &table.0).header(0).write(sink)?;
    Ok(Group { header, btree, heap })
}
