//! The vocabulary that the matgpu crates share. It knows neither MAT-files nor CUDA.

mod element;
mod encoding;
mod error;
mod text;

pub use element::{ByteOrder, Element, ElementType, Scalar};
pub use encoding::Encoding;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use text::{ByteSize, Printable, ShapeText};

/// One number for each axis of an array.
pub type Dims = smallvec::SmallVec<[usize; 4]>;

/// The number of elements in an array of this shape, unless it overflows.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent))
}
