//! Allocates the arrays of one thread of a load, packing the small ones into slabs.

use std::sync::Arc;

use matgpu_core::{Arrangement, ElementType, Layout, Result};

use super::{Block, Space};
use crate::RawArray;

/// Hands out arrays in one [`Space`].
///
/// A slab lives until its last array is dropped. So that a small array which is kept holds little
/// else, only arrays of like size share one, and slabs grow only as more such arrays come.
pub struct Arena {
    space: Space,
    threads: usize,
    slabs: Vec<Slab>,
    /// Recent layouts, by a hash of their type and shape.
    layouts: [Option<Arc<Layout>>; 64],
}

struct Slab {
    size_class: u32,
    /// Arrays with padding need cleared memory.
    is_cleared: bool,
    block: Arc<Block>,
    used: usize,
}

impl Arena {
    /// Arrays up to this size, scalars above all, are one class.
    const TINY: usize = 512;

    /// `threads` may help to fault large host arrays in.
    pub fn new(space: Space, threads: usize) -> Self {
        Self { space, threads, slabs: Vec::new(), layouts: [const { None }; _] }
    }

    /// Where it allocates.
    pub fn space(&self) -> Space {
        self.space
    }

    /// A layout for its space, which many arrays may share.
    pub fn layout(
        &mut self,
        element: ElementType,
        shape: &[usize],
        arrangement: Arrangement,
    ) -> Result<Arc<Layout>> {
        let mix = |hash: usize, &extent: &usize| hash.wrapping_mul(7).wrapping_add(extent);
        let hash = shape.iter().fold(element.scalar as usize, mix);
        let slot = &mut self.layouts[hash % 64];
        let fits = |known: &&Arc<Layout>| {
            (known.element(), known.arrangement()) == (element, arrangement)
                && known.shape().iter().eq(shape)
        };
        if let Some(known) = slot.as_ref().filter(fits) {
            return Ok(known.clone());
        }
        let layout = Layout::new(element, shape, arrangement, self.space.pitch_rules())?;
        Ok(slot.insert(layout.into()).clone())
    }

    /// An array whose padding is zero, and whose elements are yet to be written.
    pub fn allocate(&mut self, layout: impl Into<Arc<Layout>>) -> Result<RawArray> {
        let layout = layout.into();
        let len = layout.size_bytes().max(1).next_multiple_of(self.space.alignment());
        let [tiny_slab, largest_slab] = self.slab_limits();
        if len > largest_slab / 8 {
            return self.allocate_alone(Arc::unwrap_or_clone(layout));
        }
        let size_class = if len <= Self::TINY { 0 } else { len.ilog2() / 3 };
        let is_cleared = layout.size_bytes() > layout.data_bytes();
        let open = self
            .slabs
            .iter()
            .position(|slab| (slab.size_class, slab.is_cleared) == (size_class, is_cleared));
        let slab = match open {
            Some(open) if self.slabs[open].used + len <= self.slabs[open].block.len() => {
                &mut self.slabs[open]
            }
            _ => {
                let full = open.map_or(0, |open| self.slabs.swap_remove(open).block.len());
                let limit = if size_class == 0 { tiny_slab } else { largest_slab };
                let size = (4 * full)
                    .max(if size_class == 0 { Self::TINY } else { 0 })
                    .min(limit)
                    .max(len);
                let block =
                    self.block(size, is_cleared).or_else(|_| self.block(len, is_cleared))?;
                self.slabs.push_mut(Slab { size_class, is_cleared, block, used: 0 })
            }
        };
        slab.used += len;
        Ok(RawArray::new(slab.block.clone(), slab.used - len, layout))
    }

    /// As [`allocate`](Self::allocate), in memory of its own.
    pub fn allocate_alone(&self, layout: Layout) -> Result<RawArray> {
        let block = self.block(layout.size_bytes(), layout.size_bytes() > layout.data_bytes())?;
        Ok(RawArray::new(block, 0, layout))
    }

    /// An array of zeros, in memory of its own.
    pub fn allocate_zeros(&self, layout: Layout) -> Result<RawArray> {
        Ok(RawArray::new(self.block(layout.size_bytes(), true)?, 0, layout))
    }

    /// The largest slab for tiny arrays, and for any. Locked memory is scarce, so its slabs are small.
    fn slab_limits(&self) -> [usize; 2] {
        match self.space {
            Space::Device(_) => [64 << 10, 16 << 20],
            Space::Pinned(..) => [4 << 10, 16 << 20],
            Space::Pageable => [4 << 10, 4 << 20],
            Space::Mlock => [4 << 10, 256 << 10],
        }
    }

    fn block(&self, len: usize, cleared: bool) -> Result<Arc<Block>> {
        Block::new(self.space, len, cleared, self.threads).map(Arc::new)
    }
}
