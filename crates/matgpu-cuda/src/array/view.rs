//! A borrowed array with any strides, in host or device memory, to be read.

use std::marker::PhantomData;
use std::ops::Range;
use std::{ptr, slice};

use matgpu_core::{
    AddressRange, Axis, ByteOrder, Conversion, Dims, Element, ElementType, Error, Layout, Result,
    Scalar, ShapeText, StridedCopy, element_count,
};
use smallvec::SmallVec;

use super::{DeviceArray, HostArray};
use crate::{Download, Gpu};

/// Elements that someone else owns. Unlike an array, it may have fewer than two dimensions, and
/// strides that are negative or make elements overlap.
#[derive(Clone, Debug)]
pub struct ArrayView<'a> {
    /// That of the first element. All that the strides reach from it is readable for `'a`.
    address: usize,
    element: ElementType,
    shape: Dims,
    strides: SmallVec<isize, 4>,
    imaginary_offset: usize,
    order: ByteOrder,
    gpu: Option<Gpu>,
    owner: Option<&'a DeviceArray>,
}

impl<'a> ArrayView<'a> {
    /// A column-major array of this shape over `elements`.
    pub fn from_slice<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(bytemuck::cast_slice(elements), T::TYPE, shape)
    }

    /// A column-major array of this type and shape over `bytes`.
    pub fn from_bytes(bytes: &'a [u8], element: ElementType, shape: &[usize]) -> Result<Self> {
        let needed = element_count(shape).and_then(|count| count.checked_mul(element.size()));
        if needed != Some(bytes.len()) {
            let (shape, count) = (ShapeText(shape), bytes.len() / element.size());
            return Err(Error::invalid(format!("{count} elements do not make a {shape} array")));
        }
        // SAFETY: the bytes are borrowed, and they are exactly the array.
        unsafe {
            Self::from_raw_parts(bytes.as_ptr().expose_provenance(), element, shape, None, None)
        }
    }

    /// The array whose first element is at `address`: in the memory of `gpu`, or else on the host.
    /// `strides` are in bytes, and without them it is column-major. Complex parts are interleaved.
    ///
    /// # Safety
    ///
    /// All elements must lie in one allocation, which stays readable and unchanged for `'a`.
    pub unsafe fn from_raw_parts(
        address: usize,
        element: ElementType,
        shape: &[usize],
        strides: Option<&[isize]>,
        gpu: Option<Gpu>,
    ) -> Result<Self> {
        let tight = Layout::tight(element, &[shape, &[1, 1]].concat())?;
        let strides = match strides {
            Some(strides) if strides.len() == shape.len() => strides.into(),
            Some(_) => return Err(Error::invalid("an array needs a stride for each dimension")),
            None => tight.strides()[..shape.len()].iter().map(|&stride| stride as isize).collect(),
        };
        let (imaginary_offset, order) = (element.scalar.size(), ByteOrder::NATIVE);
        let shape = shape.into();
        Ok(Self { address, element, shape, strides, imaginary_offset, order, gpu, owner: None })
    }

    fn over(address: usize, layout: &Layout, owner: Option<&'a DeviceArray>) -> Self {
        Self {
            address,
            element: layout.element(),
            shape: layout.shape().into(),
            strides: layout.strides().iter().map(|&stride| stride as isize).collect(),
            imaginary_offset: layout.imaginary_offset(),
            order: ByteOrder::NATIVE,
            gpu: owner.map(DeviceArray::gpu),
            owner,
        }
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// For each dimension, the bytes from one index to the next.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The device in whose memory it is.
    pub fn gpu(&self) -> Option<Gpu> {
        self.gpu
    }

    /// Blocks until all that matgpu has queued on it is done. It gives the device if other code may
    /// have work on it there too.
    pub fn synchronize(&self) -> Result<Option<Gpu>> {
        self.owner.map(DeviceArray::synchronize).transpose()?;
        Ok(self.gpu.filter(|_| self.owner.is_none_or(DeviceArray::is_lent)))
    }

    /// The same memory, read with the bytes of each number reversed.
    #[must_use]
    pub fn byte_swapped(self) -> Self {
        let order = if self.order == ByteOrder::Big { ByteOrder::Little } else { ByteOrder::Big };
        Self { order, ..self }
    }

    /// The real parts.
    #[must_use]
    pub fn real(self) -> Self {
        Self { element: self.element.scalar.into(), ..self }
    }

    /// The imaginary parts. It panics if there are none.
    #[must_use]
    pub fn imaginary(self) -> Self {
        assert!(self.element.complex);
        Self { address: self.address + self.imaginary_offset, ..self }.real()
    }

    /// The same elements under a shape that differs only by dimensions of 1, if it does.
    pub fn with_singletons_of(self, shape: &[usize]) -> Option<Self> {
        if *self.shape == *shape {
            return Some(self);
        }
        let mut long = self.shape.iter().zip(&self.strides).filter(|&(&extent, _)| extent != 1);
        let stride = |&extent: &usize| match extent {
            1 => Some(0),
            _ => long.next().filter(|&(&own, _)| own == extent).map(|(_, &stride)| stride),
        };
        let strides = shape.iter().map(stride).collect::<Option<_>>()?;
        long.next().is_none().then_some(Self { shape: shape.into(), strides, ..self })
    }

    /// A box within it. It panics unless there is a range within each dimension.
    #[must_use]
    pub fn sub_box(&self, ranges: &[Range<usize>]) -> Self {
        assert_eq!(ranges.len(), self.shape.len());
        let mut part = self.clone();
        for (axis, range) in ranges.iter().enumerate() {
            assert!(range.start <= range.end && range.end <= self.shape[axis]);
            part.address =
                part.address.wrapping_add_signed(range.start as isize * self.strides[axis]);
            part.shape[axis] = range.len();
        }
        part
    }

    /// How its elements become `scalar`s in the corner of a column-major array of zeros whose shape
    /// is `padded`. There is nothing to do if it is empty. It panics unless it fits in that shape.
    pub fn gather(&self, scalar: Scalar, padded: &[usize]) -> Option<Gather<'a>> {
        assert!(
            padded.len() == self.shape.len() && padded.iter().zip(&self.shape).all(|(a, b)| a >= b)
        );
        if self.shape.contains(&0) {
            return None;
        }
        let parts = 1 + usize::from(self.element.complex);
        let extents = self.shape.iter().zip(&self.strides).zip(padded);
        let extents = extents.map(|((&count, &stride), &room)| (count, stride, room));
        let (mut from, mut to, mut len) = (self.address, 0, scalar.size());
        let mut axes = SmallVec::<Axis, 5>::new();
        for (count, stride, room) in
            [(parts, self.imaginary_offset as isize, parts)].into_iter().chain(extents)
        {
            let mut axis =
                Axis { count, from_stride: stride.unsigned_abs(), to_stride: len as isize };
            // A copy reads upwards, so it is the destination that runs backwards.
            if stride < 0 {
                from -= (count - 1) * axis.from_stride;
                to += (count - 1) * len;
                axis.to_stride = -axis.to_stride;
            }
            axes.push(axis);
            len = len.checked_mul(room).expect("the padded array is addressable");
        }
        let own = self.element.scalar;
        let copy = StridedCopy::new(from, to, Conversion::new(own, self.order, own, scalar), axes)?;
        Some(Gather { copy, len, gpu: self.gpu, source: PhantomData })
    }

    /// Its elements in column-major order, cast to the scalar of `T`. It does not wait for work
    /// that is queued on them.
    pub fn to_vec<T: Element + bytemuck::Pod>(&self) -> Result<Vec<T>> {
        if T::TYPE.complex != self.element.complex {
            return Err(Error::invalid(format!(
                "the array holds {}, not {}",
                self.element,
                T::TYPE
            )));
        }
        let Some(gather) = self.gather(T::TYPE.scalar, &self.shape) else { return Ok(Vec::new()) };
        let mut elements = vec![T::zeroed(); gather.len() / size_of::<T>()];
        gather.run(bytemuck::cast_slice_mut(&mut elements)).map(|()| elements)
    }
}

impl<'a> From<&'a HostArray> for ArrayView<'a> {
    fn from(array: &'a HostArray) -> Self {
        Self::over(array.0.address, array.layout(), None)
    }
}

impl<'a> From<&'a DeviceArray> for ArrayView<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        Self::over(array.0.address, array.layout(), Some(array))
    }
}

/// A copy out of an [`ArrayView`] that is yet to be run.
#[derive(Clone, Debug)]
pub struct Gather<'a> {
    /// From an address to an offset.
    pub(crate) copy: StridedCopy,
    len: usize,
    gpu: Option<Gpu>,
    source: PhantomData<&'a [u8]>,
}

#[expect(clippy::len_without_is_empty, reason = "it never is")]
impl<'a> Gather<'a> {
    /// The bytes of its result.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The device that holds its source.
    pub fn gpu(&self) -> Option<Gpu> {
        self.gpu
    }

    /// The result itself, if that is how the source lies in host memory.
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        (self.gpu.is_none() && self.is_plain()).then(|| self.host_source())
    }

    /// Fills `result`, which must have [`len`](Self::len) bytes.
    pub fn run(&self, result: &mut [u8]) -> Result<()> {
        assert_eq!(result.len(), self.len);
        if let Some(gpu) = self.gpu {
            return Download::new(gpu)?.fetch(&mut [(self, result)]);
        }
        if self.has_padding() {
            result.fill(0);
        }
        let target =
            AddressRange { address: result.as_mut_ptr().expose_provenance(), len: self.len };
        // SAFETY: `aim` checks that the copy stays within `result`, which is borrowed exclusively.
        unsafe {
            matgpu_core::place(&target.aim(self.copy.clone().moved_to(0)), self.host_source())
        };
        Ok(())
    }

    pub(crate) fn has_padding(&self) -> bool {
        self.copy.count() * self.copy.conversion.to.size() < self.len
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.copy.is_plain() && !self.has_padding()
    }

    fn host_source(&self) -> &'a [u8] {
        assert!(self.gpu.is_none());
        let start = ptr::with_exposed_provenance(self.copy.from);
        // SAFETY: the span runs from the lowest to the highest element of a view of host memory.
        unsafe { slice::from_raw_parts(start, self.copy.source_span()) }
    }
}
