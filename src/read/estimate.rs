//! Estimates how long inflating takes, to choose the processor and the number of threads.
//!
//! The rates were measured on an H200 with Xeon cores.

use matgpu_core::Result;
use matgpu_cuda::Gpu;

use super::context::Load;
use crate::Inflate;

/// Reading less is not worth a thread.
pub(super) const LEAST_SHARE: usize = 192 << 10;
const CPU_COMPRESSED_RATE: f64 = 0.27e9;
const CPU_OUTPUT_RATE: f64 = 4e9;
const CPU_STORED_RATE: f64 = 2e9;
const GPU_OUTPUT_RATE: f64 = 20e9;
const GPU_SECONDS_TO_START: f64 = 1.3e-3;
const GPU_SECONDS_PER_STREAM: f64 = 1e-6;
/// In a stream of long runs one block holds megabytes, and the lanes that decode it stay out of step.
const GPU_BLOCK_OF_RUNS: (f64, usize) = (1e9, 6 << 20);
/// A thread is worth starting for this much work.
const SECONDS_PER_THREAD: f64 = 50e-6;
const SECONDS_PER_WALK: f64 = 5e-6;
/// A thread that shares a stream is worth starting for this many compressed bytes.
const BYTES_PER_SHARE: usize = 96 << 10;
/// More would wait for the one that links the segments.
const MOST_SHARING: usize = 32;

/// A set of zlib streams.
#[derive(Debug, Default)]
pub(super) struct Workload {
    streams: usize,
    inflated: usize,
    core_seconds: f64,
    longest_seconds: f64,
    slowest_gpu_block_seconds: f64,
}

fn core_seconds(compressed: usize, inflated: usize) -> f64 {
    // Data that did not shrink is in stored blocks, which need no decoding.
    if compressed >= inflated {
        return inflated as f64 / CPU_STORED_RATE;
    }
    compressed as f64 / CPU_COMPRESSED_RATE + inflated as f64 / CPU_OUTPUT_RATE
}

/// From each stream's compressed and inflated length.
impl FromIterator<(usize, usize)> for Workload {
    fn from_iter<T: IntoIterator<Item = (usize, usize)>>(streams: T) -> Self {
        streams.into_iter().fold(Self::default(), |sum, (compressed, inflated)| {
            let (seconds, (rate, largest)) =
                (core_seconds(compressed, inflated), GPU_BLOCK_OF_RUNS);
            let block =
                if inflated / 100 > compressed { inflated.min(largest) as f64 / rate } else { 0.0 };
            Self {
                streams: sum.streams + 1,
                inflated: sum.inflated + inflated,
                core_seconds: sum.core_seconds + seconds,
                longest_seconds: sum.longest_seconds.max(seconds),
                slowest_gpu_block_seconds: sum.slowest_gpu_block_seconds.max(block),
            }
        })
    }
}

impl Workload {
    /// How many threads are worth starting for these streams and this many walks. The caller's own
    /// takes the longest.
    pub(super) fn threads(&self, walks: usize) -> usize {
        let others = self.core_seconds - self.longest_seconds + walks as f64 * SECONDS_PER_WALK;
        1 + (others / SECONDS_PER_THREAD) as usize
    }

    /// How many of `threads` should inflate one of these streams: its share of them, if it is long.
    pub(super) fn threads_for(
        &self,
        (compressed, inflated): (usize, usize),
        threads: usize,
    ) -> usize {
        /// Long runs are copied as quickly as they could be shared out.
        const HIGHEST_RATIO: f64 = 100.0;
        let share = (threads as f64 * core_seconds(compressed, inflated) / self.core_seconds)
            .round() as usize;
        let share = share.min(compressed / BYTES_PER_SHARE).min(threads).min(MOST_SHARING);
        // Sharing takes more work in all: next to none more for literals, and fivefold for long matches.
        let least = match inflated as f64 / compressed as f64 {
            ..=1.0 | HIGHEST_RATIO.. => return 1,
            ..1.2 => 2,
            ..16.0 => 4,
            _ => 7,
        };
        if share >= least { share } else { 1 }
    }

    /// A stream that is long enough to share is quicker on the GPU even so.
    fn is_quicker_on_gpu(&self, threads: usize) -> bool {
        let on_gpu = GPU_SECONDS_TO_START
            + self.slowest_gpu_block_seconds
            + self.streams as f64 * GPU_SECONDS_PER_STREAM
            + self.inflated as f64 / GPU_OUTPUT_RATE;
        let threads = threads.min(self.threads(0));
        let to_start_threads =
            if threads > 1 && self.streams > 1 { 4.0 * SECONDS_PER_THREAD } else { 0.0 };
        on_gpu < to_start_threads + self.longest_seconds.max(self.core_seconds / threads as f64)
    }
}

/// The GPU that should inflate the streams, if any should.
pub(super) fn gpu_for(load: &Load, workload: &Workload) -> Result<Option<Gpu>> {
    let writer = load.space.writer();
    match load.options.inflate {
        Inflate::Gpu if workload.streams > 0 && writer.is_none() => {
            Gpu::open_or_current(load.options.device).map(Some)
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
