//! A file on disk as a [`Source`].

use std::fs::{File, Metadata};
use std::os::unix::fs::FileExt;
use std::{io, time::SystemTime};

use matgpu_core::{Error, Result};
use matgpu_format::Source;

/// It is read, not mapped: that is quicker, and a mapped file that is cut kills the process.
pub(crate) struct DiskFile {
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
        Self { file, stamp: stamp(metadata) }
    }

    /// Most data has no checksum, so only this tells a load that it mixed two versions of the file.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        if stamp(&self.file.metadata()?) == self.stamp { Ok(()) } else { Err(changed()) }
    }
}

impl Source for DiskFile {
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
