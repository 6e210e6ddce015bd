//! A v7.3 variable that grows by a frame at a time, along a new last axis.

use matgpu_core::Dims;
use matgpu_format::write::Part;
use matgpu_format::write::v73::{self, Chunks, LARGEST_CHUNK};

use super::check::{Checked, saved_type};
use super::encoder::Encoder;
use super::pipeline::Cut;
use super::runner::Runner;
use super::{ArrayView, Deflate, Elements, tiles};
use crate::{ElementType, Error, Result, ShapeText, Value};

/// Small frames wait until there are this many bytes of them, to give every thread a job.
const PENDING_BYTES: usize = 8 << 20;

pub(super) struct Series {
    /// As it is saved.
    element: ElementType,
    /// That of a frame, and then their number.
    shape: Dims,
    chunks: Chunks,
    /// The last frames, column-major.
    pending: Vec<u8>,
}

impl Series {
    /// It has no frames yet.
    pub(super) fn like(frame: &ArrayView, deflate: Deflate) -> Result<Self> {
        let (element, mut shape) = (saved_type(frame.element())?, frame_shape(frame));
        if shape.contains(&0) {
            return Err(Error::invalid("a frame cannot be empty"));
        }
        v73::check_rank(shape.len() + 1)?;
        let mut chunk = tiles::chunk_shape(&shape, element.size());
        chunk.push((LARGEST_CHUNK / element.size() / shape.iter().product::<usize>()).max(1));
        shape.push(0);
        let chunks =
            Chunks { shape: chunk, stored: Vec::new(), is_deflated: deflate != Deflate::None };
        Ok(Self { element, shape, chunks, pending: Vec::new() })
    }

    pub(super) fn check(&self, frame: &ArrayView) -> Result<()> {
        let (element, shape) = (saved_type(frame.element())?, frame_shape(frame));
        if (element, &*shape) == (self.element, self.frame_shape()) {
            return Ok(());
        }
        let (own, shape) = (ShapeText(self.frame_shape()), ShapeText(&shape));
        Err(Error::invalid(format!(
            "its frames are {own} {}, but this one is {shape} {element}",
            self.element
        )))
    }

    /// Adds a frame that has passed [`check`](Self::check).
    pub(super) fn append(&mut self, frame: ArrayView, runner: &mut Runner) -> Result<()> {
        *self.shape.last_mut().expect("it has a last axis") += 1;
        let gather = frame.gather(self.element.scalar, frame.shape()).expect("it is not empty");
        if gather.len() >= PENDING_BYTES / 8 {
            return self.store(frame, 1, runner);
        }
        let start = self.pending.len();
        self.pending.resize(start + gather.len(), 0);
        gather.run(&mut self.pending[start..])?;
        let chunk_frames = self.chunks.shape[self.shape.len() - 1];
        if self.pending.len() >= PENDING_BYTES && self.pending_frames().is_multiple_of(chunk_frames)
        {
            self.store_pending(runner)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, name: &str, encoder: &mut Encoder) -> Result<()> {
        // No side of a chunk may exceed the array's, so a few frames are saved as any array is.
        if self.chunks.stored.is_empty() {
            let all =
                Value::Array(ArrayView::from_bytes(&self.pending, self.element, &self.shape)?);
            return encoder.add(&Checked::new(
                [(name, &all)],
                encoder.format,
                &encoder.runner.options,
            )?);
        }
        let Encoder { runner, hdf5, .. } = encoder;
        self.store_pending(runner)?;
        runner.run(|sink| {
            hdf5.chunked_variable(name, (self.element, &self.shape), &self.chunks, sink)
        })
    }

    fn frame_shape(&self) -> &[usize] {
        &self.shape[..self.shape.len() - 1]
    }

    fn pending_frames(&self) -> usize {
        self.pending.len() / self.element.size() / self.frame_shape().iter().product::<usize>()
    }

    fn store_pending(&mut self, runner: &mut Runner) -> Result<()> {
        let (count, mut pending) = (self.pending_frames(), std::mem::take(&mut self.pending));
        let shape = [self.frame_shape(), &[count]].concat();
        self.store(ArrayView::from_bytes(&pending, self.element, &shape)?, count, runner)?;
        pending.clear();
        self.pending = pending;
        Ok(())
    }

    fn store(&mut self, frames: ArrayView, count: usize, runner: &mut Runner) -> Result<()> {
        let (shape, unit) = (&[self.frame_shape(), &[count]].concat(), self.chunks.shape.clone());
        let cut = Cut { shape, unit, part: Part::Whole, scalar: self.element.scalar };
        runner.run(|pipeline| pipeline.chunks(Elements::View(frames), cut))?;
        self.chunks.stored.extend(runner.take_chunks());
        Ok(())
    }
}

/// Numbers become a row, and vectors the columns of a matrix.
fn frame_shape(frame: &ArrayView) -> Dims {
    if frame.shape().is_empty() { tiles::ones(1) } else { frame.shape().into() }
}
