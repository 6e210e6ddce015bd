//! Fills compressed v7 variables while the GPU inflates them.

use matgpu_core::{Result, ZlibTrailer, threads};
use matgpu_cuda::inflate::{Spans, StreamStatus, damaged};
use matgpu_cuda::{Gpu, Inflater};
use matgpu_format::zlib::{IndexBuilder, Part, checkpoint_at};
use matgpu_format::{ArrayId, CompressedVariable, Input, Source};

use super::indexed::{self, Survey};
use super::stream;
use crate::index::Lookup;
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
    let (mut streams, mut surveys) = (Vec::new(), Vec::new());
    for (index, task) in tasks.iter().enumerate() {
        let Some(stream) = task.stream().filter(|_| walked[index].is_none()) else { continue };
        surveys.push(match indexed::slot_to_use(load, task).map(|slot| slot.look_up()) {
            Some(Lookup::Ready(_) | Lookup::BeingBuilt) => continue,
            Some(Lookup::Missing(claim)) => Some(Survey::new(load, task, stream, claim)?),
            _ => None,
        });
        streams.push((index, task, stream));
    }
    if streams.is_empty() {
        return Ok(());
    }
    let spacings: Vec<_> =
        surveys.iter().map(|survey| survey.as_ref().map(|survey| survey.spacing)).collect();
    let sizes = streams.iter().map(|(.., stream)| stream.sizes());
    let read = |number: usize, offset: usize, buffer: &mut [u8]| {
        let (_, task, stream) = streams[number];
        load.monitor.watch(task.file).read_at(stream.offset + offset as u64, buffer)
    };
    let mut results: Vec<_> = streams.iter().map(|_| None).collect();
    let statuses =
        inflate_each(load, gpu, sizes, &spacings, &read, fallback, |number, inflated, worker| {
            let (_, task, stream) = streams[number];
            let (index, navigation) = Survey::roles(&mut surveys[number]);
            let mut planner = Planner::new(load, task, worker, GpuSink { inflated, load, index });
            let (node, expected) = stream
                .walk(&mut planner, task.file.catalog().limits(), navigation)
                .map_err(|error| task.locate(error))?;
            results[number] = Some((planner.finish(node)?.0, expected));
            match stream::reads_to_end(load, task) {
                true => inflated
                    .reader
                    .finish(expected.longest as usize)
                    .map_err(|error| task.locate(error)),
                false => Ok(()),
            }
        })?;

    for (((&(index, task, stream), result), status), survey) in
        streams.iter().zip(results).zip(statuses).zip(surveys)
    {
        let (Some((mut one, expected)), Some(status)) = (result, status) else { continue };
        let verified = match status {
            StreamStatus::Finished(trailer, spans) => {
                stream::verify(load, task, (expected, trailer), &mut one).and_then(|()| {
                    survey.map_or(Ok(()), |survey| {
                        publish(load, task, stream, survey, (trailer, spans))
                    })
                })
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

/// The CPU thins the windows that the GPU has gathered.
fn publish(
    load: &Load,
    task: &Task,
    stream: &CompressedVariable,
    mut survey: Survey,
    (trailer, spans): (ZlibTrailer, Spans),
) -> Result<()> {
    let part = |number: usize| {
        let (span, end) = (&spans.list[number], stream.offset + stream.len);
        let is_sparse = survey.is_dense || number == 0;
        let checkpoint = checkpoint_at(
            task.source(),
            stream.offset * 8 + span.bit,
            end,
            spans.window(number),
            is_sparse,
        )?;
        Ok(Part { checkpoint: Some(checkpoint), len: span.len, adler: span.adler })
    };
    let parts =
        threads::map(load.threads.min(spans.list.len().div_ceil(8)), spans.list.len(), part)?;
    parts.into_iter().for_each(|part| survey.builder.add(part));
    survey.finish(stream, trailer);
    Ok(())
}

struct GpuSink<'a, 'i, 's, 'r> {
    index: Option<&'i mut IndexBuilder>,
    inflated: &'i mut InflatedStreams<'a, 's, 'r>,
    load: &'a Load<'a>,
}

impl Input for GpuSink<'_, '_, '_, '_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let bytes = self.inflated.reader.bytes(offset as usize, len)?;
        self.index.iter_mut().for_each(|index| index.note_header(offset, bytes));
        Ok(bytes)
    }
}

impl<'a> PieceSink<'a> for GpuSink<'a, '_, '_, '_> {
    fn inflater(&self) -> Option<Inflater> {
        Some(Inflater::Gpu)
    }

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
