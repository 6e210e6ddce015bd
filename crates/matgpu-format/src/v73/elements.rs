//! Reads the datasets that describe others: references, shapes, names and counts.

use std::ops::Range;
use std::sync::Arc;

use matgpu_core::{ByteOrder, Encoding, Error, ErrorKind, Result, Scalar, element_count};

use super::hdf5::{Dataset, Datatype, Layout, MetadataReader};
use crate::filters::Unfilter;
use crate::lookups::Key;
use crate::number::{natural, read_number, unsigned};
use crate::zlib::LARGEST_RATIO;
use crate::{Piece, Stored};

/// A dataset's elements by column-major index, through a window, so that one cell of millions is
/// cheap and all of them need little memory.
pub(super) struct Elements {
    pub dataset: Dataset,
    window: Range<usize>,
    bytes: Vec<u8>,
}

impl Elements {
    const WINDOW_LEN: usize = 1 << 15;

    pub(super) fn new(metadata: &MetadataReader, mut dataset: Dataset) -> Result<Self> {
        let count = dataset.count();
        if (count * dataset.element_size) as u64 / LARGEST_RATIO > metadata.source.size() {
            return Err(Error::corrupt(format!("the file is too small to hold {count} elements")));
        }
        let (window, bytes) = match &mut dataset.layout {
            Layout::Compact(bytes) => (0..count, std::mem::take(bytes)),
            _ => (0..0, Vec::new()),
        };
        Ok(Self { dataset, window, bytes })
    }

    /// The stored bytes of an element, whose index is below the dataset's count.
    pub(super) fn get(&mut self, metadata: &MetadataReader, index: usize) -> Result<&[u8]> {
        if !self.window.contains(&index) {
            self.load(metadata, index).inspect_err(|_| self.window = 0..0)?;
        }
        let size = self.dataset.element_size;
        Ok(&self.bytes[(index - self.window.start) * size..][..size])
    }

    pub(super) fn address(&mut self, metadata: &MetadataReader, index: usize) -> Result<u64> {
        let bytes = self.get(metadata, index)?;
        Ok(match bytes.try_into() {
            Ok(word) if metadata.offset_size == 8 => u64::from_le_bytes(word),
            _ => unsigned(&bytes[..metadata.offset_size.into()], ByteOrder::Little),
        })
    }

    /// An element that is a size, an index or a character.
    pub(super) fn natural(&mut self, metadata: &MetadataReader, index: usize) -> Result<usize> {
        let encoding = self.dataset.real_encoding()?;
        natural(read_number(encoding.scalar, encoding.order, self.get(metadata, index)?))
    }

    fn load(&mut self, metadata: &MetadataReader, index: usize) -> Result<()> {
        let Dataset { shape, element_size, layout, .. } = &self.dataset;
        let (count, size) = (self.dataset.count(), *element_size);
        // Whole layers of chunks along the slowest axis, so that no chunk is inflated twice.
        let axis = shape.iter().rposition(|&extent| extent > 1).unwrap_or(0);
        let stride = count / shape[axis];
        let step = match layout {
            Layout::Chunked(chunking) => chunking.extent[axis].min(shape[axis]) * stride,
            _ => 1,
        };
        let start = index - index % step;
        // A lookup needs one element, so the window starts short.
        let len = (self.window.len() * 4).clamp(64, Self::WINDOW_LEN);
        self.window = start..count.min(start + len.next_multiple_of(step));
        resize(&mut self.bytes, self.window.len() * size)?;
        if let Layout::Contiguous { offset } = layout {
            metadata.charge(self.bytes.len())?;
            return metadata.source.read_at(offset + (start * size) as u64, &mut self.bytes);
        }

        let mut bounds: Vec<_> = shape.iter().map(|&extent| 0..extent).collect();
        bounds[axis] = start / stride..self.window.end.div_ceil(stride);
        let opaque =
            Encoding { stride: size, ..Encoding::packed(Scalar::U8.into(), ByteOrder::Little) };
        let mut decoder = Decoder::default();
        self.dataset.pieces(metadata, opaque, Some(bounds), &mut |piece: Piece| {
            match (&piece.stored, layout) {
                (Stored::Repeated(fill), Layout::Unallocated { .. }) => {
                    self.bytes
                        .chunks_exact_mut(size)
                        .for_each(|element| element.copy_from_slice(fill));
                }
                (Stored::Repeated(fill), _) => each_run(&piece, shape, |_, at, len| {
                    let run = &mut self.bytes[(at - start) * size..][..len * size];
                    run.chunks_exact_mut(size).for_each(|element| element.copy_from_slice(fill));
                }),
                _ => {
                    let decoded = decoder.decode(metadata, &piece)?;
                    each_run(&piece, shape, |from, at, len| {
                        self.bytes[(at - start) * size..][..len * size]
                            .copy_from_slice(&decoded[from * size..][..len * size]);
                    });
                }
            }
            Ok(())
        })
    }
}

impl Dataset {
    pub(super) fn count(&self) -> usize {
        element_count(&self.shape).unwrap_or(usize::MAX)
    }

    pub(super) fn real_encoding(&self) -> Result<Encoding> {
        match self.datatype {
            Datatype::Number(encoding) if encoding.parts[1].is_none() => Ok(encoding),
            _ => Err(Error::corrupt("sizes, indices or characters are not stored as real numbers")),
        }
    }
}

#[derive(Default)]
struct Decoder {
    unfilter: Option<Unfilter>,
    stored: Vec<u8>,
    decoded: Vec<u8>,
    kept: Arc<Vec<u8>>,
}

impl Decoder {
    fn decode<'a>(&'a mut self, metadata: &MetadataReader, piece: &'a Piece) -> Result<&'a [u8]> {
        /// Inflating this many bytes counts as much as reading one.
        const DISCOUNT: usize = 64;
        match &piece.stored {
            Stored::Inline(bytes) | Stored::Repeated(bytes) => return Ok(bytes),
            Stored::Shared { .. } => unreachable!("a dataset's pieces are in the file"),
            Stored::Plain { offset } => {
                metadata.charge(piece.decoded_len())?;
                resize(&mut self.decoded, piece.decoded_len())?;
                metadata.source.read_at(*offset, &mut self.decoded)?;
            }
            Stored::Filtered { offset, len, filters } => {
                let key = Key::Decoded(*offset);
                let known = metadata.lookups.and_then(|lookups| lookups.get::<Vec<u8>>(key));
                if let Some(kept) = known.filter(|kept| kept.len() == piece.decoded_len()) {
                    metadata.charge(kept.len() / DISCOUNT)?;
                    self.kept = kept;
                    return Ok(&self.kept);
                }
                metadata.charge(len + piece.decoded_len() / DISCOUNT)?;
                resize(&mut self.stored, *len)?;
                resize(&mut self.decoded, piece.decoded_len())?;
                metadata.source.read_at(*offset, &mut self.stored)?;
                let unfilter = self.unfilter.get_or_insert_default();
                unfilter
                    .decode(&self.stored, filters, &mut self.decoded)
                    .map_err(|error| error.at(*offset))?;
                metadata
                    .lookups
                    .map(|lookups| lookups.keep(key, self.decoded.clone(), self.decoded.len()));
            }
        }
        Ok(&self.decoded)
    }
}

fn resize(bytes: &mut Vec<u8>, len: usize) -> Result<()> {
    bytes.try_reserve_exact(len.saturating_sub(bytes.len())).map_err(|_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot allocate {len} bytes for its references"),
        )
    })?;
    bytes.resize(len, 0);
    Ok(())
}

/// Visits each run of a piece that is contiguous in the array, with its index in the piece, its
/// index in the array and its length.
pub(crate) fn each_run(piece: &Piece, shape: &[usize], mut visit: impl FnMut(usize, usize, usize)) {
    let Piece { origin, extent, .. } = piece;
    let clipped = |axis: usize| extent[axis].min(shape[axis] - origin[axis]);
    let first = (0..shape.len()).position(|axis| shape[axis] > 1 || extent[axis] > 1).unwrap_or(0);
    for run in 0..(first + 1..shape.len()).map(clipped).product() {
        let (mut rest, mut from, mut at) = (run, 0, origin[first]);
        let (mut piece_stride, mut array_stride) = (extent[first], shape[first]);
        for axis in first + 1..shape.len() {
            let position = rest % clipped(axis);
            rest /= clipped(axis);
            from += position * piece_stride;
            at += (origin[axis] + position) * array_stride;
            piece_stride *= extent[axis];
            array_stride *= shape[axis];
        }
        visit(from, at, clipped(first));
    }
}
