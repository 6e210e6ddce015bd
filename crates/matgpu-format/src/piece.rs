//! How a box of an array is stored.

use std::{fmt, ops::Deref, sync::Arc};

use matgpu_core::{Dims, Encoding};
use smallvec::SmallVec;

/// Stored elements, in column-major order, that fill one box of an array.
///
/// The pieces of an array cover each part of each wanted element exactly once.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The 0-based index of the box's first element, on each axis of the array.
    pub origin: Dims,
    /// The extent of the box as stored. It may overhang the array.
    pub extent: Dims,
    /// How one element is written.
    pub encoding: Encoding,
    /// Where the bytes are.
    pub stored: Stored,
}

impl Piece {
    /// A piece that covers all of an array of this shape.
    pub(crate) fn whole(shape: &[usize], encoding: Encoding, stored: Stored) -> Self {
        Self {
            origin: smallvec::from_elem(0, shape.len()),
            extent: Dims::from(shape),
            encoding,
            stored,
        }
    }

    /// The size of the box once every filter is undone. Readers have checked it for overflow.
    pub fn decoded_len(&self) -> usize {
        self.extent.iter().fold(self.encoding.stride, |len, &extent| len.saturating_mul(extent))
    }
}

/// Where the bytes of a [`Piece`] are.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Stored {
    /// As they are, from this offset in the file, or in the inflated stream being walked.
    Plain { offset: u64 },
    /// In `len` bytes of the file, after passing through `filters` in that order.
    Filtered { offset: u64, len: usize, filters: Filters },
    /// Here, because the reader had to read or rebuild them anyway.
    Inline(Vec<u8>),
    /// This one element stands for the whole box.
    Repeated(Vec<u8>),
    /// As they are, from this offset in memory that other pieces use too.
    Shared { bytes: SharedBytes, offset: usize },
}

/// Bytes in memory that are cheap to clone.
#[derive(Clone)]
pub struct SharedBytes(pub(crate) Arc<dyn AsRef<[u8]> + Send + Sync>);

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// The filters that a writer applied to a piece, first to last.
pub type Filters = SmallVec<Filter, 4>;

/// One reversible step between elements and stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The first bytes of all elements of this size, then the second bytes, and so on.
    Shuffle(u32),
    /// A zlib stream.
    Deflate,
    /// A four-byte checksum is appended.
    Fletcher32,
}
