//! The vocabulary that the matgpu crates share. It knows neither MAT-files nor CUDA.
//!
//! Every move of elements, whether it widens, casts, swaps bytes, interleaves, transposes, slices
//! or pads, is planned as [`StridedCopy`]s from an [`Encoding`] to a [`Layout`]. Plans are plain
//! data: [`place`] runs them on the host, and kernels run the same ones on the GPU.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("matgpu needs a 64-bit target");

mod convert;
mod copy;
mod copy_list;
mod cpu;
mod element;
mod encoding;
mod error;
mod indices;
mod layout;
pub mod pages;
mod place;
mod stack;
mod text;
pub mod threads;
mod trailer;
mod view;

pub use convert::Conversion;
pub use copy::{Axis, StridedCopy};
pub use copy_list::{AddressRange, CopyList};
pub use cpu::with_newer_instructions;
pub use element::{ByteOrder, Element, ElementType, Scalar};
pub use encoding::Encoding;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use indices::{Indices, Run, Span};
pub use layout::{Arrangement, Layout, Order, Packing, PitchRules};
pub use num_complex::Complex;
pub use place::place;
pub use stack::{recurse, stack_left};
pub use text::{ByteSize, Printable, ShapeText};
pub use trailer::ZlibTrailer;
pub use view::{StoredBox, View};

/// One number for each axis of an array.
pub type Dims = smallvec::SmallVec<usize, 4>;

/// The number of elements in an array of this shape, unless it overflows.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent))
}
