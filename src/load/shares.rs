//! Walks a variable that is not one stream, leaving its reads and chunks as jobs. Threads share
//! the walk of one that holds many values, as that takes longer than reading them.

use matgpu_core::{ErrorKind, Result, threads};
use matgpu_format::{Node, Share};

use super::plan::{Planner, Walked};
use super::reads::Reads;
use super::stage::Stage;
use super::{Load, Task};
use crate::budget::Reservation;

/// Walking this many takes as long as starting a thread, and shows that more are likely.
const VALUES_BEFORE_SHARING: usize = 256;
/// Each hops through all that comes before it, so more would add work and save little time.
const MOST_SHARES: usize = 8;

pub(super) fn walk(load: &Load, task: &Task, threads: usize, stage: &mut Stage) -> Result<Walked> {
    let catalog = task.file.catalog();
    // Each planner sees only its own arrays, so several could take one buffer.
    let has_buffer = task.requests.iter().any(|(_, request)| request.buffer.is_some());
    let may_share = threads > 1 && !has_buffer && catalog.source().is_cached();
    let mut planner = Planner::new(load, task, stage, Reads::new(task.file, load));
    let pause = may_share.then_some(VALUES_BEFORE_SHARING);
    let (node, rest) = catalog.walk_front(task.entry, pause, &mut planner)?;
    let (mut walked, tab) = finish(planner, node)?;
    let Some(rest) = rest else { return Ok(walked) };

    let shares = rest.divide(threads.min(MOST_SHARES));
    let parts =
        threads::map(threads, shares.len(), |index| walk_share(load, task, &shares[index]))?;
    if parts.iter().any(|(part, _)| part.is_none()) {
        // A walk in order finds the cause, or finds that there is none.
        std::mem::take(stage).finish()?;
        parts.into_iter().map(|(_, tab)| tab).chain([tab]).for_each(|tab| tab.refund());
        drop(walked);
        return walk(load, task, 1, stage);
    }
    parts.into_iter().flat_map(|(part, _)| part).for_each(|part| append(&mut walked, part));
    Ok(walked)
}

/// Gives nothing of a share that cannot be walked by itself.
fn walk_share<'a>(
    load: &'a Load,
    task: &'a Task,
    share: &Share,
) -> Result<(Option<Walked>, Reservation<'a>)> {
    let mut stage = Stage::default();
    let mut planner = Planner::new(load, task, &mut stage, Reads::new(task.file, load));
    match share.walk(task.file.catalog().source(), &mut planner) {
        Ok(node) => {
            let (walked, tab) = finish(planner, node)?;
            stage.finish().map(|()| (Some(walked), tab))
        }
        Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
        Err(_) => Ok((None, planner.tab)),
    }
}

fn finish<'a>(planner: Planner<'a, '_, Reads>, node: Node) -> Result<(Walked, Reservation<'a>)> {
    let Planner { mover, chunks, outputs, tab, warnings, .. } = planner;
    Ok((Walked { reads: mover.finish()?, chunks, ..Walked::new(node, outputs, warnings) }, tab))
}

/// A share has no chunks, and numbers its arrays from 0.
fn append(walked: &mut Walked, mut share: Walked) {
    let distance = walked.outputs.len();
    share.node.shift_ids(distance);
    share.outputs.iter_mut().for_each(|output| output.id += distance);
    share.reads.iter_mut().for_each(|read| read.id += distance);
    share.warnings.retain(|(_, new)| walked.warnings.iter().all(|(_, earlier)| earlier != new));
    walked
        .warnings
        .extend(share.warnings.iter().map(|&(id, text)| (id.map(|id| id + distance), text)));
    walked.node.append(share.node);
    walked.outputs.append(&mut share.outputs);
    walked.reads.append(&mut share.reads);
}
