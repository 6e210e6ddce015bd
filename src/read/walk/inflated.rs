//! Walks a compressed variable that has many small values, which takes longer than inflating it:
//! it is inflated into memory first, so that threads can share the walk.

use matgpu_core::{ErrorKind, Layout, Result, Scalar, element_count};
use matgpu_cuda::{Arena, HostArray, Inflater};
use matgpu_format::{ArrayId, Input, check_range};

use super::shared;
use crate::read::context::Load;
use crate::read::plan::{PieceSink, Walked, Work};
use crate::read::request::{Request, Task};
use crate::transfer::{Copies, Stage, UnfilledArray};

/// Whether its header shows that it is such a variable.
pub(super) fn suits(load: &Load, task: &Task) -> bool {
    const LEAST_VALUES: usize = 4 << 10;
    /// Copying a longer value once more would take as long as walking it.
    const LONGEST_VALUE: usize = 4 << 10;
    const MOST_BYTES: usize = 512 << 20;
    let (Some(stream), Ok(head)) = (task.stream(), &task.entry.head) else { return false };
    let elements = head.container().and_then(|_| element_count(&head.shape)).unwrap_or(0);
    let is_whole =
        |(_, request): &(_, &Request)| request.steps.is_empty() && request.buffer.is_none();
    elements >= LEAST_VALUES
        && stream.sizes().1 <= MOST_BYTES.min(elements.saturating_mul(LONGEST_VALUE))
        && task.requests.iter().all(is_whole)
        && !load.discards
}

/// Gives nothing if anything is amiss. A walk of the stream then finds the cause, if there is one.
pub(super) fn walk<'a>(load: &'a Load, task: &'a Task) -> Result<Option<Walked<'a>>> {
    let (bytes, inflater) = match inflate(load, task) {
        Ok(Some(inflated)) => inflated,
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        _ => return Ok(None),
    };
    let (stream, bytes) = (task.stream().expect("it was inflated"), bytes.as_bytes());
    let all = stream.as_share(task.file.catalog().limits());
    let sink = || MemorySink { bytes, inflater };
    let parts = shared::walk_shares(load, task, (&all, &bytes), load.threads, sink)?;
    Ok(parts.into_iter().flatten().reduce(shared::join))
}

fn inflate(load: &Load, task: &Task) -> Result<Option<(HostArray, Option<Inflater>)>> {
    let Some((entry, stream)) = task.entry.unparsed().zip(task.stream()) else { return Ok(None) };
    let layout = Layout::tight(Scalar::U8.into(), &[stream.sizes().1, 1])?;
    // The values take no more than a few times their stored bytes.
    load.budget.borrow(8 * layout.size_bytes())?;
    let arena = &mut Arena::new(load.space.for_staging(), load.threads);
    let bytes = UnfilledArray::in_arena(arena, layout.clone())?;
    let (inflater, is_sound) = {
        let request = Request::whole(task.file, &entry).into_buffer(bytes.target(), layout);
        let tasks = [Task { file: task.file, entry: &entry, requests: vec![(0, &request)] }];
        let walked = super::each(load, &tasks, vec![None])?;
        (walked[0].inflater, walked[0].warnings.is_empty())
    };
    Ok(is_sound.then(|| (bytes.finish(), inflater)))
}

struct MemorySink<'b> {
    bytes: &'b [u8],
    inflater: Option<Inflater>,
}

impl Input for MemorySink<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        check_range(self.bytes.len() as u64, offset, len as u64)?;
        Ok(&self.bytes[offset as usize..][..len])
    }
}

impl<'a> PieceSink<'a> for MemorySink<'_> {
    const HAS_SHORT_DATA: bool = true;

    fn inflater(&self) -> Option<Inflater> {
        self.inflater
    }

    fn take(
        &mut self,
        _id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        _work: &mut Work<'a>,
    ) -> Result<()> {
        copies.into_iter().try_for_each(|copy| stage.copy_from_memory(self.bytes, copy))
    }
}
