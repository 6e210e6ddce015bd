//! Walks each variable once: in the `file` itself, `shared` among threads if it has many values, or
//! in its stream: as that is inflated on one thread (`stream`), in `parallel` or on the `gpu`, or by
//! its seek index (`indexed`). A stream of many values is `inflated` first, and then shared.

mod file;
mod gpu;
mod indexed;
mod inflated;
mod parallel;
mod shared;
mod stream;

use std::cmp::Reverse;

use matgpu_core::{ErrorKind, Result, threads};
use matgpu_format::CompressedVariable;

use super::context::{Load, Worker};
use super::estimate::{self, Workload};
use super::gpu::GpuFallback;
use super::plan::Walked;
use super::request::Task;
use crate::index::Lookup;

fn is_inflated_whole(task: &&Task) -> bool {
    task.slot().is_none_or(|slot| slot.ready().is_none())
}

fn workload<'t>(tasks: impl Iterator<Item = &'t Task<'t>>) -> Workload {
    tasks
        .filter(is_inflated_whole)
        .filter_map(Task::stream)
        .map(CompressedVariable::sizes)
        .collect()
}

pub(super) fn all<'a>(load: &'a Load, tasks: &'a [Task]) -> Result<Vec<Walked<'a>>> {
    load.monitor.expect(
        tasks
            .iter()
            .filter(is_inflated_whole)
            .filter_map(Task::stream)
            .map(|stream| stream.len)
            .sum(),
    );
    let is_read_to_end = |task: &&Task| is_inflated_whole(task) && stream::reads_to_end(load, task);
    super::announce::streams(tasks.iter().filter(is_read_to_end));
    // Where there are as many such variables as threads, each thread takes its own.
    let is_worth_sharing =
        tasks.iter().filter(|task| inflated::suits(load, task)).count() * 2 <= load.threads;
    let walk_inflated = |task| match is_worth_sharing && inflated::suits(load, task) {
        true => inflated::walk(load, task),
        false => Ok(None),
    };
    each(load, tasks, tasks.iter().map(walk_inflated).collect::<Result<_>>()?)
}

/// Walks the tasks that are not `walked` yet.
fn each<'a>(
    load: &'a Load,
    tasks: &'a [Task],
    mut walked: Vec<Option<Walked<'a>>>,
) -> Result<Vec<Walked<'a>>> {
    let mut fallback = GpuFallback::default();
    let waiting = tasks.iter().zip(&walked).filter(|(_, one)| one.is_none()).map(|(task, _)| task);
    if let Some(gpu) = estimate::gpu_for(load, &workload(waiting))? {
        gpu::walk_streams(load, gpu, tasks, &mut walked, &mut fallback)?;
    }

    // The longest go first, so that no thread starts one when the others are nearly done.
    // Short ones stay in the order of the file.
    let mut rest: Vec<_> = (0..tasks.len()).filter(|&index| walked[index].is_none()).collect();
    rest.sort_by_key(|&index| Reverse(tasks[index].stream().map_or(0, |stream| stream.len >> 16)));
    let left = workload(rest.iter().map(|&index| &tasks[index]));
    let threads = left.threads(rest.len()).min(load.threads);
    let walk = |queue: &threads::Queue| {
        let mut worker = load.worker();
        let walk_one = |index: usize| {
            let task = &tasks[index];
            let walked = match task.stream() {
                Some(stream) => walk_stream(load, task, stream, &left, &mut worker),
                None => shared::walk(load, task, load.threads / threads, &mut worker),
            };
            Ok((index, walked.map_err(|error| task.locate(error))?))
        };
        let done =
            queue.map(|position| rest[position]).map(walk_one).collect::<Result<Vec<_>>>()?;
        worker.stage.finish().map(|()| done)
    };
    for (index, one) in
        threads::drain(threads, rest.len(), || load.monitor.poll(), walk)?.into_iter().flatten()
    {
        walked[index] = Some(one);
    }
    fallback.check(load)?;
    Ok(walked.into_iter().flatten().collect())
}

fn walk_stream<'a>(
    load: &'a Load,
    task: &'a Task,
    stream: &CompressedVariable,
    workload: &Workload,
    worker: &mut Worker<'a>,
) -> Result<Walked<'a>> {
    let claim = match indexed::slot_to_use(load, task)
        .map(|slot| slot.wait(|| load.monitor.advance(0)))
        .transpose()?
    {
        Some(Lookup::Ready(index)) => return indexed::walk(load, task, stream, index, worker),
        Some(Lookup::Missing(claim)) => Some(claim),
        _ => None,
    };
    let threads = workload.threads_for(stream.sizes(), load.threads);
    if claim.is_some() || threads > 1 && stream::reads_to_end(load, task) {
        match parallel::walk(load, task, stream, (threads, claim), worker) {
            // One thread finds the cause, or finds that there is none.
            Err(error)
                if !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::InvalidArgument) => {}
            walked => return walked,
        }
    }
    stream::walk(load, task, stream, worker)
}
