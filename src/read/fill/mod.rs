//! Runs the work that the walks left, in any order: reads on the `cpu`, and chunks there or on the `gpu`.

mod cpu;
mod gpu;

use std::mem;
use std::ops::Range;

use matgpu_core::{Result, threads};
use matgpu_cuda::{Inflater, Space, StagingBuffers};
use matgpu_format::Filter;

use self::cpu::{ChunkDecoder, ParallelSource};
use super::context::Load;
use super::estimate::{self, LEAST_SHARE, Workload};
use super::gpu::GpuFallback;
use super::plan::{Chunk, Read, Walked, Work};
use super::request::Task;
use crate::transfer::{CAPACITY, Stage, WIDEST_GAP};

#[derive(Clone, Copy)]
enum Job<'w, 'a> {
    Read(&'w Read<'a>),
    Chunk(&'w Chunk<'a>),
}

impl Job<'_, '_> {
    /// About how many bytes it reads, and how many it stages.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::Read(read) => (read.len(), read.len()),
            Self::Chunk(chunk) => chunk.sizes(),
        }
    }
}

pub(super) fn all(load: &Load, tasks: &[Task], walked: &mut [Walked]) -> Result<()> {
    let work: Vec<_> = walked.iter_mut().map(|walked| mem::take(&mut walked.work)).collect();
    super::announce::work(tasks, &work);
    // Each comes with the number of its task.
    let (mut jobs, mut deflated) = (Vec::new(), Vec::new());
    for (task, Work { reads, chunks }) in work.iter().enumerate() {
        jobs.extend(reads.iter().map(|read| (task, Job::Read(read))));
        for chunk in chunks {
            if chunk.filters().contains(&Filter::Deflate) {
                deflated.push((task, chunk))
            } else {
                jobs.push((task, Job::Chunk(chunk)))
            }
        }
    }
    let to_read = jobs
        .iter()
        .map(|(_, job)| job.sizes().0)
        .chain(deflated.iter().map(|(_, chunk)| chunk.sizes().0));
    load.monitor.expect(to_read.sum::<usize>() as u64);

    let workload = |chunks: &[(usize, &Chunk)]| -> Workload {
        chunks.iter().map(|(_, chunk)| chunk.sizes()).collect()
    };
    let mut fallback = GpuFallback::default();
    let mut mark = |&(task, chunk): &(usize, &Chunk), inflater| {
        chunk.ids().iter().for_each(|&id| walked[task].set_inflater(id, inflater))
    };
    if let Some(gpu) = estimate::gpu_for(load, &workload(&deflated))? {
        let mut is_done =
            gpu::inflate_chunks(load, gpu, tasks, &deflated, &mut fallback)?.into_iter();
        deflated
            .extract_if(.., |_| is_done.next() == Some(true))
            .for_each(|done| mark(&done, Inflater::Gpu));
    }
    deflated.iter().for_each(|left| mark(left, Inflater::Cpu));
    let inflating_threads = workload(&deflated).threads(0);
    jobs.extend(deflated.into_iter().map(|(task, chunk)| (task, Job::Chunk(chunk))));

    let staged: usize = jobs.iter().map(|(_, job)| job.sizes().1 + WIDEST_GAP).sum();
    let (threads, readers) = match load.space {
        Space::Device(_) => {
            let stages = stages_for_device(&jobs).max(inflating_threads).min(load.threads);
            (stages, load.threads.min(StagingBuffers::MOST) / stages)
        }
        _ => ((1 + staged / LEAST_SHARE).max(inflating_threads).min(load.threads), 1),
    };
    let groups = groups(&jobs, (staged / threads / 2).min(CAPACITY));
    let work = |queue: &threads::Queue| {
        let (mut stage, mut decoder) = (Stage::default(), None::<ChunkDecoder>);
        for &(task, job) in queue.flat_map(|group| &jobs[groups[group].clone()]) {
            let source =
                ParallelSource { source: load.monitor.watch(tasks[task].file), threads: readers };
            let (id, result) = match job {
                Job::Read(read) => (read.id, cpu::run_read(read, &source, &mut stage)),
                Job::Chunk(chunk) => (
                    chunk.ids()[0],
                    decoder.get_or_insert_default().run(load, &source, chunk, &mut stage),
                ),
            };
            result.map_err(|error| tasks[task].locate(error.within(&walked[task].path_to(id))))?;
        }
        stage.finish()
    };
    threads::drain(threads, groups.len(), || load.monitor.poll(), work)?;
    fallback.check(load)
}

/// Each stage costs pinned memory and calls to the driver, which threads make in turn. So there are
/// fewer for long reads, which several threads can make into one stage.
fn stages_for_device(jobs: &[(usize, Job)]) -> usize {
    let weight =
        |staged: usize| if staged > CAPACITY / 4 { staged / 4 } else { staged + WIDEST_GAP };
    let total: usize = jobs.iter().map(|(_, job)| weight(job.sizes().1)).sum();
    (1 + total / (CAPACITY / 2)).min(StagingBuffers::MOST)
}

/// Neighbouring jobs go to one thread, which can then place them together.
fn groups(jobs: &[(usize, Job)], bytes: usize) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut filled = usize::MAX;
    for (index, (_, job)) in jobs.iter().enumerate() {
        let size = job.sizes().1 + 128;
        filled = filled.saturating_add(size);
        match groups.last_mut() {
            Some(group) if filled <= bytes => group.end += 1,
            _ => {
                groups.push(index..index + 1);
                filled = size;
            }
        }
    }
    groups
}
