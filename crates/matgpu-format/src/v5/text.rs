//! Char arrays, which are delivered as UTF-16 units however they were stored.

use matgpu_core::{ByteOrder, Dims, Encoding, Error, Result, Scalar, ShapeText, element_count};

use super::cursor::{Cursor, Header, LONGEST_READ, read_in_steps};
use super::syntax::{MI_UTF8, MI_UTF16, MI_UTF32, TAG_LEN, Tag};
use crate::rows::{SPACE, rebuild_rows};
use crate::{Feed, Input, Kind, Node, Piece, Role, Stored};

/// The memory that transcoding takes at its peak, for each stored byte.
const TRANSCODING_OVERHEAD: usize = 12;

pub(super) fn describe(feed: &mut dyn Feed, cursor: &mut Cursor, header: &Header) -> Result<Node> {
    let tag = data(feed.input(), cursor)?;
    let mut shape = Dims::from(&header.shape[..]);
    if tag.is_none() && !shape.contains(&0) {
        return Err(Error::corrupt("the array ends before its text"));
    }
    if !feed.visitor().wants_data() {
        return Ok(Node { shape, kind: Kind::Text { id: None } });
    }
    let count = element_count(&shape).ok_or_else(|| mismatch(&shape, 0))?;
    let mut encoding = Encoding::packed(Scalar::U16.into(), ByteOrder::NATIVE);
    let stored = match tag {
        Some(tag) if tag.len > 0 && count > 0 => match fixed_width(feed.input(), tag, count)? {
            Some(scalar) if tag.len / scalar.size() as u64 == count as u64 => {
                encoding = Encoding::packed(scalar.into(), cursor.order);
                Stored::Plain { offset: tag.offset }
            }
            Some(_) => return Err(mismatch(&shape, tag.len)),
            None => {
                feed.visitor().borrow(tag.len as usize * TRANSCODING_OVERHEAD)?;
                Stored::Inline(transcode(feed.input(), tag, cursor.order, &mut shape)?)
            }
        },
        _ => Stored::Repeated(SPACE.to_ne_bytes().to_vec()),
    };
    let id = feed.visitor().array(Role::Text, Scalar::U16.into(), &shape)?;
    feed.visitor().piece(id, Piece::whole(&shape, encoding, stored))?;
    Ok(Node { shape, kind: Kind::Text { id: Some(id) } })
}

pub(super) fn skip(input: &mut dyn Input, cursor: &mut Cursor) -> Result<()> {
    data(input, cursor).map(drop)
}

/// Some writers leave the data element out of an empty char array.
fn data(input: &mut dyn Input, cursor: &mut Cursor) -> Result<Option<Tag>> {
    (cursor.remaining() >= TAG_LEN).then(|| cursor.element(input)).transpose()
}

fn mismatch(shape: &[usize], len: u64) -> Error {
    Error::corrupt(format!("{len} bytes are not the text of a {} char array", ShapeText(shape)))
}

/// The type of each stored unit, unless the text needs transcoding.
fn fixed_width(input: &mut dyn Input, tag: Tag, count: usize) -> Result<Option<Scalar>> {
    let scalar = match tag.data_type {
        MI_UTF8
            if tag.len == count as u64
                && tag.len <= LONGEST_READ
                && input.bytes(tag.offset, count)?.is_ascii() =>
        {
            Scalar::U8
        }
        MI_UTF8 | MI_UTF32 => return Ok(None),
        MI_UTF16 => Scalar::U16,
        _ => tag.scalar()?,
    };
    // Old versions of Octave put one byte for each character under a 16-bit tag.
    Ok(Some(if tag.len == count as u64 { Scalar::U8 } else { scalar }))
}

/// Turns UTF-8 or UTF-32 into native UTF-16. MATLAB's dimensions count UTF-16 units, SciPy's count
/// code points and Octave's count bytes; for the last two, `shape` gets the width that MATLAB gives.
fn transcode(
    input: &mut dyn Input,
    tag: Tag,
    order: ByteOrder,
    shape: &mut Dims,
) -> Result<Vec<u8>> {
    let count: usize = shape.iter().product();
    if tag.len / 4 > count as u64 || tag.len < count as u64 {
        return Err(mismatch(shape, tag.len));
    }
    let mut bytes = Vec::new();
    read_in_steps(input, tag, 1, |step| bytes.extend_from_slice(step))?;
    let text = if tag.data_type == MI_UTF32 {
        let number = if order == ByteOrder::Big { u32::from_be_bytes } else { u32::from_le_bytes };
        let points = bytes.as_chunks().0.iter().map(|&word| char::from_u32(number(word)));
        points.map(|point| point.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    } else {
        String::from_utf8_lossy(&bytes)
    };

    let mut units: Vec<u16> = text.encode_utf16().collect();
    if tag.data_type == MI_UTF8 && bytes.len() == count && !bytes.is_ascii() {
        units = rebuild_rows(&bytes, shape, |row| String::from_utf8_lossy(&row).into_owned());
    } else if units.len() != count {
        let points: Vec<char> = text.chars().collect();
        if points.len() != count {
            return Err(mismatch(shape, tag.len));
        }
        units = rebuild_rows(&points, shape, String::from_iter);
    }
    Ok(units.into_iter().flat_map(u16::to_ne_bytes).collect())
}
