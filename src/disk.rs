//! A file on disk as a [`Source`].

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, time::SystemTime};

use matgpu_core::{Error, Result};
use matgpu_format::{ReadAhead, Source};

thread_local! {
    /// The id of the file that this thread last read a little of, and what follows that. Without it,
    /// each of thousands of small variables or chunks would take several system calls.
    static NEARBY: RefCell<(u64, ReadAhead)> = RefCell::default();
}

/// It is read, not mapped: that is quicker, and a mapped file that is cut kills the process.
pub(crate) struct DiskFile {
    id: u64,
    direct: Direct,
}

struct Direct {
    file: File,
    stamp: Stamp,
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

fn changed() -> Error {
    Error::corrupt("the file was cut or rewritten after it was opened; open it again")
}

impl DiskFile {
    pub(crate) fn new(file: File, metadata: &Metadata) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), direct: Direct { file, stamp: stamp(metadata) } }
    }

    /// Most data has no checksum, so only this tells a load that it mixed two versions of the file.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Direct { file, stamp: when_opened } = &self.direct;
        if stamp(&file.metadata()?) == *when_opened { Ok(()) } else { Err(changed()) }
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
                .bytes(&self.direct, offset, buffer.len())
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
        self.stamp.0
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        matgpu_format::check_range(self.size(), offset, buffer.len() as u64)?;
        self.file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed().at(offset),
            _ => Error::from(error).at(offset),
        })
    }
}
