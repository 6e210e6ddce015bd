//! Turns the storage of a dataset into [`Piece`]s.

use std::ops::Range;
use std::sync::Arc;

use matgpu_core::{Dims, Encoding, Error, Result};

use super::hdf5::{Chunk, Chunking, Dataset, Layout, MetadataReader};
use crate::lookups::Key;
use crate::zlib::LARGEST_RATIO;
use crate::{ArrayId, Filter, Filters, Piece, Stored, Visitor};

/// Takes the pieces of a dataset.
pub(super) trait Receiver {
    fn take(&mut self, piece: Piece) -> Result<()>;

    /// As [`Visitor::next_wanted`].
    fn next_wanted(&self, _axis: usize, from: usize) -> usize {
        from
    }
}

impl<F: FnMut(Piece) -> Result<()>> Receiver for F {
    fn take(&mut self, piece: Piece) -> Result<()> {
        self(piece)
    }
}

pub(super) struct ToVisitor<'a>(pub &'a mut dyn Visitor, pub ArrayId);

impl Receiver for ToVisitor<'_> {
    fn take(&mut self, piece: Piece) -> Result<()> {
        self.0.piece(self.1, piece)
    }

    fn next_wanted(&self, axis: usize, from: usize) -> usize {
        self.0.next_wanted(self.1, axis, from)
    }
}

impl Dataset {
    /// Fails if the data needs a filter that we lack.
    pub(super) fn check_filters(&self) -> Result<()> {
        match &self.layout {
            Layout::Chunked(chunking) => chunking.filters(self.element_size).map(drop),
            _ => Ok(()),
        }
    }

    /// Emits, in storage order, pieces that cover `bounds`, or else the whole array.
    pub(super) fn pieces(
        &self,
        metadata: &MetadataReader,
        encoding: Encoding,
        bounds: Option<Vec<Range<usize>>>,
        receiver: &mut dyn Receiver,
    ) -> Result<()> {
        let shape = &self.shape[..];
        let stored = match &self.layout {
            _ if shape.contains(&0) => return Ok(()),
            Layout::Compact(bytes) => Stored::Inline(bytes.clone()),
            Layout::Contiguous { offset } => Stored::Plain { offset: *offset },
            Layout::Unallocated { fill } => Stored::Repeated(fill.clone()),
            Layout::Chunked(chunking) => {
                let bounds = bounds.unwrap_or_else(|| shape.iter().map(|&size| 0..size).collect());
                if bounds.iter().zip(shape).any(|(range, &size)| range.start >= range.end.min(size))
                {
                    return Ok(());
                }
                let align = |((range, &step), &size): ((Range<usize>, &usize), &usize)| {
                    range.start - range.start % step..range.end.min(size)
                };
                let wanted: Vec<_> =
                    bounds.into_iter().zip(&chunking.extent).zip(shape).map(align).collect();
                let filters = chunking.filters(self.element_size)?;
                let list = |wanted: &[_]| {
                    Ok::<_, Error>(chunking.chunks(metadata, self.element_size, wanted)?)
                };
                let list_all = || {
                    let chunks = list(&shape.iter().map(|&size| 0..size).collect::<Vec<_>>())?;
                    let bytes = size_of_val(&chunks[..]);
                    Ok((chunks, bytes))
                };
                // A listing asks for the first element, which one path through the index leads to.
                let is_first_element = wanted.iter().all(|range| range.end == 1);
                let known = metadata.lookups.filter(|_| !is_first_element).and_then(|lookups| {
                    lookups.when_repeated(Key::Chunks(chunking.address), list_all)
                });
                let chunks = known.map_or_else(|| list(&wanted).map(Arc::new), Ok)?;
                let mut grid =
                    Grid { metadata, shape, chunking, encoding, filters, wanted, receiver };
                return grid.cover(&chunks, shape.len() - 1);
            }
        };
        receiver.take(Piece::whole(shape, encoding, stored))
    }
}

/// The wanted part of a chunked array.
struct Grid<'a> {
    metadata: &'a MetadataReader<'a>,
    shape: &'a [usize],
    chunking: &'a Chunking,
    encoding: Encoding,
    filters: Filters,
    /// Narrowed to one layer of chunks on each axis above the one being covered.
    wanted: Vec<Range<usize>>,
    receiver: &'a mut dyn Receiver,
}

impl Grid<'_> {
    /// Goes along `axis` layer by layer. A run of layers without chunks becomes a single box, so
    /// the work follows the number of chunks written and not the size of the grid.
    fn cover(&mut self, chunks: &[Chunk], axis: usize) -> Result<()> {
        let whole = self.wanted[axis].clone();
        let mut covered = whole.start;
        let (mut rest, step) = (chunks, self.chunking.extent[axis]);
        loop {
            let next = self.receiver.next_wanted(axis, covered);
            covered = covered.max(next - next % step).min(whole.end);
            if rest.first().is_some_and(|chunk| chunk.origin[axis] < covered) {
                rest = &rest[rest.partition_point(|chunk| chunk.origin[axis] < covered)..];
            }
            let Some(start) =
                rest.first().map(|chunk| chunk.origin[axis]).filter(|&start| start < whole.end)
            else {
                break;
            };
            let is_in_layer = |chunk: &Chunk| chunk.origin[axis] == start;
            // Most layers are one chunk, and a search would go all over a long list.
            let is_alone = axis == 0 || !rest.get(1).is_some_and(is_in_layer);
            let layer;
            (layer, rest) =
                rest.split_at(if is_alone { 1 } else { rest.partition_point(is_in_layer) });
            self.fill(axis, covered..start)?;
            covered = (start + step).min(whole.end);
            if axis == 0 {
                let piece = self.piece(&layer[0])?;
                self.receiver.take(piece)?;
            } else {
                self.wanted[axis] = start..covered;
                self.cover(layer, axis - 1)?;
            }
        }
        self.fill(axis, covered..whole.end)?;
        self.wanted[axis] = whole;
        Ok(())
    }

    fn fill(&mut self, axis: usize, gap: Range<usize>) -> Result<()> {
        if gap.is_empty() {
            return Ok(());
        }
        self.wanted[axis] = gap;
        self.receiver.take(Piece {
            origin: self.wanted.iter().map(|range| range.start).collect(),
            extent: self.wanted.iter().map(Range::len).collect(),
            encoding: self.encoding,
            stored: Stored::Repeated(self.chunking.fill.clone()),
        })
    }

    fn piece(&self, chunk: &Chunk) -> Result<Piece> {
        let extent: &Dims = &self.chunking.extent;
        let overhangs =
            || (0..extent.len()).any(|axis| chunk.origin[axis] + extent[axis] > self.shape[axis]);
        let is_plain_edge = self.chunking.has_plain_edges && overhangs();
        let applied =
            |&(index, _): &(usize, &Filter)| !is_plain_edge && chunk.filter_mask >> index & 1 == 0;
        let filters: Filters =
            self.filters.iter().enumerate().filter(applied).map(|(_, &filter)| filter).collect();

        let needed = (extent.iter().product::<usize>() * self.encoding.stride) as u64;
        let len = if chunk.len == 0 && self.filters.is_empty() { needed } else { chunk.len };
        let offset = self.metadata.locate(chunk.address, len)?;
        let is_possible = match filters[..] {
            [] => needed == len,
            _ if filters.contains(&Filter::Deflate) => needed / LARGEST_RATIO < len,
            _ => needed <= len,
        };
        if !is_possible {
            let message = format!("a chunk of {needed} bytes cannot be stored in {len}");
            return Err(Error::corrupt(message).at(offset));
        }
        let stored = match filters.is_empty() {
            true => Stored::Plain { offset },
            false => Stored::Filtered { offset, len: len as usize, filters },
        };
        Ok(Piece {
            origin: chunk.origin.clone(),
            extent: extent.clone(),
            encoding: self.encoding,
            stored,
        })
    }
}
