//! Loads MATLAB MAT-files of every version straight into page-locked host memory and, by
//! asynchronous DMA, into pitched GPU arrays and textures.
//!
//! ```
//! let variables = matgpu::load_mat_pinned("fixtures/example.mat")?;
//! let image = variables.array("image")?;
//! let pixels: &[f32] = image.as_slice()?;
//! assert_eq!(image.shape(), [121, 161]);
//! assert_eq!(pixels.len(), 121 * 161);
//! # Ok::<(), matgpu::Error>(())
//! ```
//!
//! A [`MatFile`] is lazy. It loads the parts that [`LoadOptions`] name, by MATLAB's own paths:
//!
//! ```no_run
//! use matgpu::{Gpu, LoadOptions, MatFile};
//!
//! let file = MatFile::open("fixtures/example.mat")?;
//! let options = LoadOptions::new().select("scan.data").select("volume(:,:,5)");
//! let on_gpu = file.load_device(Gpu::open(0)?, &options)?;
//! let data = on_gpu.array("scan.data")?;
//! println!("{:#x}, a column every {} bytes", data.address(), data.pitch_bytes());
//! # Ok::<(), matgpu::Error>(())
//! ```
//!
//! Values arrive in MATLAB's class and shape, column-major, with complex parts interleaved.

mod batches;
mod budget;
mod buffer;
#[cfg(feature = "cli")]
pub mod cli;
mod file;
mod index;
mod info;
mod objects;
mod options;
mod progress;
mod read;
mod select;
mod source;
mod sys;
mod transfer;
mod value;
mod variables;
mod write;

pub use matgpu_core::{
    Arrangement, Complex, Element, ElementType, Error, ErrorKind, Layout, Order, Packing,
    PitchRules, Result, Scalar, bf16, f16, pages::lock_limit, recurse, stack_left,
};
pub use matgpu_core::{
    ByteSize, Printable, ShapeText, threads::dismiss_idle as dismiss_idle_threads,
};
pub use matgpu_cuda::{
    AddressMode, CudaArray, DeviceArray, Dimensions, Event, Gpu, HostArray, Inflater, Memory, Pin,
    PitchedArray, Properties, Sampling, Space, Stream, Surface, TexelFormat, Texture, Upload,
    UploadOptions, cudarc, on_out_of_device_memory, settle_memory,
};
pub use matgpu_format::{Limits, Source, Version};

pub use crate::batches::*;
pub use crate::budget::MemoryBudget;
pub use crate::buffer::{Buffer, load_into_many};
pub(crate) use crate::file::ClosedFile;
pub use crate::file::{MatFile, load_many};
pub use crate::info::{Info, InfoKind};
pub use crate::options::{IndexWidth, Inflate, LoadOptions, Progress, Selection};
pub use crate::select::path::not_found;
pub use crate::source::{OpenOptions, remote::RemoteSource};
pub use crate::sys::replace::Replacement;
pub use crate::transfer::Array;
pub use crate::value::*;
pub use crate::variables::Variables;
pub use crate::write::*;

/// Loads every variable of a file into page-locked memory, or fails. It never gives pageable memory.
///
/// CUDA pins the memory if there is a GPU, and `mlock` does otherwise. For a part of the file or
/// other options, use [`MatFile::load_pinned`].
pub fn load_mat_pinned(path: impl AsRef<std::path::Path>) -> Result<Variables<HostArray>> {
    MatFile::open(path)?.load_pinned(&LoadOptions::new())
}

/// Gives all the memory and threads that matgpu keeps for reuse back to the system, and forgets the
/// seek indexes of files that are not open.
pub fn release_cached_memory() -> Result<()> {
    index::release();
    source::remote::release();
    matgpu_cuda::release_cached_memory()
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExamples;
