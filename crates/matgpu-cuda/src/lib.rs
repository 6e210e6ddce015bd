//! Page-locked host memory, device arrays, textures, transfers and GPU inflate. It knows nothing
//! of MAT-files.
//!
//! The NVIDIA driver is loaded at run time, when a [`Gpu`] is first opened. Memory that CUDA has
//! seen is never reused or freed until the device has finished all work that was queued when it was
//! dropped, on any stream, so dropping an array never blocks and never races.

mod array;
mod driver;
mod gpu;
pub mod inflate;
mod lane;
mod memory;
mod place;
mod stream;
mod texture;

pub use array::{DeviceArray, HostArray, Inflater, PitchedArray, RawArray, Upload, UploadOptions};
pub use cudarc;
pub use gpu::{Gpu, Properties};
pub use lane::Lane;
pub use memory::{Arena, Memory, Pin, Space, lock_limit, release_cached_memory, settle_memory};
pub use stream::{Event, Stream};
pub use texture::{AddressMode, CudaArray, Dimensions, Sampling, Surface, TexelFormat, Texture};
