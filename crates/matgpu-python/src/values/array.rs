//! Numeric arrays as the caller wants them: ours, another library's, textures or plain numbers.

use std::collections::HashMap;
use std::sync::Arc;

use matgpu::{Array, ElementType, HostArray, Scalar, Value, Variables, recurse};
use pyo3::prelude::*;

use super::number::number;
use super::{Converter, Object};
use crate::arrays::{self, Shape};
use crate::device::DeviceArray;
use crate::errors::Translated;
use crate::texture::Texture;

/// The options that say what a load's values become.
#[derive(Clone)]
pub(crate) struct Style {
    /// Each array that has elements becomes one.
    pub textures: bool,
    pub simplifies: bool,
    pub framework: Option<String>,
}

/// Copies of the device arrays that have one element, by their addresses.
pub(crate) type Numbers = HashMap<usize, HostArray>;

/// An array that has a Python counterpart.
pub(crate) trait Exported: Array + 'static {
    fn export<'py>(self, py: Python<'py>, shape: Shape) -> Object<'py>;

    /// As an array of the library that `adapter` stands for.
    fn export_to<'py>(self, adapter: &Bound<'py, PyAny>, shape: Shape) -> Object<'py>;

    fn export_texture<'py>(self, py: Python<'py>, shape: Shape) -> Object<'py> {
        self.export(py, shape)
    }

    fn numbers(_py: Python, _variables: &Variables<Self>) -> PyResult<Numbers> {
        Ok(Numbers::default())
    }

    /// Its one element, if Python has a number for that.
    fn number<'py>(&self, py: Python<'py>, known: &Numbers) -> PyResult<Option<Bound<'py, PyAny>>>;
}

impl Exported for HostArray {
    fn export<'py>(self, py: Python<'py>, shape: Shape) -> Object<'py> {
        let dtype = arrays::dtype(py, self.element())?;
        arrays::view_as(self, dtype, shape)
    }

    fn export_to<'py>(self, adapter: &Bound<'py, PyAny>, shape: Shape) -> Object<'py> {
        // NumPy has no bfloat16 of its own, so that goes as its bits.
        let is_bfloat16 = self.element().scalar == Scalar::BF16;
        let bits = ElementType { scalar: Scalar::U16, ..self.element() };
        let dtype = arrays::dtype(adapter.py(), if is_bfloat16 { bits } else { self.element() })?;
        adapter.call_method1("from_host", (arrays::view_as(self, dtype, shape)?, is_bfloat16))
    }

    fn number<'py>(&self, py: Python<'py>, _: &Numbers) -> PyResult<Option<Bound<'py, PyAny>>> {
        number(py, self)
    }
}

impl Exported for matgpu::DeviceArray {
    fn export<'py>(self, py: Python<'py>, shape: Shape) -> Object<'py> {
        let array = Bound::new(py, DeviceArray::new(Arc::new(self), shape)?)?;
        Ok(arrays::untracked(array.into_any()))
    }

    fn export_to<'py>(self, adapter: &Bound<'py, PyAny>, shape: Shape) -> Object<'py> {
        adapter.call_method1("from_device", (self.export(adapter.py(), shape)?,))
    }

    fn export_texture<'py>(self, py: Python<'py>, _: Shape) -> Object<'py> {
        let make = || matgpu::Texture::from_device(&self, Default::default(), Default::default());
        Ok(Bound::new(py, Texture::new(py.detach(make).translated()?, self.layout()))?.into_any())
    }

    /// One by one, each would take as long as thousands do together.
    fn numbers(py: Python, variables: &Variables<Self>) -> PyResult<Numbers> {
        fn collect<'a, A: Array>(value: &'a Value<A>, found: &mut Vec<&'a A>) {
            found.extend(value.as_array().filter(|array| array.layout().len() == 1));
            value.assigned().iter().for_each(|(_, child)| recurse(|| collect(child, found)));
        }
        let mut arrays = Vec::new();
        variables.iter().for_each(|(_, value)| collect(value, &mut arrays));
        let copies = py.detach(|| Self::download_all(&arrays)).translated()?;
        Ok(arrays.iter().map(|array| array.target().address).zip(copies).collect())
    }

    fn number<'py>(&self, py: Python<'py>, known: &Numbers) -> PyResult<Option<Bound<'py, PyAny>>> {
        match known.get(&self.target().address) {
            Some(copy) => number(py, copy),
            None => number(py, &py.detach(|| self.download()).translated()?),
        }
    }
}

/// The dimensions of a number, a vector or `[]` without those that say nothing.
pub(super) fn simple_shape(shape: &[usize]) -> Option<&[usize]> {
    match shape {
        _ if shape.iter().all(|&extent| extent == 1) => Some(&[]),
        [1, _] | [0, 0] => Some(&shape[1..]),
        [_, 1] => Some(&shape[..1]),
        _ => None,
    }
}

impl<'py> Converter<'py> {
    /// `shape` may differ from its own by dimensions of 1.
    pub(super) fn array<A: Exported>(&self, array: A, shape: Option<&[usize]>) -> Object<'py> {
        let layout = array.layout();
        let simple = self.simplifies.then(|| simple_shape(shape.unwrap_or(layout.shape())));
        let simple = simple.flatten().map(|simple| simple.first().copied());
        if simple == Some(None)
            && let Some(number) = array.number(self.py, &self.numbers)?
        {
            return Ok(number);
        }
        let shape = simple.as_ref().map(Option::as_slice).or(shape);
        let shape = shape.map_or(Shape::First(layout.shape().len()), Shape::Like);
        if self.textures && !layout.is_empty() {
            return array.export_texture(self.py, shape);
        }
        self.export(array, shape)
    }

    pub(super) fn export<A: Exported>(&self, array: A, shape: Shape) -> Object<'py> {
        match &self.framework {
            Some(adapter) => array.export_to(adapter, shape),
            None => array.export(self.py, shape),
        }
    }
}
