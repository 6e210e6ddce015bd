//! The compressed side of a [`StreamInput`](super::StreamInput).

use matgpu_core::Result;

use crate::Source;

/// Reads a stream's bytes in order, in steps that grow.
pub(super) struct Compressed<'a> {
    source: &'a dyn Source,
    next: u64,
    end: u64,
    buffer: Vec<u8>,
    used: usize,
}

impl<'a> Compressed<'a> {
    pub(super) fn new(source: &'a dyn Source, offset: u64, len: u64) -> Self {
        Self { source, next: offset, end: offset + len, buffer: Vec::new(), used: 0 }
    }

    /// The offset in the file of the first unused byte.
    fn position(&self) -> u64 {
        self.next - (self.buffer.len() - self.used) as u64
    }

    pub(super) fn remaining(&self) -> u64 {
        self.end - self.position()
    }

    /// The unused bytes, after reading about `wanted` more if there are none, and
    /// whether they are the stream's last.
    pub(super) fn available(&mut self, wanted: usize) -> Result<(&[u8], bool)> {
        if self.used == self.buffer.len() {
            let len = (self.end - self.next).min(wanted.clamp(1 << 10, 128 << 10) as u64);
            self.buffer.resize(len as usize, 0);
            self.source.read_at(self.next, &mut self.buffer)?;
            self.next += len;
            self.used = 0;
        }
        Ok((&self.buffer[self.used..], self.next == self.end))
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.used += len;
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.available(1)?.0.first().copied())
    }

    pub(super) fn take<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            let Some(next) = self.peek()? else { return Ok(None) };
            *byte = next;
            self.consume(1);
        }
        Ok(Some(bytes))
    }
}
