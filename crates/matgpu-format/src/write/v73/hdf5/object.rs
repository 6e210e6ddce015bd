//! Object headers: attributes, and datasets in each kind of storage.

use matgpu_core::Result;

use super::{BASE, Record, btree, next_address};
use crate::write::Sink;
use crate::write::v73::Chunks;

const DATASPACE: usize = 0x1;
const DATATYPE: usize = 0x3;
const FILL_VALUE: usize = 0x5;
const LAYOUT: usize = 0x8;
const FILTERS: usize = 0xb;
const ATTRIBUTE: usize = 0xc;

#[derive(Default)]
pub(super) struct Messages {
    count: usize,
    bytes: Record,
}

impl Messages {
    pub(super) fn with(self, kind: usize, body: &[u8]) -> Self {
        self.with_unfinished(kind, body, body.len().next_multiple_of(8)).padded()
    }

    /// A message of `len` bytes, of which only `start` is at hand.
    fn with_unfinished(self, kind: usize, start: &[u8], len: usize) -> Self {
        Self { count: self.count + 1, bytes: self.bytes.u16(kind).u16(len).u32(0).bytes(start) }
    }

    fn padded(self) -> Self {
        let len = self.bytes.0.len().next_multiple_of(8);
        Self { bytes: self.bytes.filled_to(len), ..self }
    }

    /// The header, but for the `missing` bytes of its last message.
    pub(super) fn header(self, missing: usize) -> Record {
        let prefix = Record::new(&[1, 0]).u16(self.count).u32(1);
        prefix.u32(self.bytes.0.len() + missing).u32(0).bytes(&self.bytes.0)
    }
}

/// The attributes of an object that is yet to be written.
#[derive(Default)]
pub(crate) struct Attributes(pub(super) Messages);

impl Attributes {
    /// With one more, which is a scalar if it has no `shape`.
    pub(crate) fn with(self, name: &str, datatype: &[u8], shape: &[usize], data: &[u8]) -> Self {
        let (name, space) = (format!("{name}\0"), dataspace(shape));
        let body = Record::new(&[1, 0]).u16(name.len()).u16(datatype.len()).u16(space.len());
        let body = body.padded(name.as_bytes()).padded(datatype).padded(&space).bytes(data);
        Self(self.0.with(ATTRIBUTE, &body.0))
    }
}

/// HDF5 names the slowest dimension first, and MATLAB the fastest.
fn dataspace(shape: &[usize]) -> Vec<u8> {
    let start = Record::new(&[1, shape.len() as u8, 0, 0, 0, 0, 0, 0]);
    shape.iter().rev().fold(start, |record, &extent| record.u64(extent as u64)).0
}

/// A dataset that is yet to be written. Each way to write it gives its address.
pub(crate) struct Dataset<'a> {
    pub attributes: Attributes,
    pub datatype: &'a [u8],
    pub element_size: usize,
    /// In MATLAB's order.
    pub shape: &'a [usize],
}

impl Dataset<'_> {
    /// The most bytes that go into the header itself.
    pub(crate) const LARGEST_COMPACT: usize = 8 << 10;

    /// With the elements that `data` writes: in the header if they are few, and else before it.
    pub(crate) fn write<D, S: Sink<D>>(
        self,
        sink: &mut S,
        data: impl FnOnce(&mut S) -> Result<()>,
    ) -> Result<u64> {
        const EARLY: u8 = 1;
        const LATE: u8 = 2;
        let len = self.shape.iter().product::<usize>() * self.element_size;
        if len > Self::LARGEST_COMPACT {
            sink.bytes(&[0; 8][..(sink.position().wrapping_neg() % 8) as usize])?;
            let layout = Record::new(&[3, 1]).u64(next_address(sink)).u64(len as u64);
            data(sink)?;
            return self.messages(LATE).with(LAYOUT, &layout.0).header(0).write(sink);
        }
        let layout = Record::new(&[3, 0]).u16(len).0;
        let padded = (layout.len() + len).next_multiple_of(8);
        let messages = self.messages(EARLY).with_unfinished(LAYOUT, &layout, padded);
        let address = messages.header(padded - layout.len()).write(sink)?;
        data(sink)?;
        sink.bytes(&[0; 8][..padded - layout.len() - len]).map(|()| address)
    }

    /// Over chunks that are in the file already.
    pub(crate) fn write_chunked<D>(self, sink: &mut impl Sink<D>, chunks: &Chunks) -> Result<u64> {
        const INCREMENTAL: u8 = 3;
        const FANOUT: usize = 64;
        let Chunks { shape: chunk, stored, is_deflated } = chunks;
        // A key has a chunk's length and corner. The last is the far corner of the last chunk.
        let key = |record: Record, index: usize| {
            let beyond = usize::from(index == stored.len());
            let mut record = record.u32(stored.get(index).map_or(0, |chunk| chunk.len)).u32(0);
            let mut step = stored.len();
            for (extent, side) in self.shape.iter().zip(chunk.iter()).rev() {
                let count = extent.div_ceil(*side);
                step /= count;
                record = record.u64((((index - beyond) / step % count + beyond) * side) as u64);
            }
            record.u64((beyond * self.element_size) as u64)
        };
        let addresses = stored.iter().map(|chunk| chunk.offset - BASE);
        let index = btree::write(sink, 1, FANOUT, addresses, key)?;
        let layout = Record::new(&[3, 2, chunk.len() as u8 + 1]).u64(index);
        let layout = chunk.iter().rev().fold(layout, |record, &side| record.u32(side));
        let layout = layout.u32(self.element_size);
        let mut messages = self.messages(INCREMENTAL);
        if *is_deflated {
            let filter = Record::new(&[1, 1, 0, 0, 0, 0, 0, 0]).u16(1).u16(8).u16(1).u16(1);
            messages = messages.with(FILTERS, &filter.bytes(b"deflate\0").u32(3).0);
        }
        messages.with(LAYOUT, &layout.0).header(0).write(sink)
    }

    fn messages(self, allocation_time: u8) -> Messages {
        let messages = self.attributes.0.with(DATASPACE, &dataspace(self.shape));
        messages
            .with(DATATYPE, self.datatype)
            .with(FILL_VALUE, &[2, allocation_time, 2, 1, 0, 0, 0, 0])
    }
}
