//! The file under a `ZipWriter`, which goes back to each entry's header when the entry ends.
//!
//! A `BufWriter` would flush at each of those seeks, and a cell array can have a million entries.

use std::fs::File;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

const CAPACITY: usize = 256 << 10;

pub(super) struct ZipFile<'a> {
    file: &'a File,
    /// What follows the `written` bytes.
    tail: Vec<u8>,
    written: u64,
    position: u64,
    /// A `ZipWriter` that is dropped tries to finish, and would print its own report of a full disk.
    has_failed: bool,
}

impl<'a> ZipFile<'a> {
    pub(super) fn new(file: &'a File) -> Self {
        Self { file, tail: Vec::new(), written: 0, position: 0, has_failed: false }
    }

    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if !self.has_failed {
            self.file.write_all_at(bytes, offset).inspect_err(|_| self.has_failed = true)?;
        }
        self.written = self.written.max(offset + bytes.len() as u64);
        Ok(())
    }
}

impl Write for ZipFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.position.checked_sub(self.written) {
            Some(offset) if offset as usize + bytes.len() <= CAPACITY => {
                let mut tail = Cursor::new(&mut self.tail);
                tail.set_position(offset);
                tail.write_all(bytes)?;
            }
            _ => self.flush().and_then(|()| self.write_at(bytes, self.position))?,
        }
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let tail = std::mem::take(&mut self.tail);
        self.write_at(&tail, self.written)
    }
}

impl Seek for ZipFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (origin, distance) = match to {
            SeekFrom::Start(position) => (position, 0),
            SeekFrom::Current(distance) => (self.position, distance),
            SeekFrom::End(distance) => (self.written + self.tail.len() as u64, distance),
        };
        self.position = origin.checked_add_signed(distance).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
