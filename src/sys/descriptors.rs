//! The share of the process's file descriptors that all loaders may hold between them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use matgpu_core::{Error, ErrorKind};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// Whether an error says that no more files can be opened.
pub(crate) fn ran_out(error: &Error) -> bool {
    error.kind() == ErrorKind::Io(Errno::MFILE.kind())
}

/// The right to keep some files open. Dropping it gives that back.
#[derive(Debug)]
pub(crate) struct Quota(usize);

impl Quota {
    /// Up to `wanted` of a quarter of `ulimit -n`. It may be none.
    pub(crate) fn up_to(wanted: usize) -> Self {
        let share =
            getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize) / 4;
        let granted = |reserved: usize| wanted.min(share.saturating_sub(reserved));
        Self(granted(RESERVED.update(Relaxed, Relaxed, |reserved| reserved + granted(reserved))))
    }

    pub(crate) fn count(&self) -> usize {
        self.0
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Relaxed);
    }
}
