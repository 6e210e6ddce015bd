//! `matgpu.Texture`.

use matgpu::{AddressMode, DeviceArray, Error, Layout, Result, Sampling, ShapeText, TexelFormat};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays;

/// A CUDA texture object and the memory under it. Keep it until the kernels that read it are queued.
#[pyclass(frozen, module = "matgpu")]
pub(crate) struct Texture {
    texture: matgpu::Texture,
    source: Layout,
}

impl Texture {
    pub(crate) fn new(texture: matgpu::Texture, source: &Layout) -> Self {
        Self { texture, source: source.clone() }
    }
}

#[pymethods]
impl Texture {
    /// The `cudaTextureObject_t`, as a `numpy.uint64`, which CuPy's kernels take as an argument.
    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?.call_method1("uint64", (self.texture.handle(),))
    }

    /// MATLAB's shape.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.source.shape())
    }

    /// NumPy's type for the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        arrays::dtype(py, self.source.element())
    }

    fn __repr__(&self) -> String {
        format!("<matgpu.Texture {} {}>", ShapeText(self.source.shape()), self.source.element())
    }
}

/// The arguments of `DeviceArray.texture`.
pub(crate) struct TextureOptions<'a> {
    pub over: &'a str,
    pub address: &'a str,
    pub linear_filter: bool,
    pub normalized_coordinates: bool,
    pub normalized_reads: bool,
    pub two_words: bool,
}

impl TextureOptions<'_> {
    pub(crate) fn make(&self, array: &DeviceArray) -> Result<Texture> {
        let Self { linear_filter, normalized_coordinates, normalized_reads, .. } = *self;
        let address = match self.address {
            "clamp" => AddressMode::Clamp,
            "border" => AddressMode::Border,
            "wrap" => AddressMode::Wrap,
            "mirror" => AddressMode::Mirror,
            other => {
                return Err(Error::invalid(format!(
                    "\"{other}\" is not an address mode; use clamp, border, wrap or mirror"
                )));
            }
        };
        let sampling = Sampling {
            address: [address; 3],
            linear_filter,
            normalized_coordinates,
            normalized_reads,
        };
        let texel = if self.two_words { TexelFormat::TwoWords } else { TexelFormat::Exact };
        let texture = match self.over {
            "array" => matgpu::Texture::from_device(array, texel, sampling),
            "pitched" => matgpu::Texture::over_pitched(array, texel, sampling),
            "linear" => matgpu::Texture::over_linear_with(array, texel, sampling),
            other => Err(Error::invalid(format!(
                "a texture cannot be over \"{other}\"; use array, pitched or linear"
            ))),
        };
        Ok(Texture::new(texture?, array.layout()))
    }
}
