//! Writes Level 5 files. Each method gives the bytes of one element, so a test can join them in any
//! way, right or wrong.
//!
//! ```text
//! let w = Writer::V7;
//! let file = w.file(&[w.doubles("A", &[2, 1], &[1.0, 2.0]), w.cell("c", &[1, 1], &[w.text("", "hi")])]);
//! ```

use matgpu::Scalar;
use zlib_rs::{DeflateConfig, ReturnCode, compress_bound, compress_slice};

use super::CLASSES;

pub(crate) const MI_INT8: u32 = 1;
pub(crate) const MI_UINT8: u32 = 2;
pub(crate) const MI_UINT16: u32 = 4;
pub(crate) const MI_INT32: u32 = 5;
pub(crate) const MI_UINT32: u32 = 6;
pub(crate) const MI_DOUBLE: u32 = 9;
pub(crate) const MI_MATRIX: u32 = 14;
pub(crate) const MI_COMPRESSED: u32 = 15;
pub(crate) const MI_UTF8: u32 = 16;
pub(crate) const MI_UTF16: u32 = 17;
pub(crate) const MI_UTF32: u32 = 18;

// The classes and bits of an array's flags.
pub(crate) const CELL: u32 = 1;
pub(crate) const STRUCT: u32 = 2;
pub(crate) const OBJECT: u32 = 3;
pub(crate) const CHAR: u32 = 4;
pub(crate) const SPARSE: u32 = 5;
pub(crate) const FUNCTION: u32 = 16;
pub(crate) const OPAQUE: u32 = 17;
pub(crate) const LOGICAL: u32 = 0x200;
pub(crate) const COMPLEX: u32 = 0x800;

/// The array flags of a real array of this class.
pub(crate) fn class_flags(class: Scalar) -> u32 {
    match class {
        Scalar::Bool => class_flags(Scalar::U8) | LOGICAL,
        _ => 6 + CLASSES.iter().position(|&other| other == class).unwrap() as u32,
    }
}

/// The little-endian bytes of `values`, each cast to `scalar` by `as`.
pub(crate) fn encode(scalar: Scalar, values: &[f64]) -> Vec<u8> {
    let one = |&value: &f64| match scalar {
        Scalar::F64 => value.to_le_bytes(),
        Scalar::F32 => u64::from((value as f32).to_bits()).to_le_bytes(),
        _ => (value as i64).to_le_bytes(),
    };
    values.iter().flat_map(|value| one(value).into_iter().take(scalar.size())).collect()
}

/// A zlib stream.
pub(crate) fn deflate(bytes: &[u8], level: i32) -> Vec<u8> {
    let mut room = vec![0; compress_bound(bytes.len())];
    let (stream, code) = compress_slice(&mut room, bytes, DeflateConfig::new(level));
    assert_eq!(code, ReturnCode::Ok);
    stream.to_vec()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Writer {
    pub big_endian: bool,
    /// The level at which each variable is compressed, if it is.
    pub level: Option<i32>,
    /// Whether up to 4 bytes go inside their tag.
    pub small_elements: bool,
}

impl Writer {
    pub(crate) const V6: Self = Self { big_endian: false, level: None, small_elements: true };
    pub(crate) const V7: Self = Self { level: Some(6), ..Self::V6 };
    /// Both byte orders, compressed and not.
    pub(crate) const ALL: [Self; 4] = [
        Self::V6,
        Self::V7,
        Self { big_endian: true, ..Self::V6 },
        Self { big_endian: true, ..Self::V7 },
    ];

    /// A whole file of these arrays.
    pub(crate) fn file(self, arrays: &[Vec<u8>]) -> Vec<u8> {
        let variables = arrays.iter().flat_map(|array| self.variable(array));
        self.file_header().into_iter().chain(variables).collect()
    }

    pub(crate) fn file_header(self) -> Vec<u8> {
        let mark = if self.big_endian { b"\x01\x00MI" } else { b"\x00\x01IM" };
        [format!("{:116}", "MATLAB 5.0 MAT-file").as_bytes(), &[0; 8], mark].concat()
    }

    /// An array as it stands at the top level of a file.
    pub(crate) fn variable(self, array: &[u8]) -> Vec<u8> {
        self.level.map_or_else(|| array.to_vec(), |level| self.stream(&deflate(array, level)))
    }

    /// A miCOMPRESSED element around any bytes.
    pub(crate) fn stream(self, zlib: &[u8]) -> Vec<u8> {
        [&self.words(&[MI_COMPRESSED, zlib.len() as u32]), zlib].concat()
    }

    pub(crate) fn words(self, words: &[u32]) -> Vec<u8> {
        self.ordered(bytemuck::cast_slice(words), 4)
    }

    /// Little-endian numbers of `size` bytes, in the file's byte order.
    pub(crate) fn ordered(self, bytes: &[u8], size: usize) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        if self.big_endian {
            bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        }
        bytes
    }

    /// A tag, the payload as it is, and padding.
    pub(crate) fn element(self, data_type: u32, payload: &[u8]) -> Vec<u8> {
        let mut bytes = match payload.len() as u32 {
            len @ 1..=4 if self.small_elements => self.words(&[len << 16 | data_type]),
            len => self.words(&[data_type, len]),
        };
        bytes.extend(payload);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    /// A data element of numbers that are given as little-endian bytes.
    pub(crate) fn raw(self, stored: Scalar, bytes: &[u8]) -> Vec<u8> {
        let class = class_flags(stored) & !LOGICAL;
        let data_type = [9, 7, 1, 2, 3, 4, 5, 6, 12, 13][class as usize - 6];
        self.element(data_type, &self.ordered(bytes, stored.size()))
    }

    /// A data element of `values`, stored as that type.
    pub(crate) fn numbers(self, stored: Scalar, values: &[f64]) -> Vec<u8> {
        self.raw(stored, &encode(stored, values))
    }

    /// The three elements that start an array: flags, dimensions and name.
    pub(crate) fn head(self, flags: u32, name: &str, shape: &[usize]) -> [Vec<u8>; 3] {
        let extents: Vec<_> = shape.iter().map(|&extent| extent as u32).collect();
        [
            self.element(MI_UINT32, &self.words(&[flags, 0])),
            self.element(MI_INT32, &self.words(&extents)),
            self.element(MI_INT8, name.as_bytes()),
        ]
    }

    /// An array with any flags and any elements after its name.
    pub(crate) fn matrix(
        self,
        flags: u32,
        name: &str,
        shape: &[usize],
        body: &[Vec<u8>],
    ) -> Vec<u8> {
        self.element(MI_MATRIX, &[self.head(flags, name, shape).concat(), body.concat()].concat())
    }

    /// A numeric or logical array of one data element, or a complex one of two.
    pub(crate) fn dense(
        self,
        class: Scalar,
        name: &str,
        shape: &[usize],
        parts: &[Vec<u8>],
    ) -> Vec<u8> {
        let complex = if parts.len() == 2 { COMPLEX } else { 0 };
        self.matrix(class_flags(class) | complex, name, shape, parts)
    }

    pub(crate) fn doubles(self, name: &str, shape: &[usize], values: &[f64]) -> Vec<u8> {
        self.dense(Scalar::F64, name, shape, &[self.numbers(Scalar::F64, values)])
    }

    /// One row of text.
    pub(crate) fn text(self, name: &str, text: &str) -> Vec<u8> {
        let units: Vec<_> = text.encode_utf16().collect();
        let data = self.raw(Scalar::U16, bytemuck::cast_slice(&units));
        self.matrix(CHAR, name, &[1, units.len()], &[data])
    }

    /// A sparse matrix of one element of values, or a complex one of two.
    pub(crate) fn sparse(
        self,
        name: &str,
        shape: [usize; 2],
        row_indices: &[u32],
        column_starts: &[u32],
        parts: &[Vec<u8>],
    ) -> Vec<u8> {
        let indices = [row_indices, column_starts].map(|i| self.element(MI_INT32, &self.words(i)));
        let complex = if parts.len() == 2 { COMPLEX } else { 0 };
        self.matrix(SPARSE | complex, name, &shape, &[&indices, parts].concat())
    }

    pub(crate) fn cell(self, name: &str, shape: &[usize], children: &[Vec<u8>]) -> Vec<u8> {
        self.matrix(CELL, name, shape, children)
    }

    /// `children` are every field of the first element, then of the second, and so on.
    pub(crate) fn structure(
        self,
        name: &str,
        shape: &[usize],
        fields: &[&str],
        children: &[Vec<u8>],
    ) -> Vec<u8> {
        self.matrix(STRUCT, name, shape, &[&[self.field_table(fields, 32)], children].concat())
    }

    /// The two elements that name a struct's fields.
    pub(crate) fn field_table(self, fields: &[&str], width: usize) -> Vec<u8> {
        let padded = |field: &&str| field.bytes().chain([0; 64]).take(width).collect::<Vec<_>>();
        let table: Vec<_> = fields.iter().flat_map(padded).collect();
        [self.element(MI_INT32, &self.words(&[width as u32])), self.element(MI_INT8, &table)]
            .concat()
    }

    /// A cell or field that was never assigned.
    pub(crate) fn unassigned(self) -> Vec<u8> {
        self.element(MI_MATRIX, &[])
    }

    /// The same element, declaring `excess` bytes more than it has.
    pub(crate) fn overstated(self, element: &[u8], excess: u32) -> Vec<u8> {
        [&element[..4], &self.words(&[element.len() as u32 - 8 + excess]), &element[8..]].concat()
    }
}
