//! Steps through the sub-elements of one miMATRIX, asking an [`Input`] for just the bytes it needs.

use std::ops::Range;

use matgpu_core::{ByteOrder, Dims, ElementType, Error, Result, Scalar};

use super::spec::{
    self, Class, DOUBLE, EMPTY_LEN, Flags, MI_INT32, MI_MATRIX, MI_UINT32, TAG_LEN, Tag,
    USUAL_HEADER_LEN,
};
use crate::zlib::StreamInput;
use crate::{Fields, Input, Kind, Node};

pub(super) const LONGEST_READ: u64 = StreamInput::LONGEST_REQUEST as u64;

/// A place within a miMATRIX.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor {
    pub order: ByteOrder,
    /// Where the next sub-element starts.
    pub position: u64,
    /// No sub-element may pass this.
    pub end: u64,
    /// In a compressed variable, how far `end` has been moved for text whose length was understated.
    pub understated: Option<u64>,
}

/// What comes before an array's contents.
#[derive(Debug)]
pub(super) struct Header {
    pub flags: Flags,
    pub shape: Dims,
    pub name: String,
    /// The class of an object, old-style or opaque.
    pub class_name: Option<String>,
    /// Whether it is an object of MATLAB's own, and not Java's or COM's.
    pub is_classdef: bool,
}

impl Cursor {
    /// Over these bytes of a file.
    pub(super) fn new(order: ByteOrder, bytes: Range<u64>) -> Self {
        Self { order, position: bytes.start, end: bytes.end, understated: None }
    }

    /// Moves past the child that `inner` was in, which started where this cursor is.
    #[inline]
    pub(super) fn pass(&mut self, inner: &Self) {
        self.end += inner.understated.unwrap_or(0) - self.understated.unwrap_or(0);
        (self.position, self.understated) = (inner.position, inner.understated);
    }

    pub(super) fn remaining(&self) -> u64 {
        self.end.saturating_sub(self.position)
    }

    /// The declared end may leave out the last element's padding.
    pub(super) fn padded_end(&self) -> u64 {
        self.position + self.remaining().next_multiple_of(8)
    }

    /// The next tag, without moving past it.
    #[inline]
    pub(super) fn peek(&self, input: &mut dyn Input) -> Result<Tag> {
        if self.remaining() < TAG_LEN {
            return Err(Error::corrupt("the array ends before all of its parts"));
        }
        Tag::parse(input.bytes(self.position, TAG_LEN as usize)?, self.order, self.position)
    }

    /// Moves past the next element without touching its payload.
    #[inline]
    pub(super) fn element(&mut self, input: &mut dyn Input) -> Result<Tag> {
        let tag = self.peek(input)?;
        if tag.end() > self.end {
            let (len, room) = (tag.len, self.end - tag.offset);
            return Err(Error::corrupt(format!(
                "an element of {len} bytes overruns the {room} left in its array"
            )));
        }
        self.position = tag.next;
        Ok(tag)
    }

    /// The inside of the next element, a miMATRIX. The caller moves on once it knows where that
    /// really ends, because Octave declares too much for some. Nothing remains of a plain `[]`.
    #[inline]
    pub(super) fn matrix(&self, input: &mut dyn Input) -> Result<Self> {
        let tag = self.peek(input)?;
        if tag.data_type != MI_MATRIX {
            return Err(Error::corrupt(format!(
                "an array is expected, but the element has type {}",
                tag.data_type
            )));
        }
        let mut inner = Self { position: tag.offset, end: tag.end().min(self.end), ..*self };
        if inner.remaining() == EMPTY_LEN && inner.peek_usual(input)? == Some((DOUBLE, [0, 0])) {
            inner.position = inner.end;
        }
        Ok(inner)
    }

    #[inline]
    fn peek_usual(&self, input: &mut dyn Input) -> Result<Option<(u32, [usize; 2])>> {
        if self.remaining() < USUAL_HEADER_LEN as u64 {
            return Ok(None);
        }
        Ok(spec::usual_header(input.bytes(self.position, USUAL_HEADER_LEN)?, self.order))
    }

    /// The payload of the next element, which is part of a header and so is short.
    #[inline]
    pub(super) fn short<'a>(
        &mut self,
        input: &'a mut dyn Input,
        what: &str,
    ) -> Result<(Tag, &'a [u8])> {
        let tag = self.element(input)?;
        if tag.len > LONGEST_READ {
            return Err(Error::corrupt(format!("{} bytes are too many for {what}", tag.len)));
        }
        Ok((tag, input.bytes(tag.offset, tag.len as usize)?))
    }

    #[inline]
    fn words<'a>(&mut self, input: &'a mut dyn Input, what: &str) -> Result<&'a [u8]> {
        match self.short(input, what)? {
            (Tag { data_type: MI_INT32 | MI_UINT32, .. }, bytes) => Ok(bytes),
            (tag, _) => Err(Error::corrupt(format!(
                "{what} must be 32-bit integers, not type {}",
                tag.data_type
            ))),
        }
    }

    fn name(&mut self, input: &mut dyn Input) -> Result<String> {
        Ok(spec::name(self.short(input, "a name")?.1))
    }

    #[inline]
    pub(super) fn header(&mut self, input: &mut dyn Input) -> Result<Header> {
        if let Some((word, shape)) = self.peek_usual(input)?
            && let flags = Flags::new(word)?
            && !(flags.logical || matches!(flags.class, Class::Object | Class::Opaque))
        {
            self.position += USUAL_HEADER_LEN as u64;
            let shape = Dims::from(shape);
            return Ok(Header {
                flags,
                shape,
                name: String::new(),
                class_name: None,
                is_classdef: false,
            });
        }
        self.any_header(input)
    }

    fn any_header(&mut self, input: &mut dyn Input) -> Result<Header> {
        let order = self.order;
        let mut flags = Flags::new(spec::word(self.words(input, "the array flags")?, order)?)?;
        let shape = match flags.class {
            Class::Opaque => Dims::new(),
            _ => spec::dimensions(self.words(input, "the dimensions")?, order)?,
        };
        let name = self.name(input)?;
        let is_classdef = flags.class == Class::Opaque && self.name(input)? == "MCOS";
        let is_object = matches!(flags.class, Class::Object | Class::Opaque);
        let class_name = if is_object { Some(self.name(input)?) } else { None };
        if flags.logical && flags.class == Class::Numeric(Scalar::U8) && self.holds_indices(input) {
            flags.class = Class::Sparse;
        }
        Ok(Header { flags, shape, name, class_name, is_classdef })
    }

    /// Octave gives a logical sparse matrix the class uint8. Its row indices, with two more
    /// elements after them, give it away.
    fn holds_indices(&self, input: &mut dyn Input) -> bool {
        self.peek(input)
            .is_ok_and(|tag| tag.data_type == MI_INT32 && tag.next + 2 * TAG_LEN <= self.end)
    }

    /// Moves past a struct's table of names, giving the table and the width of one name.
    pub(super) fn field_table(&mut self, input: &mut dyn Input) -> Result<(Tag, usize)> {
        let order = self.order;
        let width = u64::from(spec::word(self.words(input, "the field name length")?, order)?);
        let table = self.element(input)?;
        if table.len > 0 && (width > LONGEST_READ || !table.len.is_multiple_of(width)) {
            return Err(Error::corrupt(format!(
                "{} bytes are not field names of {width} bytes each",
                table.len
            )));
        }
        // A struct without fields may give any width.
        Ok((table, width.clamp(1, LONGEST_READ) as usize))
    }
}

impl Header {
    /// The type in which a numeric or sparse array is delivered.
    pub(super) fn element(&self) -> ElementType {
        let Flags { class, complex, logical, .. } = self.flags;
        let scalar = match class {
            _ if logical && !complex => Scalar::Bool,
            Class::Numeric(scalar) => scalar,
            _ => Scalar::F64,
        };
        ElementType { scalar, complex }
    }

    /// All that the header alone tells.
    pub(super) fn outline(&self) -> Node {
        let class_name = self.class_name.as_deref();
        let kind = match self.flags.class {
            Class::Numeric(_) => Kind::Dense { element: self.element(), id: None },
            Class::Sparse => Kind::Sparse { element: self.element(), nonzeros: None, parts: None },
            Class::Char => Kind::Text { id: None },
            Class::Cell => Kind::Container { fields: None, children: Vec::new() },
            Class::Struct | Class::Object => Kind::Container {
                fields: Some(Fields::new(class_name, Vec::new())),
                children: Vec::new(),
            },
            Class::Function | Class::Opaque => {
                return Node::opaque(class_name.unwrap_or("function_handle"), &self.shape);
            }
        };
        Node { shape: self.shape.clone(), kind }
    }
}

/// The payload of an element of any length, handed to `take` in steps that are multiples of `unit`.
pub(super) fn read_in_steps(
    input: &mut dyn Input,
    tag: Tag,
    unit: usize,
    mut take: impl FnMut(&[u8]),
) -> Result<()> {
    let step = LONGEST_READ / unit as u64 * unit as u64;
    for offset in (tag.offset..tag.end()).step_by(step as usize) {
        take(input.bytes(offset, step.min(tag.end() - offset) as usize)?);
    }
    Ok(())
}
