//! A compressed variable: one zlib stream that holds its headers as well as its data.

use matgpu_core::{ByteOrder, Encoding, Error, Result, Scalar, ZlibTrailer};

use super::cursor::{Cursor, Header};
use super::gaps;
use super::matrix::Matrix;
use super::spec::{MI_MATRIX, TAG_LEN, Tag};
use super::walk::Walk;
use crate::zlib::{self, LARGEST_RATIO, StreamInput};
use crate::{
    Input, Kind, Limits, Navigation, Node, Piece, Role, Share, Source, Stored, Visitor, WalkContext,
};

/// Where a compressed variable is. Whoever inflates it walks it, then verifies it.
#[derive(Clone, Copy, Debug)]
pub struct CompressedVariable {
    /// Where the zlib stream starts in the file.
    pub offset: u64,
    /// Its length in the file.
    pub len: u64,
    /// The inflated length that its header declares.
    pub inflated_len: u64,
    order: ByteOrder,
    tag: [u8; TAG_LEN as usize],
    /// Whether a walk gives its inflated bytes, headers and all, as one column.
    pub(crate) is_unparsed: bool,
}

/// How long a walked [`CompressedVariable`] must be.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    shortest: u64,
    /// A stream that inflates to more is damaged.
    pub longest: u64,
}

impl CompressedVariable {
    /// Inflates no more than the variable's header.
    pub(super) fn open(
        source: &dyn Source,
        offset: u64,
        len: u64,
        order: ByteOrder,
    ) -> Result<(Self, Header)> {
        let mut input = StreamInput::new(source, offset, len)?;
        let mut tag = [0; TAG_LEN as usize];
        tag.copy_from_slice(input.bytes(0, TAG_LEN as usize)?);
        let matrix = Tag::parse(&tag, order, 0)?;
        if matrix.data_type != MI_MATRIX {
            return Err(Error::corrupt(format!(
                "the compressed data holds type {}, not an array",
                matrix.data_type
            )));
        }
        let stream =
            Self { offset, len, inflated_len: matrix.end(), order, tag, is_unparsed: false };
        Ok((stream, stream.cursor().header(&mut input)?))
    }

    /// Its compressed and inflated lengths.
    pub fn sizes(&self) -> (usize, usize) {
        (self.len as usize, self.inflated_len as usize)
    }

    pub(super) fn check_size(&self) -> Result<()> {
        let Self { len, inflated_len, .. } = self;
        if *inflated_len > len * LARGEST_RATIO {
            return Err(Error::corrupt(format!(
                "{len} compressed bytes cannot hold the {inflated_len} declared"
            )));
        }
        Ok(())
    }

    pub(super) fn cursor(&self) -> Cursor {
        Cursor { understated: Some(0), ..Cursor::new(self.order, TAG_LEN..self.inflated_len) }
    }

    /// Walks the variable. `context` gives its inflated bytes, and the offsets of pieces are in those.
    pub fn walk<'a>(
        &self,
        context: &'a mut dyn WalkContext,
        limits: Limits,
        navigation: Navigation<'a>,
    ) -> Result<(Node, Expected)> {
        if self.is_unparsed {
            return self.walk_bytes(context.visitor());
        }
        let mut cursor = self.cursor();
        let mut walk = Walk::new(context, limits);
        walk.navigation = (navigation, self.offset);
        let node = walk.describe(&mut cursor, 0)?;
        walk.finish();
        // The part that was not walked may hold text that is twice as long as declared.
        let end = cursor.position + if walk.stopped_early { 2 * cursor.remaining() } else { 0 };
        // The last element may lack its padding.
        Ok((
            node,
            Expected {
                shortest: cursor.position.saturating_sub(7),
                longest: end.next_multiple_of(8),
            },
        ))
    }

    fn walk_bytes(&self, visitor: &mut dyn Visitor) -> Result<(Node, Expected)> {
        let (element, shape) = (Scalar::U8.into(), [self.inflated_len as usize, 1]);
        let id = visitor.array(Role::Dense, element, &shape)?;
        let encoding = Encoding::packed(element, self.order);
        visitor.piece(id, Piece::whole(&shape, encoding, Stored::Plain { offset: 0 }))?;
        let node = Node { shape: shape.into(), kind: Kind::Dense { element, id: Some(id) } };
        let shortest = self.inflated_len;
        Ok((node, Expected { shortest, longest: shortest.next_multiple_of(8) }))
    }

    /// All its values, to be walked in its inflated bytes.
    pub fn as_share(&self, limits: Limits) -> Share {
        let bytes = TAG_LEN..self.inflated_len;
        Matrix(Cursor::new(self.order, bytes.clone())).share(bytes, limits)
    }

    /// Checks, once all is inflated, that it is as long as expected and hides no other variable.
    pub fn check_lengths(
        &self,
        source: &dyn Source,
        expected: Expected,
        ending: ZlibTrailer,
    ) -> Result<()> {
        let end = self.offset + self.len;
        gaps::check_unused(source, self.order, end - ending.unused..end)?;
        if ending.len < expected.shortest {
            return Err(zlib::too_short(ending.len, expected.shortest));
        }
        if ending.len > expected.longest {
            return Err(zlib::too_long(expected.longest));
        }
        Ok(())
    }

    /// Checks the Adler-32. It may give a warning.
    pub fn check_sum(&self, ending: ZlibTrailer) -> Result<Option<&'static str>> {
        match ending.stored {
            Some(stored) if stored == ending.computed => Ok(None),
            Some(stored) if stored.swap_bytes() == ending.computed => Ok(Some(
                "its checksum has its bytes reversed, as CSMatIO's does; the data matches it",
            )),
            Some(_) if ending.matches_without(&self.tag) => Ok(Some(
                "its checksum leaves out the array's tag, as Math.NET's does; the data matches it",
            )),
            Some(stored) => Err(Error::corrupt(format!(
                "the data fails its Adler-32 checksum: {stored:08x} is stored, but it sums to {:08x}",
                ending.computed
            ))),
            None => Err(Error::corrupt(
                "the Adler-32 checksum is missing, so the data cannot be verified; \
                 to load it anyway, turn the check off (--no-checksum)",
            )),
        }
    }
}
