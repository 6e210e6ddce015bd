//! Fills a compressed v7 variable while the CPU inflates it.

use matgpu_core::Result;
use matgpu_cuda::Inflater;
use matgpu_format::zlib::{Ahead, STRETCH_LEN, StreamInput, Stretch};
use matgpu_format::{ArrayId, CompressedVariable, Input};

use super::plan::{PieceSink, Planner, Walked};
use super::route::{Copies, in_stream_order};
use super::stage::{CAPACITY, Stage, WIDEST_GAP};
use super::{Load, Task, ahead};

/// `helpers` more threads inflate ahead. After a failure, the stage must be dropped unfinished:
/// the arrays are gone.
pub(super) fn walk(
    load: &Load,
    task: &Task,
    stream: &CompressedVariable,
    helpers: usize,
    stage: &mut Stage,
) -> Result<Walked> {
    let source = load.monitor.watch(task.file);
    let mut walk = |ahead: Option<Box<Ahead>>| {
        let input = StreamInput::new(&source, stream.offset, stream.len)?;
        let input = ahead.into_iter().fold(input, StreamInput::helped_by);
        let mut planner = Planner::new(load, task, stage, CpuStream(input));
        let (node, expected) = stream.walk(&mut planner, task.file.catalog().limits())?;
        let mut walked = Walked::new(node, planner.outputs, planner.warnings);
        if task.reads_to_end(load.options) {
            let ending = planner.mover.0.finish(expected.longest)?;
            task.verify(load.options, expected, ending, &mut walked)?;
        }
        Ok(walked)
    };
    if helpers == 0 {
        return walk(None);
    }
    // The stretches overlap a little, so progress counts them as they are taken, not as they are read.
    ahead::with_stretches(task.file.catalog().source(), stream, helpers, |next| {
        let walked = walk(Some(Box::new(|used| {
            let len = |stretch: &Stretch| if stretch.is_whole() { STRETCH_LEN as usize } else { 0 };
            next(used).filter(|stretch| load.monitor.advance(len(stretch)).is_ok())
        })));
        load.monitor.advance(0).and(walked)
    })
}

struct CpuStream<'a>(StreamInput<'a>);

impl Input for CpuStream<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.0.bytes(offset, len)
    }
}

impl PieceSink for CpuStream<'_> {
    const INFLATER: Option<Inflater> = Some(Inflater::Cpu);

    fn take(
        &mut self,
        _id: ArrayId,
        offset: usize,
        copies: Copies,
        stage: &mut Stage,
    ) -> Result<()> {
        // The parts of several copies overlap, so each must be in the inflater's window all at once.
        let longest = if copies.len() == 1 { CAPACITY } else { StreamInput::LONGEST_REQUEST };
        in_stream_order(
            copies,
            offset,
            |_| (longest, WIDEST_GAP),
            |part| {
                let offset = part.copy.from as u64;
                // SAFETY: the planner's targets outlive the stage's work, and only this thread fills them.
                unsafe { stage.copy_part(part, |buffer| self.0.read_exact(offset, buffer)) }
            },
        )
    }
}
