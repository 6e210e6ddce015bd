//! Texture and surface objects.

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresourcetype};
use cudarc::driver::{LaunchArgs, PushKernelArg};
use matgpu_core::{Error, Layout, Result, StridedCopy};

use super::cuda_array::Object;
use super::format::{Channels, TexelFormat};
use super::{CudaArray, Dimensions, check_limit, check_size};
use crate::driver::{api, out};
use crate::memory::{Retired, retire};
use crate::{DeviceArray, Gpu};

/// What a read outside the array gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    /// The nearest element.
    #[default]
    Clamp,
    /// Zero.
    Border,
    /// The array repeats. It needs normalised coordinates.
    Wrap,
    /// The array repeats, mirrored. It needs normalised coordinates.
    Mirror,
}

/// How a texture is read. The default is point sampling of the stored values, clamped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// For x, y and z.
    pub address: [AddressMode; 3],
    /// Interpolate between texels. Element `i` is then at the coordinate `i + 0.5`.
    pub linear_filter: bool,
    /// Coordinates run from 0 to 1 across the array.
    pub normalized_coordinates: bool,
    /// 8- and 16-bit integers are read as floats from 0, or -1 if signed, to 1.
    pub normalized_reads: bool,
}

impl Sampling {
    /// CUDA would ignore the combinations that this refuses, and give other values.
    fn description(self, channels: Channels) -> Result<sys::CUDA_TEXTURE_DESC> {
        let repeats =
            self.address.iter().any(|mode| matches!(mode, AddressMode::Wrap | AddressMode::Mirror));
        if repeats && !self.normalized_coordinates {
            return Err(Error::invalid(
                "the wrap and mirror address modes need normalised coordinates",
            ));
        }
        if self.normalized_reads && !channels.can_normalize() {
            return Err(Error::invalid("normalised reads need 8- or 16-bit integers"));
        }
        if self.linear_filter && !channels.is_float() && !self.normalized_reads {
            return Err(Error::invalid(
                "linear filtering needs float16, float32 or normalised reads",
            ));
        }
        // SAFETY: zero is valid for every field, and is what the reserved ones must be.
        let mut description: sys::CUDA_TEXTURE_DESC = unsafe { std::mem::zeroed() };
        description.addressMode = self.address.map(|mode| match mode {
            AddressMode::Clamp => sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
            AddressMode::Border => sys::CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
            AddressMode::Wrap => sys::CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
            AddressMode::Mirror => sys::CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
        });
        if self.linear_filter {
            description.filterMode = sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        }
        if self.normalized_coordinates {
            description.flags |= sys::CU_TRSF_NORMALIZED_COORDINATES;
        }
        if !self.normalized_reads && !channels.is_float() {
            description.flags |= sys::CU_TRSF_READ_AS_INTEGER;
        }
        Ok(description)
    }
}

/// A `cudaTextureObject_t`, which keeps the memory under it alive. It is an argument for cudarc launches.
#[derive(Debug)]
pub struct Texture {
    handle: u64,
    gpu: Gpu,
    under: Under,
}

#[derive(Debug)]
enum Under {
    Array(CudaArray),
    Memory { _alive: DeviceArray },
}

impl Texture {
    /// A texture over a new CUDA array that holds a copy of `source`: 2-D for a matrix, else 3-D.
    /// It first waits for all work on the source, your kernels included, and blocks until the copy is ready.
    pub fn from_device(
        source: &DeviceArray,
        texel: TexelFormat,
        sampling: Sampling,
    ) -> Result<Self> {
        source.synchronize_users()?;
        let stream = source.gpu().stream()?;
        let array = CudaArray::from_device(source, Dimensions::of(source.shape()), texel, stream)?;
        stream.synchronize().and_then(|()| Self::over_array(&array, sampling))
    }

    /// A texture over a CUDA array.
    pub fn over_array(array: &CudaArray, sampling: Sampling) -> Result<Self> {
        Self::create(
            array.gpu(),
            &array_resource(array),
            array.channels(),
            sampling,
            Under::Array(array.clone()),
        )
    }

    /// As [`over_linear`](Self::over_linear), for callers that take any sampling.
    pub fn over_linear_with(
        array: &DeviceArray,
        texel: TexelFormat,
        sampling: Sampling,
    ) -> Result<Self> {
        let Sampling { normalized_reads, .. } = sampling;
        if sampling != (Sampling { normalized_reads, ..Sampling::default() }) {
            return Err(Error::invalid(
                "a linear texture has no address mode, filter or normalised coordinates",
            ));
        }
        Self::over_linear(array, texel, normalized_reads)
    }

    /// A texture for `tex1Dfetch(t, n)`, which is item `n` of the array's memory, padding included.
    pub fn over_linear(
        array: &DeviceArray,
        texel: TexelFormat,
        normalized_reads: bool,
    ) -> Result<Self> {
        let (channels, layout) = (memory_channels(array, texel)?, array.layout());
        let texels = layout.size_bytes() / layout.element().size();
        let largest = array.gpu().longest_linear_texture(channels.format, channels.count)?;
        check_size(
            array.gpu(),
            "the texture's length",
            texels,
            largest,
            "cuDeviceGetTexture1DLinearMaxWidth",
        )?;
        let mut resource = blank_resource(CUresourcetype::CU_RESOURCE_TYPE_LINEAR);
        resource.res.linear = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_3 {
            devPtr: array.address(),
            format: channels.format,
            numChannels: channels.count,
            sizeInBytes: layout.size_bytes(),
        };
        let sampling = Sampling { normalized_reads, ..Sampling::default() };
        Self::create(
            array.gpu(),
            &resource,
            channels,
            sampling,
            Under::Memory { _alive: array.share() },
        )
    }

    /// A texture for `tex2D(t, i, j)`, which is `A(i+1, j+1)`, over a pitched column-major array.
    pub fn over_pitched(
        array: &DeviceArray,
        texel: TexelFormat,
        sampling: Sampling,
    ) -> Result<Self> {
        let (channels, layout, gpu) = (memory_channels(array, texel)?, array.layout(), array.gpu());
        let (width, pitch, alignment) =
            (layout.shape()[0], layout.strides()[1], gpu.properties().pitch_rules.texture);
        let height = layout.len() / width;
        // A single column has no next one, so any pitch that the driver takes will do.
        let pitch = match height {
            1 => (width * layout.element().size()).next_multiple_of(alignment),
            _ => pitch,
        };
        let mut strides = vec![layout.element().size(), pitch];
        layout.shape()[1..]
            .iter()
            .for_each(|extent| strides.push(strides[strides.len() - 1] * extent));
        let rows =
            Layout::strided(layout.element(), layout.shape(), &strides[..layout.shape().len()]);
        let is_rows = rows.and_then(|rows| StridedCopy::between(layout, &rows)).is_ok_and(|copy| {
            copy.is_some_and(|copy| {
                copy.axes().iter().all(|axis| axis.from_stride as isize == axis.to_stride)
            })
        });
        if !is_rows || !pitch.is_multiple_of(alignment) {
            return Err(Error::invalid(format!(
                "a texture over pitched memory needs columns that start every multiple of {alignment} bytes, \
                 and these are {pitch} apart; use column order and the driver's pitch"
            )));
        }
        check_limit(
            gpu,
            "the texture's width",
            width,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH,
        )?;
        check_limit(
            gpu,
            "the texture's height",
            height,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT,
        )?;
        check_limit(
            gpu,
            "the texture's pitch",
            pitch,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH,
        )?;
        let mut resource = blank_resource(CUresourcetype::CU_RESOURCE_TYPE_PITCH2D);
        resource.res.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
            devPtr: array.address(),
            format: channels.format,
            numChannels: channels.count,
            width,
            height,
            pitchInBytes: pitch,
        };
        Self::create(gpu, &resource, channels, sampling, Under::Memory { _alive: array.share() })
    }

    fn create(
        gpu: Gpu,
        resource: &sys::CUDA_RESOURCE_DESC,
        channels: Channels,
        sampling: Sampling,
        under: Under,
    ) -> Result<Self> {
        let description = sampling.description(channels)?;
        let _context = gpu.enter()?;
        // SAFETY: the resource lies within `under`, which the texture keeps alive.
        let handle = out(
            |handle| unsafe {
                api::cuTexObjectCreate(handle, resource, &description, std::ptr::null())
            },
            "create a texture",
        )?;
        Ok(Self { handle, gpu, under })
    }

    /// The `cudaTextureObject_t`.
    pub fn handle(&self) -> u64 {
        self.handle
    }

    /// The CUDA array under it, if it is over one.
    pub fn array(&self) -> Option<&CudaArray> {
        match &self.under {
            Under::Array(array) => Some(array),
            Under::Memory { .. } => None,
        }
    }
}

/// A `cudaSurfaceObject_t`, through which kernels write a CUDA array. It is an argument for cudarc launches.
#[derive(Debug)]
pub struct Surface {
    handle: u64,
    array: CudaArray,
}

impl Surface {
    /// A surface over `array`, which must be within the device's limits for surfaces.
    pub fn new(array: &CudaArray) -> Result<Self> {
        array.dimensions().check_limits(array.gpu(), array.shape(), Object::Surface)?;
        let _context = array.gpu().enter()?;
        // SAFETY: the surface keeps the array alive.
        let create =
            |handle: &mut u64| unsafe { api::cuSurfObjectCreate(handle, &array_resource(array)) };
        let handle = out(create, "create a surface")?;
        Ok(Self { handle, array: array.clone() })
    }

    /// The `cudaSurfaceObject_t`.
    pub fn handle(&self) -> u64 {
        self.handle
    }
}

fn memory_channels(array: &DeviceArray, texel: TexelFormat) -> Result<Channels> {
    let (layout, alignment) = (array.layout(), array.gpu().properties().texture_alignment);
    if layout.is_empty()
        || layout.arrangement().split_complex
        || !array.address().is_multiple_of(alignment as u64)
    {
        return Err(Error::invalid(format!(
            "a texture needs an array that is not empty, has complex parts interleaved and starts on a multiple of {alignment} bytes"
        )));
    }
    Channels::of(layout.element(), texel)
}

fn blank_resource(kind: CUresourcetype) -> sys::CUDA_RESOURCE_DESC {
    // SAFETY: zero is valid for every field, and is what the reserved ones must be.
    sys::CUDA_RESOURCE_DESC { resType: kind, ..unsafe { std::mem::zeroed() } }
}

fn array_resource(array: &CudaArray) -> sys::CUDA_RESOURCE_DESC {
    let mut resource = blank_resource(CUresourcetype::CU_RESOURCE_TYPE_ARRAY);
    resource.res.array.hArray = array.raw();
    resource
}

fn retire_object(gpu: Gpu, destroy: impl FnOnce() + Send + 'static) {
    retire(Retired { gpu: Some(gpu), len: 0, blocks_launches: false, free: Box::new(destroy) });
}

// An object is retired before the field that holds its memory is, so it is destroyed first too.
impl Drop for Texture {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: we made the object.
        retire_object(self.gpu, move || _ = unsafe { api::cuTexObjectDestroy(handle) });
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        let (handle, gpu) = (self.handle, self.array.gpu());
        // SAFETY: we made the object.
        retire_object(gpu, move || _ = unsafe { api::cuSurfObjectDestroy(handle) });
    }
}

// SAFETY: the argument is the 64-bit handle, which outlives the builder.
unsafe impl<'a> PushKernelArg<&'a Texture> for LaunchArgs<'a> {
    fn arg(&mut self, texture: &'a Texture) -> &mut Self {
        self.arg(&texture.handle)
    }
}

// SAFETY: as above.
unsafe impl<'a> PushKernelArg<&'a Surface> for LaunchArgs<'a> {
    fn arg(&mut self, surface: &'a Surface) -> &mut Self {
        self.arg(&surface.handle)
    }
}
