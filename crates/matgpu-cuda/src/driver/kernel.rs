//! Loading and launching our kernels.

use std::ffi::{CStr, CString};
use std::ptr;

use bytemuck::Pod;
use cudarc::driver::sys::CUfunction;
use matgpu_core::Result;

use super::{api, out};
use crate::{Gpu, Stream};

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
        ptx: &str,
        names: [&CStr; N],
    ) -> Result<[Self; N]> {
        let _context = gpu.enter()?;
        let ptx = CString::new(ptx).expect("PTX is text");
        // SAFETY: `ptx` is NUL-terminated text.
        let module = out(
            |module| unsafe { api::cuModuleLoadData(module, ptx.as_ptr().cast()) },
            "load matgpu's kernels",
        )?;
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
