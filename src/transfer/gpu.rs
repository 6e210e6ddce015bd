//! Copies from streams that the GPU inflates.

use std::marker::PhantomData;

use matgpu_core::Result;
use matgpu_cuda::Space;
use matgpu_cuda::inflate::{self, Job, Reader, StreamStatus};

use super::target::HeldTargets;
use super::{Copies, Stage, TargetedCopy, in_source_order};

/// Lets `consume` take the streams in turn, and gives what became of each. Every copy has run by then.
pub(crate) fn inflate_on_gpu<'a>(
    job: &Job,
    consume: impl FnOnce(&mut InflatedStreams<'a, '_, '_>) -> Result<()>,
) -> Result<Vec<StreamStatus>> {
    let mut targets = HeldTargets::default();
    inflate::inflate(job, |reader| {
        consume(&mut InflatedStreams { reader, targets: &mut targets, borrow: PhantomData })
    })
}

/// Offsets are within the open stream, and never before an earlier one.
pub(crate) struct InflatedStreams<'a, 's, 'r> {
    pub reader: &'s mut Reader<'r>,
    targets: &'s mut HeldTargets,
    borrow: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> InflatedStreams<'a, '_, '_> {
    /// Queues copies from the open stream. Those to memory that the device cannot write go through
    /// `stage`. `poll` is called before each long one.
    pub(crate) fn copy(
        &mut self,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        poll: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let longest_copy = self.reader.longest_copy();
        let cut = |space: Space| match space.writer() {
            Some(_) => (longest_copy, usize::MAX),
            None => (Reader::LONGEST_FETCH, Reader::LONGEST_FETCH),
        };
        in_source_order(copies, cut, |mut part: TargetedCopy<'a>| {
            let (len, space) = (part.copy.source_span(), part.target.space);
            if len >= Reader::LONGEST_FETCH / 2 {
                poll()?;
            }
            if space.writer().is_none() {
                let bytes = self.reader.bytes(std::mem::take(&mut part.copy.from), len)?;
                return stage.copy_from_memory(bytes, part);
            }
            let range = self.targets.hold(&part.target);
            // SAFETY: the device can write the target, which is held until the inflating has ended.
            unsafe {
                match space {
                    Space::Device(_) => self.reader.place(part.copy, range),
                    _ => self.reader.place_across_bus(part.copy, range),
                }
            }
        })
    }
}
