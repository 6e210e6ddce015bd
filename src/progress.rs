//! Progress and cancellation. Both are checked on each read, as every long load reads often.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use matgpu_core::{Error, ErrorKind, Result};
use matgpu_format::Source;

use crate::{LoadOptions, MatFile, Progress};

pub(crate) struct Monitor<'a> {
    options: &'a LoadOptions,
    done: AtomicU64,
    total: AtomicU64,
    is_cancelled: AtomicBool,
}

impl<'a> Monitor<'a> {
    pub(crate) fn new(options: &'a LoadOptions) -> Self {
        Self {
            options,
            done: AtomicU64::new(0),
            total: AtomicU64::new(0),
            is_cancelled: AtomicBool::new(false),
        }
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    /// Lets the callback cancel, although this thread has read nothing.
    pub(crate) fn poll(&self) {
        let _ = self.advance(0);
    }

    /// Fails once the load is cancelled.
    pub(crate) fn advance(&self, bytes: usize) -> Result<()> {
        let Some(callback) = &self.options.on_progress else { return Ok(()) };
        let total = self.total.load(Relaxed);
        let done = total.min(self.done.fetch_add(bytes as u64, Relaxed) + bytes as u64);
        if self.is_cancelled.load(Relaxed) || callback(Progress { done, total }).is_break() {
            self.is_cancelled.store(true, Relaxed);
            return Err(Error::new(ErrorKind::Cancelled, "the load was cancelled"));
        }
        Ok(())
    }

    pub(crate) fn watch<'b>(&'b self, file: &'b MatFile) -> Watched<'b> {
        Watched { monitor: self, source: file.catalog().source() }
    }
}

/// A file whose reads count as progress.
pub(crate) struct Watched<'a> {
    monitor: &'a Monitor<'a>,
    source: &'a dyn Source,
}

impl Source for Watched<'_> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.source.read_at(offset, buffer)?;
        self.monitor.advance(buffer.len())
    }
}
