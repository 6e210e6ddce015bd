//! Opening and reading a path that may be a pipe, without blocking past a cancellation.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

/// Opens for reading. A pipe opens at once, although it has no writer yet.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Reads as much as has come within a moment, or fails with `Interrupted`.
pub(crate) struct Polled(pub File);

impl Read for Polled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const MOMENT: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&MOMENT))? {
            0 => Err(io::ErrorKind::Interrupted.into()),
            _ => self.0.read(buffer),
        }
    }
}
