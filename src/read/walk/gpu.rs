//! Fills compressed v7 variables while the GPU inflates them.

use matgpu_core::Result;
use matgpu_cuda::inflate::{StreamStatus, damaged};
use matgpu_cuda::{Gpu, Inflater};
use matgpu_format::{ArrayId, Input, Source};

use super::stream;
use crate::read::context::Load;
use crate::read::gpu::{GpuFallback, inflate_each};
use crate::read::plan::{PieceSink, Planner, Walked, Work};
use crate::read::request::Task;
use crate::transfer::{Copies, InflatedStreams, Stage};

/// Walks the tasks that are streams, and fills in `walked` for those that the GPU finds sound.
pub(super) fn walk_streams<'a>(
    load: &'a Load,
    gpu: Gpu,
    tasks: &'a [Task],
    walked: &mut [Option<Walked<'a>>],
    fallback: &mut GpuFallback,
) -> Result<()> {
    let streams: Vec<_> = (0..tasks.len())
        .filter_map(|index| Some((index, &tasks[index], tasks[index].stream()?)))
        .collect();
    let sizes = streams.iter().map(|(.., stream)| stream.sizes());
    let read = |number: usize, offset: usize, buffer: &mut [u8]| {
        let (_, task, stream) = streams[number];
        load.monitor.watch(task.file).read_at(stream.offset + offset as u64, buffer)
    };
    let mut results: Vec<_> = streams.iter().map(|_| None).collect();
    let statuses = inflate_each(load, gpu, sizes, &read, fallback, |number, inflated, worker| {
        let (_, task, stream) = streams[number];
        let mut planner = Planner::new(load, task, worker, GpuSink { inflated, load });
        let (node, expected) = stream
            .walk(&mut planner, task.file.catalog().limits())
            .map_err(|error| task.locate(error))?;
        results[number] = Some((planner.finish(node).0, expected));
        match stream::reads_to_end(load, task) {
            true => inflated
                .reader
                .finish(expected.longest as usize)
                .map_err(|error| task.locate(error)),
            false => Ok(()),
        }
    })?;

    for ((&(index, task, _), result), status) in streams.iter().zip(results).zip(statuses) {
        let (Some((mut one, expected)), Some(status)) = (result, status) else { continue };
        let verified = match status {
            StreamStatus::Finished(trailer) => {
                stream::verify(load, task, (expected, trailer), &mut one)
            }
            StreamStatus::Unfinished => Ok(()),
            StreamStatus::Damaged => Err(damaged()),
        };
        match verified {
            Ok(()) => walked[index] = Some(one),
            Err(error) => fallback.note(task.locate(error))?,
        }
    }
    Ok(())
}

struct GpuSink<'a, 'i, 's, 'r> {
    inflated: &'i mut InflatedStreams<'a, 's, 'r>,
    load: &'a Load<'a>,
}

impl Input for GpuSink<'_, '_, '_, '_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.inflated.reader.bytes(offset as usize, len)
    }
}

impl<'a> PieceSink<'a> for GpuSink<'a, '_, '_, '_> {
    const INFLATER: Option<Inflater> = Some(Inflater::Gpu);

    fn take(
        &mut self,
        _id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        _work: &mut Work<'a>,
    ) -> Result<()> {
        self.inflated.copy(copies, stage, || self.load.monitor.advance(0))
    }
}
