//! Fills the arrays whose pieces can be read in any order: all but those in a v7 stream.

use std::mem;
use std::ops::Range;

use matgpu_core::{Error, Result, threads};
use matgpu_cuda::{Inflater, Space, StagingBuffers};

use super::choose::{self, Workload};
use super::chunks::{Chunk, Decoder};
use super::plan::{Walked, set_inflater};
use super::reads::{LEAST_SHARE, ParallelSource, Read};
use super::stage::{CAPACITY, Stage, WIDEST_GAP};
use super::{Load, Task, assemble, on_gpu};

#[derive(Clone, Copy)]
enum Job<'a> {
    Read(&'a Read),
    Chunk(&'a Chunk),
}

impl Job<'_> {
    /// About how many bytes it reads, and how many it stages.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::Read(read) => (read.len(), read.len()),
            Self::Chunk(chunk) => (chunk.len, chunk.grid.decoded_len),
        }
    }
}

pub(super) fn run_all(load: &Load, tasks: &[Task], walked: &mut [Walked]) -> Result<()> {
    let owned: Vec<_> = walked
        .iter_mut()
        .map(|walked| (mem::take(&mut walked.reads), mem::take(&mut walked.chunks)))
        .collect();
    // Each comes with the number of its task.
    let (mut jobs, mut deflated) = (Vec::new(), Vec::new());
    for (task, (reads, chunks)) in owned.iter().enumerate() {
        jobs.extend(reads.iter().map(|read| (task, Job::Read(read))));
        for chunk in chunks {
            if chunk.is_deflated() {
                deflated.push((task, chunk))
            } else {
                jobs.push((task, Job::Chunk(chunk)))
            }
        }
    }
    let to_read = jobs
        .iter()
        .map(|(_, job)| job.sizes().0)
        .chain(deflated.iter().map(|(_, chunk)| chunk.len));
    load.monitor.expect(to_read.sum::<usize>() as u64);

    let workload = |chunks: &[(usize, &Chunk)]| -> Workload {
        chunks.iter().map(|(_, chunk)| (chunk.len, chunk.grid.decoded_len)).collect()
    };
    let mut refusals = on_gpu::GpuFallback::default();
    let mut mark = |&(task, chunk): &(usize, &Chunk), inflater| {
        set_inflater(&mut walked[task].outputs, chunk.grid.id, inflater)
    };
    if let Some(gpu) = choose::gpu_for(load, &workload(&deflated))? {
        let mut is_done =
            on_gpu::inflate_chunks(load, gpu, tasks, &deflated, &mut refusals)?.into_iter();
        deflated
            .extract_if(.., |_| is_done.next() == Some(true))
            .for_each(|done| mark(&done, Inflater::Gpu));
    }
    deflated.iter().for_each(|left| mark(left, Inflater::Cpu));
    let inflating_threads = workload(&deflated).threads(0);
    jobs.extend(deflated.into_iter().map(|(task, chunk)| (task, Job::Chunk(chunk))));

    let staged: usize = jobs.iter().map(|(_, job)| job.sizes().1 + WIDEST_GAP).sum();
    let (threads, readers) = match load.arena.space() {
        Space::Device(_) => {
            let lanes = lanes(&jobs).max(inflating_threads).min(load.threads);
            (lanes, load.threads.min(StagingBuffers::MOST) / lanes)
        }
        _ => ((1 + staged / LEAST_SHARE).max(inflating_threads).min(load.threads), 1),
    };
    let groups = groups(&jobs, (staged / threads / 2).min(CAPACITY));
    let work = |queue: &threads::Queue| {
        let (mut stage, mut decoder) = (Stage::default(), None::<Decoder>);
        for &(task, job) in queue.flat_map(|group| &jobs[groups[group].clone()]) {
            let source =
                ParallelSource { source: load.monitor.watch(tasks[task].file), threads: readers };
            // SAFETY: the arrays live until all jobs have ended, and no two jobs write one element.
            let (id, result) = unsafe {
                match job {
                    Job::Read(read) => (read.id, read.run(&source, &mut stage)),
                    Job::Chunk(chunk) => (
                        chunk.grid.id,
                        decoder.get_or_insert_default().place(load, &source, chunk, &mut stage),
                    ),
                }
            };
            result.map_err(|error: Error| {
                tasks[task].locate(error.within(&assemble::path_to(&walked[task].node, id)))
            })?;
        }
        stage.finish()
    };
    threads::drain(threads, groups.len(), || load.monitor.poll(), work)?;
    refusals.check(load)
}

/// Each lane costs pinned memory and calls to the driver, which threads make in turn. So there are
/// fewer for long reads, which several threads can make into one lane.
fn lanes(jobs: &[(usize, Job)]) -> usize {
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
