//! Char arrays, which are delivered as UTF-16 units however they were stored.

use matgpu_core::{ByteOrder, Dims, Encoding, Error, Result, Scalar, ShapeText, element_count};

use super::cursor::{Cursor, Header, LONGEST_READ, read_in_steps};
use super::spec::{MI_UTF8, MI_UTF16, MI_UTF32, TAG_LEN, Tag};
use crate::number::unsigned;
use crate::unicode::{Decoder, SPACE, rebuild_rows, utf16};
use crate::{Input, Kind, Node, Piece, Role, Stored, WalkContext};

/// The memory that transcoding takes at its peak, for each stored byte.
const TRANSCODING_OVERHEAD: usize = 12;

const SHORT_TEXT: &str = "it has fewer characters than its dimensions say";

pub(super) fn describe(
    context: &mut dyn WalkContext,
    cursor: &mut Cursor,
    header: &Header,
) -> Result<Node> {
    let tag = data(context.input(), cursor, header)?;
    let mut shape = header.shape.clone();
    if tag.is_none() && !shape.contains(&0) {
        return Err(Error::corrupt("the array ends before its text"));
    }
    if !context.visitor().wants_data() {
        return Ok(Node { shape, kind: Kind::Text { id: None } });
    }
    let count = element_count(&shape).ok_or_else(|| mismatch(&shape, 0))?;
    let mut encoding = Encoding::packed(Scalar::U16.into(), ByteOrder::NATIVE);
    let mut warning = None;
    let stored = match tag {
        Some(tag) if tag.len > 0 && count > 0 => match fixed_width(context.input(), tag, count)? {
            Some(scalar) => {
                warning = fit_row(&mut shape, tag.len as usize / scalar.size(), tag)?;
                encoding = Encoding::packed(scalar.into(), cursor.order);
                Stored::Plain { offset: tag.offset }
            }
            None => {
                context.visitor().borrow(tag.len as usize * TRANSCODING_OVERHEAD)?;
                let units;
                (units, warning) = transcode(context.input(), tag, cursor.order, &mut shape)?;
                Stored::Inline(units.into_iter().flat_map(u16::to_ne_bytes).collect())
            }
        },
        _ => Stored::Repeated(SPACE.to_ne_bytes().to_vec()),
    };
    let id = context.visitor().array(Role::Text, Scalar::U16.into(), &shape)?;
    if let Some(warning) = warning {
        context.visitor().warn(Some(id), warning);
    }
    context.visitor().piece(id, Piece::whole(&shape, encoding, stored))?;
    Ok(Node { shape, kind: Kind::Text { id: Some(id) } })
}

pub(super) fn skip(input: &mut dyn Input, cursor: &mut Cursor, header: &Header) -> Result<()> {
    data(input, cursor, header).map(drop)
}

/// Some writers leave the data element out of an empty char array.
fn data(input: &mut dyn Input, cursor: &mut Cursor, header: &Header) -> Result<Option<Tag>> {
    if cursor.remaining() < TAG_LEN {
        return Ok(None);
    }
    let tag = cursor.peek(input)?;
    // libmatio 1.5.1 counts one byte for each character of compressed text, and writes two.
    if tag.end() > cursor.end
        && let Some(understated) = &mut cursor.understated
        && element_count(&header.shape).is_some_and(|count| tag.len == 2 * count as u64)
        && tag.offset + (tag.len / 2).next_multiple_of(8) == cursor.end
    {
        *understated += tag.next - cursor.end;
        cursor.end = tag.next;
    }
    cursor.element(input).map(Some)
}

/// Checks that `shape` has `units` elements. A single row may have fewer, which has only one meaning.
fn fit_row(shape: &mut Dims, units: usize, tag: Tag) -> Result<Option<&'static str>> {
    match shape[..] {
        _ if element_count(shape) == Some(units) => Ok(None),
        [1, width] if (1..width).contains(&units) => {
            shape[1] = units;
            Ok(Some(SHORT_TEXT))
        }
        _ => Err(mismatch(shape, tag.len)),
    }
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
    // Old versions of Octave put one byte for each character under a 16-bit tag. Half as many
    // 16-bit characters as declared take as much room, but have zeros between them.
    let is_wide = |unit: &[u8; 2]| (unit[0] == 0) != (unit[1] == 0);
    let is_bytes = tag.len == count as u64
        && (scalar.size() == 1
            || count % 2 == 1
            || !input.bytes(tag.offset, count.min(64))?.as_chunks().0.iter().all(is_wide));
    Ok(Some(if is_bytes { Scalar::U8 } else { scalar }))
}

/// Turns UTF-8 or UTF-32 into native UTF-16. MATLAB's dimensions count UTF-16 units, SciPy's count
/// code points and Octave's count bytes; for the last two, `shape` gets the width that MATLAB gives.
fn transcode(
    input: &mut dyn Input,
    tag: Tag,
    order: ByteOrder,
    shape: &mut Dims,
) -> Result<(Vec<u16>, Option<&'static str>)> {
    let count: usize = shape.iter().product();
    if tag.len / 4 > count as u64 {
        return Err(mismatch(shape, tag.len));
    }
    let mut bytes = Vec::new();
    read_in_steps(input, tag, 1, |step| bytes.extend_from_slice(step))?;
    let mut decoder = Decoder::default();
    if tag.data_type == MI_UTF8 && bytes.len() == count && !bytes.is_ascii() {
        let units = rebuild_rows(&bytes, shape, |row| utf16(&decoder.utf8(row)));
        return Ok((units, decoder.warning));
    }
    let points = match tag.data_type {
        MI_UTF8 => decoder.utf8(&bytes),
        _ => decoder.utf32(bytes.as_chunks::<4>().0.iter().map(|word| unsigned(word, order))),
    };
    let units = utf16(&points);
    if units.len() != count && points.len() == count {
        return Ok((rebuild_rows(&points, shape, utf16), decoder.warning));
    }
    let warning = fit_row(shape, units.len(), tag)?;
    Ok((units, decoder.warning.or(warning)))
}
