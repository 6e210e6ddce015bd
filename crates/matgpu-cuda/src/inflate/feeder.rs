//! Threads that read the compressed bytes and keep the ring on the device filled.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use matgpu_core::{Error, Result, threads};

use super::Job;
use super::scratch::Scratch;
use crate::{Event, StagingBuffers, Stream};

/// The streams end to end are the input. It travels in units, each to its own place in the ring.
pub(super) struct Feeder<'a> {
    job: &'a Job<'a>,
    /// Where each stream starts in the input, and then the input's end.
    pub starts: &'a [usize],
    ring_address: usize,
    ring_units: usize,
    unit: usize,
    stream: Stream,
    /// Completes when the units before `State::arrived` are on the device.
    arrival: Event,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    arrived: usize,
    /// Units that were sent ahead of an earlier one.
    early: BTreeSet<usize>,
    /// The kernels have finished with the units before this.
    released: usize,
    stopped: bool,
    failure: Option<Error>,
}

impl<'a> Feeder<'a> {
    pub(super) fn new(job: &'a Job<'a>, starts: &'a [usize], scratch: &Scratch) -> Result<Self> {
        let share = starts[starts.len() - 1] / StagingBuffers::MOST;
        let unit = share
            .next_power_of_two()
            .clamp(256 << 10, StagingBuffers::CAPACITY)
            .min(scratch.sizes.ring / 8);
        Ok(Self {
            job,
            starts,
            ring_address: scratch.ring,
            ring_units: scratch.sizes.ring / unit,
            unit,
            stream: Stream::new(job.gpu)?,
            arrival: Event::new(job.gpu)?,
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub(super) fn input_len(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Feeds the whole input, unless it is stopped first.
    pub(super) fn run(&self) {
        // The thread that drives the kernels is busy too.
        let threads = self.job.threads.saturating_sub(1).clamp(1, StagingBuffers::MOST);
        let feed = |queue: &threads::Queue| {
            let mut staging = StagingBuffers::take(self.job.gpu)?;
            for unit in queue {
                if !self.send(&mut staging, unit)? {
                    queue.close();
                }
            }
            staging.finish()
        };
        // A failure is told at once, as the other threads may be waiting for the failed unit.
        let _ = threads::drain(
            threads,
            self.input_len().div_ceil(self.unit),
            || (),
            |queue| match catch_unwind(AssertUnwindSafe(|| feed(queue))) {
                Ok(fed) => fed.inspect_err(|error| self.fail(error.clone())),
                Err(panic) => {
                    self.fail(Error::invalid("reading the compressed data panicked"));
                    resume_unwind(panic)
                }
            },
        );
    }

    fn fail(&self, error: Error) {
        self.update(|state| (state.stopped, state.failure) = (true, Some(error)));
    }

    /// Says whether to carry on.
    fn send(&self, staging: &mut StagingBuffers, unit: usize) -> Result<bool> {
        let (begin, end) = (unit * self.unit, self.input_len().min((unit + 1) * self.unit));
        let buffer = staging.buffer()?;
        let first = self.starts.partition_point(|&start| start <= begin) - 1;
        for (stream, bounds) in
            self.starts.windows(2).enumerate().skip(first).take_while(|(_, bounds)| bounds[0] < end)
        {
            let (from, to) = (bounds[0].max(begin), bounds[1].min(end));
            (self.job.read)(stream, from - bounds[0], &mut buffer[from - begin..to - begin])?;
        }
        if self
            .wait_until(|state| unit < state.released.min(state.arrived) + self.ring_units)
            .stopped
        {
            return Ok(false);
        }
        // SAFETY: the place is within the ring, and the unit that was there has been released.
        unsafe {
            staging.send(
                Some(&self.stream),
                self.ring_address + unit % self.ring_units * self.unit,
                end - begin,
            )
        }?;
        self.update(|state| {
            state.early.insert(unit);
            if unit != state.arrived {
                return Ok(true);
            }
            while state.early.remove(&state.arrived) {
                state.arrived += 1;
            }
            self.stream.record(&self.arrival).map(|()| true)
        })
    }

    /// Blocks until the input up to `wanted` is on its way, makes `consumer` wait for it, and gives
    /// how much is, which may be more.
    pub(super) fn wait_for(&self, wanted: usize, consumer: &Stream) -> Result<usize> {
        let state = self.wait_until(|state| state.arrived * self.unit >= wanted);
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        consumer.wait(&self.arrival).map(|()| self.input_len().min(state.arrived * self.unit))
    }

    /// Whether [`wait_for`](Self::wait_for) would return at once.
    pub(super) fn has_sent(&self, wanted: usize) -> bool {
        self.wait_until(|_| true).arrived * self.unit >= wanted
    }

    /// Whether the input up to `wanted` can arrive before any more is released.
    pub(super) fn has_room_for(&self, wanted: usize) -> bool {
        wanted <= (self.wait_until(|_| true).released + self.ring_units) * self.unit
    }

    /// No kernel will read the input before `position` again.
    pub(super) fn release(&self, position: usize) {
        self.update(|state| state.released = state.released.max(position / self.unit));
    }

    pub(super) fn stop(&self) {
        self.update(|state| state.stopped = true);
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
        result
    }

    fn wait_until(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed
            .wait_while(state, |state| !state.stopped && !is_ready(state))
            .unwrap_or_else(PoisonError::into_inner)
    }
}
