//! Fills the arrays whose pieces can be read in any order: all but those in a v7 stream.

use std::ops::Range;

use matgpu_core::{Error, Result, threads};
use matgpu_cuda::{Inflater, Lane, Space};
use matgpu_format::filters::Unfilter;
use matgpu_format::{ArrayId, Filter, Filters, Piece, Source, Stored};

use super::choose::{self, Workload};
use super::plan::{Copies, Mover, Planner, Routed, Walked, set_inflater};
use super::stage::{CAPACITY, Stage, WIDEST_GAP};
use super::{Load, Task, assemble, on_gpu};

/// Something to read, and the copies from it.
pub(super) struct Job {
    pub id: ArrayId,
    pub read: Read,
    pub copies: Copies,
}

pub(super) enum Read {
    /// Whatever its one copy needs. The copy's source is an offset in the file.
    AsNeeded,
    /// A short range that holds the sources of all its copies, which are offsets in the range.
    Range(Range<usize>),
    Chunk(Chunk),
}

pub(super) struct Chunk {
    pub offset: u64,
    pub len: usize,
    pub filters: Filters,
    pub decoded_len: usize,
}

impl Job {
    /// About how many bytes it reads, and how many it stages.
    fn sizes(&self) -> (usize, usize) {
        let len = match &self.read {
            Read::Chunk(chunk) => return (chunk.len, chunk.decoded_len),
            Read::Range(range) => range.len(),
            Read::AsNeeded => self.copies[0].copy.source_span().min(CAPACITY),
        };
        (len, len)
    }

    pub(super) fn deflated(&self) -> Option<&Chunk> {
        let Read::Chunk(chunk) = &self.read else { return None };
        chunk.filters.contains(&Filter::Deflate).then_some(chunk)
    }
}

/// Walks a variable, leaving its jobs for [`run_all`].
pub(super) fn walk(load: &Load, task: &Task, stage: &mut Stage) -> Result<Walked> {
    let mut planner = Planner::new(load, task, stage, JobList(Vec::new()));
    let node = task.file.catalog().walk(task.entry, &mut planner)?;
    Ok(Walked { jobs: planner.mover.0, ..Walked::new(node, planner.outputs) })
}

struct JobList(Vec<Job>);

impl JobList {
    const SHORT_COPY: usize = 8 << 10;
    const LONGEST_RANGE: usize = 256 << 10;

    /// Small arrays that lie close together share one read.
    fn add_short(&mut self, id: ArrayId, mut routed: Routed) {
        let (start, end) = (routed.copy.from, routed.copy.from + routed.copy.source_span());
        if let Some(Job { read: Read::Range(range), copies, .. }) = self.0.last_mut()
            && (range.start..=range.end + WIDEST_GAP).contains(&start)
            && end - range.start <= Self::LONGEST_RANGE
            && copies[0].space == routed.space
        {
            range.end = range.end.max(end);
            routed.copy.from -= range.start;
            return copies.push(routed);
        }
        routed.copy.from = 0;
        self.0.push(Job { id, read: Read::Range(start..end), copies: [routed].into() });
    }
}

impl Mover for JobList {
    const INFLATER: Option<Inflater> = None;

    fn take(
        &mut self,
        id: ArrayId,
        piece: Piece,
        copies: Copies,
        _stage: &mut Stage,
    ) -> Result<()> {
        let decoded_len = piece.decoded_len();
        match piece.stored {
            Stored::Filtered { offset, len, filters } => {
                self.0.push(Job {
                    id,
                    read: Read::Chunk(Chunk { offset, len, filters, decoded_len }),
                    copies,
                });
            }
            Stored::Plain { offset } => {
                for Routed { copy, target, space } in copies {
                    copy.shifted(offset as usize).for_each_share(CAPACITY, &mut |copy| {
                        let routed = Routed { copy, target, space };
                        if routed.copy.source_span() <= Self::SHORT_COPY {
                            return self.add_short(id, routed);
                        }
                        self.0.push(Job { id, read: Read::AsNeeded, copies: [routed].into() });
                    });
                }
            }
            Stored::Inline(_) | Stored::Repeated(_) => {
                unreachable!("the planner places these itself")
            }
        }
        Ok(())
    }
}

/// A job, and the number of its task.
pub(super) type Queued<'a> = (usize, &'a Job);

pub(super) fn run_all(load: &Load, tasks: &[Task], walked: &mut [Walked]) -> Result<()> {
    let owned: Vec<_> = walked.iter_mut().map(|walked| std::mem::take(&mut walked.jobs)).collect();
    let mut jobs: Vec<Queued> = owned
        .iter()
        .enumerate()
        .flat_map(|(task, jobs)| jobs.iter().map(move |job| (task, job)))
        .collect();
    if jobs.is_empty() {
        return Ok(());
    }
    load.monitor.expect(jobs.iter().map(|(_, job)| job.sizes().0 as u64).sum());
    let workload = |jobs: &[Queued]| -> Workload {
        jobs.iter()
            .filter_map(|(_, job)| job.deflated())
            .map(|chunk| (chunk.len, chunk.decoded_len))
            .collect()
    };
    let mut refusals = on_gpu::Refusals::default();
    if let Some(gpu) = choose::gpu_for(load, &workload(&jobs))? {
        let is_done;
        (is_done, refusals) = on_gpu::inflate_chunks(load, gpu, tasks, &jobs)?;
        let mut is_done = is_done.into_iter();
        for (task, job) in jobs.extract_if(.., |_| is_done.next() == Some(true)) {
            set_inflater(&mut walked[task].outputs, job.id, Inflater::Gpu);
        }
    }

    let staged: usize = jobs.iter().map(|(_, job)| job.sizes().1 + WIDEST_GAP).sum();
    let readers = (1 + staged / (CAPACITY / 2))
        .min(if matches!(load.arena.space(), Space::Device(_)) { Lane::MOST } else { usize::MAX });
    let threads = readers.max(workload(&jobs).threads(0)).min(load.threads);
    let groups = groups(&jobs, (staged / threads / 2).min(CAPACITY));
    let work = |queue: &threads::Queue| {
        let mut worker = Worker::default();
        for &(task, job) in queue.flat_map(|group| &jobs[groups[group].clone()]) {
            let locate = |error: Error| {
                tasks[task].locate(error.within(&assemble::path_to(&walked[task].node, job.id)))
            };
            worker.run(load, &load.monitor.watch(tasks[task].file), job).map_err(locate)?;
        }
        worker.stage.finish()
    };
    threads::drain(threads, groups.len(), || load.monitor.poll(), work)?;
    refusals.check(load)
}

/// Neighbouring jobs go to one thread, which can then place them together.
fn groups(jobs: &[Queued], bytes: usize) -> Vec<Range<usize>> {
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

#[derive(Default)]
struct Worker {
    stage: Stage,
    unfilter: Option<Unfilter>,
    stored: Vec<u8>,
    /// For a chunk that is too large for the stage.
    decoded: Vec<u8>,
}

impl Worker {
    fn run(&mut self, load: &Load, source: &dyn Source, job: &Job) -> Result<()> {
        let Self { stage, unfilter, stored, decoded } = self;
        let chunk = match &job.read {
            Read::Chunk(chunk) => chunk,
            // SAFETY: the arrays live until all jobs have ended, and no two jobs write one element.
            Read::AsNeeded => return unsafe { stage.copy_from(source, job.copies[0].clone()) },
            Read::Range(range) => {
                let read = |buffer: &mut [u8]| source.read_at(range.start as u64, buffer);
                // SAFETY: as above.
                return unsafe { stage.copy_all(range.len(), &job.copies, read) };
            }
        };
        load.budget.borrow(chunk.len + chunk.decoded_len)?;
        stored.resize(chunk.len, 0);
        source.read_at(chunk.offset, stored)?;
        let mut decode = |output: &mut [u8]| {
            unfilter
                .get_or_insert_default()
                .decode(stored, &chunk.filters, output)
                .map_err(|error| error.at(chunk.offset))
        };
        let wanted: usize = job.copies.iter().map(|routed| routed.copy.source_span()).sum();
        if chunk.decoded_len <= CAPACITY && wanted >= chunk.decoded_len / 2 {
            // SAFETY: as above.
            return unsafe { stage.copy_all(chunk.decoded_len, &job.copies, decode) };
        }
        decoded.resize(chunk.decoded_len, 0);
        decode(decoded)?;
        // SAFETY: as above.
        job.copies.iter().try_for_each(|routed| unsafe { stage.copy_from(decoded, routed.clone()) })
    }
}
