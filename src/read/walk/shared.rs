//! Walks a variable that is not one stream, leaving its reads and chunks as jobs. Threads share
//! the walk of one that holds many values, as that takes longer than reading them.

use matgpu_core::{ErrorKind, Result, threads};
use matgpu_format::{Share, Source};

use super::file::FileSink;
use crate::read::context::{Load, Worker};
use crate::read::plan::{PieceSink, Planner, Walked};
use crate::read::request::Task;

/// Walking this many takes as long as starting a thread, and shows that more are likely.
const VALUES_BEFORE_SHARING: usize = 256;
/// Each hops through all that comes before it, so more would add work and save little time.
const MOST_SHARES: usize = 8;

pub(super) fn walk<'a>(
    load: &'a Load,
    task: &'a Task,
    threads: usize,
    worker: &mut Worker<'a>,
) -> Result<Walked<'a>> {
    // Each planner sees only its own arrays, so several could take one buffer.
    let has_buffer = task.requests.iter().any(|(_, request)| request.buffer.is_some());
    let may_share = threads > 1 && !has_buffer && task.source().is_cached();
    let mut planner = Planner::new(load, task, worker, FileSink::new(load, task));
    let pause = may_share.then_some(VALUES_BEFORE_SHARING);
    let (node, rest) = task.file.catalog().walk_front(task.entry, pause, &mut planner)?;
    let walked = planner.finish(node)?.0;
    let Some(rest) = rest else { return Ok(walked) };
    let sink = || FileSink::new(load, task);
    let Some(parts) = walk_shares(load, task, (&rest, task.source()), threads, sink)? else {
        // A walk in order finds the cause, or finds that there is none.
        drop(walked);
        return walk(load, task, 1, worker);
    };
    Ok(parts.into_iter().fold(walked, join))
}

/// Divides `values`, which lie in `source`, among threads. It gives nothing if some share cannot be
/// walked by itself.
pub(super) fn walk_shares<'a, S: PieceSink<'a>>(
    load: &'a Load,
    task: &'a Task,
    (values, source): (&Share, &dyn Source),
    threads: usize,
    sink: impl Fn() -> S + Sync,
) -> Result<Option<Vec<Walked<'a>>>> {
    let shares = values.divide(threads.min(MOST_SHARES));
    let walk_one = |index: usize| {
        let mut worker = load.worker();
        let mut planner = Planner::new(load, task, &mut worker, sink());
        match shares[index].walk(source, &mut planner).and_then(|node| planner.finish(node)) {
            Ok((part, _)) => worker.stage.finish().map(|()| Some(part)),
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            Err(_) => Ok(None),
        }
    };
    Ok(threads::map(threads, shares.len(), walk_one)?.into_iter().collect())
}

/// A share numbers its arrays from 0.
pub(super) fn join<'a>(mut walked: Walked<'a>, mut share: Walked<'a>) -> Walked<'a> {
    walked.reservation.absorb(&mut share.reservation);
    walked.has_objects |= share.has_objects;
    let distance = walked.outputs.len();
    share.node.shift_ids(distance);
    share.outputs.iter_mut().for_each(|output| output.id += distance);
    share.work.reads.iter_mut().for_each(|read| read.id += distance);
    share.work.chunks.iter_mut().for_each(|chunk| chunk.shift_ids(distance));
    share.warnings.retain(|(_, new)| walked.warnings.iter().all(|(_, earlier)| earlier != new));
    walked
        .warnings
        .extend(share.warnings.iter().map(|&(id, text)| (id.map(|id| id + distance), text)));
    walked.node.append(share.node);
    matgpu_core::pages::reserve(&mut walked.outputs, share.outputs.len());
    walked.outputs.append(&mut share.outputs);
    walked.work.reads.append(&mut share.work.reads);
    walked.work.chunks.append(&mut share.work.chunks);
    walked
}
