//! Cuts what a format lays out into jobs, which are run a batch at a time.
//!
//! Headers and small arrays share jobs. A large array gets jobs of its own, each a box of it.

use std::mem;
use std::ops::Range;

use matgpu_core::Dims;
use matgpu_format::write::{Array, Part, Sink};

use super::check::{Checker, Data, vector};
use super::job::{Job, Packaging};
use super::runner::Runner;
use super::{ArrayView, Deflate, Elements, LazyArray, tiles};
use crate::{Error, Gpu, Result, Scalar, ShapeText};

const MIB: usize = 1 << 20;
/// A smaller array shares a job.
const SMALL_ARRAY: usize = 64 << 10;
/// A shared job ends here. Each loses the history of the one before, so they are no shorter.
const SHARED_JOB: usize = MIB / 2;
/// The bytes of a job that the GPU deflates: 512 warps, which about fill a large one.
const GPU_JOB: usize = 32 * MIB;
/// More threads than this do not keep the disk busier, and each holds scratch memory on the GPU.
const MOST_GPU_THREADS: usize = 3;
/// Bounds the memory of the jobs that wait, which is mostly that of the shared ones.
const BATCH_MEMORY: usize = 32 * MIB;
/// What a lazy array is read in, and what it may grow to for the sake of the array's own blocks.
const SLAB: Range<usize> = 64 * MIB..512 * MIB;

/// Takes the contents of the file in order. Its jobs borrow arrays for `'a`.
pub(super) struct Pipeline<'s, 'a> {
    runner: &'s mut Runner,
    jobs: Vec<Job<'a>>,
    /// The shared job that is being filled, which has the packaging of what comes next.
    open: Job<'a>,
    batch: Batch,
    position: u64,
}

/// What the jobs that wait add up to.
#[derive(Default)]
struct Batch {
    memory: usize,
    host_bytes: usize,
    uses_gpu: bool,
}

impl<'s, 'a> Pipeline<'s, 'a> {
    pub(super) fn new(runner: &'s mut Runner) -> Self {
        let position = runner.output.tail().end;
        Self { runner, jobs: Vec::new(), open: Job::default(), batch: Batch::default(), position }
    }

    /// Makes all that `lay_out` adds one compressed v7 variable.
    pub(super) fn compressed(
        &mut self,
        lay_out: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.end_shared_job()?;
        self.open.packaging = Packaging::Stream { opens: true, closes: false };
        lay_out(self)?;
        let mut last = mem::take(&mut self.open);
        if let Packaging::Stream { closes, .. } = &mut last.packaging {
            *closes = true;
        }
        self.queue(last)
    }

    /// Adds an array as v7.3 chunks of this shape.
    pub(super) fn chunks(&mut self, elements: Elements<'a>, cut: Cut) -> Result<()> {
        self.end_shared_job()?;
        let size = cut.scalar.size() << u32::from(elements.element().complex);
        let len = cut.unit.iter().product::<usize>() * size;
        let is_deflated = self.runner.options.deflate != Deflate::None;
        self.open.packaging = Packaging::Chunks { len, is_deflated };
        self.add(elements, &cut)?;
        self.open.packaging = Packaging::Plain;
        Ok(())
    }

    fn add(&mut self, elements: Elements<'a>, cut: &Cut) -> Result<()> {
        match elements {
            _ if cut.shape.contains(&0) => Ok(()),
            Elements::View(view) => self.add_view(shaped(view, cut.shape)?, cut),
            Elements::Lazy(array) => self.add_lazy(array, cut),
        }
    }

    fn add_view(&mut self, view: ArrayView<'a>, cut: &Cut) -> Result<()> {
        let view = match cut.part {
            Part::Whole => view,
            Part::Real => view.real(),
            Part::Imaginary => view.imaginary(),
        };
        let size = cut.scalar.size() << u32::from(view.element().complex);
        let bytes = view.shape().iter().product::<usize>() * size;
        self.position += bytes as u64;
        if bytes < SMALL_ARRAY && !matches!(self.open.packaging, Packaging::Chunks { .. }) {
            view.gather(cut.scalar, view.shape())
                .into_iter()
                .for_each(|all| self.open.push_array(all, size));
            return self.end_full_job();
        }
        self.end_shared_job()?;
        let (packaging, deflater) = (self.open.packaging, self.deflater(&view, bytes)?);
        let job_bytes = deflater.map_or_else(|| self.job_bytes(&view, bytes, size), |_| GPU_JOB);
        let tile = tiles::tile(view.shape(), &cut.unit, job_bytes / size);
        for ranges in tiles::boxes(view.shape(), tile) {
            let padded = ranges
                .iter()
                .zip(&cut.unit)
                .map(|(range, &side)| range.len().next_multiple_of(side));
            let gather = view.sub_box(&ranges).gather(cut.scalar, &padded.collect::<Dims>());
            let mut job =
                Job { packaging, deflater: deflater.map(|gpu| (gpu, size)), ..Job::default() };
            job.push_array(gather.expect("no box is empty"), size);
            self.queue(job)?;
        }
        Ok(())
    }

    fn add_lazy(&mut self, array: &dyn LazyArray, cut: &Cut) -> Result<()> {
        let (shape, size) = (cut.shape, array.element().size());
        // A slab that is thinner than the array's blocks would make each be read again and again.
        let blocks = array.block_shape().filter(|block| block.len() == shape.len()).unwrap_or(&[]);
        let layer = blocks.iter().rposition(|&side| side > 1);
        let layer = layer.map_or(1, |axis| tiles::span(shape, axis, blocks[axis]));
        let most = (SLAB.start / size / layer).max(1).saturating_mul(layer).min(SLAB.end / size);
        for ranges in tiles::boxes(shape, tiles::tile(shape, &cut.unit, most)) {
            let slab = array.read(&ranges)?;
            let Elements::View(view) = slab.elements() else {
                return Err(Error::invalid("the slabs of a lazy array must be in memory"));
            };
            if view.element() != array.element() {
                let (found, stated) = (view.element(), array.element());
                return Err(Error::invalid(format!(
                    "a slab holds {found}, but its array {stated}"
                )));
            }
            Checker::new(&self.runner.options).wait_for(&view)?;
            let view = shaped(view, &ranges.iter().map(Range::len).collect::<Dims>())?;
            // The slab's jobs must end before it is dropped, so they get a pipeline of their own.
            self.flush()?;
            let packaging = self.open.packaging;
            self.runner.run(|pipeline| {
                pipeline.open.packaging = packaging;
                pipeline.add_view(view, cut)
            })?;
            self.position = self.runner.output.tail().end;
        }
        Ok(())
    }

    /// The GPU that is to deflate an array of so many bytes.
    fn deflater(&self, view: &ArrayView, bytes: usize) -> Result<Option<Gpu>> {
        let options = &self.runner.options;
        match options.deflate {
            _ if bytes < SMALL_ARRAY || !self.open.packaging.is_deflated() => Ok(None),
            Deflate::Gpu => view.gpu().map_or_else(Gpu::current, Ok).map(Some),
            // A warp takes as long over its block as a core over half a megabyte.
            Deflate::Auto => Ok(view.gpu().filter(|_| bytes >= options.thread_count() * MIB / 2)),
            Deflate::Cpu | Deflate::None => Ok(None),
        }
    }

    /// How much of an array goes into a job that the GPU does not deflate.
    fn job_bytes(&self, view: &ArrayView, bytes: usize, size: usize) -> usize {
        const CACHE_LINE: usize = 64;
        const LONGEST: usize = 16 * MIB;
        let usual = match (self.open.packaging.is_deflated(), view.gpu()) {
            (true, _) => (bytes / self.runner.options.thread_count()).clamp(MIB / 4, MIB),
            (false, None) => 2 * MIB,
            (false, Some(_)) => LONGEST,
        };
        // In a transpose, a thin box would use a few bytes of each cache line that it reads.
        let (shape, stride) = (view.shape(), |axis: usize| view.strides()[axis].unsigned_abs());
        let long = (0..shape.len()).filter(|&axis| shape[axis] > 1 && stride(axis) > 0);
        let closest = long.min_by_key(|&axis| stride(axis));
        let whole_lines =
            closest.map_or(0, |axis| tiles::span(shape, axis, CACHE_LINE / stride(axis)));
        usual.max((whole_lines * size).min(LONGEST).min(bytes / self.runner.options.thread_count()))
    }

    fn end_full_job(&mut self) -> Result<()> {
        if self.open.len >= SHARED_JOB { self.end_shared_job() } else { Ok(()) }
    }

    fn end_shared_job(&mut self) -> Result<()> {
        if self.open.len == 0 {
            return Ok(());
        }
        let packaging = match self.open.packaging {
            Packaging::Stream { .. } => Packaging::Stream { opens: false, closes: false },
            other => other,
        };
        let job = mem::replace(&mut self.open, Job { packaging, ..Job::default() });
        self.queue(job)
    }

    fn queue(&mut self, job: Job<'a>) -> Result<()> {
        /// About what a job, or a segment of one, takes besides its bytes.
        const BOOKKEEPING: usize = 256;
        // A batch that uses the GPU has few threads, so much work for the host is kept out of it.
        let (on_gpu, Batch { host_bytes, uses_gpu, .. }) = (job.deflater.is_some(), &self.batch);
        let own = if on_gpu { 0 } else { job.len };
        if (on_gpu || *uses_gpu) && host_bytes + own > MIB {
            self.run_queued()?;
        }
        let is_shared = job.segments.len() > 1 || job.len <= SHARED_JOB + SMALL_ARRAY;
        self.batch.memory +=
            BOOKKEEPING * (1 + job.segments.len()) + usize::from(is_shared) * job.len;
        self.batch.host_bytes += own;
        self.batch.uses_gpu |= on_gpu;
        self.jobs.push(job);
        if self.batch.memory >= BATCH_MEMORY { self.run_queued() } else { Ok(()) }
    }

    fn run_queued(&mut self) -> Result<()> {
        let (Batch { host_bytes, uses_gpu, .. }, jobs) =
            (mem::take(&mut self.batch), mem::take(&mut self.jobs));
        let useful = if uses_gpu { MOST_GPU_THREADS } else { host_bytes.div_ceil(SMALL_ARRAY) };
        self.runner.run_batch(&jobs, self.runner.options.thread_count().min(useful))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.end_shared_job().and_then(|()| self.run_queued())
    }
}

/// What is written of an array, and what it must be cut in multiples of.
pub(super) struct Cut<'c> {
    pub shape: &'c [usize],
    pub unit: Dims,
    pub part: Part,
    pub scalar: Scalar,
}

fn shaped<'a>(view: ArrayView<'a>, shape: &[usize]) -> Result<ArrayView<'a>> {
    let own = Dims::from(view.shape());
    view.with_singletons_of(shape).ok_or_else(|| {
        let (own, shape) = (ShapeText(&own), ShapeText(shape));
        Error::invalid(format!("an array is {own} where it was to be {shape}"))
    })
}

impl<'a> Sink<Data<'a>> for Pipeline<'_, 'a> {
    fn position(&self) -> u64 {
        self.position
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.position += bytes.len() as u64;
            self.open.push_bytes(bytes);
        }
        self.end_full_job()
    }

    fn elements(&mut self, array: &Array<Data<'a>>, part: Part, scalar: Scalar) -> Result<()> {
        let unit = tiles::ones(array.shape.len());
        self.add(array.data.elements(), &Cut { shape: &array.shape, unit, part, scalar })
    }

    fn indices(&self, array: &Array<Data<'a>>) -> Result<Vec<i64>> {
        vector(array.data)?.to_vec()
    }
}
