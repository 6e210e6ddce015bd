//! Has the GPU inflate streams: v7 variables, or chunks.
//!
//! The GPU never has the last word on a bad stream. What it refuses is left to the CPU, which
//! gives the message, or else loads it.

use matgpu_core::{Error, ErrorKind, Result};
use matgpu_cuda::Gpu;
use matgpu_cuda::inflate::{self, ReadStream, StreamStatus};

use super::context::{Load, Worker};
use crate::Inflate;
use crate::transfer::{InflatedStreams, inflate_on_gpu};

const DEFAULT_SCRATCH_LIMIT: usize = 2 << 30;

/// Why the GPU left something to the CPU.
#[derive(Default)]
pub(super) struct GpuFallback(Option<Error>);

impl GpuFallback {
    /// Notes a failure that the CPU may not share. Any other ends the load.
    pub(super) fn note(&mut self, error: Error) -> Result<()> {
        if matches!(
            error.kind(),
            ErrorKind::Cancelled | ErrorKind::Cuda | ErrorKind::InvalidArgument
        ) {
            return Err(error);
        }
        self.0.get_or_insert(error);
        Ok(())
    }

    /// The CPU found no fault. That is a failure if the GPU was demanded.
    pub(super) fn check(self, load: &Load) -> Result<()> {
        self.0.filter(|_| load.options.inflate == Inflate::Gpu).map_or(Ok(()), Err)
    }
}

/// Runs `consume` on each stream in turn. It gives the status of each for which that succeeded.
pub(super) fn inflate_each<'a>(
    load: &Load,
    gpu: Gpu,
    sizes: impl Iterator<Item = (usize, usize)>,
    checkpoint_spacings: &[Option<usize>],
    read: &ReadStream,
    fallback: &mut GpuFallback,
    mut consume: impl FnMut(usize, &mut InflatedStreams<'a, '_, '_>, &mut Worker<'a>) -> Result<()>,
) -> Result<Vec<Option<StreamStatus>>> {
    let (lens, inflated): (Vec<_>, Vec<_>) = sizes.unzip();
    let job = inflate::Job {
        gpu,
        lens: &lens,
        inflated_lens: &inflated,
        checkpoint_spacings,
        read,
        scratch_limit: load.options.scratch_limit.unwrap_or(DEFAULT_SCRATCH_LIMIT),
        threads: load.threads,
        leaves_serial_streams: load.options.inflate == Inflate::Auto,
    };
    let mut succeeded = vec![false; lens.len()];
    let statuses = inflate_on_gpu(&job, |inflated| {
        let mut worker = load.worker();
        for (index, succeeded) in succeeded.iter_mut().enumerate() {
            load.monitor.advance(0)?;
            inflated.reader.open(index)?;
            match consume(index, inflated, &mut worker) {
                Ok(()) => *succeeded = true,
                Err(error) => fallback.note(error)?,
            }
        }
        worker.stage.finish()
    });
    match statuses {
        Ok(statuses) => Ok(statuses
            .into_iter()
            .zip(succeeded)
            .map(|(status, succeeded)| succeeded.then_some(status))
            .collect()),
        Err(error) => fallback.note(error).map(|()| lens.iter().map(|_| None).collect()),
    }
}
