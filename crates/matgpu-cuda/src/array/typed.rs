//! A device array whose element type is known when compiling.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use cudarc::driver::{LaunchArgs, PushKernelArg};
use matgpu_core::{Arrangement, Element, Error, Order, Packing, Result};

use super::{DeviceArray, check_item_type};
use crate::Gpu;

/// An N-dimensional device array of `T`, pitched unless it is made otherwise.
///
/// It has all the methods of [`DeviceArray`]. As an argument of a cudarc launch it is a `T*`.
#[derive(Debug)]
pub struct PitchedArray<T> {
    array: DeviceArray,
    element: PhantomData<T>,
}

impl<T: Element> PitchedArray<T> {
    /// A pitched, column-major array whose elements are not set.
    pub fn new(gpu: Gpu, shape: &[usize]) -> Result<Self> {
        Self::arranged(gpu, shape, Packing::Pitched.into())
    }

    /// An array in any layout whose elements are not set.
    pub fn arranged(gpu: Gpu, shape: &[usize], arrangement: Arrangement) -> Result<Self> {
        DeviceArray::new(gpu, T::TYPE, shape, arrangement)?.try_into()
    }

    /// An array with the type, shape and strides of `other`, whose elements are not set.
    pub fn like(other: &Self) -> Result<Self> {
        DeviceArray::with_layout(other.gpu(), other.layout().clone())?.try_into()
    }

    /// The device pointer, which must not be read on the host.
    pub fn as_device_ptr(&self) -> *mut T {
        std::ptr::without_provenance_mut(self.address() as usize)
    }

    /// For each dimension, the elements from one index to the next.
    pub fn strides(&self) -> Vec<usize> {
        self.layout().strides().iter().map(|bytes| bytes / size_of::<T>()).collect()
    }

    /// The pitch in elements, as cuBLAS wants it.
    pub fn leading_dimension(&self) -> usize {
        self.layout().leading_dimension()
    }

    /// The elements in column-major order, without padding.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        Ok(self.download_as(crate::Space::Pageable, Order::Column)?.as_slice()?.to_vec())
    }
}

impl<T: Element> TryFrom<DeviceArray> for PitchedArray<T> {
    type Error = Error;

    fn try_from(array: DeviceArray) -> Result<Self> {
        check_item_type::<T>(array.layout()).map(|()| Self { array, element: PhantomData })
    }
}

impl<T> From<PitchedArray<T>> for DeviceArray {
    fn from(typed: PitchedArray<T>) -> Self {
        typed.array
    }
}

impl<T> Deref for PitchedArray<T> {
    type Target = DeviceArray;

    fn deref(&self) -> &DeviceArray {
        &self.array
    }
}

impl<T> DerefMut for PitchedArray<T> {
    fn deref_mut(&mut self) -> &mut DeviceArray {
        &mut self.array
    }
}

// SAFETY: it pushes the same argument as the array inside.
unsafe impl<'a, T> PushKernelArg<&'a PitchedArray<T>> for LaunchArgs<'a> {
    fn arg(&mut self, typed: &'a PitchedArray<T>) -> &mut Self {
        self.arg(&typed.array)
    }
}

// SAFETY: as above.
unsafe impl<'a, T> PushKernelArg<&'a mut PitchedArray<T>> for LaunchArgs<'a> {
    fn arg(&mut self, typed: &'a mut PitchedArray<T>) -> &mut Self {
        self.arg(&typed.array)
    }
}
