//! Lays out MAT-files of every version as MATLAB does.
//!
//! A variable is a tree of [`Item`]s, whose arrays are handles of any type `D`. Each version turns
//! that into a sequence of bytes and arrays for a [`Sink`], which alone touches the elements.

pub mod deflate;
mod header;
mod item;
pub mod v4;
pub mod v5;
pub mod v73;

use matgpu_core::{Result, Scalar};

pub use self::item::{Array, Children, Item, SparseMatrix, check_name};

// Elements are written in the machine's order, under headers that say little-endian.
const _: () = assert!(cfg!(target_endian = "little"));

/// Which scalars of an array are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// All, with complex parts interleaved.
    Whole,
    /// The real parts.
    Real,
    /// The imaginary parts.
    Imaginary,
}

impl Part {
    /// The planes in which v4 and v5 keep an array.
    fn planes(is_complex: bool) -> &'static [Self] {
        if is_complex { &[Self::Real, Self::Imaginary] } else { &[Self::Whole] }
    }
}

/// Takes the contents of a file in order.
pub trait Sink<D> {
    /// The offset in the file of what comes next. It is not asked inside a compressed variable.
    fn position(&self) -> u64;

    /// Adds bytes as they are.
    fn bytes(&mut self, bytes: &[u8]) -> Result<()>;

    /// Adds an array's elements in column-major order, as `scalar`s.
    fn elements(&mut self, array: &Array<D>, part: Part, scalar: Scalar) -> Result<()>;

    /// The values of one of a sparse matrix's index arrays.
    fn indices(&self, array: &Array<D>) -> Result<Vec<i64>>;
}
