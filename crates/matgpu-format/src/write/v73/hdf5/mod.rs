//! The part of HDF5 that MATLAB writes: superblock 0, version 1 object headers, symbol tables and
//! version 1 B-trees. Its `load` refuses the newer forms.
//!
//! The file only grows. An object is written after all that it points to, so nothing is patched but
//! the superblock, and nothing stays in memory once it is written.

mod btree;
pub(super) mod datatype;
mod group;
mod heap;
mod object;

pub(super) use self::group::{Group, Link, write_group};
pub(super) use self::heap::SequenceHeap;
pub(super) use self::object::{Attributes, Dataset};
use crate::write::Sink;

/// The length of the user block, from whose end addresses count.
pub(super) const BASE: u64 = 512;
pub(super) const SUPERBLOCK_LEN: u64 = 96;
const UNDEFINED: u64 = u64::MAX;

/// Builds a structure of little-endian fields.
#[derive(Default)]
struct Record(Vec<u8>);

impl Record {
    fn new(start: &[u8]) -> Self {
        Self(start.to_vec())
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    fn u16(self, value: usize) -> Self {
        self.bytes(&u16::try_from(value).expect("callers keep to HDF5's limits").to_le_bytes())
    }

    fn u32(self, value: usize) -> Self {
        self.bytes(&u32::try_from(value).expect("callers keep to HDF5's limits").to_le_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    /// `bytes`, then zeros up to a multiple of eight of them.
    fn padded(self, bytes: &[u8]) -> Self {
        self.bytes(bytes).bytes(&[0; 8][..bytes.len().wrapping_neg() % 8])
    }

    /// Zeros until it has `len` bytes.
    fn filled_to(mut self, len: usize) -> Self {
        self.0.resize(len, 0);
        self
    }

    /// Writes it, and gives its address.
    fn write<D>(self, sink: &mut impl Sink<D>) -> matgpu_core::Result<u64> {
        let address = next_address(sink);
        sink.bytes(&self.0).map(|()| address)
    }
}

fn next_address<D>(sink: &impl Sink<D>) -> u64 {
    sink.position() - BASE
}

/// What belongs at [`BASE`] in a file of `file_len` bytes.
pub(super) fn superblock(root: &Group, file_len: u64) -> Vec<u8> {
    let record = Record::new(b"\x89HDF\r\n\x1a\n").bytes(&[0, 0, 0, 0, 0, 8, 8, 0]);
    let record = record.u16(group::LINKS_PER_NODE / 2).u16(group::FANOUT / 2).u32(0);
    let record = record.u64(BASE).u64(UNDEFINED).u64(file_len).u64(UNDEFINED);
    record.u64(0).u64(root.header).u32(1).u32(0).u64(root.btree).u64(root.heap).0
}
