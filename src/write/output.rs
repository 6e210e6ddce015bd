//! The file that is being written. Jobs take their places in it in turn, as only then is the
//! length of all before them known, and write side by side.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use matgpu_format::write::deflate::Checksum;
use matgpu_format::write::v73::StoredChunk;

use crate::Result;

pub(super) struct Output {
    file: File,
    state: Mutex<State>,
    turn_passed: Condvar,
    long_write: Mutex<()>,
}

struct State {
    /// The job whose turn it is, or `None` once one has failed.
    turn: Option<usize>,
    tail: Tail,
}

/// What the jobs so far leave to the next.
pub(super) struct Tail {
    pub end: u64,
    /// Where the open v7 variable starts, and the sum of its bytes so far.
    pub stream_start: u64,
    pub checksum: Checksum,
    /// Those that no array has claimed yet.
    pub chunks: Vec<StoredChunk>,
}

impl Tail {
    /// The offset of the next `len` bytes.
    pub(super) fn reserve(&mut self, len: usize) -> u64 {
        self.end += len as u64;
        self.end - len as u64
    }

    /// The offset of chunks of these lengths.
    pub(super) fn reserve_chunks(&mut self, lens: impl IntoIterator<Item = usize>) -> u64 {
        let start = self.end;
        for len in lens {
            let offset = self.reserve(len);
            self.chunks.push(StoredChunk { offset, len });
        }
        start
    }
}

impl Output {
    /// The first job goes at `start`.
    pub(super) fn new(file: File, start: u64) -> Self {
        let tail =
            Tail { end: start, stream_start: 0, checksum: Checksum::EMPTY, chunks: Vec::new() };
        Self {
            file,
            state: Mutex::new(State { turn: Some(0), tail }),
            turn_passed: Condvar::new(),
            long_write: Mutex::new(()),
        }
    }

    pub(super) fn tail(&mut self) -> &mut Tail {
        &mut self.state.get_mut().unwrap_or_else(PoisonError::into_inner).tail
    }

    /// Each batch numbers its jobs from 0.
    pub(super) fn restart_turns(&mut self) {
        self.lock().turn = Some(0);
    }

    /// Waits for the turn of job `number`, and runs `place` in it. Nothing runs after a failure.
    pub(super) fn in_turn<T>(
        &self,
        number: usize,
        place: impl FnOnce(&mut Tail) -> T,
    ) -> Option<T> {
        let is_early = |state: &mut State| state.turn.is_some_and(|turn| turn != number);
        let waited = self.turn_passed.wait_while(self.lock(), is_early);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.turn = Some(state.turn? + 1);
        self.turn_passed.notify_all();
        Some(place(&mut state.tail))
    }

    /// Lets go of the jobs that wait for a turn that will not come.
    pub(super) fn abandon(&self) {
        self.lock().turn = None;
        self.turn_passed.notify_all();
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all_at(bytes, offset)?)
    }

    /// Keeps other long writes out. Two that took turns would end together, and the file would then
    /// stand idle while both threads waited for the GPU.
    pub(super) fn write_alone(&self) -> MutexGuard<'_, ()> {
        self.long_write.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
