//! CUDA arrays: device memory in the texture unit's own opaque layout.

use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUmemorytype};
use matgpu_core::{
    Dims, ElementType, Error, Layout, Order, Packing, Result, ShapeText, StridedCopy,
};

use super::check_limit;
use super::format::{Channels, TexelFormat};
use crate::driver::{api, out};
use crate::memory::{Retired, retire, with_room};
use crate::{DeviceArray, Event, Gpu, Stream};

/// How kernels index a [`CudaArray`]. The last coordinate runs through all remaining dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimensions {
    /// `tex1D(t, i)` is `A(i+1)`.
    One,
    /// `tex2D(t, i, j)` is `A(i+1, j+1)`.
    Two,
    /// `tex3D(t, i, j, k)` is `A(i+1, j+1, k+1)`.
    Three,
    /// `tex1DLayered(t, i, j)` is `A(i+1, j+1)`.
    OneLayered,
    /// `tex2DLayered(t, i, j, k)` is `A(i+1, j+1, k+1)`.
    TwoLayered,
}

impl Dimensions {
    /// `Two` for a matrix and `Three` for anything more.
    pub fn of(shape: &[usize]) -> Self {
        if shape.len() <= 2 { Self::Two } else { Self::Three }
    }

    /// The width, height and depth as the driver wants them, each with its limit for textures and
    /// for surfaces. Unused ones are 0.
    fn extents(self, shape: &[usize]) -> [(usize, Option<[sys::CUdevice_attribute; 2]>); 3] {
        let from = |axis: usize| shape[axis..].iter().product::<usize>();
        let side = |size, texture, surface| (size, Some([texture, surface]));
        let unused = (0, None);
        #[rustfmt::skip]
        let extents = match self {
            Self::One => [
                side(from(0), CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH),
                unused,
                unused,
            ],
            Self::Two => [
                side(shape[0], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH),
                side(from(1), CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT),
                unused,
            ],
            Self::Three => [
                side(shape[0], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH),
                side(shape[1], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_HEIGHT),
                side(from(2), CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH),
            ],
            Self::OneLayered => [
                side(shape[0], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_WIDTH),
                unused,
                side(from(1), CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_LAYERS),
            ],
            Self::TwoLayered => [
                side(shape[0], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_WIDTH),
                side(shape[1], CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_HEIGHT),
                side(from(2), CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS, CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_LAYERS),
            ],
        };
        extents
    }

    /// Fails, naming the limit, if the device has no such object of this shape.
    pub(super) fn check_limits(self, gpu: Gpu, shape: &[usize], object: Object) -> Result<()> {
        for (side, (size, limits)) in ["width", "height", "depth"].iter().zip(self.extents(shape)) {
            if let Some(limits) = limits {
                let what = format!("the {object:?}'s {side}").to_lowercase();
                check_limit(gpu, &what, size, limits[object as usize])?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Object {
    Texture,
    Surface,
}

/// A `cudaArray_t`. Clones share the memory, which lives as long as any texture or surface over it.
#[derive(Clone, Debug)]
pub struct CudaArray(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    gpu: Gpu,
    handle: usize,
    element: ElementType,
    channels: Channels,
    shape: Dims,
    dimensions: Dimensions,
    /// Width, height and depth, each at least 1.
    extent: [usize; 3],
    last_use: Mutex<Option<Event>>,
}

impl CudaArray {
    /// An array whose elements are not set.
    pub fn new(
        gpu: Gpu,
        element: ElementType,
        shape: &[usize],
        dimensions: Dimensions,
        texel: TexelFormat,
    ) -> Result<Self> {
        let channels = Channels::of(element, texel)?;
        if Layout::tight(element, shape)?.is_empty() {
            return Err(Error::unsupported(format!(
                "a texture cannot be empty, and the array is {}",
                ShapeText(shape)
            )));
        }
        let extents = dimensions.extents(shape);
        dimensions.check_limits(gpu, shape, Object::Texture)?;
        // Surfaces have lower limits than textures, and an array past them still serves for reading.
        let writable = dimensions.check_limits(gpu, shape, Object::Surface).is_ok();
        let layered = matches!(dimensions, Dimensions::OneLayered | Dimensions::TwoLayered);
        let description = sys::CUDA_ARRAY3D_DESCRIPTOR {
            Width: extents[0].0,
            Height: extents[1].0,
            Depth: extents[2].0,
            Format: channels.format,
            NumChannels: channels.count,
            Flags: if layered { sys::CUDA_ARRAY3D_LAYERED } else { 0 }
                | if writable { sys::CUDA_ARRAY3D_SURFACE_LDST } else { 0 },
        };
        // SAFETY: the driver reads the description and writes the handle.
        let create = |handle: &mut _| unsafe { api::cuArray3DCreate_v2(handle, &description) };
        let len = Layout::tight(element, shape)?.size_bytes();
        let handle = with_room(gpu, len, || out(create, "allocate a CUDA array"))?;
        let (handle, shape) = (handle.expose_provenance(), Dims::from(shape));
        let extent = extents.map(|(size, _)| size.max(1));
        Ok(Self(Arc::new(Shared {
            gpu,
            handle,
            element,
            channels,
            shape,
            dimensions,
            extent,
            last_use: Mutex::default(),
        })))
    }

    /// Queues a copy of `source` into a new array.
    pub fn from_device(
        source: &DeviceArray,
        dimensions: Dimensions,
        texel: TexelFormat,
        stream: &Stream,
    ) -> Result<Self> {
        let array = Self::new(source.gpu(), source.element(), source.shape(), dimensions, texel)?;
        array.copy_from(source, stream).map(|()| array)
    }

    /// Queues a copy from a device array of the same type and shape, in any layout.
    pub fn copy_from(&self, source: &DeviceArray, stream: &Stream) -> Result<()> {
        let Shared { element, shape, .. } = &*self.0;
        if (source.element(), source.shape()) != (*element, shape) || source.gpu() != self.gpu() {
            let (shape, gpu) = (ShapeText(shape), self.gpu());
            return Err(Error::invalid(format!(
                "{source:?} is not a {shape} {element} array on {gpu:?}"
            )));
        }
        match self.pitch_of(source)? {
            Some(pitch) => self.transfer(source, pitch, true, stream),
            None => {
                self.copy_from(&source.rearranged(Packing::Linear.into(), None, stream)?, stream)
            }
        }
    }

    /// Queues a copy into a new linear, column-major device array.
    pub fn to_device(&self, stream: &Stream) -> Result<DeviceArray> {
        let array =
            DeviceArray::new(self.gpu(), self.0.element, &self.0.shape, Packing::Linear.into())?;
        self.transfer(&array, self.row_bytes(), false, stream).map(|()| array)
    }

    /// The elements in pageable memory, column-major. It first waits for all work on the device.
    pub fn download(&self) -> Result<crate::HostArray> {
        self.gpu().synchronize()?;
        self.to_device(self.gpu().stream()?)?.download_as(crate::Space::Pageable, Order::Column)
    }

    /// Makes later work on `stream` wait for all that matgpu has queued on this array.
    pub fn wait_on(&self, stream: &Stream) -> Result<()> {
        let last_use = self.0.last_use.lock().unwrap_or_else(PoisonError::into_inner);
        last_use.as_ref().map_or(Ok(()), |event| stream.wait(event))
    }

    /// The `CUarray`, which is also a `cudaArray_t`.
    pub fn raw(&self) -> sys::CUarray {
        ptr::with_exposed_provenance_mut(self.0.handle)
    }

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.0.element
    }

    /// How kernels index it.
    pub fn dimensions(&self) -> Dimensions {
        self.0.dimensions
    }

    /// Its device.
    pub fn gpu(&self) -> Gpu {
        self.0.gpu
    }

    pub(super) fn channels(&self) -> Channels {
        self.0.channels
    }

    fn row_bytes(&self) -> usize {
        self.0.extent[0] * self.0.element.size()
    }

    /// The pitch of `array`, if it is our rows one after another.
    fn pitch_of(&self, array: &DeviceArray) -> Result<Option<usize>> {
        let copy =
            StridedCopy::between(array.layout(), &Layout::tight(self.0.element, &self.0.shape)?)?;
        Ok(match copy.as_ref().and_then(StridedCopy::unchanged_runs) {
            Some((_, [])) => Some(self.row_bytes()),
            Some((width, [rows])) if width == self.row_bytes() => Some(rows.from_stride),
            _ => None,
        })
    }

    fn transfer(
        &self,
        linear: &DeviceArray,
        pitch: usize,
        inwards: bool,
        stream: &Stream,
    ) -> Result<()> {
        let [_, height, depth] = self.0.extent;
        let array = (CUmemorytype::CU_MEMORYTYPE_ARRAY, 0, self.raw());
        let memory =
            (CUmemorytype::CU_MEMORYTYPE_DEVICE, linear.target().address as u64, ptr::null_mut());
        let (from, to) = if inwards { (memory, array) } else { (array, memory) };
        #[rustfmt::skip]
        let request = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0, srcY: 0, srcZ: 0, srcLOD: 0, srcHost: ptr::null(), reserved0: ptr::null_mut(),
            srcMemoryType: from.0, srcDevice: from.1, srcArray: from.2, srcPitch: pitch, srcHeight: height,
            dstXInBytes: 0, dstY: 0, dstZ: 0, dstLOD: 0, dstHost: ptr::null_mut(), reserved1: ptr::null_mut(),
            dstMemoryType: to.0, dstDevice: to.1, dstArray: to.2, dstPitch: pitch, dstHeight: height,
            WidthInBytes: self.row_bytes(), Height: height, Depth: depth,
        };
        linear.ordered(stream, || {
            let mut last_use = self.0.last_use.lock().unwrap_or_else(PoisonError::into_inner);
            last_use.as_ref().map_or(Ok(()), |event| stream.wait(event))?;
            // SAFETY: `linear` has this array's rows at `pitch`, and neither is freed before the copy ends.
            stream.call("copy a CUDA array", |raw| unsafe {
                api::cuMemcpy3DAsync_v2(&request, raw)
            })?;
            *last_use = Some(stream.mark()?);
            Ok(())
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (handle, len) =
            (self.handle, self.extent.iter().product::<usize>() * self.element.size());
        let free = Box::new(move || {
            // SAFETY: we made the array, and the objects over it, which held it alive, are gone.
            _ = unsafe { api::cuArrayDestroy(ptr::with_exposed_provenance_mut(handle)) }
        });
        retire(Retired { gpu: Some(self.gpu), len, blocks_launches: true, free });
    }
}
