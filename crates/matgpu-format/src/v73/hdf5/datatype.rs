//! Which of our element types, if any, an HDF5 datatype is.
//!
//! The library drops bit layouts, so it would read bfloat16 as float16 and padding as digits.

use hdf5_reader::io::Cursor;
use matgpu_core::{ByteOrder, ElementType, Encoding, Scalar};

use super::Result;

const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const ENUM: u8 = 8;
const SEQUENCE: u8 = 9;
const COMPLEX: u8 = 11;

/// What the elements of a dataset are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Datatype {
    Number(Encoding),
    /// The addresses of objects.
    Reference,
    /// Global heap ids.
    Sequence,
    /// Anything else, by a name for people.
    Other(&'static str),
}

struct Header {
    class: u8,
    version: u8,
    flags: u32,
    size: usize,
}

impl Header {
    fn read(cursor: &mut Cursor) -> Result<Self> {
        let (word, size) = (cursor.read_u32_le()?, cursor.read_u32_le()? as usize);
        Ok(Self { class: word as u8 & 15, version: word as u8 >> 4, flags: word >> 8, size })
    }

    fn member_count(&self) -> u32 {
        self.flags & 0xffff
    }

    fn read_member_name(&self, cursor: &mut Cursor) -> Result<String> {
        let name = cursor.read_null_terminated_string()?;
        if self.version < 3 {
            cursor.skip(7 - name.len() % 8)?;
        }
        Ok(name)
    }
}

impl Datatype {
    /// The type and the size of one element.
    pub(super) fn parse(bytes: &[u8]) -> Result<(Self, usize)> {
        let cursor = &mut Cursor::new(bytes);
        let header = Header::read(cursor)?;
        let (encoding, name) = match header.class {
            INTEGER | FLOAT => (real(&header, cursor)?, "HDF5 number of unusual layout"),
            COMPOUND => (compound(&header, cursor)?, "HDF5 compound"),
            ENUM => (boolean(&header, cursor)?, "HDF5 enum"),
            COMPLEX => (complex(cursor)?, "HDF5 complex number of unusual layout"),
            REFERENCE if header.flags & 15 == 0 => return Ok((Self::Reference, header.size)),
            REFERENCE => (None, "HDF5 reference"),
            SEQUENCE => return Ok((Self::Sequence, header.size)),
            3 => (None, "HDF5 string"),
            10 => (None, "HDF5 array"),
            _ => (None, "HDF5 opaque data"),
        };
        let encoding = encoding.filter(|encoding| encoding.stride == header.size);
        Ok((encoding.map_or(Self::Other(name), Self::Number), header.size))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Number(_) => "HDF5 number",
            Self::Reference => "HDF5 reference",
            Self::Sequence => "HDF5 variable-length data",
            Self::Other(name) => name,
        }
    }
}

/// A two's-complement or IEEE number that uses all of its bits.
fn real(header: &Header, cursor: &mut Cursor) -> Result<Option<Encoding>> {
    const IEEE_FLAGS: u32 = 0x20;
    let &Header { class, flags, size, .. } = header;
    if class > FLOAT || (cursor.read_u16_le()?, usize::from(cursor.read_u16_le()?)) != (0, size * 8)
    {
        return Ok(None);
    }
    let scalar = if class == INTEGER {
        let mut integers =
            Scalar::all().filter(|&scalar| !scalar.is_float() && scalar != Scalar::Bool);
        integers.find(|scalar| scalar.size() == size && scalar.is_signed() == (flags & 8 != 0))
    } else {
        // Where the exponent and the mantissa start and how long they are, then the bias.
        let scalar = match (size, cursor.read_bytes(4)?, cursor.read_u32_le()?) {
            (2, [10, 5, 0, 10], 15) => Some(Scalar::F16),
            (2, [7, 8, 0, 7], 127) => Some(Scalar::BF16),
            (4, [23, 8, 0, 23], 127) => Some(Scalar::F32),
            (8, [52, 11, 0, 52], 1023) => Some(Scalar::F64),
            _ => None,
        };
        scalar.filter(|_| flags & 0x70 == IEEE_FLAGS)
    };
    let order = if flags & 1 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    Ok(scalar.map(|scalar| Encoding::packed(scalar.into(), order)))
}

fn nested_real(cursor: &mut Cursor) -> Result<Option<Encoding>> {
    real(&Header::read(cursor)?, cursor)
}

/// HDF5 2.0's own complex type.
fn complex(cursor: &mut Cursor) -> Result<Option<Encoding>> {
    let pair = |part: Encoding| {
        Encoding::packed(ElementType { scalar: part.scalar, complex: true }, part.order)
    };
    Ok(nested_real(cursor)?.map(pair))
}

/// Two like numbers named as the parts of a complex one, in either order and with any padding.
fn compound(header: &Header, cursor: &mut Cursor) -> Result<Option<Encoding>> {
    const WIDEST: usize = 64;
    if header.member_count() != 2 || header.size > WIDEST {
        return Ok(None);
    }
    let (mut parts, mut encodings) = ([None; 2], [None; 2]);
    for _ in 0..2 {
        let part = match header.read_member_name(cursor)?.as_str() {
            "real" | "r" | "re" => 0,
            "imag" | "i" | "im" => 1,
            _ => return Ok(None),
        };
        let offset = cursor.read_uvar(if header.version < 3 { 4 } else { 1 })? as usize;
        // Version 1 gives each member a rank and room for four extents.
        if header.version == 1 && cursor.read_bytes(28)?[0] != 0 {
            return Ok(None);
        }
        let fits = |encoding: &Encoding| offset + encoding.stride <= header.size;
        let Some(encoding) = nested_real(cursor)?.filter(fits) else { return Ok(None) };
        (parts[part], encodings[part]) = (Some(offset), Some(encoding));
    }
    let shared = encodings[0].filter(|_| encodings[0] == encodings[1]);
    Ok(shared.map(|encoding| Encoding { stride: header.size, parts, ..encoding }))
}

/// The enum that h5py writes for NumPy's bool.
fn boolean(header: &Header, cursor: &mut Cursor) -> Result<Option<Encoding>> {
    let is_boolean = header.member_count() == 2
        && nested_real(cursor)?.is_some_and(|base| base.stride == 1)
        && header.read_member_name(cursor)? == "FALSE"
        && header.read_member_name(cursor)? == "TRUE"
        && cursor.read_bytes(2)? == [0, 1];
    Ok(is_boolean.then(|| Encoding::packed(Scalar::Bool.into(), ByteOrder::Little)))
}
