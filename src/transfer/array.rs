//! What host and device arrays have in common.

use std::ops::Range;

use matgpu_core::{Arrangement, Layout, Result, Scalar};
use matgpu_cuda::{DeviceArray, HostArray, RawArray, Space, UploadOptions};

/// The arrays that a load can give: [`HostArray`] and [`DeviceArray`].
pub trait Array: sealed::Sealed + Send + Sync + Sized {
    /// Its type, shape and strides.
    fn layout(&self) -> &Layout;
}

pub(super) mod sealed {
    use super::{HostArray, Range, RawArray, Result, Scalar, Space};

    pub trait Sealed {
        const IS_ON_DEVICE: bool;

        /// # Safety
        ///
        /// Every write to it must have finished.
        unsafe fn from_filled(raw: RawArray) -> Self;

        /// Shows all its bytes on the host, in aligned parts.
        fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

        /// A copy of a box within it, after all the work that is queued on it.
        fn box_on_host(&self, ranges: &[Range<usize>]) -> Result<HostArray>;

        /// A vector as one of this type in `space`.
        fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self>
        where
            Self: Sized;

        /// A vector in another type.
        fn cast(self, space: Space, scalar: Scalar) -> Result<Self>
        where
            Self: Sized;
    }
}

impl Array for HostArray {
    fn layout(&self) -> &Layout {
        self.layout()
    }
}

impl sealed::Sealed for HostArray {
    const IS_ON_DEVICE: bool = false;

    unsafe fn from_filled(raw: RawArray) -> Self {
        // SAFETY: the caller vouches that it is filled.
        unsafe { Self::from_filled(raw) }
    }

    fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        look(self.as_bytes())
    }

    fn box_on_host(&self, ranges: &[Range<usize>]) -> Result<HostArray> {
        self.copy_of_box(ranges)
    }

    fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self> {
        vector.rearranged(space, Arrangement::default(), cast)
    }

    fn cast(self, space: Space, scalar: Scalar) -> Result<Self> {
        Self::from_host(self, space, Some(scalar))
    }
}

impl Array for DeviceArray {
    fn layout(&self) -> &Layout {
        self.layout()
    }
}

impl sealed::Sealed for DeviceArray {
    const IS_ON_DEVICE: bool = true;

    unsafe fn from_filled(raw: RawArray) -> Self {
        Self::from_filled(raw)
    }

    fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.inspect(look)
    }

    fn box_on_host(&self, ranges: &[Range<usize>]) -> Result<HostArray> {
        self.sub_box(ranges)?.download()
    }

    fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self> {
        let Space::Device(gpu) = space else { unreachable!("device arrays are on a device") };
        let options = UploadOptions { arrangement: Arrangement::default(), cast };
        Ok(vector.upload(options, gpu.stream()?)?.wait()?.0)
    }

    fn cast(self, _space: Space, scalar: Scalar) -> Result<Self> {
        let cast = self.rearranged(Arrangement::default(), Some(scalar), self.gpu().stream()?)?;
        cast.synchronize().map(|()| cast)
    }
}
