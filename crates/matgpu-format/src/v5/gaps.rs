//! Bytes that no variable accounts for. Some writers leave padding, but a damaged tag leaves variables.

use std::ops::Range;

use matgpu_core::{ByteOrder, Error, Result};

use super::CompressedVariable;
use super::cursor::Cursor;
use super::spec::{self, MI_COMPRESSED, MI_MATRIX, TAG_LEN};
use crate::tail::LONGEST_PADDING;
use crate::{Source, SourceInput};

/// Where the first variable in the front of a gap starts. One at its very start may have any tag.
pub(super) fn find_variable(
    source: &dyn Source,
    order: ByteOrder,
    gap: Range<u64>,
) -> Result<Option<u64>> {
    if gap.is_empty() {
        return Ok(None);
    }
    // A tag that starts in the gap may end after it.
    let end = source.size().min(gap.end + TAG_LEN - 1);
    let mut front = vec![0; (end - gap.start).min(LONGEST_PADDING) as usize];
    source.read_at(gap.start, &mut front)?;
    let is_variable = |&(offset, tag): &(u64, &[u8])| {
        let is_tag = matches!(spec::word(tag, order), Ok(MI_MATRIX | MI_COMPRESSED));
        (is_tag || offset == gap.start) && has_named_array(source, order, offset)
    };
    let mut tags = (gap.start..).zip(front.windows(TAG_LEN as usize));
    Ok(tags.find(is_variable).map(|(offset, _)| offset))
}

/// Fails if a variable lies in the part of another's length that its contents leave over.
pub(super) fn check_unused(source: &dyn Source, order: ByteOrder, gap: Range<u64>) -> Result<()> {
    find_variable(source, order, gap)?.map_or(Ok(()), |found| {
        Err(Error::corrupt(format!(
            "its length is damaged, which hides the variable at byte {found}; fetch the file again"
        )))
    })
}

/// Fails if a whole array without a name comes after a variable's last child.
pub(super) fn check_no_child(source: &dyn Source, cursor: Cursor) -> Result<()> {
    let input = &mut SourceInput::new(source);
    let is_child = cursor.remaining() >= TAG_LEN
        && cursor.peek(input).is_ok_and(|tag| tag.end() <= cursor.end)
        && cursor.matrix(input).is_ok_and(|mut inner| {
            inner.remaining() == 0 || inner.header(input).is_ok_and(|header| header.name.is_empty())
        });
    if is_child {
        return Err(Error::corrupt("it holds more elements than its dimensions allow"));
    }
    Ok(())
}

/// Whether an array with a name, compressed or not, follows the tag at `offset`.
pub(super) fn has_named_array(source: &dyn Source, order: ByteOrder, offset: u64) -> bool {
    let (position, end) = (offset + TAG_LEN, source.size());
    let plain = Cursor::new(order, position..end).header(&mut SourceInput::new(source));
    let compressed = |_| {
        CompressedVariable::open(source, position, end.saturating_sub(position), order)
            .map(|found| found.1)
    };
    plain.or_else(compressed).is_ok_and(|header| !header.name.is_empty())
}
