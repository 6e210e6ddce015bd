//! NumPy arrays over matgpu's host memory.

use std::ffi::c_void;
use std::ptr;

use matgpu::{ElementType, HostArray, Layout, Scalar};
use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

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
    let dtype = dtype(py, array.element())?;
    view_as(array, dtype, Shape::First(rank))
}

/// The dimensions that an array has in Python.
#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    /// Its first ones. Any others must be 1.
    First(usize),
    /// These, which differ from its own only by dimensions of 1, unless it is empty.
    Like(&'a [usize]),
}

/// The strides of an array under a shape that [`Shape::Like`] allows.
pub(crate) fn strides_for(layout: &Layout, shape: &[usize]) -> PyResult<Vec<usize>> {
    let item = layout.element().size();
    if layout.is_empty() && shape.contains(&0) {
        return Ok(vec![item; shape.len()]);
    }
    let layout = layout.with_singletons_of(shape);
    let layout = layout.ok_or_else(|| PyValueError::new_err("the shapes differ"))?;
    // JAX works out the order of the dimensions from their strides, even for those of 1.
    Ok(layout.strides().iter().map(|&stride| stride.max(item)).collect())
}

/// As [`view`], with a type that must have the size of the elements.
pub(crate) fn view_as<'py>(
    array: HostArray,
    dtype: Bound<'py, PyArrayDescr>,
    shape: Shape,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, layout) = (dtype.py(), array.layout());
    assert_eq!(dtype.itemsize(), layout.element().size());
    let (shape, strides) = match shape {
        Shape::First(rank) => (&layout.shape()[..rank], &layout.strides()[..rank]),
        Shape::Like(shape) => (shape, &strides_for(layout, shape)?[..]),
    };
    let memory = (array.as_ptr().cast(), strides);
    // SAFETY: the layout lies within the memory, which the view's base keeps alive and to which
    // Rust makes no further reference. `PyArray_SetBaseObject` takes over the reference to the base.
    unsafe {
        let view = new(dtype, shape, Some(memory))?;
        let base = untracked(Bound::new(py, HostMemory(array))?.into_any()).into_ptr();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base) {
            0 => Ok(view),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// For an object that refers to no other. Visiting thousands takes the collector a tenth of a load.
pub(crate) fn untracked(object: Bound<'_, PyAny>) -> Bound<'_, PyAny> {
    // SAFETY: the object is alive, and any tracked object may be untracked.
    unsafe {
        if pyo3::ffi::PyObject_GC_IsTracked(object.as_ptr()) != 0 {
            pyo3::ffi::PyObject_GC_UnTrack(object.as_ptr().cast());
        }
    }
    object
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
    next: impl FnMut() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    records(&RecordType(PyArrayDescr::object(py)), shape, next)
}

/// A type whose elements are nothing but objects.
#[derive(Clone)]
pub(crate) struct RecordType<'py>(Bound<'py, PyArrayDescr>);

impl<'py> RecordType<'py> {
    pub(crate) fn new(py: Python<'py>, names: &[Bound<'py, PyString>]) -> PyResult<Self> {
        let fields: Vec<_> = names.iter().map(|name| (name, PyArrayDescr::object(py))).collect();
        PyArrayDescr::new(py, fields).map(Self)
    }
}

/// As [`objects`], where `next` gives each field of each element.
pub(crate) fn records<'py>(
    RecordType(dtype): &RecordType<'py>,
    shape: &[usize],
    mut next: impl FnMut() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: NumPy allocates one null pointer for each object, and no one else sees the array
    // until each has been replaced by a reference that it owns.
    unsafe {
        let array = new(dtype.clone(), shape, None)?;
        let (slots, count) = memory_of::<*mut pyo3::ffi::PyObject>(&array, dtype);
        for index in 0..count {
            slots.add(index).write(next()?.into_ptr());
        }
        Ok(array)
    }
}

/// An array of one of NumPy's string types. `fill` gets its code points, which are all zero.
pub(crate) fn strings<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[usize],
    fill: impl FnOnce(&mut [u32]),
) -> PyResult<Bound<'py, PyAny>> {
    assert_eq!(dtype.kind(), b'U');
    // SAFETY: the memory is new, aligned for any number, and set before there is a slice of it.
    unsafe {
        let array = new(dtype.clone(), shape, None)?;
        let (points, count) = memory_of::<u32>(&array, dtype);
        points.write_bytes(0, count);
        fill(std::slice::from_raw_parts_mut(points, count));
        Ok(array)
    }
}

/// The start of an array's memory, and how many `T` fill it.
///
/// # Safety
///
/// It must be a contiguous array of this type.
unsafe fn memory_of<T>(array: &Bound<PyAny>, dtype: &Bound<PyArrayDescr>) -> (*mut T, usize) {
    // SAFETY: the caller vouches that it is an array.
    unsafe {
        let array = array.cast_unchecked::<PyUntypedArray>();
        let start = (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data;
        (start.cast(), array.len() * dtype.itemsize() / size_of::<T>())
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
