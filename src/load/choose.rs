//! Estimates how long inflating takes, to choose the processor and the number of threads.
//!
//! The rates were measured on an H100 with Xeon cores; docs/performance.md has the crossover.

use matgpu_core::Result;
use matgpu_cuda::Gpu;

use super::Load;
use crate::Inflate;

const CPU_COMPRESSED_RATE: f64 = 0.35e9;
const CPU_OUTPUT_RATE: f64 = 3e9;
const GPU_OUTPUT_RATE: f64 = 20e9;
const GPU_SECONDS_TO_START: f64 = 1.2e-3;
const GPU_SECONDS_PER_STREAM: f64 = 2e-6;
/// A thread is worth starting for this much work.
const SECONDS_PER_THREAD: f64 = 150e-6;
const SECONDS_PER_WALK: f64 = 5e-6;

/// A set of zlib streams.
#[derive(Debug, Default)]
pub(super) struct Workload {
    streams: usize,
    pub inflated: usize,
    core_seconds: f64,
    longest_seconds: f64,
}

/// From each stream's compressed and inflated length.
impl FromIterator<(usize, usize)> for Workload {
    fn from_iter<T: IntoIterator<Item = (usize, usize)>>(streams: T) -> Self {
        streams.into_iter().fold(Self::default(), |sum, (compressed, inflated)| {
            // Data that did not shrink is in stored blocks, which need no decoding.
            let decoded = if compressed < inflated { compressed } else { 0 };
            let seconds = decoded as f64 / CPU_COMPRESSED_RATE + inflated as f64 / CPU_OUTPUT_RATE;
            Self {
                streams: sum.streams + 1,
                inflated: sum.inflated + inflated,
                core_seconds: sum.core_seconds + seconds,
                longest_seconds: sum.longest_seconds.max(seconds),
            }
        })
    }
}

impl Workload {
    /// How many threads are worth starting for these streams and this many walks.
    pub(super) fn threads(&self, walks: usize) -> usize {
        1 + ((self.core_seconds + walks as f64 * SECONDS_PER_WALK) / SECONDS_PER_THREAD) as usize
    }

    fn is_quicker_on_gpu(&self, threads: usize) -> bool {
        let on_gpu = GPU_SECONDS_TO_START
            + self.streams as f64 * GPU_SECONDS_PER_STREAM
            + self.inflated as f64 / GPU_OUTPUT_RATE;
        on_gpu < self.longest_seconds.max(self.core_seconds / threads as f64)
    }
}

/// The GPU that should inflate the streams, if any should.
pub(super) fn gpu_for(load: &Load, workload: &Workload) -> Result<Option<Gpu>> {
    let writer = load.arena.space().writer();
    match load.options.inflate {
        Inflate::Gpu if workload.streams > 0 && writer.is_none() => {
            load.options.device.map_or_else(Gpu::current, Gpu::open).map(Some)
        }
        Inflate::Gpu if workload.streams > 0 => Ok(writer),
        Inflate::Auto if workload.is_quicker_on_gpu(load.threads) => Ok(writer),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gpu_gets_only_what_repays_its_start() {
        let on_gpu = |count, compressed, inflated| {
            std::iter::repeat_n((compressed, inflated), count)
                .collect::<Workload>()
                .is_quicker_on_gpu(16)
        };
        assert!(on_gpu(1, 15 << 20, 16 << 20) && on_gpu(8192, 62_000, 65_536));
        assert!(!on_gpu(1, 60_000, 65_536) && !on_gpu(10_000, 50, 64));
    }
}
