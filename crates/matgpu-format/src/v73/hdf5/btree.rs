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
        for index in 0..count {
            let (key, rest) = node[header_len + index * entry_len..].split_at(self.key_len);
            let child = Cursor::new(rest).read_offset(self.metadata.offset_size)?;
            if level == 0 {
                (self.visit)(key, child)?;
            } else if (self.is_wanted)(key, &rest[offset_size..][..self.key_len]) {
                self.node(child, Some(level - 1))?;
            }
        }
        Ok(())
    }
}
