//! Arrays that several loads fill between them, and filling one from memory instead of a file.

use matgpu_core::{AddressRange, Layout, Result, StridedCopy, threads};
use matgpu_cuda::{Arena, RawArray, Space, StagingBuffers};

use super::route::Routed;
use super::stage::{CAPACITY, Stage};
use crate::LoadOptions;
use crate::budget::MemoryBudget;

/// An unfilled array, if it is within the options' limit on memory.
pub(crate) fn allocate(space: Space, layout: Layout, options: &LoadOptions) -> Result<RawArray> {
    let on_host = !matches!(space, Space::Device(_));
    MemoryBudget::for_load(options.memory_limit).spend(layout.size_bytes(), on_host)?;
    Arena::new(space, options.thread_count()).allocate_alone(layout)
}

/// Copies the records of `source` that have these indices, one after another, to fill `target`.
///
/// # Safety
///
/// `target` must be memory in `space` that nothing else uses meanwhile.
pub(crate) unsafe fn records(
    source: &[u8],
    indices: &[usize],
    (target, space): (AddressRange, Space),
    threads: usize,
) -> Result<()> {
    let record = target.len / indices.len().max(1);
    let work = |queue: &threads::Queue| {
        let mut stage = Stage::default();
        let copy =
            |position| StridedCopy::bytes(indices[position] * record, position * record, record);
        for copy in queue.filter_map(copy) {
            // SAFETY: the caller vouches for the target, and each position is handed out once.
            unsafe { stage.copy_from(&source, Routed { copy, target, space }) }?;
        }
        stage.finish()
    };
    let threads = threads.min(StagingBuffers::MOST).min(1 + target.len / CAPACITY);
    threads::drain(threads, indices.len(), || (), work).map(drop)
}
