//! The driver's functions, from `libcuda.so.1`.
//!
//! cudarc's own bindings would not do: they prefer `libcuda.so`, which may be a toolkit's stub, and
//! their result is an enum that a newer driver's codes are not values of.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::*;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(crate) struct Status(pub u32);

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const OUT_OF_MEMORY: Self = Self(2);
    pub(crate) const NOT_INITIALIZED: Self = Self(3);
    pub(crate) const NOT_READY: Self = Self(600);
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Finds the functions, which may be called once this has succeeded. With `only_if_loaded`, it
/// fails unless something else in the process has loaded the driver.
pub(super) fn load(only_if_loaded: bool) -> Result<(), libloading::Error> {
    if FUNCTIONS.get().is_none() {
        let flags = RTLD_NOW | RTLD_LOCAL | if only_if_loaded { libc::RTLD_NOLOAD } else { 0 };
        // SAFETY: the driver's initialisers are benign, and the signatures are those of `cuda.h`.
        let functions = unsafe { Functions::of(Library::open(Some("libcuda.so.1"), flags)?) }?;
        FUNCTIONS.get_or_init(|| functions);
    }
    Ok(())
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($type),*) -> Status,)*
            _library: Library,
        }

        impl Functions {
            unsafe fn of(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller vouches for the signatures, and the library stays loaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* _library: library }) }
            }
        }

        $(pub(crate) unsafe fn $name($($argument: $type),*) -> Status {
            // SAFETY: the caller keeps to the function's contract.
            unsafe { (FUNCTIONS.get().expect("the driver is loaded").$name)($($argument),*) }
        })*
    };
}

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuGetErrorName(status: Status, name: *mut *const c_char);
    cuGetErrorString(status: Status, text: *mut *const c_char);
    cuThreadExchangeStreamCaptureMode(mode: *mut u32);

    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut CUdevice, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice);
    cuDeviceGetAttribute(value: *mut i32, name: CUdevice_attribute, device: CUdevice);
    cuDeviceGetTexture1DLinearMaxWidth(width: *mut usize, format: cudarc::driver::sys::CUarray_format, channels: u32, device: CUdevice);
    cuDeviceCanAccessPeer(can: *mut i32, device: CUdevice, peer: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut u32, is_active: *mut i32);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32);

    cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamQuery(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuLaunchHostFunc(stream: CUstream, function: extern "C" fn(*mut c_void), data: *mut c_void);
    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, len: usize);
    cuMemAllocPitch_v2(address: *mut u64, pitch: *mut usize, width: usize, height: usize, size: u32);
    cuMemFree_v2(address: u64);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const CUmemPoolProps);
    cuMemPoolSetAttribute(pool: CUmemoryPool, name: CUmemPool_attribute, value: *const u64);
    cuMemPoolGetAttribute(pool: CUmemoryPool, name: CUmemPool_attribute, value: *mut u64);
    cuMemPoolSetAccess(pool: CUmemoryPool, access: *const CUmemAccessDesc, count: usize);
    cuMemPoolTrimTo(pool: CUmemoryPool, len: usize);
    cuMemAllocFromPoolAsync(address: *mut u64, len: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: u64, stream: CUstream);
    cuMemHostAlloc(address: *mut *mut c_void, len: usize, flags: u32);
    cuMemFreeHost(address: *mut c_void);
    cuMemHostRegister_v2(address: *mut c_void, len: usize, flags: u32);
    cuMemHostUnregister(address: *mut c_void);
    cuPointerGetAttribute(value: *mut u32, name: CUpointer_attribute, address: u64);

    cuMemcpyAsync(to: u64, from: u64, len: usize, stream: CUstream);
    cuMemcpy2DAsync_v2(request: *const CUDA_MEMCPY2D, stream: CUstream);
    cuMemcpy3DAsync_v2(request: *const CUDA_MEMCPY3D, stream: CUstream);
    cuMemsetD8Async(address: u64, value: u8, len: usize, stream: CUstream);

    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuLaunchKernel(
        function: CUfunction, blocks_x: u32, blocks_y: u32, blocks_z: u32,
        threads_x: u32, threads_y: u32, threads_z: u32, shared_bytes: u32,
        stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );

    cuArray3DCreate_v2(array: *mut CUarray, description: *const CUDA_ARRAY3D_DESCRIPTOR);
    cuArrayDestroy(array: CUarray);
    cuTexObjectCreate(
        texture: *mut u64, resource: *const CUDA_RESOURCE_DESC,
        sampling: *const CUDA_TEXTURE_DESC, view: *const CUDA_RESOURCE_VIEW_DESC
    );
    cuTexObjectDestroy(texture: u64);
    cuSurfObjectCreate(surface: *mut u64, resource: *const CUDA_RESOURCE_DESC);
    cuSurfObjectDestroy(surface: u64);
}
