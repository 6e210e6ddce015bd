//! One thread's buffers between stored bytes and their places, on the host or on the way to a device.

use std::marker::PhantomData;
use std::{ptr, slice};

use matgpu_core::{CopyList, Result, StridedCopy};
use matgpu_cuda::{Space, StagingBuffers};
use matgpu_format::Source;

use super::TargetedCopy;
use super::target::HeldTargets;

/// The most that is staged at once.
pub(crate) const CAPACITY: usize = StagingBuffers::CAPACITY;
/// Reading through a gap of this size costs about as much as another read.
pub(crate) const WIDEST_GAP: usize = 4 << 10;

/// Copies are only certain to have run once it is finished. Dropping it abandons those that wait.
#[derive(Default)]
pub(crate) struct Stage<'a> {
    /// Dropping it waits for its copies, so it comes before their targets.
    to_device: Option<StagingBuffers>,
    buffer: Vec<u8>,
    used: usize,
    waiting: CopyList,
    targets: HeldTargets,
    borrow: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Stage<'a> {
    /// Runs a copy whose source is an offset in `source`, reading only what it needs.
    pub(crate) fn copy_from(
        &mut self,
        source: &dyn Source,
        whole: &TargetedCopy<'a>,
    ) -> Result<()> {
        whole.copy.clone().for_each_read(CAPACITY, WIDEST_GAP, &mut |copy| {
            let offset = copy.from as u64;
            self.copy_part(whole.with(copy), |buffer| source.read_at(offset, buffer))
        })
    }

    /// Runs a copy whose source is an offset in `bytes`.
    pub(crate) fn copy_from_memory(&mut self, bytes: &[u8], whole: TargetedCopy<'a>) -> Result<()> {
        if matches!(whole.target.space, Space::Device(_)) || writes_slivers(&whole.copy) {
            return self.copy_from(&bytes, &whole);
        }
        assert!(whole.copy.from + whole.copy.source_span() <= bytes.len());
        // SAFETY: `aim` checks that the copy is within the target, which is held meanwhile.
        unsafe { matgpu_core::place(&whole.target.range.aim(whole.copy), bytes) };
        Ok(())
    }

    /// Runs a copy of at most [`CAPACITY`] source bytes, all of which `fill` writes.
    pub(crate) fn copy_part(
        &mut self,
        mut part: TargetedCopy<'a>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let len = part.copy.source_span();
        part.copy.from = 0;
        self.copy_all(len, slice::from_ref(&part), fill)
    }

    /// Runs copies, all to one device or all to the host, whose sources are within the `len` bytes
    /// that `fill` writes.
    pub(crate) fn copy_all(
        &mut self,
        len: usize,
        copies: &[TargetedCopy<'a>],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let device = |one: &TargetedCopy| {
            if let Space::Device(gpu) = one.target.space { Some(gpu) } else { None }
        };
        let gpu = copies.first().and_then(device);
        assert!(copies.iter().all(|one| device(one) == gpu));
        match (copies, gpu) {
            (_, Some(gpu)) => {
                let staging = match &mut self.to_device {
                    Some(staging) => staging,
                    none => none.insert(StagingBuffers::take(gpu)?),
                };
                let (offset, buffer) = staging.stage(len)?;
                fill(buffer)?;
                for TargetedCopy { copy, target } in copies {
                    // SAFETY: the target is device memory, and is held until the buffers have finished.
                    unsafe {
                        staging.queue(copy.clone().shifted(offset), self.targets.hold(target))
                    };
                }
            }
            ([TargetedCopy { copy, target }], _)
                if copy.is_plain() && copy.source_span() == len =>
            {
                let start = ptr::with_exposed_provenance_mut(target.range.aim(copy.clone()).to);
                // SAFETY: `aim` checked that the bytes are within the target, and only this copy writes them.
                fill(unsafe { slice::from_raw_parts_mut(start, len) })?;
            }
            _ => {
                if self.used + len > CAPACITY {
                    self.flush();
                }
                let offset = self.used;
                // The odd step keeps neighbouring chunks, which a transpose reads together, out of one cache set.
                self.used = (offset + len).next_multiple_of(64) | 64;
                self.buffer.resize(self.buffer.len().max(offset + len), 0);
                fill(&mut self.buffer[offset..][..len])?;
                for TargetedCopy { copy, target } in copies {
                    self.waiting.push(copy.clone().shifted(offset), self.targets.hold(target));
                }
                // Only slivers gain from waiting for their neighbours. The rest are placed while they are in cache.
                if !copies.iter().any(|one| writes_slivers(&one.copy)) {
                    self.flush();
                }
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.flush();
        self.to_device.take().map_or(Ok(()), StagingBuffers::finish)
    }

    fn flush(&mut self) {
        // SAFETY: the list checked each copy against its target, which is host memory and is held.
        self.waiting.drain().for_each(|copy| unsafe { matgpu_core::place(&copy, &self.buffer) });
        self.used = 0;
    }
}

/// It makes the borrows of its targets last until its copies have ended.
impl Drop for Stage<'_> {
    fn drop(&mut self) {}
}

/// Whether it writes runs of less than a few cache lines, far apart.
fn writes_slivers(copy: &StridedCopy) -> bool {
    let mut run = copy.conversion.to.size();
    for axis in copy.axes() {
        if axis.to_stride.unsigned_abs() > run + 64 {
            return run < 256;
        }
        run = axis.to_stride.unsigned_abs() * axis.count;
    }
    false
}
