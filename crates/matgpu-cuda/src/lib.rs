//! Page-locked host memory, device arrays, textures, transfers and GPU inflate and deflate. It knows nothing
//! of MAT-files.
//!
//! The NVIDIA driver is loaded at run time, when a [`Gpu`] is first opened. Memory whose address
//! other code has seen is not reused or freed until the device has finished all work that was queued
//! when it was dropped, on any stream; `memory/reclaim.rs` says how.

mod array;
mod deflate;
mod driver;
mod gpu;
pub mod inflate;
mod memory;
mod place;
mod staging;
mod stream;
mod texture;

pub use array::{
    ArrayView, DeviceArray, DeviceBytes, Download, Gather, HostArray, Inflater, PitchedArray,
    RawArray, Upload, UploadOptions,
};
pub use cudarc;
pub use deflate::{Framing, Unit};
pub use gpu::{Gpu, Properties};
pub use memory::{
    Arena, Memory, Pin, Space, on_out_of_device_memory, release_cached_memory, settle_memory,
};
pub use staging::StagingBuffers;
pub use stream::{Event, Stream};
pub use texture::{AddressMode, CudaArray, Dimensions, Sampling, Surface, TexelFormat, Texture};
