//! Moves bytes to raw addresses, on the host or on a device. It is the only `unsafe` in a load.
//!
//! A [`Target`] owns or borrows its memory, and whatever queues a copy holds the target until the
//! copy has run. An [`UnfilledArray`] can be read only once no target is left. So no plan can free,
//! read or leave an array under a copy. A plan is trusted in one thing: that no two of its copies
//! write the same element, which the format crate promises of an array's pieces.

mod array;
mod gpu;
mod stage;
mod target;

use matgpu_core::{Result, StridedCopy, threads};
use matgpu_cuda::StagingBuffers;

pub use self::array::Array;
pub(crate) use self::gpu::{InflatedStreams, inflate_on_gpu};
pub(crate) use self::stage::{CAPACITY, Stage, WIDEST_GAP};
pub(crate) use self::target::{Copies, Target, TargetedCopy, UnfilledArray, in_source_order};

/// Runs copies from host memory. Each one's source is an offset in its slice.
pub(crate) fn copy_from_host(
    copies: &[(&[u8], StridedCopy, Target)],
    threads: usize,
) -> Result<()> {
    let bytes: usize =
        copies.iter().map(|(_, copy, _)| copy.count() * copy.conversion.from.size()).sum();
    let work = |queue: &threads::Queue| {
        let mut stage = Stage::default();
        for (source, copy, target) in queue.map(|index| &copies[index]) {
            stage.copy_from_memory(
                source,
                TargetedCopy { copy: copy.clone(), target: target.clone() },
            )?;
        }
        stage.finish()
    };
    let threads = threads.min(StagingBuffers::MOST).min(1 + bytes / CAPACITY);
    threads::drain(threads, copies.len(), || (), work).map(drop)
}
