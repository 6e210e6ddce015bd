//! Arrays whose elements differ and are never zero, and the MAT-files that hold them.

use std::fmt;

use matgpu::{
    Arrangement, ElementType, HostArray, MatFile, Order, Packing, Pin, Scalar, ShapeText, Space,
};

pub(crate) struct Sample {
    pub element: ElementType,
    pub shape: Vec<usize>,
}

pub(crate) fn arranged(packing: Packing, order: Order) -> Arrangement {
    Arrangement { packing, order, split_complex: false }
}

impl Sample {
    pub(crate) fn real(scalar: Scalar, shape: &[usize]) -> Self {
        Self { element: scalar.into(), shape: shape.to_vec() }
    }

    pub(crate) fn complex(scalar: Scalar, shape: &[usize]) -> Self {
        Self { element: ElementType { scalar, complex: true }, shape: shape.to_vec() }
    }

    /// Rows, columns, and the rest.
    pub(crate) fn extent(&self) -> [usize; 3] {
        [self.shape[0], self.shape[1], self.shape[2..].iter().product()]
    }

    /// Every `[i, j, k]`, in column-major order.
    pub(crate) fn indices(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [rows, cols, pages] = self.extent();
        (0..rows * cols * pages).map(move |n| [n % rows, n / rows % cols, n / rows / cols])
    }

    /// Every number in column-major order, complex parts interleaved.
    pub(crate) fn values(&self) -> Vec<f64> {
        let value = |n: usize| match self.element.scalar {
            Scalar::U8 => (n % 251 + 1) as f64,
            Scalar::I16 => {
                ((n * 37 % 32749 + 1) as f64) * if n.is_multiple_of(3) { -1. } else { 1. }
            }
            Scalar::F64 => n as f64 + 1. / 3.,
            _ => (n + 1) as f64,
        };
        (0..self.indices().count() << u32::from(self.element.complex)).map(value).collect()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        encode(self.element.scalar, self.values())
    }

    /// The real parts (0) or the imaginary ones (1).
    pub(crate) fn plane(&self, part: usize) -> Vec<u8> {
        let parts = 1 + usize::from(self.element.complex);
        encode(self.element.scalar, self.values().into_iter().skip(part).step_by(parts))
    }

    /// Memory of `len` bytes that holds each element at the item which `place` names, and else `filler`.
    pub(crate) fn image(
        &self,
        len: usize,
        filler: u8,
        place: impl Fn([usize; 3]) -> usize,
    ) -> Vec<u8> {
        let (mut image, size) = (vec![filler; len], self.element.size());
        for (index, item) in self.indices().zip(self.bytes().chunks(size)) {
            image[place(index) * size..][..size].copy_from_slice(item);
        }
        image
    }

    /// Its memory when padded, by ViennaCL's formulas.
    pub(crate) fn padded_image(&self, multiple: usize, order: Order) -> Vec<u8> {
        let [rows, cols, pages] = self.extent();
        let (rows, cols) = (rows.next_multiple_of(multiple), cols.next_multiple_of(multiple));
        self.image(rows * cols * pages * self.element.size(), 0, |[i, j, k]| match order {
            Order::Column => i + j * rows + k * rows * cols,
            Order::Row => i * cols + j + k * rows * cols,
        })
    }

    pub(crate) fn pinned(&self) -> HostArray {
        let space = Space::pinned(Pin::Auto, None).unwrap();
        let mut array =
            HostArray::zeros(space, self.element, &self.shape, Arrangement::default()).unwrap();
        array.as_bytes_mut().copy_from_slice(&self.bytes());
        array
    }

    /// A Level 5 file in which it is the variable `A`.
    pub(crate) fn file(&self) -> MatFile {
        let (class, stored): (u32, u32) = match self.element.scalar {
            Scalar::F64 => (6, 9),
            Scalar::F32 => (7, 7),
            Scalar::U8 => (9, 2),
            Scalar::I16 => (10, 3),
            Scalar::I32 => (12, 5),
            other => panic!("there is no sample of {other}"),
        };
        let flags = [class | u32::from(self.element.complex) << 11, 0];
        let shape: Vec<_> = self.shape.iter().map(|&extent| extent as i32).collect();
        let mut matrix = tagged(6, bytemuck::cast_slice(&flags));
        matrix.extend(tagged(5, bytemuck::cast_slice(&shape)));
        matrix.extend(tagged(1, b"A"));
        for part in 0..=usize::from(self.element.complex) {
            matrix.extend(tagged(stored, &self.plane(part)));
        }
        let header = format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file");
        MatFile::from_bytes([header.into_bytes(), tagged(14, &matrix)].concat()).unwrap()
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", ShapeText(&self.shape), self.element)
    }
}

pub(crate) fn encode(scalar: Scalar, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        match scalar {
            Scalar::F64 => bytes.extend(value.to_le_bytes()),
            Scalar::F32 => bytes.extend((value as f32).to_le_bytes()),
            _ => bytes.extend(&(value as i64).to_le_bytes()[..scalar.size()]),
        }
    }
    bytes
}

fn tagged(kind: u32, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&kind.to_le_bytes(), &(data.len() as u32).to_le_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}
