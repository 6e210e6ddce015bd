//! Runs batches of jobs on threads.

use std::fs::File;
use std::mem::{self, DropGuard};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use matgpu_format::write::v73::StoredChunk;

use super::job::Job;
use super::output::Output;
use super::pipeline::Pipeline;
use super::worker::{Turn, Worker};
use super::{Deflate, SaveOptions};
use crate::{Gpu, Progress, Result, threads};

/// The file and the workers, which last from one batch to the next.
pub(super) struct Runner {
    pub options: SaveOptions,
    pub output: Output,
    idle_workers: Mutex<Vec<Worker>>,
    /// The bytes of all jobs so far.
    total: u64,
}

impl Runner {
    /// It writes from `start` on.
    pub(super) fn new(file: &File, start: u64, options: &SaveOptions) -> Result<Self> {
        if options.deflate == Deflate::Gpu {
            Gpu::current()?;
        }
        let output = Output::new(file.try_clone()?, start);
        Ok(Self { options: options.clone(), output, idle_workers: Mutex::default(), total: 0 })
    }

    /// Lends `lay_out` a pipeline, and finishes all that it queues.
    pub(super) fn run<'a, T>(
        &mut self,
        lay_out: impl FnOnce(&mut Pipeline<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        let mut pipeline = Pipeline::new(self);
        let outcome = lay_out(&mut pipeline)?;
        pipeline.flush().map(|()| outcome)
    }

    /// The chunks that were written since it was last asked.
    pub(super) fn take_chunks(&mut self) -> Vec<StoredChunk> {
        mem::take(&mut self.output.tail().chunks)
    }

    pub(super) fn run_batch(&mut self, jobs: &[Job], threads: usize) -> Result<()> {
        self.output.restart_turns();
        let done = AtomicU64::new(self.total);
        self.total += jobs.iter().map(|job| job.len as u64).sum::<u64>();
        let Self { options, output, idle_workers, total } = &*self;
        let idle = || idle_workers.lock().unwrap_or_else(PoisonError::into_inner);
        let report = |len: usize| {
            let done = done.fetch_add(len as u64, Relaxed) + len as u64;
            options.report(Progress { done, total: *total })
        };
        let work = |queue: &threads::Queue| {
            // After an error or a panic here, the others would wait for this thread's turn.
            let guard = DropGuard::new(output, Output::abandon);
            let mut worker = idle().pop().unwrap_or_default();
            for number in queue {
                worker.run(
                    &jobs[number],
                    Turn { output, number },
                    options.deflate == Deflate::Auto,
                )?;
                report(jobs[number].len)?;
            }
            idle().push(worker);
            mem::forget(guard);
            Ok(())
        };
        threads::drain(threads, jobs.len(), || (), work).map(drop)
    }
}
