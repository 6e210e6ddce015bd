//! Uploads, downloads, and the caller's own buffers.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use matgpu::{
    Buffer, DeviceArray, ElementType, Error, Gpu, Layout, Packing, PitchRules, Result, Stream,
};

use crate::boundary::{answer, bytes_mut, choice, items, or_defaults, required, utf8};
use crate::file::matgpu_file;
use crate::options::{self, matgpu_options, matgpu_order};
use crate::owner::Owner;
use crate::status::{guard, matgpu_status};
use crate::types::matgpu_type;
use crate::value::{Dense, dense, matgpu_value};

/// Memory of yours, to be filled with one numeric array. What lies between elements is left alone.
#[repr(C)]
pub struct matgpu_buffer {
    /// From `malloc`, `cudaHostAlloc`, `cudaMalloc`, `cudaGetSymbolAddress` and the like.
    pub data: *mut c_void,
    /// The bytes at `data`. An array that needs more is an error.
    pub size_bytes: usize,
    /// It must be the array's type, or else the options' `cast`.
    pub r#type: MaybeUninit<matgpu_type>,
    /// Whether its elements are complex.
    pub is_complex: c_int,
    /// The length of `shape`, at least 2; or 0 to take any shape that fits.
    pub rank: usize,
    /// The MATLAB shape that the array must have.
    pub shape: *const usize,
    /// For each dimension, the bytes from one index to the next. If null, there are no gaps, and
    /// the options' `order` and `split_complex` apply.
    pub strides: *const usize,
}

impl matgpu_buffer {
    unsafe fn layout(
        &self,
        options: &matgpu_options,
        own_shape: impl FnOnce() -> Result<Vec<usize>>,
    ) -> Result<Layout> {
        let scalar = choice(self.r#type, "the buffer's type")?.scalar();
        let scalar = scalar.ok_or_else(|| Error::invalid("the buffer's type is not set"))?;
        let element = ElementType { scalar, complex: self.is_complex != 0 };
        let arrangement = options.arrangement(Packing::Linear)?;
        if arrangement.packing != Packing::Linear
            || arrangement.split_complex && !self.strides.is_null()
        {
            return Err(Error::invalid(
                "a buffer takes its layout from its strides, not from the options",
            ));
        }
        // SAFETY: the caller vouches for `shape` and `strides`.
        let read = |numbers, name| unsafe { items(numbers, self.rank, name) };
        let shape = if self.rank == 0 { own_shape()? } else { read(self.shape, "shape")?.to_vec() };
        match self.strides.is_null() {
            true => Layout::new(element, &shape, arrangement, PitchRules::default()),
            false => Layout::strided(element, &shape, read(self.strides, "strides")?),
        }
    }

    unsafe fn device_array(&self, layout: Layout) -> Result<DeviceArray> {
        // SAFETY: the caller keeps its memory until the work on it is done.
        unsafe { DeviceArray::from_raw_parts(self.data as u64, self.size_bytes, layout) }
    }
}

/// The caller's stream, which must be one of `gpu`'s and outlive the result.
pub(crate) unsafe fn stream_on(gpu: Gpu, stream: *mut c_void) -> Stream {
    // SAFETY: the caller vouches for it.
    unsafe { Stream::from_raw(gpu, stream.cast()) }
}

/// Loads one numeric array or slice into your buffer, and blocks. For device memory, set the options'
/// `to` to `MATGPU_TO_DEVICE`; it then first waits for all work on that device. After an error the
/// buffer's contents are unspecified.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_load_into(
    file: *const matgpu_file,
    path: *const c_char,
    options: *const matgpu_options,
    buffer: *const matgpu_buffer,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        let (file, path) = (&required(file, "file")?.file, utf8(path, "path")?);
        let (options, buffer) = (or_defaults(options), required(buffer, "buffer")?);
        let layout = buffer.layout(&options, || Ok(file.info(path, 0)?.shape))?;
        let (is_on_device, selection) = (options.is_to_device()?, options.selection(path)?);
        let options = options.for_load()?;
        if !is_on_device {
            let bytes = bytes_mut(buffer.data.cast(), buffer.size_bytes, "the buffer's data")?;
            return file.load_into(selection, Buffer::from_bytes(bytes, layout)?, &options);
        }
        let mut array = buffer.device_array(layout)?;
        array.gpu().synchronize()?;
        file.load_into(selection, &mut array, &options)
    })
}

/// Queues a copy of a host array into a new device array, in the options' layout, order and type.
/// From CUDA's pinned memory it returns at once. Later work on `stream` sees the copy complete.
/// Until then `host` may be freed, but not written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_upload(
    host: *const matgpu_value,
    options: *const matgpu_options,
    stream: *mut c_void,
    device: *mut matgpu_value,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers, and the caller leaves `host` unwritten.
    unsafe {
        answer(device, || {
            let (host, options) = (dense(host)?.on_host()?, or_defaults(options));
            let (element, arrangement) =
                (host.element().cast(options.cast()?)?, options.arrangement(Packing::Pitched)?);
            let mut array = DeviceArray::new(options.gpu()?, element, host.shape(), arrangement)?;
            array.copy_from_host(host, &stream_on(array.gpu(), stream))?;
            Ok(Owner::of_array(array).into_value(Some(0)))
        })
    }
}

/// As `matgpu_upload`, into your device buffer, which must stay allocated until `stream` has run the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_upload_into(
    host: *const matgpu_value,
    options: *const matgpu_options,
    stream: *mut c_void,
    buffer: *const matgpu_buffer,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers, and the caller leaves `host` unwritten.
    guard(|| unsafe {
        let (host, options, buffer) =
            (dense(host)?.on_host()?, or_defaults(options), required(buffer, "buffer")?);
        let layout = buffer.layout(&options, || Ok(host.shape().to_vec()))?;
        let (given, wanted) = (host.element().cast(options.cast()?)?, layout.element());
        if given != wanted {
            return Err(Error::invalid(format!(
                "the buffer holds {wanted}, not {given}; ask for a cast"
            )));
        }
        let mut array =
            buffer.device_array(layout.with_singletons_of(host.shape()).unwrap_or(layout))?;
        array.copy_from_host(host, &stream_on(array.gpu(), stream))
    })
}

/// Blocks until all that matgpu has queued on a device array is done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_wait(device: *const matgpu_value) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { dense(device) }?.on_device()?.synchronize())
}

/// Makes later work on `stream` wait for all that matgpu has queued on a device array. It does not block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_stream_wait(
    device: *const matgpu_value,
    stream: *mut c_void,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        let array = dense(device)?.on_device()?;
        array.wait_on(&stream_on(array.gpu(), stream))
    })
}

/// Copies the elements of a device or host array into host memory, without padding and with complex
/// parts interleaved. It first waits for all work on the array's device, your kernels included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_download(
    value: *const matgpu_value,
    order: MaybeUninit<matgpu_order>,
    destination: *mut c_void,
    size_bytes: usize,
) -> matgpu_status {
    guard(|| {
        // SAFETY: the header's rules for pointers.
        let (array, destination) =
            unsafe { (dense(value)?, bytes_mut(destination.cast(), size_bytes, "destination")?) };
        let order = options::order(order)?;
        match array {
            Dense::Device(array) => array.download_into(destination, order),
            Dense::Host(array) => array.copy_into(destination, order),
        }
    })
}
