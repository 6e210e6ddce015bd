//! CUDA arrays, and the texture and surface objects over them and over device arrays.
//!
//! A texture's x, y and z are MATLAB's first, second and remaining dimensions, so with point
//! sampling `tex3D(t, i, j, k)` is `A(i+1, j+1, k+1)`.

mod cuda_array;
mod format;
mod object;

use cudarc::driver::sys::CUdevice_attribute;
use matgpu_core::{Error, ErrorKind, Result};

pub use self::cuda_array::{CudaArray, Dimensions};
pub use self::format::TexelFormat;
pub use self::object::{AddressMode, Sampling, Surface, Texture};
use crate::Gpu;

/// Fails, naming the limit, if `size` is past it.
fn check_limit(gpu: Gpu, what: &str, size: usize, limit: CUdevice_attribute) -> Result<()> {
    check_size(gpu, what, size, gpu.attribute(limit)?, &format!("{limit:?}"))
}

fn check_size(gpu: Gpu, what: &str, size: usize, largest: usize, limit: &str) -> Result<()> {
    if size <= largest {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Limit,
        format!("{what} would be {size}, but the limit of {gpu:?} is {largest} ({limit})"),
    ))
}
