//! One thread's buffers between stored bytes and their places, on the host or on the way to a device.

use std::{ptr, slice};

use matgpu_core::{CopyList, Result, StridedCopy};
use matgpu_cuda::{Space, StagingBuffers};
use matgpu_format::Source;

use super::route::Routed;

/// The most that is staged at once.
pub(super) const CAPACITY: usize = StagingBuffers::CAPACITY;
/// Reading through a gap of this size costs about as much as another read.
pub(super) const WIDEST_GAP: usize = 4 << 10;

/// Copies are only certain to have run once it is finished. Dropping it abandons those that wait.
#[derive(Default)]
pub(super) struct Stage {
    lane: Option<StagingBuffers>,
    buffer: Vec<u8>,
    used: usize,
    batch: CopyList,
}

// Every unsafe method requires that each target is memory of its space, aligned if that is a
// device, which stays allocated until the stage is finished or dropped; and that no other thread
// touches the elements which the copies write.
impl Stage {
    /// Runs a copy whose source is an offset in `source`, reading only what it needs.
    pub(super) unsafe fn copy_from(&mut self, source: &dyn Source, routed: Routed) -> Result<()> {
        let Routed { copy, target, space } = routed;
        copy.for_each_read(CAPACITY, WIDEST_GAP, &mut |copy| {
            let offset = copy.from as u64;
            // SAFETY: the caller vouches for the target.
            unsafe {
                self.copy_part(Routed { copy, target, space }, |buffer| {
                    source.read_at(offset, buffer)
                })
            }
        })
    }

    /// Runs a copy of at most [`CAPACITY`] source bytes, all of which `fill` writes.
    pub(super) unsafe fn copy_part(
        &mut self,
        mut routed: Routed,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let len = routed.copy.source_span();
        routed.copy.from = 0;
        // SAFETY: the caller vouches for the target.
        unsafe { self.copy_all(len, slice::from_ref(&routed), fill) }
    }

    /// Runs copies, all to one space, whose sources are within the `len` bytes that `fill` writes.
    pub(super) unsafe fn copy_all(
        &mut self,
        len: usize,
        copies: &[Routed],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        match copies {
            [Routed { space: Space::Device(gpu), .. }, ..] => {
                let lane = match &mut self.lane {
                    Some(lane) => lane,
                    none => none.insert(StagingBuffers::take(*gpu)?),
                };
                let (offset, buffer) = lane.stage(len)?;
                fill(buffer)?;
                // SAFETY: the caller vouches for the targets.
                copies.iter().for_each(|routed| unsafe {
                    lane.queue(routed.copy.clone().shifted(offset), routed.target)
                });
            }
            [Routed { copy, target, .. }] if copy.is_plain() && copy.source_span() == len => {
                let address = target.aim(copy.clone()).to;
                // SAFETY: `aim` checked that the bytes are within the target, and they are this thread's.
                fill(unsafe {
                    slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len)
                })?;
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
                copies.iter().for_each(|routed| {
                    self.batch.push(routed.copy.clone().shifted(offset), routed.target)
                });
                // Only slivers gain from waiting for their neighbours. The rest are placed while they are in cache.
                if !copies.iter().any(|routed| writes_slivers(&routed.copy)) {
                    self.flush();
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.flush();
        self.lane.map_or(Ok(()), StagingBuffers::finish)
    }

    fn flush(&mut self) {
        // SAFETY: whoever queued each copy vouched for its target.
        self.batch.drain().for_each(|copy| unsafe { matgpu_core::place(&copy, &self.buffer) });
        self.used = 0;
    }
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
