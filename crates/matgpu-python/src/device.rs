//! `matgpu.DeviceArray`.

use std::sync::Arc;

use matgpu::{ElementType, Scalar, ShapeText};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyComplex, PyDict, PyFloat, PyInt, PyTuple, PyType};
use smallvec::SmallVec;

use crate::arrays::Shape;
use crate::errors::Translated;
use crate::pickle::Pickled;
use crate::texture::{Texture, TextureOptions};
use crate::{arrays, dlpack};

/// An array in GPU memory, which PyTorch, CuPy and JAX take without a copy.
///
/// The memory lives until every consumer has dropped it and finished the work queued on it.
#[pyclass(frozen, weakref, module = "matgpu")]
pub(crate) struct DeviceArray {
    pub array: Arc<matgpu::DeviceArray>,
    /// The array's own, but for dimensions of 1. Strides are in bytes.
    shape: SmallVec<usize, 2>,
    strides: SmallVec<usize, 2>,
}

/// An array as other libraries see it. They have no complex integers, so those get a last axis of 2.
pub(crate) struct Foreign {
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// Null if there are no elements, as both protocols ask.
    pub address: u64,
}

impl DeviceArray {
    pub(crate) fn new(array: Arc<matgpu::DeviceArray>, shape: Shape) -> PyResult<Self> {
        let (shape, strides) = match shape {
            Shape::First(rank) => {
                (array.shape()[..rank].into(), array.layout().strides()[..rank].into())
            }
            Shape::Like(shape) => {
                (shape.into(), arrays::strides_for(array.layout(), shape)?.into())
            }
        };
        Ok(Self { array, shape, strides })
    }

    pub(crate) fn foreign(&self) -> Foreign {
        let (mut shape, mut strides) = (self.shape.to_vec(), self.strides.to_vec());
        let mut element = self.array.element();
        if element.complex && !matches!(element.scalar, Scalar::F32 | Scalar::F64) {
            element = element.scalar.into();
            shape.push(2);
            strides.push(element.size());
        }
        let address = if self.array.layout().is_empty() { 0 } else { self.array.address() };
        Foreign { element, shape, strides, address }
    }

    /// A copy on the same device, made after all the work that is queued on it.
    pub(crate) fn copy(&self, py: Python) -> PyResult<Self> {
        let copy = || {
            let (gpu, layout) = (self.array.gpu(), self.array.layout());
            let mut copy = matgpu::DeviceArray::with_layout(gpu, layout.clone())?;
            self.array.synchronize_users()?;
            copy.copy_from(&self.array, gpu.stream()?)?;
            copy.synchronize().map(|()| Arc::new(copy))
        };
        Ok(Self {
            array: py.detach(copy).translated()?,
            shape: self.shape.clone(),
            strides: self.strides.clone(),
        })
    }
}

#[pymethods]
impl DeviceArray {
    /// MATLAB's shape.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// For each dimension, the bytes from one index to the next.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.strides)
    }

    /// NumPy's type for the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        arrays::dtype(py, self.array.element())
    }

    /// The number of dimensions.
    #[getter]
    fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.array.layout().len()
    }

    /// The bytes of the elements, without padding.
    #[getter]
    fn nbytes(&self) -> usize {
        self.array.layout().data_bytes()
    }

    /// The device, such as `cuda:0`.
    #[getter]
    fn device(&self) -> String {
        format!("cuda:{}", self.array.gpu().ordinal())
    }

    /// The device address of the first element.
    #[getter]
    fn ptr(&self) -> u64 {
        self.array.address()
    }

    /// A copy on the host, made after all the work that is queued on it.
    pub(crate) fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let host = py.detach(|| self.array.download()).translated()?;
        let view = arrays::view(py, host, self.array.shape().len())?;
        if self.shape == self.array.shape() {
            Ok(view)
        } else {
            view.call_method1("reshape", (&self.shape[..],))
        }
    }

    /// The one element, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.size() {
            1 => self.numpy(py)?.call_method0("item"),
            size => Err(PyValueError::new_err(format!(
                "item() needs one element, and there are {size}"
            ))),
        }
    }

    /// A `torch.Tensor` over the same memory.
    fn torch<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("torch")?.call_method1("from_dlpack", (this,))
    }

    /// A `cupy.ndarray` over the same memory.
    fn cupy<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("cupy")?.call_method1("from_dlpack", (this,))
    }

    /// A texture in which `tex2D(t, i, j)` or `tex3D(t, i, j, k)` is element `[i, j]` or `[i, j, k]`.
    ///
    /// `over` is "array" for a copy in a CUDA array, "pitched" for this memory as a 2-D texture, or
    /// "linear" for `tex1Dfetch`. `address` is "clamp", "border", "wrap" or "mirror". With
    /// `two_words`, a 64-bit number is an `int2` of its low and high word.
    #[pyo3(signature = (*, over="array", address="clamp", linear_filter=false, normalized_coordinates=false, normalized_reads=false, two_words=false))]
    #[allow(clippy::too_many_arguments)]
    fn texture(
        &self,
        py: Python,
        over: &str,
        address: &str,
        linear_filter: bool,
        normalized_coordinates: bool,
        normalized_reads: bool,
        two_words: bool,
    ) -> PyResult<Texture> {
        let options = TextureOptions {
            over,
            address,
            linear_filter,
            normalized_coordinates,
            normalized_reads,
            two_words,
        };
        py.detach(|| options.make(&self.array)).translated()
    }

    /// The same memory under a shape that differs only by dimensions of 1.
    fn _with_shape(&self, shape: Vec<usize>) -> PyResult<Self> {
        Self::new(self.array.clone(), Shape::Like(&shape))
    }

    fn __copy__(&self, py: Python) -> PyResult<Self> {
        self.copy(py)
    }

    fn __deepcopy__(&self, py: Python, _memo: Bound<PyAny>) -> PyResult<Self> {
        self.copy(py)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Pickled<'py>,))> {
        let restore = py.get_type::<Self>().getattr("_restore")?;
        Ok((restore, (Pickled::of(py, &self.array, &self.shape)?,)))
    }

    #[classmethod]
    fn _restore(_class: Bound<PyType>, pickled: Pickled) -> PyResult<Self> {
        pickled.restore()
    }

    fn __len__(&self) -> PyResult<usize> {
        self.shape.first().copied().ok_or_else(|| PyTypeError::new_err("a 0-d array has no length"))
    }

    fn __bool__(&self, py: Python) -> PyResult<bool> {
        self.item(py)?.is_truthy()
    }

    fn __float__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyFloat>().call1((self.item(py)?,))
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((self.item(py)?,))
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyComplex>().call1((self.item(py)?,))
    }

    /// One element compares as a number, and more compare on the host as NumPy's do.
    fn __richcmp__<'py>(
        &self,
        other: Bound<'py, PyAny>,
        operator: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = other.py();
        py.import("matgpu._values")?
            .call_method1("compare", (self.numpy(py)?, other, operator as u8))
    }

    fn __hash__(&self) -> usize {
        std::ptr::from_ref(self).addr() / align_of::<Self>()
    }

    fn __format__<'py>(this: &Bound<'py, Self>, format: &str) -> PyResult<Bound<'py, PyAny>> {
        let shown = if this.get().size() == 1 {
            this.get().item(this.py())?
        } else {
            this.repr()?.into_any()
        };
        shown.call_method1("__format__", (format,))
    }

    fn __str__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::__format__(this, "")
    }

    fn __repr__(&self, py: Python) -> String {
        let (shape, element, device) =
            (ShapeText(&self.shape), self.array.element(), self.device());
        let packing = self.array.layout().arrangement().packing;
        let values = match self.size() {
            1 => self.item(py).ok(),
            2..=8 => self.numpy(py).and_then(|small| small.call_method0("tolist")).ok(),
            _ => None,
        };
        let detail = match values {
            Some(values) => format!(": {values}"),
            None => format!(", {packing}, strides {:?}", self.strides),
        };
        format!("<matgpu.DeviceArray {shape} {element} on {device}{detail}>")
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err("an array on the GPU reaches NumPy only as a copy"));
        }
        py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        dlpack::device(self).into()
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // No stream need wait, as an array is handed over only when our work on it is done. Nor is
        // it enough to remember this one: the consumer may go on to use any other.
        let _ = stream;
        dlpack::export(py, self, max_version, dl_device, copy)
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let Foreign { element, shape, strides, .. } = self.foreign();
        let interface = PyDict::new(py);
        match element.scalar {
            // The protocol has no name for it, and PyTorch uses this one.
            Scalar::BF16 => interface.set_item("typestr", "<V2")?,
            _ => interface.set_item("typestr", arrays::dtype(py, element)?.getattr("str")?)?,
        }
        interface.set_item("shape", PyTuple::new(py, shape)?)?;
        interface.set_item("strides", PyTuple::new(py, strides)?)?;
        // CuPy refuses the null pointer that the protocol suggests for an empty array.
        interface.set_item("data", (self.array.address(), false))?;
        interface.set_item("stream", py.None())?;
        interface.set_item("version", 3)?;
        Ok(interface)
    }
}
