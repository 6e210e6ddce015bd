//! Textures and surfaces.

use std::ffi::{c_char, c_int, c_ulonglong, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;

use bytemuck::CheckedBitPattern;
use matgpu::{
    AddressMode, CudaArray, DeviceArray, Dimensions, Error, Packing, Result, Sampling, Surface,
    TexelFormat, Texture,
};

use self::{matgpu_address::*, matgpu_texture_kind::*};
use crate::boundary::{answer, choice, or_defaults, release, required, utf8};
use crate::file::matgpu_file;
use crate::options::matgpu_options;
use crate::status::{guard, matgpu_status};
use crate::transfer::stream_on;
use crate::value::{dense, matgpu_value};

/// How kernels read `A(i+1, j+1, k+1)`. The last coordinate runs through all remaining dimensions.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_texture_kind {
    /// 2-D for a matrix, and else 3-D.
    MATGPU_TEXTURE_AUTO,
    /// `tex1D(t, i)`, over a CUDA array that holds a copy, as are the next four.
    MATGPU_TEXTURE_1D,
    /// `tex2D(t, i, j)`.
    MATGPU_TEXTURE_2D,
    /// `tex3D(t, i, j, k)`.
    MATGPU_TEXTURE_3D,
    /// `tex1DLayered(t, i, j)`.
    MATGPU_TEXTURE_1D_LAYERED,
    /// `tex2DLayered(t, i, j, k)`.
    MATGPU_TEXTURE_2D_LAYERED,
    /// `tex1Dfetch(t, n)`, over the array's own memory, padding included.
    MATGPU_TEXTURE_LINEAR,
    /// `tex2D(t, i, j)`, over the array's own memory, which needs an aligned pitch.
    MATGPU_TEXTURE_PITCHED,
}

/// What a read outside the array gives.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_address {
    /// The nearest element.
    MATGPU_ADDRESS_CLAMP,
    /// Zero.
    MATGPU_ADDRESS_BORDER,
    /// The array repeats. It needs normalised coordinates.
    MATGPU_ADDRESS_WRAP,
    /// The array repeats, mirrored. It needs normalised coordinates.
    MATGPU_ADDRESS_MIRROR,
}

/// How to make a texture. Zeros give point sampling of the stored values, clamped.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct matgpu_texture_options {
    /// What it lies over.
    pub kind: MaybeUninit<matgpu_texture_kind>,
    /// For x, y and z.
    pub address: [MaybeUninit<matgpu_address>; 3],
    /// If set, reads interpolate, and element `i` is at the coordinate `i + 0.5`.
    pub linear_filter: c_int,
    /// If set, coordinates run from 0 to 1 across the array.
    pub normalized_coordinates: c_int,
    /// If set, 8- and 16-bit integers are read as floats from 0, or -1 if signed, to 1.
    pub normalized_reads: c_int,
    /// Textures have no 64-bit type. If set, such a number is an `int2`, for
    /// `__hiloint2double(w.y, w.x)`; otherwise it is an error, and you can cast it.
    pub two_words: c_int,
    /// If set, the CUDA array also gets a surface.
    pub with_surface: c_int,
}

/// A texture, which keeps the memory under it alive.
#[repr(C)]
pub struct matgpu_texture {
    /// The `cudaTextureObject_t`.
    pub object: c_ulonglong,
    /// The `cudaSurfaceObject_t`, if one was asked for.
    pub surface: c_ulonglong,
    /// The `cudaArray_t`, if it lies over one.
    pub array: *mut c_void,
    /// Private.
    pub private_: *mut c_void,
}

type Objects = (Texture, Option<Surface>);

impl matgpu_texture_options {
    fn sampling(&self) -> Result<Sampling> {
        let [x, y, z] = self.address.map(|mode| {
            choice(mode, "address").map(|mode| match mode {
                MATGPU_ADDRESS_CLAMP => AddressMode::Clamp,
                MATGPU_ADDRESS_BORDER => AddressMode::Border,
                MATGPU_ADDRESS_WRAP => AddressMode::Wrap,
                MATGPU_ADDRESS_MIRROR => AddressMode::Mirror,
            })
        });
        Ok(Sampling {
            address: [x?, y?, z?],
            linear_filter: self.linear_filter != 0,
            normalized_coordinates: self.normalized_coordinates != 0,
            normalized_reads: self.normalized_reads != 0,
        })
    }

    fn texture(&self, source: &DeviceArray) -> Result<Texture> {
        let sampling = self.sampling()?;
        let texel = if self.two_words == 0 { TexelFormat::Exact } else { TexelFormat::TwoWords };
        let dimensions = match choice(self.kind, "kind")? {
            MATGPU_TEXTURE_AUTO => Dimensions::of(source.shape()),
            MATGPU_TEXTURE_1D => Dimensions::One,
            MATGPU_TEXTURE_2D => Dimensions::Two,
            MATGPU_TEXTURE_3D => Dimensions::Three,
            MATGPU_TEXTURE_1D_LAYERED => Dimensions::OneLayered,
            MATGPU_TEXTURE_2D_LAYERED => Dimensions::TwoLayered,
            MATGPU_TEXTURE_PITCHED => return Texture::over_pitched(source, texel, sampling),
            MATGPU_TEXTURE_LINEAR => return Texture::over_linear_with(source, texel, sampling),
        };
        let stream = source.gpu().stream()?;
        let array = CudaArray::from_device(source, dimensions, texel, stream)?;
        stream.synchronize().and_then(|()| Texture::over_array(&array, sampling))
    }

    fn create(&self, source: &DeviceArray) -> Result<matgpu_texture> {
        let texture = self.texture(source)?;
        let surface =
            (self.with_surface != 0).then(|| Surface::new(cuda_array(&texture)?)).transpose()?;
        Ok(matgpu_texture {
            object: texture.handle(),
            surface: surface.as_ref().map_or(0, Surface::handle),
            array: texture.array().map_or(ptr::null_mut(), |array| array.raw().cast()),
            private_: Box::into_raw(Box::<Objects>::new((texture, surface))).cast(),
        })
    }
}

fn cuda_array(texture: &Texture) -> Result<&CudaArray> {
    texture
        .array()
        .ok_or_else(|| Error::invalid("that needs a texture over a CUDA array, not over memory"))
}

/// Makes a texture of a device array, which may then be freed. It first waits for all work on the
/// device, and blocks until the texture is ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_texture_create(
    device: *const matgpu_value,
    options: *const matgpu_texture_options,
    texture: *mut matgpu_texture,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(texture, || {
            let source = dense(device)?.on_device()?;
            source.gpu().synchronize().and_then(|()| or_defaults(options).create(source))
        })
    }
}

/// Loads one numeric array or slice into a texture, and blocks. The default layout is the one that
/// the texture needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_load_texture(
    file: *const matgpu_file,
    path: *const c_char,
    options: *const matgpu_options,
    texture_options: *const matgpu_texture_options,
    texture: *mut matgpu_texture,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(texture, || {
            let (file, path) = (&required(file, "file")?.file, utf8(path, "path")?);
            let (options, texture_options) = (or_defaults(options), or_defaults(texture_options));
            let needed = match choice(texture_options.kind, "kind")? {
                MATGPU_TEXTURE_PITCHED => Packing::DriverPitch,
                _ => Packing::Linear,
            };
            let selected = options.for_load()?.select(options.selection(path)?);
            let selected = selected.layout(options.arrangement(needed)?.packing);
            texture_options.create(file.load_device(options.gpu()?, &selected)?.array(path)?)
        })
    }
}

/// Queues a copy of a device array, of the texture's shape and type, into its CUDA array. It does
/// not block, and later work on `stream` sees the new values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_texture_update(
    texture: *const matgpu_texture,
    device: *const matgpu_value,
    stream: *mut c_void,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers, and `create` set `private_`.
    guard(|| unsafe {
        let objects = required(texture, "texture")?.private_.cast::<Objects>().as_ref();
        let (texture, _) =
            objects.ok_or_else(|| Error::invalid("the texture was freed, or never made"))?;
        let array = cuda_array(texture)?;
        array.copy_from(dense(device)?.on_device()?, &stream_on(array.gpu(), stream))
    })
}

/// Frees a texture and zeroes it. It does nothing to null or to zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_texture_free(texture: *mut matgpu_texture) {
    if !texture.is_null() {
        // SAFETY: the header's rules for pointers, and `create` made the box.
        unsafe { release(texture.replace(mem::zeroed()).private_.cast::<Objects>()) }
    }
}
