//! Fills a compressed v7 variable while many threads inflate it, and can index it on the way.

use std::sync::mpsc;

use matgpu_core::{ErrorKind, Result, threads};
use matgpu_cuda::{Space, StagingBuffers};
use matgpu_format::zlib::{Segment, SegmentReader, SegmentScheduler};
use matgpu_format::{ArrayId, CompressedVariable, Input};

use super::indexed::Survey;
use super::stream;
use crate::index::Claim;
use crate::read::context::{Load, Worker};
use crate::read::plan::{PieceSink, Planner, Walked, Work};
use crate::read::request::Task;
use crate::transfer::{Copies, Stage, TargetedCopy};

/// A failure may be no fault of the file.
pub(super) fn walk<'a>(
    load: &'a Load,
    task: &'a Task,
    stream: &CompressedVariable,
    (threads, claim): (usize, Option<Claim>),
    worker: &mut Worker<'a>,
) -> Result<Walked<'a>> {
    /// The segments and the buffers of one thread.
    const BYTES_PER_THREAD: usize = 8 << 20;
    let threads = if let Space::Device(_) = load.space {
        threads.min(StagingBuffers::MOST - 1)
    } else {
        threads
    };
    load.budget.borrow((threads * BYTES_PER_THREAD).min(4 * stream.inflated_len as usize))?;
    let mut survey = claim.map(|claim| Survey::new(load, task, stream, claim)).transpose()?;
    let (source, bytes) =
        (load.monitor.watch(task.file), stream.offset..stream.offset + stream.len);
    let spacing = survey.as_ref().map(|survey| survey.spacing);
    let scheduler = SegmentScheduler::new(&source, bytes, stream.inflated_len, threads, spacing);

    let (sender, helped) = mpsc::channel();
    let walked = threads::scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads - 1) {
            let scheduler = &scheduler;
            // If the system has no more threads, those that exist do the work.
            let _ = scope.spawn(move || {
                let mut stage = Stage::default();
                scheduler.help(&mut |segment, copies| copy_from(segment, copies, &mut stage));
                let _ = sender.send(stage.finish());
            });
        }
        let (index, navigation) = Survey::roles(&mut survey);
        let mut stage = Stage::default();
        let mut run_job = |segment: &Segment, copies| copy_from(segment, copies, &mut stage);
        let sink =
            SegmentSink { load, reader: SegmentReader::new(&scheduler, &mut run_job, index) };
        let mut planner = Planner::new(load, task, worker, sink);
        let (node, expected) =
            stream.walk(&mut planner, task.file.catalog().limits(), navigation)?;
        let (mut walked, mut sink) = planner.finish(node)?;
        let trailer = sink.reader.finish(expected.longest)?;
        drop(sink);
        stream::verify(load, task, (expected, trailer), &mut walked)?;
        stage.finish().map(|()| (walked, trailer))
    });
    match (walked, survey) {
        (Ok((walked, trailer)), survey) => {
            survey.into_iter().for_each(|survey| survey.finish(stream, trailer));
            helped.try_iter().collect::<Result<()>>().map(|()| walked)
        }
        (Err(error), Some(survey)) if error.kind() == ErrorKind::Unsupported => {
            survey.give_up();
            Err(error)
        }
        (Err(error), _) => Err(error),
    }
}

fn copy_from<'a>(segment: &Segment, copies: Copies<'a>, stage: &mut Stage<'a>) -> Result<()> {
    copies.into_iter().try_for_each(|mut part| {
        stage.copy_from_memory(segment.bytes_from(std::mem::take(&mut part.copy.from)), part)
    })
}

struct SegmentSink<'s, 'r, 'a> {
    load: &'a Load<'a>,
    reader: SegmentReader<'s, 'r, Copies<'a>>,
}

impl Input for SegmentSink<'_, '_, '_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.reader.bytes(offset, len)
    }
}

impl<'a> PieceSink<'a> for SegmentSink<'_, '_, 'a> {
    const HAS_SHORT_DATA: bool = true;

    /// An index would keep what `bytes` gives, as a header.
    fn short_data(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        Ok(&self.reader.reach(offset as usize + len)?.bytes_from(offset as usize)[..len])
    }

    fn take(
        &mut self,
        _id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        _work: &mut Work<'a>,
    ) -> Result<()> {
        /// Handing less to another thread takes longer than copying it.
        const LEAST_JOB: usize = 24 << 10;
        let Some(mut done) = copies.iter().map(|one| one.copy.from).min() else { return Ok(()) };
        let end =
            copies.iter().map(|one| one.copy.from + one.copy.source_span()).max().unwrap_or(done);
        if end - done < LEAST_JOB {
            return copy_from(self.reader.reach(end)?, copies, stage);
        }
        while done < end {
            self.load.monitor.advance(0)?;
            let (range, mut parts) =
                (done..self.reader.reach(done + 1)?.range().end, Copies::new());
            for whole @ TargetedCopy { copy, .. } in &copies {
                copy.for_each_ending_in(&range, &mut |part| parts.push(whole.with(part)));
            }
            if !parts.is_empty() {
                self.reader.defer(parts);
            }
            done = range.end;
        }
        Ok(())
    }
}
