//! Arrays that Python owns, as the library reads them.

use std::ops::Range;
use std::sync::Arc;

use matgpu::{
    AnySavable, ArrayView, DeviceArray, ElementType, Elements, Error, ErrorKind, Gpu, LazyArray,
    Result, Savable, Scalar, Value,
};
use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::convert::Converter;
use crate::errors::{Raised, Translated};

/// A view, and the object that keeps its memory alive.
struct Held {
    view: ArrayView<'static>,
    _owner: Py<PyAny>,
}

impl Savable for Held {
    fn elements(&self) -> Elements<'_> {
        Elements::View(self.view.clone())
    }
}

/// Where an object's elements are, as `_savable.py` says after the name of the form.
#[derive(FromPyObject)]
pub(super) struct Memory<'py>(
    String,
    Bound<'py, PyAny>,
    usize,
    bool,
    String,
    bool,
    Vec<usize>,
    Vec<isize>,
);

impl Memory<'_> {
    pub(super) fn hold(self) -> Result<AnySavable> {
        let Self(_form, owner, address, on_device, scalar, complex, shape, strides) = self;
        let element = ElementType { scalar: scalar.parse()?, complex };
        let gpu =
            (on_device && !shape.contains(&0)).then(|| Gpu::holding(address as u64)).transpose()?;
        // SAFETY: the owner described its own memory, and is held for as long as the view.
        let view =
            unsafe { ArrayView::from_raw_parts(address, element, &shape, Some(&strides), gpu) }?;
        Ok(Box::new(Held { view, _owner: owner.unbind() }))
    }
}

/// A NumPy array of one of NumPy's own types that MATLAB has too, in either byte order.
pub(super) fn of_numpy(array: &Bound<PyUntypedArray>) -> PyResult<Option<AnySavable>> {
    use Scalar::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let dtype = array.dtype();
    let candidates: &[Scalar] = match dtype.kind() {
        b'b' => &[Bool],
        b'u' => &[U8, U16, U32, U64],
        b'i' => &[I8, I16, I32, I64],
        b'f' => &[F16, F32, F64],
        b'c' => &[F32, F64],
        _ => &[],
    };
    let mut elements =
        candidates.iter().map(|&scalar| ElementType { scalar, complex: dtype.kind() == b'c' });
    let Some(element) = elements.find(|element| element.size() == dtype.itemsize()) else {
        return Ok(None);
    };
    // SAFETY: NumPy describes the array's memory, and the array is held for as long as the view.
    let view = unsafe {
        let address = (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.expose_provenance();
        ArrayView::from_raw_parts(address, element, array.shape(), Some(array.strides()), None)
    };
    let is_swapped = dtype.is_native_byteorder() == Some(false);
    let view = view.map(|view| if is_swapped { view.byte_swapped() } else { view }).translated()?;
    Ok(Some(Box::new(Held { view, _owner: array.clone().into_any().unbind() })))
}

/// A number of Python's.
pub(super) struct Number<T>(pub T);

impl<T: matgpu::Element> Savable for Number<T> {
    fn elements(&self) -> Elements<'_> {
        let view = ArrayView::from_slice(std::slice::from_ref(&self.0), &[]);
        Elements::View(view.expect("no dimensions hold one element"))
    }
}

/// One of our own, under the shape that Python shows.
pub(super) struct Shaped(pub Arc<DeviceArray>, pub Vec<usize>);

impl Savable for Shaped {
    fn elements(&self) -> Elements<'_> {
        let view = ArrayView::from(&*self.0).with_singletons_of(&self.1);
        Elements::View(view.expect("the shapes differ only by ones"))
    }
}

/// An array whose slabs a Python function computes.
pub(super) struct Computed {
    pub read: Py<PyAny>,
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub block: Vec<usize>,
    pub raised: Raised,
}

impl Savable for Computed {
    fn elements(&self) -> Elements<'_> {
        Elements::Lazy(self)
    }
}

impl LazyArray for Computed {
    fn element(&self) -> ElementType {
        self.element
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn block_shape(&self) -> Option<&[usize]> {
        Some(&self.block)
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<Box<dyn Savable + '_>> {
        let ends: Vec<_> = ranges.iter().map(|range| (range.start, range.end)).collect();
        let slab = Python::attach(|py| {
            Converter::default().variable("slab", &self.read.bind(py).call1((ends,))?)
        });
        match slab {
            Ok(Value::Array(slab)) => Ok(slab),
            Ok(_) => Err(Error::invalid("the blocks of a Dask array must be dense arrays")),
            Err(error) => {
                self.raised.keep(error);
                Err(Error::new(ErrorKind::Cancelled, "computing a slab failed"))
            }
        }
    }
}
