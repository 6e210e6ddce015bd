//! How elements are written in a run of bytes.

use crate::{ByteOrder, ElementType, Scalar};

/// How each element of a stored run is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    /// The stored type of each part, often narrower than the array's.
    pub scalar: Scalar,
    /// The byte order of each part.
    pub order: ByteOrder,
    /// The bytes from one element to the next.
    pub stride: usize,
    /// The offsets of the real and the imaginary part within an element, where it has them.
    pub parts: [Option<usize>; 2],
}

impl Encoding {
    /// Elements back to back, complex ones interleaved.
    pub fn packed(element: ElementType, order: ByteOrder) -> Self {
        let imaginary = element.complex.then_some(element.scalar.size());
        Self { scalar: element.scalar, order, stride: element.size(), parts: [Some(0), imaginary] }
    }

    /// Imaginary parts alone, back to back.
    pub fn imaginary(scalar: Scalar, order: ByteOrder) -> Self {
        Self { parts: [None, Some(0)], ..Self::packed(scalar.into(), order) }
    }
}
