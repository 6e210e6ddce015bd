//! Level 5 files, which MATLAB's `-v6` and `-v7` write: the list of their variables.

mod cursor;
mod extent;
mod gaps;
mod landmarks;
mod matrix;
mod numbers;
mod objects;
pub(crate) mod spec;
mod stream;
mod text;
mod walk;

use matgpu_core::{ByteOrder, Error, ErrorKind, Result, Scalar};

use self::cursor::{Cursor, Header};
pub use self::landmarks::{Landmarks, Navigation};
pub(crate) use self::matrix::Matrix;
pub(crate) use self::matrix::Values;
pub(crate) use self::objects::SubsystemCells;
use self::spec::{Class, MI_COMPRESSED, MI_MATRIX, TAG_LEN, Tag};
pub(crate) use self::spec::{FILE_HEADER_LEN, FileHeader};
pub use self::stream::{CompressedVariable, Expected};
use self::walk::Walk;
use crate::catalog::{Entry, Listing, Location};
use crate::source::check_range;
use crate::visitor::{Separate, TopOnly};
use crate::zlib::StreamInput;
use crate::{Input, Limits, Node, Source, SourceInput, tail};

const SUBSYSTEM: &str = "#subsystem#";

pub(crate) fn list(source: &dyn Source, header: FileHeader, limits: Limits) -> Result<Listing> {
    let mut lister = Lister { source, input: SourceInput::new(source), header, limits };
    let mut listing = Listing::default();
    let mut offset = FILE_HEADER_LEN as u64;
    // Long names and shapes compress a thousandfold, and every one is kept.
    let mut room = (32 << 20) + 8 * source.size();
    while offset < source.size() {
        let Some(tag) = lister.variable_tag(offset)? else {
            match lister.unknown_element(offset)? {
                Some((error, next)) => {
                    listing.damage.push(error.at(offset));
                    limits.check_variables(listing.damage.len())?;
                    offset = next;
                    continue;
                }
                None => {
                    match lister.damaged_tail(offset)? {
                        Some(error) => listing.damage.push(error.at(offset)),
                        None => listing.ignore_tail(source, offset),
                    }
                    break;
                }
            }
        };
        let mut next = tag.end();
        let found = match tag.data_type {
            MI_COMPRESSED => lister.compressed(tag),
            _ => lister.uncompressed(tag, &mut next),
        };
        let cut = check_range(source.size(), offset, tag.end() - offset).err();
        let explain = |error| cut.clone().unwrap_or(error).at(offset);
        match found {
            Ok((array, location, head))
                if listing.subsystem.is_none()
                    && lister.is_subsystem(&array, &location, offset) =>
            {
                let (name, head) = (SUBSYSTEM.to_owned(), head.map_err(explain));
                if let Err(error) = &head {
                    listing.warnings.push(format!("its objects are lost: {}", error.message()));
                }
                listing.subsystem = Some(Entry { name, head, offset, location });
            }
            Ok((Header { name, flags, .. }, location, head)) => {
                listing.globals.extend(flags.global.then(|| name.clone()));
                let len = name.len() + head.as_ref().map_or(0, Node::footprint);
                room = room.checked_sub(len as u64).ok_or_else(headers_too_long)?;
                listing.entries.push(Entry { name, head: head.map_err(explain), offset, location });
            }
            Err(error) if offset == header.subsystem_offset && listing.subsystem.is_none() => {
                let error = explain(error);
                listing.warnings.push(format!("its objects are lost: {}", error.message()));
                let location = Location::Matrix(Matrix(Cursor::new(header.order, 0..0)));
                let name = SUBSYSTEM.to_owned();
                listing.subsystem = Some(Entry { name, head: Err(error), offset, location });
            }
            Err(error) => listing.damage.push(explain(error)),
        }
        limits.check_variables(listing.entries.len() + listing.damage.len())?;
        offset = next;
    }
    Ok(listing)
}

fn headers_too_long() -> Error {
    let message =
        "the names and shapes of its variables inflate to many times the size of the file";
    Error::new(ErrorKind::Limit, message)
}

/// A variable whose name could be read, and its outline or else what is wrong with it.
type Found = (Header, Location, Result<Node>);

struct Lister<'a> {
    source: &'a dyn Source,
    input: SourceInput<'a>,
    header: FileHeader,
    limits: Limits,
}

impl Lister<'_> {
    fn tag(&mut self, offset: u64) -> Result<Option<Tag>> {
        if offset + TAG_LEN > self.source.size() {
            return Ok(None);
        }
        Ok(Tag::parse(self.input.bytes(offset, TAG_LEN as usize)?, self.header.order, offset).ok())
    }

    fn variable_tag(&mut self, offset: u64) -> Result<Option<Tag>> {
        Ok(self.tag(offset)?.filter(|tag| matches!(tag.data_type, MI_MATRIX | MI_COMPRESSED)))
    }

    fn ends_variable(&mut self, offset: u64) -> Result<bool> {
        Ok(offset == self.source.size() || self.variable_tag(offset)?.is_some())
    }

    /// Tells a variable with a cut or damaged tag, and where it ends, from stray bytes.
    fn unknown_element(&mut self, offset: u64) -> Result<Option<(Error, u64)>> {
        let (size, order) = (self.source.size(), self.header.order);
        let present = self.input.bytes(offset, (size - offset).min(TAG_LEN) as usize)?;
        if let Err(cut) = check_range(size, offset, TAG_LEN) {
            let spell = if order == ByteOrder::Big { u32::to_be_bytes } else { u32::to_le_bytes };
            let starts_tag = [MI_MATRIX, MI_COMPRESSED]
                .map(spell)
                .iter()
                .any(|word| word.iter().zip(present).all(|(a, b)| a == b));
            return Ok(starts_tag.then_some((cut, size)));
        }
        let data_type = spec::word(present, order)?;
        let len = u64::from(spec::word(&present[4..], order)?);
        let next = offset + TAG_LEN + len;
        let error = || {
            Error::corrupt(format!("a variable is expected, but the element has type {data_type}"))
        };
        Ok((len > 0 && self.ends_variable(next)?).then(|| (error(), next)))
    }

    /// What is wrong with the rest of the file, unless it can only be stray bytes.
    fn damaged_tail(&self, offset: u64) -> Result<Option<Error>> {
        /// A tag, and an empty array with a name of one letter, deflated.
        const SHORTEST_VARIABLE: u64 = 32;
        let (source, order) = (self.source, self.header.order);
        if let Some(found) = gaps::find_variable(source, order, offset..source.size())? {
            return Ok(Some(Error::corrupt(format!(
                "a tag is damaged, which hides the variable at byte {found}; fetch the file again"
            ))));
        }
        let is_all = offset == FILE_HEADER_LEN as u64 && source.size() - offset >= TAG_LEN;
        let is_harmless = !is_all && tail::is_harmless(source, offset, SHORTEST_VARIABLE)?;
        Ok((!is_harmless).then_some(Error::corrupt(tail::explain(source, offset)?)))
    }

    /// MATLAB keeps the state of objects in a nameless array of bytes, which is like a file of its
    /// own. The header says where, unless a program that copied the array did not.
    fn is_subsystem(&self, array: &Header, location: &Location, offset: u64) -> bool {
        let starts_as_file = |input: &mut dyn Input, mut cursor: Cursor| {
            cursor.header(input)?;
            let data = cursor.element(input)?;
            Ok::<_, Error>(matches!(input.bytes(data.offset, 4)?, b"\0\x01IM" | b"\x01\0MI"))
        };
        let has_signature = || match location {
            Location::Stream(stream) => StreamInput::new(self.source, stream.offset, stream.len)
                .and_then(|mut input| starts_as_file(&mut input, stream.cursor())),
            Location::Matrix(matrix) => {
                starts_as_file(&mut SourceInput::new(self.source), matrix.0)
            }
            _ => Ok(false),
        };
        array.name.is_empty()
            && array.flags.class == Class::Numeric(Scalar::U8)
            && (offset == self.header.subsystem_offset || has_signature().unwrap_or(false))
    }

    fn compressed(&mut self, tag: Tag) -> Result<Found> {
        let present = tag.len.min(self.source.size() - tag.offset);
        let (stream, header) =
            CompressedVariable::open(self.source, tag.offset, present, self.header.order)?;
        // A file that lacks only the trailer can still be loaded without the checksum.
        let needed = tag.len.saturating_sub(4);
        let whole =
            check_range(self.source.size(), tag.offset, needed).and_then(|()| stream.check_size());
        let head = whole.map(|()| header.outline());
        Ok((header, Location::Stream(stream), head))
    }

    /// `next` is where the tag says that the variable ends, and becomes where it does.
    fn uncompressed(&mut self, tag: Tag, next: &mut u64) -> Result<Found> {
        let end = tag.end().min(self.source.size());
        let start = Cursor::new(self.header.order, tag.offset..end);
        if !self.ends_variable(*next)? {
            *next = tag.next;
        }
        let mut contents = start;
        let header = contents.header(&mut self.input)?;
        let class = header.flags.class;
        // Finding the true end reads every header inside, which is most of a file of small arrays.
        if class.has_children() && end == tag.end() && self.is_sound_end(*next) {
            let head = Ok(header.outline());
            return Ok((header, Location::Matrix(Matrix(start)), head));
        }
        let mut cursor = start;
        let mut context = Separate { input: &mut self.input, visitor: &mut TopOnly };
        let mut head = Walk::new(&mut context, self.limits).describe(&mut cursor, 0);
        if end < tag.end() {
            head = self.check_cut(Cursor { end: tag.end(), ..start }).and(head);
        }
        let is_opaque = matches!(class, Class::Function | Class::Opaque);
        if is_opaque && contents.element(&mut self.input).is_ok() {
            cursor = contents;
        }
        let rest = Cursor { end: tag.end(), ..cursor };
        let head = match class.has_children() || class == Class::Char {
            true => self.end_at_contents(rest, next, head)?,
            false => self.end_at_length(tag, rest, next).and(head),
        };
        Ok((header, Location::Matrix(Matrix(Cursor { end: end.min(*next), ..start })), head))
    }

    fn is_sound_end(&self, offset: u64) -> bool {
        !self.header.is_from_octave
            && ([self.source.size(), self.header.subsystem_offset].contains(&offset)
                || gaps::has_named_array(self.source, self.header.order, offset))
    }

    /// For the classes whose lengths Octave overstates. `rest` is what the contents leave over.
    fn end_at_contents(
        &mut self,
        rest: Cursor,
        next: &mut u64,
        head: Result<Node>,
    ) -> Result<Result<Node>> {
        if head.is_err() || rest.remaining() == 0 {
            return Ok(head);
        }
        let checked = gaps::check_no_child(self.source, rest);
        if checked.is_ok() && (self.ends_variable(rest.position)? || !self.ends_variable(*next)?) {
            *next = rest.position;
        }
        Ok(checked.and(head))
    }

    /// For any other class, whose length holds unless it hides a variable. Only padding may be missing.
    fn end_at_length(&self, tag: Tag, rest: Cursor, next: &mut u64) -> Result<()> {
        if rest.remaining() > 0 && gaps::has_named_array(self.source, rest.order, rest.position) {
            *next = rest.position;
        }
        check_range(self.source.size(), tag.offset, tag.len.saturating_sub(7))
    }

    /// A length past the end of the file may be overstated, as Octave's are, or parts may be lost.
    /// A walk that stops at the end of the file would take some losses for omissions.
    fn check_cut(&mut self, mut declared: Cursor) -> Result<()> {
        let mut context =
            Separate { input: &mut SourceInput::new(self.source), visitor: &mut TopOnly };
        Walk::new(&mut context, self.limits).describe(&mut declared, 0)?;
        check_range(self.source.size(), 0, declared.position.saturating_sub(7))
    }
}
