//! Walks each variable once: in the `file` itself, `shared` among threads if it has many values, or
//! in its `stream` as the CPU or the `gpu` inflates that.

mod file;
mod gpu;
mod shared;
mod stream;

use std::cmp::Reverse;

use matgpu_core::{Result, threads};
use matgpu_format::CompressedVariable;

use super::context::Load;
use super::estimate::{self, Workload};
use super::gpu::GpuFallback;
use super::plan::Walked;
use super::request::Task;

pub(super) fn all<'a>(load: &'a Load, tasks: &'a [Task]) -> Result<Vec<Walked<'a>>> {
    let workload = |tasks: &mut dyn Iterator<Item = &Task>| -> Workload {
        tasks.filter_map(Task::stream).map(CompressedVariable::sizes).collect()
    };
    load.monitor.expect(tasks.iter().filter_map(Task::stream).map(|stream| stream.len).sum());
    let mut walked: Vec<Option<Walked>> = tasks.iter().map(|_| None).collect();
    let mut fallback = GpuFallback::default();
    if let Some(gpu) = estimate::gpu_for(load, &workload(&mut tasks.iter()))? {
        gpu::walk_streams(load, gpu, tasks, &mut walked, &mut fallback)?;
    }

    // The longest go first, so that no thread starts one when the others are nearly done.
    // Short ones stay in the order of the file.
    let mut rest: Vec<_> = (0..tasks.len()).filter(|&index| walked[index].is_none()).collect();
    rest.sort_by_key(|&index| Reverse(tasks[index].stream().map_or(0, |stream| stream.len >> 16)));
    let left = workload(&mut rest.iter().map(|&index| &tasks[index]));
    let threads = left.threads(rest.len()).min(load.threads);
    let walk = |queue: &threads::Queue| {
        let mut worker = load.worker();
        let walk_one = |index: usize| {
            let task = &tasks[index];
            let walked = match task.stream() {
                Some(stream) => stream::walk(load, task, stream, &mut worker),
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
