//! Reads the arrays that objects are decoded from.

use std::borrow::Cow;
use std::sync::Arc;

use matgpu_core::{ByteOrder, Encoding, Error, Result, Scalar, element_count};

use super::item::StoredArray;
use super::{Access, Item};
use crate::filters::Unfilter;
use crate::number::{read_number, unsigned};
use crate::v73::each_run;
use crate::zlib::LARGEST_RATIO;
use crate::{Piece, SharedBytes, Stored};

/// A type that stored numbers are converted to, saturating.
pub(super) trait Number: Copy + Default {
    fn from_float(number: f64) -> Self;
    fn from_unsigned(number: u64) -> Self;
    fn from_signed(number: i64) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn from_float(number: f64) -> Self {
                number as Self
            }

            fn from_unsigned(number: u64) -> Self {
                number.min(Self::MAX as u64) as Self
            }

            fn from_signed(number: i64) -> Self {
                number.clamp(Self::MIN as i64, (Self::MAX as u64).min(i64::MAX as u64) as i64) as Self
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i64, f64);

/// A piece's elements, with every filter undone, and the bytes from one to the next.
type Decoded<'a> = (Cow<'a, [u8]>, usize);

impl StoredArray {
    pub(super) fn len(&self) -> usize {
        element_count(&self.shape).unwrap_or(usize::MAX)
    }

    /// The real parts, in column-major order.
    pub(super) fn read<T: Number>(&self, access: Access) -> Result<Vec<T>> {
        self.read_part(access, 0, self.len())
    }

    /// The real parts, or for `part` 1 the imaginary ones: all, or the first `count` of a column.
    pub(super) fn read_part<T: Number>(
        &self,
        access: Access,
        part: usize,
        count: usize,
    ) -> Result<Vec<T>> {
        self.reserve(access, count, size_of::<T>())?;
        let (mut numbers, mut unfilter) = (vec![T::default(); count], None);
        for ref piece in self.pieces().filter(|piece| piece.origin[0] < count) {
            let Some(offset) = piece.encoding.parts[part] else { continue };
            let front = (count < self.len()).then_some(count);
            let (bytes, stride) = decode(access, piece, front, &mut unfilter)?;
            each_run(piece, &self.shape, |from, at, len| {
                let run = &mut numbers[at.min(count)..(at + len).min(count)];
                convert(&bytes[from * stride + offset..], stride, piece.encoding, run);
            });
        }
        Ok(numbers)
    }

    /// Each element as an array of its own.
    pub(super) fn split(&self, access: Access) -> Result<Vec<Item>> {
        self.reserve(access, self.len(), size_of::<Self>() + 2 * size_of::<Piece>())?;
        let element = |_| Self::new(self.role, self.element, &[1, 1]);
        let (mut elements, mut unfilter) = (Vec::from_iter((0..self.len()).map(element)), None);
        for ref piece in self.pieces() {
            let (bytes, stride) = decode(access, piece, None, &mut unfilter)?;
            let bytes = SharedBytes(Arc::new(bytes.into_owned()));
            each_run(piece, &self.shape, |from, at, len| {
                for (own, index) in elements[at..at + len].iter_mut().zip(from..) {
                    let stored = Stored::Shared { bytes: bytes.clone(), offset: index * stride };
                    own.push(Piece::whole(&[1, 1], piece.encoding, stored));
                }
            });
        }
        Ok(elements.into_iter().map(|element| Item::Array(Arc::new(element))).collect())
    }

    /// Chunks that were never written take no room in a file, so a tiny one can declare terabytes.
    fn reserve(&self, access: Access, count: usize, bytes_each: usize) -> Result<()> {
        if count as u64 / LARGEST_RATIO > access.source.size() {
            return Err(Error::corrupt(format!("the file is too small to hold {count} elements")));
        }
        (access.keep)(count.saturating_mul(bytes_each))
    }
}

/// With `front`, it may leave out all but that many elements.
fn decode<'a>(
    access: Access,
    piece: &'a Piece,
    front: Option<usize>,
    unfilter: &mut Option<Unfilter>,
) -> Result<Decoded<'a>> {
    let read = |offset, len| {
        (access.borrow)(len)?;
        let mut bytes = vec![0; len];
        access.source.read_at(offset, &mut bytes).map(|()| bytes)
    };
    let bytes = match &piece.stored {
        Stored::Repeated(element) => return Ok((element.into(), 0)),
        Stored::Inline(bytes) => bytes.into(),
        Stored::Shared { bytes, offset } => bytes[*offset..][..piece.decoded_len()].into(),
        Stored::Plain { offset } => {
            let most = front.map_or(usize::MAX, |count| count * piece.encoding.stride);
            read(*offset, piece.decoded_len().min(most))?.into()
        }
        Stored::Filtered { offset, len, filters } => {
            let stored = read(*offset, *len)?;
            (access.borrow)(len + piece.decoded_len())?;
            let mut decoded = vec![0; piece.decoded_len()];
            unfilter.get_or_insert_default().decode(&stored, filters, &mut decoded)?;
            decoded.into()
        }
    };
    Ok((bytes, piece.encoding.stride))
}

fn convert<T: Number>(bytes: &[u8], stride: usize, encoding: Encoding, numbers: &mut [T]) {
    fn each<T>(bytes: &[u8], stride: usize, numbers: &mut [T], read: impl Fn(&[u8]) -> T) {
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = read(&bytes[index * stride..]);
        }
    }
    let word = |bytes: &[u8]| *bytes.first_chunk().expect("a piece holds its elements");
    match (encoding.scalar, encoding.order) {
        (Scalar::F64, ByteOrder::Little) => {
            each(bytes, stride, numbers, |bytes| T::from_float(f64::from_le_bytes(word(bytes))))
        }
        (Scalar::U64, ByteOrder::Little) => {
            each(bytes, stride, numbers, |bytes| T::from_unsigned(u64::from_le_bytes(word(bytes))))
        }
        (Scalar::U8, _) => each(bytes, stride, numbers, |bytes| T::from_unsigned(bytes[0].into())),
        (scalar, order) => each(bytes, stride, numbers, |bytes| {
            let (number, bits) =
                (read_number(scalar, order, bytes), unsigned(&bytes[..scalar.size()], order));
            match scalar {
                // A double does not hold every integer of 64 bits.
                Scalar::U64 => T::from_unsigned(bits),
                Scalar::I64 => T::from_signed(bits.cast_signed()),
                _ => T::from_float(number),
            }
        }),
    }
}
