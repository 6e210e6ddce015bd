//! Finds a dataset's chunks through any of the six kinds of index.

use std::cmp::Ordering;
use std::ops::Range;

use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::layout::ChunkIndexing;
use matgpu_core::Dims;

use super::btree::Tree;
use super::{Chunking, MetadataReader, Result, contained, damaged};

/// A chunk that was written.
pub(crate) struct Chunk {
    /// Its first element, on MATLAB's axes.
    pub(crate) origin: Dims,
    pub(crate) address: u64,
    /// The stored length, or 0 where an index of unfiltered chunks leaves it out.
    pub(crate) len: u64,
    /// Bit `n` is set if filter `n` was skipped.
    pub(crate) filter_mask: u32,
}

/// Storage order, in which MATLAB's first axis varies fastest.
fn compare(a: &Chunk, b: &Chunk) -> Ordering {
    a.origin.iter().rev().cmp(b.origin.iter().rev())
}

impl Chunking {
    /// The chunks that start within `wanted`, in storage order. Each range is on one of MATLAB's
    /// axes, is not empty, and starts where a chunk would.
    pub(crate) fn chunks(
        &self,
        metadata: &MetadataReader,
        element_size: usize,
        wanted: &[Range<usize>],
    ) -> Result<Vec<Chunk>> {
        let axes = || wanted[..self.dims.len()].iter().rev().zip(&self.dims);
        let first: Vec<_> =
            axes().map(|(range, &dim)| range.start as u64 / u64::from(dim)).collect();
        let last: Vec<_> =
            axes().map(|(range, &dim)| (range.end as u64 - 1) / u64::from(dim)).collect();
        let mut chunks = Vec::new();
        // Chunks never overlap, which bounds the list however often the index repeats itself.
        let mut unused_len = metadata.source.size();
        let mut add =
            |offsets: &mut dyn DoubleEndedIterator<Item = u64>, address, len, filter_mask| {
                let origin = self.origin(offsets)?;
                if origin.iter().zip(wanted).all(|(start, range)| range.contains(start)) {
                    metadata.locate(address, len)?;
                    unused_len = unused_len.checked_sub(len.max(1)).ok_or_else(overlapping)?;
                    chunks.push(Chunk { origin, address, len, filter_mask });
                }
                Ok(())
            };
        if let Some(index) = &self.index {
            for entry in contained(|| self.entries(metadata, index, element_size, &first, &last))? {
                add(&mut entry.offsets.into_iter(), entry.address, entry.size, entry.filter_mask)?;
            }
        } else {
            let rank = self.dims.len();
            let is_wanted = &|low: &[u8], high: &[u8]| {
                let position = |key| {
                    key_offsets(key, rank).zip(&self.dims).map(|(at, &dim)| at / u64::from(dim))
                };
                position(low).le(last.iter().copied()) && position(high).ge(first.iter().copied())
            };
            let visit = &mut |key: &[u8], address| {
                let mut cursor = Cursor::new(key);
                let (len, filter_mask) = (cursor.read_u32_le()?, cursor.read_u32_le()?);
                add(&mut key_offsets(key, rank), address, len.into(), filter_mask)
            };
            Tree { metadata, kind: 1, key_len: 8 * (rank + 2), is_wanted, visit }
                .walk(self.address)?;
        }
        chunks.sort_unstable_by(compare);
        if !chunks.is_sorted_by(|a, b| compare(a, b).is_lt()) {
            return Err(overlapping());
        }
        Ok(chunks)
    }

    fn origin(&self, offsets: &mut dyn DoubleEndedIterator<Item = u64>) -> Result<Dims> {
        let mut origin = smallvec::from_elem(0, self.extent.len());
        let axes = self.dims.iter().zip(&self.space.dims).rev();
        for ((start, offset), (&dim, &size)) in origin.iter_mut().zip(offsets.rev()).zip(axes) {
            if offset >= size || offset % u64::from(dim) != 0 {
                return Err(damaged("a chunk lies off its dataset's grid"));
            }
            *start = offset as usize;
        }
        Ok(origin)
    }

    /// At least the entries from grid position `first` to `last`, from an index of HDF5 1.10.
    fn entries(
        &self,
        metadata: &MetadataReader,
        index: &ChunkIndexing,
        element_size: usize,
        first: &[u64],
        last: &[u64],
    ) -> Result<Vec<ChunkEntry>> {
        const MOST_LOOKUPS: u64 = 1 << 16;
        let Self { address, dims, space, .. } = self;
        let (offsets, lengths, rank) = (metadata.offset_size, metadata.length_size, dims.len());
        // Arrays number their entries over the largest shape that the dataset may grow to.
        let largest = space.max_dims.as_deref().unwrap_or(&space.dims);
        let bounds = Some((first, last));
        // Given bounds, the library looks up each position in turn, whether it was written or not.
        let lookups: u64 = first.iter().zip(last).map(|(first, last)| last - first + 1).product();
        let grid = space.dims.iter().zip(dims).map(|(size, &dim)| size.div_ceil(dim.into()));
        let narrow_bounds =
            bounds.filter(|_| lookups <= MOST_LOOKUPS.min(grid.product::<u64>() / 2));
        Ok(match *index {
            ChunkIndexing::SingleChunk { filtered_size, filters } => {
                vec![chunk_index::single_chunk_entry(*address, filtered_size, filters, rank)]
            }
            ChunkIndexing::Implicit => chunk_index::collect_implicit_chunk_entries(
                *address,
                largest,
                dims,
                element_size,
                bounds,
                metadata.source.size(),
            )?,
            ChunkIndexing::FixedArray { .. } => collect_fixed_array_chunk_entries_storage(
                metadata,
                *address,
                offsets,
                lengths,
                largest,
                dims,
                narrow_bounds,
            )?,
            ChunkIndexing::ExtensibleArray { .. } => {
                // The library would reserve room for any number of entries that take no bytes.
                if metadata.bytes(*address, 7)?[6] < offsets {
                    return Err(damaged("the entries of a chunk index are too short"));
                }
                collect_extensible_array_chunk_entries_storage(
                    metadata,
                    *address,
                    offsets,
                    lengths,
                    &space.dims,
                    Some(largest),
                    dims,
                    narrow_bounds,
                )?
            }
            ChunkIndexing::BTreeV2 => chunk_index::collect_v2_chunk_entries_storage(
                metadata,
                *address,
                offsets,
                lengths,
                rank as u32,
                dims,
                bounds,
            )?,
        })
    }
}

/// The first element of the chunk that a version 1 key describes, on HDF5's axes.
fn key_offsets(key: &[u8], rank: usize) -> impl DoubleEndedIterator<Item = u64> {
    key.as_chunks().0[1..=rank].iter().map(|&word| u64::from_le_bytes(word))
}

fn overlapping() -> super::Fault {
    damaged("a chunk is listed twice")
}
