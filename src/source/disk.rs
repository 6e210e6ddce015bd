//! A file on disk as a [`Source`].

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use matgpu_core::{Error, Result};
use matgpu_format::{ReadAhead, Source};

use crate::sys::prefetch;
use crate::sys::stamp::Stamp;

thread_local! {
    /// The id of the file that this thread last read a little of, and what follows that. Without it,
    /// each of thousands of small variables or chunks would take several system calls.
    static NEARBY: RefCell<(u64, ReadAhead)> = RefCell::default();
}

/// It is read, not mapped: that is quicker, and a mapped file that is cut kills the process.
pub(crate) struct DiskFile {
    id: u64,
    direct: Arc<Direct>,
    stamp: Stamp,
}

struct Direct {
    file: File,
    size: u64,
}

pub(crate) fn changed() -> Error {
    Error::corrupt("the file was cut or rewritten after it was opened; open it again")
}

impl DiskFile {
    pub(crate) fn new(file: File, metadata: &Metadata) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let direct = Arc::new(Direct { file, size: metadata.len() });
        Self { id: NEXT_ID.fetch_add(1, Relaxed), direct, stamp: Stamp::new(metadata) }
    }

    /// Most data has no checksum, so only this tells a load that it mixed two versions of the file.
    /// Where the metadata leaves doubt, `looks_same` gets the file's present bytes.
    pub(crate) fn check_unchanged(
        &self,
        looks_same: impl FnOnce(Arc<dyn Source>) -> bool,
    ) -> Result<()> {
        self.stamp
            .holds_for(&self.direct.file, || looks_same(self.direct.clone()))?
            .ok_or_else(changed)
    }
}

impl Source for DiskFile {
    fn size(&self) -> u64 {
        self.direct.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if buffer.len() > ReadAhead::CHEAP_LEN {
            return self.direct.read_at(offset, buffer);
        }
        let through_nearby = |nearby: &RefCell<(u64, ReadAhead)>| {
            let nearby = &mut *nearby.borrow_mut();
            if nearby.0 != self.id {
                *nearby = (self.id, ReadAhead::default());
            }
            nearby
                .1
                .bytes(&*self.direct, offset, buffer.len())
                .map(|bytes| buffer.copy_from_slice(bytes))
        };
        NEARBY.try_with(through_nearby).unwrap_or_else(|_| self.direct.read_at(offset, buffer))
    }

    fn is_cached(&self) -> bool {
        true
    }
}

impl Source for Direct {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        matgpu_format::check_range(self.size(), offset, buffer.len() as u64)?;
        let is_short = buffer.len() <= ReadAhead::CHEAP_LEN;
        let mut read = || self.file.read_exact_at(buffer, offset);
        let result = if is_short { prefetch::short_read(&self.file, offset, read) } else { read() };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed().at(offset),
            _ => Error::from(error).at(offset),
        })
    }
}
