//! Allocates the arrays of one load, packing the small ones into slabs.

use std::sync::{Arc, Mutex, PoisonError};

use matgpu_core::{Layout, Result};

use super::{Block, Space};
use crate::RawArray;

/// Hands out arrays in one [`Space`]. A slab lives until its last array is dropped.
pub struct Arena {
    space: Space,
    threads: usize,
    /// One for arrays without padding, and a cleared one for arrays with it.
    slabs: Mutex<[Slab; 2]>,
}

#[derive(Default)]
struct Slab {
    block: Option<Arc<Block>>,
    used: usize,
}

impl Arena {
    const FIRST_SLAB: usize = 16 << 10;

    /// `threads` may help to fault large host arrays in.
    pub fn new(space: Space, threads: usize) -> Self {
        Self { space, threads, slabs: Mutex::default() }
    }

    /// Where it allocates.
    pub fn space(&self) -> Space {
        self.space
    }

    /// An array whose padding is zero, and whose elements are yet to be written.
    pub fn allocate(&self, layout: Layout) -> Result<RawArray> {
        let len = layout.size_bytes();
        let cleared = len > layout.data_bytes();
        if len > self.largest_slab() / 8 {
            return self.allocate_alone(layout);
        }
        let slab =
            &mut self.slabs.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(cleared)];
        let block = match &slab.block {
            Some(block) if slab.used + len.max(1) <= block.len() => block.clone(),
            previous => {
                let grown = previous.as_ref().map_or(Self::FIRST_SLAB, |block| block.len() * 4);
                let size = grown.max(len.next_power_of_two()).min(self.largest_slab());
                let block = self.block(size, cleared).or_else(|_| self.block(len, cleared))?;
                *slab = Slab { block: Some(block.clone()), used: 0 };
                block
            }
        };
        let offset = slab.used;
        slab.used += len.next_multiple_of(self.space.alignment());
        Ok(RawArray::new(block, offset, layout))
    }

    /// As [`allocate`](Self::allocate), in memory of its own.
    pub fn allocate_alone(&self, layout: Layout) -> Result<RawArray> {
        let block = self.block(layout.size_bytes(), layout.size_bytes() > layout.data_bytes())?;
        Ok(RawArray::new(block, 0, layout))
    }

    /// An array of zeros, in memory of its own.
    pub(crate) fn allocate_zeros(&self, layout: Layout) -> Result<RawArray> {
        Ok(RawArray::new(self.block(layout.size_bytes(), true)?, 0, layout))
    }

    /// CUDA's allocations are slow, so its slabs are large. Locked memory is scarce, so those are small.
    fn largest_slab(&self) -> usize {
        match self.space {
            Space::Device(_) | Space::Pinned(..) => 16 << 20,
            Space::Pageable => 4 << 20,
            Space::Mlock => 256 << 10,
        }
    }

    fn block(&self, len: usize, cleared: bool) -> Result<Arc<Block>> {
        let mut block = Block::new(self.space, len, self.threads)?;
        if cleared {
            block.clear()?;
        }
        Ok(Arc::new(block))
    }
}
