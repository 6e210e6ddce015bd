//! Fills arrays from streams that the GPU inflates: v7 variables and v7.3 chunks.
//!
//! The GPU never has the last word on a bad stream. What it refuses is left to the CPU, which
//! gives the message, or else loads it.

use matgpu_core::{Axis, Conversion, Error, ErrorKind, Result, Scalar, StridedCopy, threads};
use matgpu_cuda::inflate::{self, ReadStream, Reader, StreamStatus, damaged};
use matgpu_cuda::{Gpu, Inflater, Space};
use matgpu_format::filters::strip_fletcher32;
use matgpu_format::{ArrayId, Filter, Input, Source};

use super::chunks::{Chunk, Grid};
use super::plan::{PieceSink, Planner, Walked};
use super::route::{Copies, Routed, in_stream_order};
use super::stage::Stage;
use super::{Load, Task};
use crate::Inflate;

const DEFAULT_SCRATCH_LIMIT: usize = 2 << 30;

/// Why the GPU left something to the CPU.
#[derive(Default)]
pub(super) struct GpuFallback(Option<Error>);

impl GpuFallback {
    /// Notes a failure that the CPU may not share. Any other ends the load.
    fn note(&mut self, error: Error) -> Result<()> {
        if matches!(
            error.kind(),
            ErrorKind::Cancelled | ErrorKind::Cuda | ErrorKind::InvalidArgument
        ) {
            return Err(error);
        }
        self.0.get_or_insert(error);
        Ok(())
    }

    /// The CPU found no fault. That is a failure if the GPU was demanded.
    pub(super) fn check(self, load: &Load) -> Result<()> {
        self.0.filter(|_| load.options.inflate == Inflate::Gpu).map_or(Ok(()), Err)
    }
}

/// Runs `consume` on each stream in turn. It gives the status of each for which that succeeded.
fn inflate_each(
    load: &Load,
    gpu: Gpu,
    sizes: impl Iterator<Item = (usize, usize)>,
    read: &ReadStream,
    refusals: &mut GpuFallback,
    mut consume: impl FnMut(usize, &mut Reader, &mut Stage) -> Result<()>,
) -> Result<Vec<Option<StreamStatus>>> {
    let (lens, inflated): (Vec<_>, Vec<_>) = sizes.unzip();
    let job = inflate::Job {
        gpu,
        lens: &lens,
        read,
        expected_output: inflated.iter().sum(),
        scratch_limit: load.options.scratch_limit.unwrap_or(DEFAULT_SCRATCH_LIMIT),
        threads: load.threads,
        leaves_serial_streams: load.options.inflate == Inflate::Auto,
    };
    let mut succeeded = vec![false; lens.len()];
    let statuses = inflate::inflate(&job, |reader| {
        let mut stage = Stage::default();
        for (index, succeeded) in succeeded.iter_mut().enumerate() {
            load.monitor.advance(0)?;
            reader.open(index)?;
            match consume(index, reader, &mut stage) {
                Ok(()) => *succeeded = true,
                Err(error) => refusals.note(error)?,
            }
        }
        stage.finish()
    });
    match statuses {
        Ok(statuses) => Ok(statuses
            .into_iter()
            .zip(succeeded)
            .map(|(status, succeeded)| succeeded.then_some(status))
            .collect()),
        Err(error) => refusals.note(error).map(|()| vec![None; lens.len()]),
    }
}

/// Walks the tasks that are streams, and fills in `walked` for those that the GPU finds sound.
pub(super) fn walk_streams(
    load: &Load,
    gpu: Gpu,
    tasks: &[Task],
    walked: &mut [Option<Walked>],
) -> Result<GpuFallback> {
    let streams: Vec<_> = tasks
        .iter()
        .enumerate()
        .filter_map(|(index, task)| Some((index, task, task.stream()?)))
        .collect();
    let sizes = streams.iter().map(|(_, _, stream)| stream.sizes());
    let read = |index: usize, offset: usize, buffer: &mut [u8]| {
        let (_, task, stream) = streams[index];
        load.monitor.watch(task.file).read_at(stream.offset + offset as u64, buffer)
    };
    // The arrays of a failed walk stay here too, until no copy is queued on them.
    let mut results = Vec::new();
    let mut refusals = GpuFallback::default();
    let statuses = inflate_each(load, gpu, sizes, &read, &mut refusals, |index, reader, stage| {
        let (_, task, stream) = streams[index];
        let mut planner = Planner::new(load, task, stage, GpuStream { reader, load });
        let found = stream.walk(&mut planner, task.file.catalog().limits());
        results.push((planner.outputs, None));
        let warnings = planner.warnings;
        let (node, expected) = found.map_err(|error| task.locate(error))?;
        results[index].1 = Some((node, expected, warnings));
        if !task.reads_to_end(load.options) {
            Ok(())
        } else {
            reader.finish(expected.longest as usize).map_err(|error| task.locate(error))
        }
    })?;

    for (((index, task, _), (outputs, found)), status) in streams.iter().zip(results).zip(statuses)
    {
        let (Some((node, expected, warnings)), Some(status)) = (found, status) else { continue };
        let mut one = Walked::new(node, outputs, warnings);
        let verified = match status {
            StreamStatus::Finished(ending) => task.verify(load.options, expected, ending, &mut one),
            StreamStatus::Unfinished => Ok(()),
            StreamStatus::Damaged => Err(damaged()),
        };
        match verified {
            Ok(()) => walked[*index] = Some(one),
            Err(error) => refusals.note(task.locate(error))?,
        }
    }
    load.budget.reset_to(
        walked
            .iter()
            .flatten()
            .flat_map(|walked| &walked.outputs)
            .filter_map(|output| output.array.as_ref()),
    );
    Ok(refusals)
}

/// Inflates chunks, each given with the number of its task, and says which are done.
pub(super) fn inflate_chunks(
    load: &Load,
    gpu: Gpu,
    tasks: &[Task],
    all: &[(usize, &Chunk)],
    refusals: &mut GpuFallback,
) -> Result<Vec<bool>> {
    let mut is_done = vec![false; all.len()];
    let mut chunks = Vec::with_capacity(all.len());
    for (position, &(task, chunk)) in all.iter().enumerate() {
        match Deflated::of(chunk) {
            Ok(deflated) => chunks.push((position, &tasks[task], deflated)),
            Err(error) => refusals.note(tasks[task].locate(error))?,
        }
    }
    // The feeder reads chunks in parts, so those with a Fletcher-32 are first read whole for it.
    let summed: Vec<_> =
        chunks.iter().filter(|(.., deflated)| deflated.len < deflated.chunk.len).collect();
    let check_sum = |index: usize| {
        let (_, task, Deflated { chunk, .. }) = summed[index];
        let mut stored = vec![0; chunk.len];
        task.file.catalog().source().read_at(chunk.offset, &mut stored)?;
        strip_fletcher32(&stored).map(drop)
    };
    if let Err(error) =
        threads::for_each(load.threads.min(summed.len().div_ceil(16)), summed.len(), check_sum)
    {
        return refusals.note(error).map(|()| is_done);
    }

    let sizes = chunks.iter().map(|(.., deflated)| (deflated.len, deflated.chunk.grid.decoded_len));
    let read = |index: usize, offset: usize, buffer: &mut [u8]| {
        let (_, task, deflated) = &chunks[index];
        load.monitor.watch(task.file).read_at(deflated.chunk.offset + offset as u64, buffer)
    };
    let statuses = inflate_each(load, gpu, sizes, &read, refusals, |index, reader, stage| {
        let (_, task, deflated) = &chunks[index];
        let (chunk, len) = (deflated.chunk, deflated.chunk.grid.decoded_len);
        let mut fill = || {
            deflated.unshuffle().map(|copy| reader.rearrange(copy, len)).transpose()?;
            GpuStream { reader, load }.take(chunk.grid.id, 0, chunk.copies(), stage)?;
            reader.finish(len)
        };
        fill().map_err(|error| task.locate(error))
    })?;

    for ((position, task, deflated), status) in chunks.iter().zip(statuses) {
        let len = deflated.chunk.grid.decoded_len as u64;
        match status {
            Some(StreamStatus::Finished(sums))
                if sums.stored == Some(sums.computed) && sums.len == len =>
            {
                is_done[*position] = true
            }
            Some(_) => refusals.note(task.locate(damaged()))?,
            None => {}
        }
    }
    Ok(is_done)
}

/// A chunk whose filters are in the order that the GPU can undo.
struct Deflated<'a> {
    chunk: &'a Chunk,
    /// The length of the zlib stream, without a Fletcher-32 checksum.
    len: usize,
    /// The number of planes that its bytes were shuffled into.
    planes: usize,
}

impl<'a> Deflated<'a> {
    fn of(chunk: &'a Chunk) -> Result<Self> {
        let Grid { filters: all, decoded_len, .. } = &*chunk.grid;
        let (len, filters) = match all.strip_suffix(&[Filter::Fletcher32]) {
            Some(filters) if chunk.len >= 4 => (chunk.len - 4, filters),
            _ => (chunk.len, &all[..]),
        };
        match *filters {
            [Filter::Deflate] => Ok(Self { chunk, len, planes: 1 }),
            [Filter::Shuffle(size), Filter::Deflate]
                if decoded_len.is_multiple_of(size as usize) =>
            {
                Ok(Self { chunk, len, planes: size as usize })
            }
            _ => Err(Error::unsupported(format!(
                "the GPU cannot undo the filters {all:?}; inflate on the CPU"
            ))),
        }
    }

    fn unshuffle(&self) -> Option<StridedCopy> {
        let planes = Some(self.planes).filter(|&planes| planes > 1)?;
        let count = self.chunk.grid.decoded_len / planes;
        let axes = [
            Axis { count: planes, from_stride: count, to_stride: 1 },
            Axis { count, from_stride: 1, to_stride: planes as isize },
        ];
        StridedCopy::new(0, 0, Conversion::none(Scalar::U8), axes)
    }
}

struct GpuStream<'a, 'r> {
    reader: &'a mut Reader<'r>,
    load: &'a Load<'a>,
}

impl Input for GpuStream<'_, '_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.reader.bytes(offset as usize, len)
    }
}

impl PieceSink for GpuStream<'_, '_> {
    const INFLATER: Option<Inflater> = Some(Inflater::Gpu);

    fn take(
        &mut self,
        _id: ArrayId,
        offset: usize,
        copies: Copies,
        stage: &mut Stage,
    ) -> Result<()> {
        let longest_copy = self.reader.longest_copy();
        let cut = |routed: &Routed| {
            if routed.space.writer().is_some() {
                (longest_copy, usize::MAX)
            } else {
                (Reader::LONGEST_FETCH, Reader::LONGEST_FETCH)
            }
        };
        in_stream_order(copies, offset, cut, |part| {
            let (offset, len) = (part.copy.from, part.copy.source_span());
            if len >= Reader::LONGEST_FETCH / 2 {
                self.load.monitor.advance(0)?;
            }
            // SAFETY: the arrays are aligned, outlive the inflating even if it fails, and get each element once.
            unsafe {
                if let Space::Device(_) = part.space {
                    return self.reader.place(part.copy, part.target);
                }
                if part.space.writer().is_some() {
                    return self.reader.place_across_bus(part.copy, part.target);
                }
                stage.copy_part(part, |buffer| {
                    self.reader.bytes(offset, len).map(|bytes| buffer.copy_from_slice(bytes))
                })
            }
        })
    }
}
