//! Object headers: the messages that make an address a group or a dataset, and its attributes.

use std::ops::Range;

use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::datatype::{Datatype, StringSize};
use hdf5_reader::messages::shared::{self, SharedMessage};
use hdf5_reader::messages::{self, attribute, attribute_info, continuation};
use hdf5_reader::storage::StorageBuffer;
use smallvec::SmallVec;

use super::{MetadataReader, Result, damaged, heap, to_usize, unsupported};

const CHECKSUM_LEN: usize = 4;
const MOST_BLOCKS: usize = 1 << 16;

/// The messages of one object, each parsed only on request, so that one we have no use for costs
/// nothing and cannot fail.
pub(crate) struct Object {
    pub(crate) address: u64,
    blocks: SmallVec<StorageBuffer, 2>,
    messages: Vec<Message>,
}

struct Message {
    kind: u16,
    is_shared: bool,
    block: usize,
    range: Range<usize>,
}

/// What precedes each message in a header.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Version1,
    Version2 { has_creation_order: bool },
}

/// A named value attached to an object.
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) value: AttributeValue,
}

pub(crate) enum AttributeValue {
    Integer(u64),
    /// A string of fixed length, with its padding.
    Text(Vec<u8>),
    /// The global heap ids of strings or sequences of variable length.
    Sequences(Vec<u8>),
    Reference(u64),
    Other,
}

impl Object {
    pub(crate) fn read(metadata: &MetadataReader, address: u64) -> Result<Self> {
        let mut object = Self { address, blocks: SmallVec::new(), messages: Vec::with_capacity(8) };
        let (framing, first) = first_block(metadata, address)?;
        object.add_block(metadata, framing, address, first)?;
        let mut next = 0;
        while let Some(message) = object.messages.get(next) {
            next += 1;
            if message.kind != messages::MSG_CONTINUATION {
                continue;
            }
            if object.blocks.len() >= MOST_BLOCKS {
                return Err(damaged("an object header continues without end"));
            }
            let block = parse(metadata, object.bytes(message), continuation::parse)?;
            let signature_len = if framing == Framing::Version1 { 0 } else { 4 };
            object.add_block(
                metadata,
                framing,
                block.offset,
                signature_len..to_usize(block.length)?,
            )?;
        }
        Ok(object)
    }

    /// Adds the block at `address`, whose messages and checksum lie in `content`.
    fn add_block(
        &mut self,
        metadata: &MetadataReader,
        framing: Framing,
        address: u64,
        content: Range<usize>,
    ) -> Result<()> {
        let block = metadata.bytes(address, content.end)?;
        let (bytes, frame_len) = match framing {
            Framing::Version1 => (&block[..], 8),
            Framing::Version2 { has_creation_order } => {
                (verified(&block)?, if has_creation_order { 6 } else { 4 })
            }
        };
        let mut start = content.start;
        while let Some(frame) = bytes.get(start..start + frame_len) {
            let word = |at: usize| u16::from_le_bytes([frame[at], frame[at + 1]]);
            let (kind, len, flags) = match framing {
                Framing::Version1 => (word(0), word(2), frame[4]),
                Framing::Version2 { .. } => (frame[0].into(), word(1), frame[3]),
            };
            let range = start + frame_len..start + frame_len + usize::from(len);
            start = range.end;
            if start > bytes.len() {
                return Err(damaged("a message runs past the end of its object header"));
            }
            if kind != messages::MSG_NIL {
                // Counts the record as well, which is larger than the shortest message.
                if self.messages.len() >= 16 {
                    metadata.charge(size_of::<Message>())?;
                }
                let (is_shared, block) = (flags & 2 != 0, self.blocks.len());
                self.messages.push(Message { kind, is_shared, block, range });
            }
        }
        self.blocks.push(block);
        Ok(())
    }

    fn bytes(&self, message: &Message) -> &[u8] {
        &self.blocks[message.block][message.range.clone()]
    }

    fn of_kind(&self, kind: u16) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub(super) fn has(&self, kind: u16) -> bool {
        self.of_kind(kind).next().is_some()
    }

    /// The bytes of every message of a kind.
    pub(super) fn all(&self, kind: u16) -> impl Iterator<Item = Result<&[u8]>> {
        self.of_kind(kind).map(|message| match message.is_shared {
            true => Err(unsupported("shared header messages")),
            false => Ok(self.bytes(message)),
        })
    }

    /// Decodes the first message of a kind, which may lie in another object, as named types do.
    pub(super) fn decode<T>(
        &self,
        metadata: &MetadataReader,
        kind: u16,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(message) = self.of_kind(kind).next() else { return Ok(None) };
        let bytes = self.bytes(message);
        if !message.is_shared {
            return decode(bytes).map(Some);
        }
        let place = parse(metadata, bytes, |cursor, offset_size, length_size, len| {
            shared::parse(cursor, kind, offset_size, length_size, len)
        })?;
        let SharedMessage::SharedInOhdr { address, .. } = place else {
            return Err(unsupported("shared header messages"));
        };
        let owner = Self::read(metadata, address)?;
        let bytes = owner.all(kind).next().ok_or_else(|| damaged("a shared message is absent"))?;
        decode(bytes?).map(Some)
    }

    /// Visits the attributes whose names start with `prefix`.
    pub(crate) fn attributes(
        &self,
        metadata: &MetadataReader,
        prefix: &str,
        mut visit: impl FnMut(Attribute),
    ) -> Result<()> {
        let mut consider = |bytes: &[u8]| {
            let name_start = if bytes.first() == Some(&3) { 9 } else { 8 };
            if bytes.get(name_start..).is_some_and(|name| name.starts_with(prefix.as_bytes())) {
                visit(decode_attribute(metadata, bytes)?);
            }
            Ok(())
        };
        self.all(messages::MSG_ATTRIBUTE).try_for_each(|bytes| consider(bytes?))?;
        let info = self.decode(metadata, messages::MSG_ATTRIBUTE_INFO, |bytes| {
            parse(metadata, bytes, attribute_info::parse)
        })?;
        info.map_or(Ok(()), |info| {
            heap::each_indexed(
                metadata,
                info.fractal_heap_address,
                info.btree_name_index_address,
                consider,
            )
        })
    }
}

/// Runs one of the library's message parsers.
pub(super) fn parse<T>(
    metadata: &MetadataReader,
    bytes: &[u8],
    parser: impl FnOnce(&mut Cursor, u8, u8, usize) -> hdf5_reader::error::Result<T>,
) -> Result<T> {
    Ok(parser(&mut Cursor::new(bytes), metadata.offset_size, metadata.length_size, bytes.len())?)
}

fn first_block(metadata: &MetadataReader, address: u64) -> Result<(Framing, Range<usize>)> {
    let prefix = metadata.bytes(address, 16)?;
    let (framing, size_at, size_len) = match prefix[..6] {
        [1, ..] => {
            let len = to_usize(Cursor::new(&prefix[8..]).read_uvar(4)?)?;
            return Ok((Framing::Version1, 16..len.saturating_add(16)));
        }
        [b'O', b'H', b'D', b'R', 2, flags] => {
            let optional = |flag: u8, len: usize| if flags & flag == 0 { 0 } else { len };
            let framing = Framing::Version2 { has_creation_order: flags & 4 != 0 };
            (framing, 6 + optional(0x20, 16) + optional(0x10, 4), 1 << (flags & 3))
        }
        _ => return Err(damaged("there is no object where a link or reference points")),
    };
    let start = size_at + size_len;
    let len =
        to_usize(Cursor::new(&metadata.bytes(address, start)?[size_at..]).read_uvar(size_len)?)?;
    Ok((framing, start..len.saturating_add(start + CHECKSUM_LEN)))
}

fn verified(block: &[u8]) -> Result<&[u8]> {
    match block.split_last_chunk::<CHECKSUM_LEN>() {
        Some((bytes, &sum)) if jenkins_lookup3(bytes) == u32::from_le_bytes(sum) => Ok(bytes),
        _ => Err(damaged("an object header fails its checksum")),
    }
}

fn decode_attribute(metadata: &MetadataReader, bytes: &[u8]) -> Result<Attribute> {
    let attribute::AttributeMessage { name, datatype, raw_data: mut data, .. } =
        parse(metadata, bytes, attribute::parse)?;
    let integer = |data: &[u8], size: u8| Cursor::new(data).read_uvar(size.into());
    let value = match datatype {
        Datatype::FixedPoint { size, byte_order, .. } => {
            if byte_order == hdf5_reader::error::ByteOrder::BigEndian {
                data.reverse();
            }
            AttributeValue::Integer(integer(&data, size)?)
        }
        // This is how h5py stores a `bool`.
        Datatype::Enum { .. } => AttributeValue::Integer(data.iter().any(|&byte| byte != 0).into()),
        Datatype::String { size: StringSize::Fixed(_), .. } => AttributeValue::Text(data),
        Datatype::VarLen { .. } => AttributeValue::Sequences(data),
        Datatype::Reference { .. } => {
            AttributeValue::Reference(integer(&data, metadata.offset_size)?)
        }
        _ => AttributeValue::Other,
    };
    Ok(Attribute { name, value })
}
