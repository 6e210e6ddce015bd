//! Fills a compressed v7 variable while one thread inflates it.

use matgpu_core::{Result, ZlibTrailer};
use matgpu_format::zlib::StreamInput;
use matgpu_format::{ArrayId, CompressedVariable, Expected, Navigation};

use crate::read::context::{Load, Worker};
use crate::read::plan::{PieceSink, Planner, Walked, Work};
use crate::read::request::Task;
use crate::transfer::{CAPACITY, Copies, Stage, WIDEST_GAP, in_source_order};

pub(super) fn walk<'a>(
    load: &'a Load,
    task: &'a Task,
    stream: &CompressedVariable,
    worker: &mut Worker<'a>,
) -> Result<Walked<'a>> {
    let source = load.monitor.watch(task.file);
    let mut planner =
        Planner::new(load, task, worker, StreamInput::new(&source, stream.offset, stream.len)?);
    let (node, expected) =
        stream.walk(&mut planner, task.file.catalog().limits(), Navigation::Plain)?;
    let (mut walked, mut input) = planner.finish(node)?;
    if reads_to_end(load, task) {
        verify(load, task, (expected, input.finish(expected.longest)?), &mut walked)?;
    }
    Ok(walked)
}

/// Only the end of a stream shows a variable that is hidden by a damaged length, so a whole
/// variable is read to there even without its checksum.
pub(super) fn reads_to_end(load: &Load, task: &Task) -> bool {
    !load.options.skips_checksum || task.wants_whole_variable()
}

pub(super) fn verify(
    load: &Load,
    task: &Task,
    (expected, trailer): (Expected, ZlibTrailer),
    walked: &mut Walked,
) -> Result<()> {
    let stream = task.stream().expect("only a stream has a trailer");
    stream.check_lengths(task.source(), expected, trailer)?;
    if !load.options.skips_checksum {
        walked.warnings.extend(stream.check_sum(trailer)?.map(|text| (None, text)));
    }
    Ok(())
}

impl<'a> PieceSink<'a> for StreamInput<'_> {
    const HAS_SHORT_DATA: bool = true;

    fn take(
        &mut self,
        _id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        _work: &mut Work<'a>,
    ) -> Result<()> {
        // The parts of several copies overlap, so each must be in the inflater's window all at once.
        let longest = if copies.len() == 1 { CAPACITY } else { Self::LONGEST_REQUEST };
        in_source_order(
            copies,
            |_| (longest, WIDEST_GAP),
            |part| {
                let offset = part.copy.from as u64;
                stage.copy_part(part, |buffer| self.read_exact(offset, buffer))
            },
        )
    }
}
