//! Version 1 B-trees, built from the leaves up.

use matgpu_core::Result;

use super::{Record, UNDEFINED, next_address};
use crate::write::Sink;

/// Writes the tree over `children` and gives its root. Child `i` lies between keys `i` and `i + 1`,
/// which `key` adds to a record.
pub(super) fn write<D>(
    sink: &mut impl Sink<D>,
    node_type: u8,
    fanout: usize,
    children: impl Iterator<Item = u64>,
    key: impl Fn(Record, usize) -> Record,
) -> Result<u64> {
    // Each entry has the number of its first key, and its address.
    let mut entries: Vec<_> = children.enumerate().collect();
    let last_key = entries.len();
    // Readers fetch a node at its full size, however few entries it has.
    let node_len = 24 + 8 * fanout + (fanout + 1) * key(Record::default(), 0).0.len();
    for level in 0.. {
        let (count, start) = (entries.len().div_ceil(fanout).max(1), next_address(sink));
        let address = |node: usize| match node < count {
            true => start + (node * node_len) as u64,
            false => UNDEFINED,
        };
        let first_key = |node: usize| entries.get(node * fanout).map_or(last_key, |entry| entry.0);
        for node in 0..count {
            let own = &entries[node * fanout..entries.len().min((node + 1) * fanout)];
            let record = Record::new(b"TREE").bytes(&[node_type, level]).u16(own.len());
            let record = record.u64(address(node.wrapping_sub(1))).u64(address(node + 1));
            let record = own.iter().fold(record, |record, &(first, at)| key(record, first).u64(at));
            key(record, first_key(node + 1)).filled_to(node_len).write(sink)?;
        }
        entries = (0..count).map(|node| (first_key(node), address(node))).collect();
        if count == 1 {
            break;
        }
    }
    Ok(entries[0].1)
}
