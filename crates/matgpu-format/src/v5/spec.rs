//! The smallest structures of a Level 5 file, as nom parsers over bytes that are at hand.

use matgpu_core::{ByteOrder, Dims, Error, Result, Scalar};
use nom::bytes::complete::{tag, take};
use nom::combinator::{iterator, value};
use nom::multi::fill;
use nom::number::Endianness;
use nom::{Parser, branch::alt};

pub(crate) const FILE_HEADER_LEN: usize = 128;
/// The bytes of text at the start of a file.
pub const HEADER_TEXT_LEN: usize = 116;
pub(crate) const TAG_LEN: u64 = 8;
/// The payload of `[]` when it is written in full.
pub(crate) const EMPTY_LEN: u64 = 48;

/// The flags, two dimensions and an empty name.
pub(super) const USUAL_HEADER_LEN: usize = 40;

pub(crate) const MI_INT8: u32 = 1;
pub(crate) const MI_INT32: u32 = 5;
pub(crate) const MI_UINT32: u32 = 6;
pub(crate) const MI_MATRIX: u32 = 14;
pub(crate) const MI_COMPRESSED: u32 = 15;
pub(crate) const MI_UTF8: u32 = 16;
pub(crate) const MI_UTF16: u32 = 17;
pub(crate) const MI_UTF32: u32 = 18;

pub(crate) const CELL: u32 = 1;
pub(crate) const STRUCT: u32 = 2;
pub(crate) const OBJECT: u32 = 3;
pub(crate) const CHAR: u32 = 4;
pub(crate) const SPARSE: u32 = 5;
pub(crate) const DOUBLE: u32 = 6;
const FUNCTION: u32 = 16;
const OPAQUE: u32 = 17;

pub(crate) const LOGICAL: u32 = 0x200;
const GLOBAL: u32 = 0x400;
pub(crate) const COMPLEX: u32 = 0x800;

/// The numeric classes in the order of their codes, from [`DOUBLE`] on, each with its data type.
pub(crate) const NUMBERS: [(Scalar, u32); 10] = [
    (Scalar::F64, 9),
    (Scalar::F32, 7),
    (Scalar::I8, MI_INT8),
    (Scalar::U8, 2),
    (Scalar::I16, 3),
    (Scalar::U16, 4),
    (Scalar::I32, MI_INT32),
    (Scalar::U32, MI_UINT32),
    (Scalar::I64, 12),
    (Scalar::U64, 13),
];

/// Runs a parser whose only way to fail is to run out of bytes.
#[inline]
fn parse<'a, T>(
    what: &str,
    bytes: &'a [u8],
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
) -> Result<T> {
    let parsed = parser.parse_complete(bytes).map(|(_, value)| value);
    parsed.map_err(|_| Error::corrupt(format!("{} bytes are too few for {what}", bytes.len())))
}

fn endianness(order: ByteOrder) -> Endianness {
    match order {
        ByteOrder::Little => Endianness::Little,
        ByteOrder::Big => Endianness::Big,
    }
}

/// A 32-bit number. nom's own goes byte by byte, which shows in a file of many small arrays.
#[inline]
fn number(order: ByteOrder) -> impl Fn(&[u8]) -> nom::IResult<&[u8], u32, ()> {
    move |bytes| {
        let (&word, rest) = bytes.split_first_chunk().ok_or(nom::Err::Error(()))?;
        Ok((
            rest,
            if order == ByteOrder::Big {
                u32::from_be_bytes(word)
            } else {
                u32::from_le_bytes(word)
            },
        ))
    }
}

/// The first 128 bytes of a Level 5 file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FileHeader {
    pub(super) order: ByteOrder,
    /// Zeros and spaces, which both mean none, match no element's offset.
    pub(super) subsystem_offset: u64,
    /// Then the lengths of cells and structs may be overstated.
    pub(super) is_from_octave: bool,
}

impl FileHeader {
    /// `None` unless the version and byte-order mark are those of Level 5. The text varies by writer.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let little = value(ByteOrder::Little, tag(&b"\x00\x01IM"[..]));
        let big = value(ByteOrder::Big, tag(&b"\x01\x00MI"[..]));
        let (text, offset, order) =
            parse("", bytes, (take(HEADER_TEXT_LEN), take(8_usize), alt((little, big)))).ok()?;
        Some(Self {
            order,
            subsystem_offset: parse("", offset, nom::number::complete::u64(endianness(order)))
                .ok()?,
            is_from_octave: String::from_utf8_lossy(text).contains("Octave"),
        })
    }
}

/// The type and place of one data element.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tag {
    pub data_type: u32,
    /// Where the payload starts.
    pub offset: u64,
    pub len: u64,
    /// Where the next element starts, after any padding.
    pub next: u64,
}

impl Tag {
    /// Parses the tag at `offset`, in the normal or the small-element form.
    #[inline]
    pub(super) fn parse(bytes: &[u8], order: ByteOrder, offset: u64) -> Result<Self> {
        let (first, second) = parse("a tag", bytes, (number(order), number(order)))?;
        match u64::from(first >> 16) {
            0 => {
                let (offset, len) = (offset + TAG_LEN, u64::from(second));
                Ok(Self { data_type: first, offset, len, next: offset + len.next_multiple_of(8) })
            }
            len @ 1..=4 => Ok(Self {
                data_type: first & 0xffff,
                offset: offset + 4,
                len,
                next: offset + TAG_LEN,
            }),
            len => Err(Error::corrupt(format!(
                "a small data element claims {len} bytes, but holds at most 4"
            ))),
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.offset + self.len
    }

    /// The type of the numbers in the payload.
    pub(super) fn scalar(&self) -> Result<Scalar> {
        let Self { data_type, .. } = *self;
        NUMBERS.iter().find(|number| number.1 == data_type).map(|number| number.0).ok_or_else(
            || Error::corrupt(format!("numbers are expected, but the data has type {data_type}")),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Cell,
    Struct,
    Object,
    Char,
    Sparse,
    Numeric(Scalar),
    Function,
    /// A classdef, Java or COM object. It alone has no dimensions.
    Opaque,
}

impl Class {
    pub(super) fn has_children(self) -> bool {
        matches!(self, Self::Cell | Self::Struct | Self::Object)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Flags {
    pub class: Class,
    pub complex: bool,
    pub logical: bool,
    pub global: bool,
}

impl Flags {
    #[inline]
    pub(super) fn new(word: u32) -> Result<Self> {
        let class = match word & 0xff {
            CELL => Class::Cell,
            STRUCT => Class::Struct,
            OBJECT => Class::Object,
            CHAR => Class::Char,
            SPARSE => Class::Sparse,
            code @ DOUBLE..FUNCTION => Class::Numeric(NUMBERS[(code - DOUBLE) as usize].0),
            FUNCTION => Class::Function,
            OPAQUE => Class::Opaque,
            other => return Err(Error::corrupt(format!("{other} is not an array class"))),
        };
        let [complex, global, logical] = [COMPLEX, GLOBAL, LOGICAL].map(|bit| word & bit != 0);
        Ok(Self { class, complex, logical, global })
    }
}

pub(super) fn word(bytes: &[u8], order: ByteOrder) -> Result<u32> {
    parse("a 32-bit number", bytes, number(order))
}

/// The flags' word and the shape, if this is the header of a nameless matrix, as nearly every
/// cell's and field's is. A file can hold tens of millions, so it is matched in one step.
#[inline]
pub(super) fn usual_header(bytes: &[u8], order: ByteOrder) -> Option<(u32, [usize; 2])> {
    const LARGEST: u32 = i32::MAX as u32;
    let mut words = [0; USUAL_HEADER_LEN / 4];
    parse("", bytes, fill(number(order), &mut words)).ok()?;
    match words {
        [
            MI_UINT32,
            8,
            flags,
            _,
            MI_INT32,
            8,
            rows @ ..=LARGEST,
            columns @ ..=LARGEST,
            MI_INT8,
            0,
        ] => Some((flags, [rows as usize, columns as usize])),
        _ => None,
    }
}

/// The extents of an array, at least two.
#[inline]
pub(super) fn dimensions(bytes: &[u8], order: ByteOrder) -> Result<Dims> {
    let mut shape = Dims::new();
    iterator(bytes, number(order)).for_each(|extent| shape.push(extent as usize));
    if let Some(&extent) = shape.iter().find(|&&extent| extent > i32::MAX as usize) {
        return Err(Error::corrupt(format!("a dimension is {}, which is negative", extent as i32)));
    }
    if shape.is_empty() || !bytes.len().is_multiple_of(4) {
        return Err(Error::corrupt(format!("{} bytes are not a list of dimensions", bytes.len())));
    }
    shape.resize(shape.len().max(2), 1);
    Ok(shape)
}

/// A name, which ends at the first NUL if there is one.
pub(super) fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
