//! Tells from an open file's metadata whether it has been written to.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

/// A file's metadata when it was last known to be as it was opened. It has no lock, so that a
/// forked process can use it.
pub(crate) struct Stamp {
    len: u64,
    modified: i64,
    status_changed: AtomicI64,
    attributes: AtomicU64,
}

impl Stamp {
    pub(crate) fn new(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: modified(metadata),
            status_changed: status_changed(metadata).into(),
            attributes: attributes(metadata).into(),
        }
    }

    /// `cp -p` restores the time of modification, but no program can restore that of the last
    /// change of status. A rename, a link or new permissions move that time too; after one of
    /// those, `looks_same` decides.
    pub(crate) fn holds_for(
        &self,
        file: &File,
        looks_same: impl FnOnce() -> bool,
    ) -> io::Result<bool> {
        let now = file.metadata()?;
        if (now.len(), modified(&now)) != (self.len, self.modified) {
            return Ok(false);
        }
        if status_changed(&now) == self.status_changed.load(Relaxed) {
            return Ok(true);
        }
        let is_explained = attributes(&now) != self.attributes.load(Relaxed)
            || folder_of(file).is_some_and(|folder| modified(&folder) >= status_changed(&now));
        if is_explained && looks_same() {
            self.status_changed.store(status_changed(&now), Relaxed);
            self.attributes.store(attributes(&now), Relaxed);
        }
        // Another thread may have accepted the same change meanwhile.
        Ok(status_changed(&now) <= self.status_changed.load(Relaxed))
    }
}

/// Names one state of one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    place: (u64, u64),
    len: u64,
    modified: i64,
    status_changed: i64,
}

impl Identity {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let place = (metadata.dev(), metadata.ino());
        Self {
            place,
            len: metadata.len(),
            modified: modified(metadata),
            status_changed: status_changed(metadata),
        }
    }

    /// Whether a write from now on would give another. A file system's clock ticks only now and then.
    pub(crate) fn is_settled(&self) -> bool {
        const LONGEST_TICK: u128 = 10_000_000;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.as_nanos().abs_diff(self.status_changed as u128) > LONGEST_TICK
    }

    /// Whether the two may differ only by a rename, a link or new permissions.
    pub(crate) fn has_size_and_time_of(&self, other: &Self) -> bool {
        (self.len, self.modified) == (other.len, other.modified)
    }
}

fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec())
}

fn status_changed(metadata: &Metadata) -> i64 {
    metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
}

fn attributes(metadata: &Metadata) -> u64 {
    let all = (metadata.nlink(), metadata.mode(), metadata.uid(), metadata.gid());
    BuildHasherDefault::<DefaultHasher>::new().hash_one(all)
}

/// The folder that the file is in now.
fn folder_of(file: &File) -> Option<Metadata> {
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    fs::metadata(path.parent()?).ok()
}
