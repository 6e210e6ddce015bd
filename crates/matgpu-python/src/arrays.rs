//! NumPy arrays over matgpu's host memory.

use std::ffi::c_void;
use std::ptr;

use matgpu::{ElementType, HostArray, Scalar};
use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// The `base` of a loaded NumPy array, which owns its memory.
#[pyclass(frozen, module = "matgpu")]
pub(crate) struct HostMemory(HostArray);

#[pymethods]
impl HostMemory {
    /// How it is locked: `host-alloc`, `register`, `mlock` or `pageable`.
    #[getter]
    fn memory(&self) -> String {
        self.0.memory().to_string()
    }

    fn __repr__(&self) -> String {
        format!("<matgpu.HostMemory {}>", self.0.memory())
    }
}

pub(crate) fn dtype(py: Python<'_>, element: ElementType) -> PyResult<Bound<'_, PyArrayDescr>> {
    const SCALARS: usize = Scalar::F64 as usize + 1;
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; 2 * SCALARS] = [const { PyOnceLock::new() }; _];
    let ask = || {
        let arguments = (element.scalar.numpy_name(), element.complex);
        let dtype = py.import("matgpu._dtypes")?.call_method1("numpy_dtype", arguments)?;
        PyResult::Ok(dtype.cast_into()?.unbind())
    };
    let known = &KNOWN[2 * element.scalar as usize + usize::from(element.complex)];
    Ok(known.get_or_try_init(py, ask)?.bind(py).clone())
}

/// A writeable view of the array's first `rank` dimensions. Any others must be 1.
pub(crate) fn view(py: Python<'_>, array: HostArray, rank: usize) -> PyResult<Bound<'_, PyAny>> {
    let layout = array.layout();
    let memory = (array.as_ptr().cast(), &layout.strides()[..rank]);
    // SAFETY: the layout lies within the memory, which the view's base keeps alive and to which
    // Rust makes no further reference. `PyArray_SetBaseObject` takes over the reference to the base.
    unsafe {
        let view = new(dtype(py, layout.element())?, &layout.shape()[..rank], Some(memory))?;
        let base = Bound::new(py, HostMemory(array))?.into_ptr();
        // It refers to no object, and visiting thousands takes the collector a tenth of a load.
        if pyo3::ffi::PyObject_GC_IsTracked(base) != 0 {
            pyo3::ffi::PyObject_GC_UnTrack(base.cast());
        }
        match PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base) {
            0 => Ok(view),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// A string of UTF-16 units. Half of a surrogate pair stays as it is.
pub(crate) fn string<'py>(py: Python<'py>, units: &[u16]) -> PyResult<Bound<'py, PyAny>> {
    // With a stated byte order, a byte-order mark at the start is kept as text.
    let mut order = if cfg!(target_endian = "big") { 1 } else { -1 };
    let (bytes, len) = (units.as_ptr().cast(), size_of_val(units) as isize);
    // SAFETY: the call reads `len` bytes, and gives a new reference or null.
    unsafe {
        let string =
            pyo3::ffi::PyUnicode_DecodeUTF16(bytes, len, c"surrogatepass".as_ptr(), &mut order);
        Bound::from_owned_ptr_or_err(py, string)
    }
}

/// An array of objects, which `next` gives in column-major order.
pub(crate) fn objects<'py>(
    py: Python<'py>,
    shape: &[usize],
    mut next: impl FnMut() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: NumPy allocates one null pointer for each element, and no one else sees the array
    // until each has been replaced by a reference that it owns.
    unsafe {
        let array = new(PyArrayDescr::object(py), shape, None)?;
        let array_of = array.cast_unchecked::<numpy::PyArrayDyn<Py<PyAny>>>();
        let slots = numpy::PyArrayMethods::data(array_of).cast::<*mut pyo3::ffi::PyObject>();
        for index in 0..numpy::PyUntypedArrayMethods::len(array_of) {
            slots.add(index).write(next()?.into_ptr());
        }
        Ok(array)
    }
}

/// An array over `memory` with these strides, or else over new column-major memory.
///
/// # Safety
///
/// The memory must hold every element, and outlive the array.
unsafe fn new<'py>(
    dtype: Bound<'py, PyArrayDescr>,
    shape: &[usize],
    memory: Option<(*mut c_void, &[usize])>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    let (data, strides, flags) = match memory {
        Some((data, strides)) => (data, strides.as_ptr(), npyffi::NPY_ARRAY_WRITEABLE),
        None => (ptr::null_mut(), ptr::null(), npyffi::NPY_ARRAY_F_CONTIGUOUS),
    };
    // SAFETY: NumPy only reads the shape and the strides, and refuses what is too large to be signed.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            shape.len() as _,
            shape.as_ptr().cast::<npy_intp>().cast_mut(),
            strides.cast::<npy_intp>().cast_mut(),
            data,
            flags,
            ptr::null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)
    }
}
