//! An array in host memory, page-locked or not.

use std::{ptr, slice};

use matgpu_core::{
    AddressRange, Arrangement, Element, ElementType, Error, Layout, Order, Result, Scalar,
    StridedCopy, threads,
};

use super::{Inflater, RawArray, check_item_type, tight_in};
use crate::{Arena, Memory, Space};

/// An N-dimensional array in host memory. [`memory`](Self::memory) says how it is locked.
#[derive(Debug)]
pub struct HostArray(pub(super) RawArray);

impl HostArray {
    /// An array of zeros. `space` must not be a device.
    pub fn zeros(
        space: Space,
        element: ElementType,
        shape: &[usize],
        arrangement: Arrangement,
    ) -> Result<Self> {
        let layout = Layout::new(element, shape, arrangement, space.pitch_rules())?;
        host_arena(space)?.allocate_zeros(layout).map(Self)
    }

    /// A copy of `elements`, which are in column-major order.
    pub fn from_slice<T: Element>(space: Space, shape: &[usize], elements: &[T]) -> Result<Self> {
        let layout = Layout::tight(T::TYPE, shape)?;
        if layout.len() != elements.len() {
            return Err(Error::invalid(format!(
                "the shape {shape:?} needs {} elements, not {}",
                layout.len(),
                elements.len()
            )));
        }
        let mut array = Self::unfilled(space, layout)?;
        array.as_bytes_mut().copy_from_slice(bytemuck::cast_slice(elements));
        Ok(array)
    }

    pub(super) fn unfilled(space: Space, layout: Layout) -> Result<Self> {
        host_arena(space)?.allocate_alone(layout).map(Self)
    }

    /// Takes over an array in host memory.
    ///
    /// # Safety
    ///
    /// Every write through its target must have finished.
    pub unsafe fn from_filled(raw: RawArray) -> Self {
        assert_ne!(raw.memory(), Memory::Gpu);
        Self(raw)
    }

    /// Its type, shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.layout().element()
    }

    /// How it is locked.
    pub fn memory(&self) -> Memory {
        self.0.memory()
    }

    /// Where to allocate an array that is locked as this one is.
    pub fn space(&self) -> Space {
        match self.0.block.gpu() {
            Some(gpu) => Space::Pinned(gpu, crate::Pin::Auto),
            None if self.memory() == Memory::Mlock => Space::Mlock,
            None => Space::Pageable,
        }
    }

    /// Who inflated it, if it was compressed.
    pub fn inflater(&self) -> Option<Inflater> {
        self.0.inflater
    }

    /// The address of its first element, for foreign code. Writing through it is sound while no
    /// slice of the array is borrowed.
    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0.address)
    }

    /// All its memory, padding included.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the range is initialised host memory that no other array shares.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.layout().size_bytes()) }
    }

    /// All its memory, padding included.
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and an `Upload` owns the array for as long as the bus reads it.
        unsafe { slice::from_raw_parts_mut(self.as_ptr(), self.layout().size_bytes()) }
    }

    /// All its memory as elements, padding included. It fails if `T` is not their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        check_item_type::<T>(self.layout())?;
        bytemuck::checked::try_cast_slice(self.as_bytes()).map_err(not_logical)
    }

    /// All its memory as elements, padding included. It fails if `T` is not their type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        check_item_type::<T>(self.layout())?;
        bytemuck::checked::try_cast_slice_mut(self.as_bytes_mut()).map_err(not_logical)
    }

    /// A copy in another space, layout or type.
    pub fn rearranged(
        &self,
        space: Space,
        arrangement: Arrangement,
        cast: Option<Scalar>,
    ) -> Result<Self> {
        let element = self.element().cast(cast)?;
        let result = Self::unfilled(
            space,
            Layout::new(element, self.shape(), arrangement, space.pitch_rules())?,
        )?;
        // SAFETY: the target is the new array.
        unsafe { self.copy_to(result.0.target(), result.layout()) }.map(|()| result)
    }

    /// A column-major copy of a box within it, in pageable memory. Ranges are 0-based.
    pub fn copy_of_box(&self, ranges: &[std::ops::Range<usize>]) -> Result<Self> {
        let (offset, layout) = self.layout().sub_box(ranges)?;
        let result =
            Self::unfilled(Space::Pageable, Layout::tight(self.element(), layout.shape())?)?;
        if let Some(copy) = StridedCopy::between(&layout, result.layout())? {
            // SAFETY: `aim` checked the copy against the new array, and the box lies within this one.
            unsafe { matgpu_core::place(&result.0.target().aim(copy), &self.as_bytes()[offset..]) };
        }
        Ok(result)
    }

    /// Copies it without gaps into the front of your own buffer.
    pub fn copy_into(&self, buffer: &mut [u8], order: Order) -> Result<()> {
        let (target, tight) = tight_in(buffer, self.layout(), order)?;
        // SAFETY: the target is `buffer`.
        unsafe { self.copy_to(target, &tight) }
    }

    /// # Safety
    ///
    /// `target` must be host memory that nothing else uses meanwhile.
    unsafe fn copy_to(&self, target: AddressRange, layout: &Layout) -> Result<()> {
        const SHARE: usize = 1 << 20;
        let mut shares = Vec::new();
        if let Some(copy) = StridedCopy::between(self.layout(), layout)? {
            target.aim(copy).for_each_share(SHARE, &mut |share| shares.push(share));
        }
        threads::for_each(threads::available(), shares.len(), |index| {
            // SAFETY: `aim` checked the copy against the target, and shares write different elements.
            unsafe { matgpu_core::place(&shares[index], self.as_bytes()) };
            Ok(())
        })
    }
}

fn host_arena(space: Space) -> Result<Arena> {
    match space {
        Space::Device(_) => Err(Error::invalid("a host array cannot be in device memory")),
        _ => Ok(Arena::new(space, threads::available())),
    }
}

fn not_logical(_: bytemuck::checked::CheckedCastError) -> Error {
    Error::invalid("a byte of the logical array was set to neither 0 nor 1")
}
