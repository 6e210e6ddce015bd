//! Loading and launching our kernels.

use std::ffi::{CStr, CString};
use std::ptr;

use bytemuck::Pod;
use cudarc::driver::sys::{CUfunction, CUmodule};
use matgpu_core::Result;

use super::{api, out};
use crate::{Gpu, Stream};

/// A module of `kernels/`: machine code for the common GPUs, and PTX for the driver to compile for others.
pub(crate) struct Image {
    pub fatbin: &'static Aligned<[u8]>,
    pub ptx: &'static str,
}

#[repr(C, align(8))]
pub(crate) struct Aligned<T: ?Sized>(pub T);

macro_rules! image {
    ($name:literal) => {
        const {
            $crate::driver::Image {
                fatbin: &$crate::driver::Aligned(*include_bytes!(concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/kernels/",
                    $name,
                    ".fatbin"
                ))),
                ptx: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".ptx")),
            }
        }
    };
}
pub(crate) use image;

impl Image {
    /// Into the current context.
    fn load(&self) -> Result<CUmodule> {
        let load = |image: *const u8| {
            // SAFETY: it is a whole fatbin, or NUL-terminated text.
            out(
                |module| unsafe { api::cuModuleLoadData(module, image.cast()) },
                "load matgpu's kernels",
            )
        };
        load(self.fatbin.0.as_ptr())
            .or_else(|_| load(CString::new(self.ptx).expect("PTX is text").as_ptr().cast()))
    }
}

/// One of our kernels. Each takes a single struct. Modules stay loaded until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Kernel(CUfunction);

// SAFETY: a function handle is immutable, and the driver is thread-safe.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    pub(crate) fn load_all<const N: usize>(
        gpu: Gpu,
        image: &Image,
        names: [&CStr; N],
    ) -> Result<[Self; N]> {
        let _context = gpu.enter()?;
        let module = image.load()?;
        let mut kernels = [Self(ptr::null_mut()); N];
        for (kernel, name) in kernels.iter_mut().zip(names) {
            // SAFETY: `module` was just loaded.
            unsafe { api::cuModuleGetFunction(&mut kernel.0, module, name.as_ptr()) }
                .checked("find a kernel")?;
        }
        Ok(kernels)
    }

    /// # Safety
    ///
    /// `arguments` must be the kernel's struct, and the memory that it points to must be valid for
    /// what the kernel does, until `stream` has run it.
    pub(crate) unsafe fn launch(
        self,
        stream: &Stream,
        blocks: usize,
        threads: u32,
        arguments: &impl Pod,
    ) -> Result<()> {
        let blocks = u32::try_from(blocks).expect("callers cut their work into launches that fit");
        if blocks == 0 {
            return Ok(());
        }
        let mut argument = ptr::from_ref(arguments).cast_mut().cast();
        // SAFETY: the driver copies the struct before it returns; the caller vouches for the rest.
        stream.call("launch a kernel", |raw| unsafe {
            api::cuLaunchKernel(
                self.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                raw,
                &mut argument,
                ptr::null_mut(),
            )
        })
    }
}
