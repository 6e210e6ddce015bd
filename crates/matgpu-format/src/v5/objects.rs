//! Where Level 5 keeps objects: a reference in each variable, and the cells of the subsystem.

use matgpu_core::{ByteOrder, ElementType, Error, Result};

use super::cursor::{Cursor, Header, LONGEST_READ};
use super::spec::{self, Class, TAG_LEN};
use super::walk::Walk;
use crate::objects::{Fault, Payload, Recorder};
use crate::source::check_range;
use crate::visitor::Separate;
use crate::{
    ArrayId, Container, Input, Limits, Node, Piece, Role, SharedBytes, Stored, Visitor, WalkContext,
};

/// Gives the visitor the reference that follows an object's header, and gives the visitor's answer.
pub(super) fn describe(
    context: &mut dyn WalkContext,
    cursor: &Cursor,
    header: Header,
    (limits, depth): (Limits, usize),
) -> Result<Node> {
    let mut reader =
        PayloadReader { context, recorder: Recorder::for_payload(), has_input_failed: false };
    let node = cursor
        .matrix(reader.input())
        .and_then(|mut payload| Walk::new(&mut reader, limits).describe(&mut payload, depth));
    let recorded = match node {
        Ok(node) => Ok((node, reader.recorder.finish())),
        Err(error) if Fault::is_of_file(&error) && !reader.has_input_failed => Err(error),
        Err(error) => return Err(error),
    };
    let class = header.class_name.unwrap_or_default();
    context.visitor().object(Payload { class, depth, recorded })
}

/// Records a payload with its data, which a stream gives only as it goes by.
struct PayloadReader<'a> {
    context: &'a mut dyn WalkContext,
    recorder: Recorder<'static>,
    /// Then more than the object is lost.
    has_input_failed: bool,
}

impl Input for PayloadReader<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.context.input().bytes(offset, len).inspect_err(|_| self.has_input_failed = true)
    }
}

impl WalkContext for PayloadReader<'_> {
    fn input(&mut self) -> &mut dyn Input {
        self
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self
    }
}

impl Visitor for PayloadReader<'_> {
    fn keep(&mut self, bytes: usize) -> Result<()> {
        self.context.visitor().keep(bytes)
    }

    fn borrow(&mut self, bytes: usize) -> Result<()> {
        self.context.visitor().borrow(bytes)
    }

    fn wants_data(&self) -> bool {
        true
    }

    fn array(&mut self, role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        self.recorder.array(role, element, shape)
    }

    fn piece(&mut self, id: ArrayId, mut piece: Piece) -> Result<()> {
        if let Stored::Plain { offset } = piece.stored {
            let len = piece.decoded_len();
            self.borrow(len)?;
            let (mut bytes, end) = (Vec::with_capacity(len), offset + len as u64);
            for start in (offset..end).step_by(LONGEST_READ as usize) {
                let step = LONGEST_READ.min(end - start) as usize;
                bytes.extend_from_slice(self.bytes(start, step)?);
            }
            piece.stored = Stored::Inline(bytes);
        }
        self.recorder.piece(id, piece)
    }
}

/// The cells of a subsystem that is in memory.
pub(crate) struct SubsystemCells {
    bytes: SharedBytes,
    order: ByteOrder,
    /// Where the tag of each is, and then where the last one ends.
    offsets: Vec<u64>,
}

impl SubsystemCells {
    /// The bytes are like a file of one struct, whose field `MCOS` is an object that wraps the cells.
    /// There is no such field if all of a file's objects are Java's.
    pub(crate) fn find(bytes: SharedBytes) -> Result<Option<Self>> {
        let damaged =
            || Error::corrupt("the subsystem does not have the form that MATLAB gives it");
        let order = match bytes.get(2..4) {
            Some(b"IM") => ByteOrder::Little,
            Some(b"MI") => ByteOrder::Big,
            _ => return Err(damaged()),
        };
        let input = &mut InMemory(&bytes);
        let mut outer = Cursor::new(order, TAG_LEN..bytes.len() as u64).matrix(input)?;
        (outer.header(input)?.flags.class == Class::Struct).ok_or_else(damaged)?;
        let (table, width) = outer.field_table(input)?;
        let names = input.bytes(table.offset, table.len as usize)?.chunks(width);
        let Some(position) = names.map(spec::name).position(|name| name == "MCOS") else {
            return Ok(None);
        };
        (0..position).try_for_each(|_| outer.element(input).map(drop))?;
        let mut wrapper = outer.matrix(input)?;
        (wrapper.header(input)?.flags.class == Class::Opaque).ok_or_else(damaged)?;
        let mut cells = wrapper.matrix(input)?;
        let header = cells.header(input)?;
        (header.flags.class == Class::Cell).ok_or_else(damaged)?;
        let mut offsets = vec![cells.position];
        for _ in 0..(Container { shape: &header.shape, fields: None }).child_count() {
            offsets.push(cells.element(input)?.next.min(cells.end));
        }
        Ok(Some(Self { bytes, order, offsets }))
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// What the offsets of pieces are in.
    pub(crate) fn bytes(&self) -> &SharedBytes {
        &self.bytes
    }

    pub(crate) fn walk(
        &self,
        index: usize,
        limits: Limits,
        visitor: &mut dyn Visitor,
    ) -> Result<Node> {
        let input = &mut InMemory(&self.bytes);
        let place = Cursor::new(self.order, self.offsets[index]..self.offsets[index + 1]);
        let mut cursor = place.matrix(input)?;
        if cursor.remaining() == 0 {
            return Ok(Node::empty());
        }
        Walk::new(&mut Separate { input, visitor }, limits).describe(&mut cursor, 0)
    }
}

struct InMemory<'a>(&'a [u8]);

impl Input for InMemory<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        check_range(self.0.len() as u64, offset, len as u64)
            .map_err(|_| Error::corrupt("the subsystem ends before all of its parts"))?;
        Ok(&self.0[offset as usize..][..len])
    }
}
