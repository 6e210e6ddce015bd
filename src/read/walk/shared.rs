//! Walks a variable that is not one stream, leaving its reads and chunks as jobs. Threads share
//! the walk of one that holds many values, as that takes longer than reading them.

use matgpu_core::{ErrorKind, Result, threads};
use matgpu_format::{Node, Share};

use super::file::FileSink;
use crate::read::context::{Load, Worker};
use crate::read::plan::{Planner, Walked};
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
    let mut walked = finish(planner, node)?;
    let Some(rest) = rest else { return Ok(walked) };

    let shares = rest.divide(threads.min(MOST_SHARES));
    let parts =
        threads::map(threads, shares.len(), |index| walk_share(load, task, &shares[index]))?;
    if parts.iter().any(Option::is_none) {
        // A walk in order finds the cause, or finds that there is none.
        drop((walked, parts));
        return walk(load, task, 1, worker);
    }
    parts.into_iter().flatten().for_each(|part| append(&mut walked, part));
    Ok(walked)
}

/// Gives nothing of a share that cannot be walked by itself.
fn walk_share<'a>(load: &'a Load, task: &'a Task, share: &Share) -> Result<Option<Walked<'a>>> {
    let mut worker = load.worker();
    let mut planner = Planner::new(load, task, &mut worker, FileSink::new(load, task));
    match share.walk(task.source(), &mut planner).and_then(|node| finish(planner, node)) {
        Ok(part) => worker.stage.finish().map(|()| Some(part)),
        Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
        Err(_) => Ok(None),
    }
}

fn finish<'a>(planner: Planner<'a, '_, FileSink<'a>>, node: Node) -> Result<Walked<'a>> {
    let (walked, mut sink) = planner.finish(node);
    sink.report_progress().map(|()| walked)
}

/// A share has no chunks, and numbers its arrays from 0.
fn append<'a>(walked: &mut Walked<'a>, mut share: Walked<'a>) {
    walked.reservation.absorb(&mut share.reservation);
    let distance = walked.outputs.len();
    share.node.shift_ids(distance);
    share.outputs.iter_mut().for_each(|output| output.id += distance);
    share.work.reads.iter_mut().for_each(|read| read.id += distance);
    share.warnings.retain(|(_, new)| walked.warnings.iter().all(|(_, earlier)| earlier != new));
    walked
        .warnings
        .extend(share.warnings.iter().map(|&(id, text)| (id.map(|id| id + distance), text)));
    walked.node.append(share.node);
    walked.outputs.append(&mut share.outputs);
    walked.work.reads.append(&mut share.work.reads);
}
