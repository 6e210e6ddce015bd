//! Where a file's bytes come from: a disk, a pipe, a gzip archive or a server.

mod disk;
pub(crate) mod remote;

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::{fmt, sync::Arc};

use matgpu_core::{Error, ErrorKind, Result};
use matgpu_format::zlib::Gunzip;
use matgpu_format::{Limits, Source};

pub(crate) use self::disk::{DiskFile, changed};
use crate::MemoryBudget;
use crate::sys::pipe::Polled;
use crate::sys::stamp::Identity;

/// How to open a file.
#[derive(Clone, Default)]
#[must_use]
pub struct OpenOptions {
    pub(crate) limits: Limits,
    on_wait: Option<Arc<dyn Fn() -> ControlFlow<()> + Send + Sync>>,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Other limits on nesting and element counts.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Calls `callback` often while a pipe or a gzip archive is read into memory. `Break` cancels that.
    pub fn on_wait(self, callback: impl Fn() -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Arc::new(callback)), ..self }
    }

    /// Reads what can only be read in order.
    fn read_to_end(&self, mut reader: impl Read, budget: &MemoryBudget) -> Result<Vec<u8>> {
        const STEP: usize = 256 << 10;
        let (mut bytes, mut len) = (Vec::new(), 0);
        while self.on_wait.as_ref().is_none_or(|callback| callback().is_continue()) {
            if len + STEP > bytes.capacity() {
                let growth = STEP.max(len / 4);
                budget.keep(growth)?;
                bytes.reserve_exact(bytes.capacity() - bytes.len() + growth);
            }
            bytes.resize(len + STEP, 0);
            match reader.read(&mut bytes[len..]) {
                Ok(0) => {
                    bytes.truncate(len);
                    return Ok(bytes);
                }
                Ok(count) => len += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.downcast().unwrap_or_else(Error::from)),
            }
        }
        Err(Error::new(ErrorKind::Cancelled, "opening was cancelled"))
    }
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions").field("limits", &self.limits).finish_non_exhaustive()
    }
}

/// The bytes of a MAT-file.
pub(crate) struct Origin {
    pub source: Arc<dyn Source>,
    /// The same source, if it is a file that may change.
    pub disk: Option<Arc<DiskFile>>,
    /// That of a regular file whose bytes these are.
    pub identity: Option<Identity>,
}

impl Origin {
    pub(crate) fn new(source: Arc<dyn Source>) -> Self {
        Self { source, disk: None, identity: None }
    }

    pub(crate) fn of_file(file: File, options: &OpenOptions) -> Result<Self> {
        /// One read of this much is quicker than the many short ones that would follow.
        const SMALL_FILE: u64 = 64 << 10;
        let metadata = file.metadata()?;
        let identity = metadata.is_file().then(|| Identity::of(&metadata));
        let bytes = match metadata.len() {
            _ if metadata.file_type().is_char_device() => Vec::new(),
            len @ 1..=SMALL_FILE if metadata.is_file() => {
                let mut bytes = vec![0; len as usize];
                file.read_exact_at(&mut bytes, 0)?;
                bytes
            }
            1.. if metadata.is_file() => {
                let disk = Arc::new(DiskFile::new(file, &metadata));
                return Ok(Self { source: disk.clone(), disk: Some(disk), identity });
            }
            _ => options
                .read_to_end(Polled(file), &MemoryBudget::new("pipe", "save it to a file first"))?,
        };
        Ok(Self { identity, ..Self::new(Arc::new(bytes)) })
    }

    /// The contents of a gzip archive, and anything else as it is.
    pub(crate) fn unpacked(self, options: &OpenOptions) -> Result<Self> {
        let Some(archive) = Gunzip::new(&*self.source)? else { return Ok(self) };
        let budget = MemoryBudget::new("gzip archive", "unpack it with `gunzip`");
        Ok(Self::new(Arc::new(options.read_to_end(archive, &budget)?)))
    }
}
