//! Decodes chunks on the GPU.

use matgpu_core::{Axis, Conversion, Error, Result, Scalar, StridedCopy, threads};
use matgpu_cuda::Gpu;
use matgpu_cuda::inflate::{StreamStatus, damaged};
use matgpu_format::Filter;
use matgpu_format::filters::strip_fletcher32;

use crate::read::context::Load;
use crate::read::gpu::{GpuFallback, inflate_each};
use crate::read::plan::Chunk;
use crate::read::request::Task;

/// Inflates chunks, each given with the number of its task, and says which are done.
pub(super) fn inflate_chunks<'a>(
    load: &Load,
    gpu: Gpu,
    tasks: &[Task],
    all: &[(usize, &Chunk<'a>)],
    fallback: &mut GpuFallback,
) -> Result<Vec<bool>> {
    let mut is_done = vec![false; all.len()];
    let mut chunks = Vec::with_capacity(all.len());
    for (position, &(task, chunk)) in all.iter().enumerate() {
        match Deflated::of(chunk) {
            Ok(deflated) => chunks.push((position, &tasks[task], deflated)),
            Err(error) => fallback.note(tasks[task].locate(error))?,
        }
    }
    // The feeder reads chunks in parts, so those with a Fletcher-32 are first read whole for it.
    let summed: Vec<_> =
        chunks.iter().filter(|(.., deflated)| deflated.len < deflated.chunk.sizes().0).collect();
    let check_sum = |index: usize| {
        let (_, task, Deflated { chunk, .. }) = summed[index];
        let mut stored = vec![0; chunk.sizes().0];
        chunk.read(task.source(), 0, &mut stored)?;
        strip_fletcher32(&stored).map(drop)
    };
    if let Err(error) =
        threads::for_each(load.threads.min(summed.len().div_ceil(16)), summed.len(), check_sum)
    {
        return fallback.note(error).map(|()| is_done);
    }

    let sizes = chunks.iter().map(|(.., deflated)| (deflated.len, deflated.chunk.sizes().1));
    let read = |index: usize, offset: usize, buffer: &mut [u8]| {
        let (_, task, deflated) = &chunks[index];
        deflated.chunk.read(&load.monitor.watch(task.file), offset, buffer)
    };
    let statuses =
        inflate_each(load, gpu, sizes, &[], &read, fallback, |index, inflated, worker| {
            let (_, task, deflated) = &chunks[index];
            let (chunk, len) = (deflated.chunk, deflated.chunk.sizes().1);
            let mut fill = || {
                deflated
                    .unshuffle()
                    .map(|copy| inflated.reader.rearrange(copy, len))
                    .transpose()?;
                inflated.copy(chunk.copies(), &mut worker.stage, || load.monitor.advance(0))?;
                inflated.reader.finish(len)
            };
            fill().map_err(|error| task.locate(error))
        })?;

    for ((position, task, deflated), status) in chunks.iter().zip(statuses) {
        let len = deflated.chunk.sizes().1 as u64;
        match status {
            Some(StreamStatus::Finished(sums, _))
                if sums.stored == Some(sums.computed) && sums.len == len =>
            {
                is_done[*position] = true
            }
            Some(_) => fallback.note(task.locate(damaged()))?,
            None => {}
        }
    }
    Ok(is_done)
}

/// A chunk whose filters are in the order that the GPU can undo.
struct Deflated<'c, 'a> {
    chunk: &'c Chunk<'a>,
    /// The length of the zlib stream, without a Fletcher-32 checksum.
    len: usize,
    /// The number of planes that its bytes were shuffled into.
    planes: usize,
}

impl<'c, 'a> Deflated<'c, 'a> {
    fn of(chunk: &'c Chunk<'a>) -> Result<Self> {
        let (all, (stored_len, decoded_len)) = (chunk.filters(), chunk.sizes());
        let (len, filters) = match all.strip_suffix(&[Filter::Fletcher32]) {
            Some(filters) if stored_len >= 4 => (stored_len - 4, filters),
            _ => (stored_len, all),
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
        let count = self.chunk.sizes().1 / planes;
        let axes = [
            Axis { count: planes, from_stride: count, to_stride: 1 },
            Axis { count, from_stride: 1, to_stride: planes as isize },
        ];
        StridedCopy::new(0, 0, Conversion::none(Scalar::U8), axes)
    }
}
