//! `matgpu._native`, the part of the Python package that must be in Rust: it turns loaded values
//! into Python objects without copying them. The public API, in `python/matgpu`, checks and
//! simplifies the arguments first.

mod arrays;
mod dataset;
mod device;
mod dlpack;
mod errors;
mod file;
mod loader;
mod options;
mod pickle;
mod save;
mod sources;
mod texture;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    use crate::errors::Translated;
    #[pymodule_export]
    use crate::{
        arrays::HostMemory,
        dataset::Dataset,
        device::DeviceArray,
        file::{Description, File},
        loader::{Epoch, Loader},
        texture::Texture,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        matgpu::on_out_of_device_memory(|gpu| {
            // If this fails, the allocation fails again and says why.
            Python::try_attach(|py| {
                _ = py
                    .import("matgpu._frameworks")
                    .and_then(|module| module.call_method1("release_caches", (gpu.ordinal(),)));
            });
        });
        crate::save::register(module)
    }

    /// Give back the memory that matgpu keeps for reuse.
    ///
    /// It first waits for the work that is queued on the device.
    #[pyfunction]
    fn release_cached_memory(py: Python) -> PyResult<()> {
        py.detach(matgpu::release_cached_memory).translated()
    }

    #[pyfunction]
    fn dismiss_idle_threads() {
        matgpu::dismiss_idle_threads();
    }

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| matgpu::cli::main(arguments))
    }

    /// The number of CUDA devices, which is 0 without a driver. It starts CUDA.
    #[pyfunction]
    fn device_count(py: Python) -> PyResult<usize> {
        match py.detach(matgpu::Gpu::count) {
            Err(error) if error.kind() == matgpu::ErrorKind::NoDevice => Ok(0),
            count => count.translated(),
        }
    }
}
