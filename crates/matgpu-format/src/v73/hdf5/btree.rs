//! Version 1 B-trees, which index groups and chunks in every file that MATLAB writes.
//!
//! The library's traversal reads the whole tree, where a slice needs one path through it.

use hdf5_reader::io::Cursor;

use super::{MetadataReader, Result, damaged};

/// One traversal of a tree whose keys are left as bytes.
pub(super) struct Tree<'a> {
    pub(super) metadata: &'a MetadataReader<'a>,
    /// 0 for a group and 1 for chunks.
    pub(super) kind: u8,
    pub(super) key_len: usize,
    /// Whether a subtree between these two keys, both included, may hold anything wanted.
    pub(super) is_wanted: &'a dyn Fn(&[u8], &[u8]) -> bool,
    /// Takes the key and the address of each entry of the leaves, in order.
    pub(super) visit: &'a mut dyn FnMut(&[u8], u64) -> Result<()>,
}

impl Tree<'_> {
    pub(super) fn walk(&mut self, root: u64) -> Result<()> {
        self.node(root, None)
    }

    /// Levels must fall by one at each step, which rules out cycles.
    fn node(&mut self, address: u64, expected_level: Option<u8>) -> Result<()> {
        let offset_size = usize::from(self.metadata.offset_size);
        let (level, count) = match self.metadata.bytes(address, 8)?[..] {
            [b'T', b'R', b'E', b'E', kind, level, low, high]
                if kind == self.kind && expected_level.is_none_or(|expected| expected == level) =>
            {
                (level, usize::from(u16::from_le_bytes([low, high])))
            }
            _ => return Err(damaged("a B-tree node is not where its parent says")),
        };
        let (header_len, entry_len) = (8 + 2 * offset_size, self.key_len + offset_size);
        let node = self.metadata.bytes(address, header_len + count * entry_len + self.key_len)?;
        let (metadata, is_wanted, key_len) = (self.metadata, self.is_wanted, self.key_len);
        let entry = |index: usize| {
            let (key, rest) = node[header_len + index * entry_len..].split_at(key_len);
            let child = Cursor::new(rest).read_offset(metadata.offset_size);
            (key, child, &rest[offset_size..][..key_len])
        };
        if level > 0 {
            let wanted = (0..count).map(entry).filter(|(key, _, next)| is_wanted(key, next));
            metadata.will_read(wanted.filter_map(|(_, child, _)| child.ok()));
        }
        for (key, child, next) in (0..count).map(entry) {
            let child = child?;
            if level == 0 {
                (self.visit)(key, child)?;
            } else if is_wanted(key, next) {
                self.node(child, Some(level - 1))?;
            }
        }
        Ok(())
    }
}
