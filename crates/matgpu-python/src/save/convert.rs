//! Python's objects as values to save. The common ones are known here, as a file may hold
//! millions, and `matgpu/_savable.py` describes all others.

use matgpu::{
    AnySavable, Cell, Container, ElementType, Fields, Limits, LoadOptions, Sparse, Struct, Text,
    Value, recurse,
};
use numpy::{PyReadonlyArray1, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use super::memory::{self, Computed, Memory, Number, Shaped};
use crate::device::DeviceArray;
use crate::errors::{Raised, Translated};
use crate::file::File;

type Object<'py> = Bound<'py, PyAny>;
type Converted = PyResult<Value<AnySavable>>;

#[derive(Default)]
pub(super) struct Converter {
    /// The addresses of the objects that are being converted, outermost first.
    ancestors: Vec<usize>,
    /// After a failure, the path from the variable to the value.
    steps: String,
    /// Where lazy arrays leave what their reads raise.
    raised: Vec<Raised>,
}

pub(super) fn name_of(key: &Object) -> PyResult<String> {
    key.extract().map_err(|_| PyTypeError::new_err(format!("a name must be a string, not {key:?}")))
}

impl Converter {
    pub(super) fn variable(&mut self, name: &str, object: &Object) -> Converted {
        let py = object.py();
        self.value(object).map_err(|error| {
            let kind = error.get_type(py);
            if !kind.is(py.get_type::<PyTypeError>()) && !kind.is(py.get_type::<PyValueError>()) {
                return error;
            }
            let cause = matgpu::Error::invalid(error.value(py).to_string());
            PyErr::from_type(kind, cause.within(&self.steps).within(name).to_string())
        })
    }

    /// The result of a save, or the exception of the lazy array that spoiled it.
    pub(super) fn outcome(&self, saved: PyResult<()>) -> PyResult<()> {
        self.raised.iter().fold(saved, |saved, raised| raised.or(saved))
    }

    fn value(&mut self, object: &Object) -> Converted {
        if let Some(leaf) = common_leaf(object)? {
            return Ok(leaf);
        }
        if self.ancestors.contains(&object.as_ptr().addr()) {
            return Err(PyValueError::new_err("it contains itself, which no MAT-file can"));
        }
        // A level may take two objects. The library refuses less than this, but could not drop more.
        if self.ancestors.len() > 2 * Limits::default().depth + 2 {
            return Err(PyValueError::new_err(
                "its cells and structs are nested too deep; flatten them",
            ));
        }
        self.ancestors.push(object.as_ptr().addr());
        let value = recurse(|| self.other(object));
        self.ancestors.pop();
        value
    }

    fn other(&mut self, object: &Object) -> Converted {
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            let names = dict.keys().iter().map(|key| name_of(&key)).collect::<PyResult<_>>()?;
            return self.container(&[1, 1], Some(names), dict.values().iter().collect());
        }
        if let Ok(list) = object.cast_exact::<PyList>() {
            return self.container(&[list.len().min(1), list.len()], None, list.iter().collect());
        }
        static DESCRIBE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = object.py();
        let form = DESCRIBE.import(py, "matgpu._savable", "describe")?.call1((object,))?;
        let part = |index: usize| form.get_item(index);
        match &*part(0)?.extract::<PyBackedStr>()? {
            "as" => self.value(&part(1)?),
            "memory" => form.extract::<Memory>()?.hold().map(Value::Array).translated(),
            "text" => {
                let units: PyReadonlyArray1<u16> = part(2)?.extract()?;
                let shape: Vec<_> = part(1)?.extract()?;
                Text::from_units(&shape, units.as_slice()?).map(Value::Text).translated()
            }
            "cell" => self.container(&part(1)?.extract::<Vec<_>>()?, None, part(2)?.extract()?),
            "struct" => {
                let shape: Vec<_> = part(1)?.extract()?;
                self.container(&shape, Some(part(2)?.extract()?), part(3)?.extract()?)
            }
            "old-style object" => match self.value(&part(2)?)? {
                Value::Struct(array) => {
                    Ok(Value::Struct(array.with_class(&part(1)?.extract::<PyBackedStr>()?)))
                }
                _ => Err(PyTypeError::new_err("an old-style object must be made of a struct")),
            },
            "sparse" => {
                let mut vector = |index| match self.value(&part(index)?)? {
                    Value::Array(vector) => Ok(vector),
                    _ => Err(PyTypeError::new_err("a sparse matrix must be made of arrays")),
                };
                let (column_starts, row_indices, values) = (vector(2)?, vector(3)?, vector(4)?);
                let shape = part(1)?.extract()?;
                Ok(Value::Sparse(Box::new(Sparse { shape, column_starts, row_indices, values })))
            }
            "lazy" => {
                let scalar = part(2)?.extract::<PyBackedStr>()?.parse().translated()?;
                Ok(Value::Array(Box::new(Computed {
                    read: part(1)?.unbind(),
                    element: ElementType { scalar, complex: part(3)?.extract()? },
                    shape: part(4)?.extract()?,
                    block: part(5)?.extract()?,
                    raised: self.raised.push_mut(Raised::default()).clone(),
                })))
            }
            "variable" => {
                let (file, path) = (part(1)?.cast_into::<File>()?, part(2)?.extract::<String>()?);
                let File { file, raised, .. } = file.get();
                self.raised.push(raised.clone());
                raised.or(py.detach(|| file.lazy(path, &LoadOptions::new())).translated())
            }
            _ => Ok(Value::Opaque { class: part(1)?.extract()? }),
        }
    }

    fn container(
        &mut self,
        shape: &[usize],
        names: Option<Vec<String>>,
        children: Vec<Object>,
    ) -> Converted {
        let mut values = Vec::with_capacity(children.len());
        for (index, child) in children.iter().enumerate() {
            values.push(self.value(child).inspect_err(|_| {
                let fields = names.clone().map(|names| Fields::new(None, names));
                self.steps.insert_str(0, &Container { shape, fields: fields.as_ref() }.step(index));
            })?);
        }
        match names {
            Some(names) => Struct::new(shape, names, values).map(Value::Struct),
            None => Cell::new(shape, values).map(Value::Cell),
        }
        .translated()
    }
}

/// Subclasses may mean more than their bases, as a masked array does, so they are not common.
fn common_leaf(object: &Object) -> PyResult<Option<Value<AnySavable>>> {
    const EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
    let array: AnySavable = if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
        return Ok(memory::of_numpy(array)?.map(Value::Array));
    } else if let Ok(text) = object.cast_exact::<PyString>()
        && let Ok(text) = text.to_str()
    {
        return Text::new(text).map(|text| Some(Value::Text(text))).translated();
    } else if let Ok(number) = object.cast_exact::<PyFloat>() {
        Box::new(Number(number.value()))
    } else if let Ok(flag) = object.cast_exact::<PyBool>() {
        Box::new(Number(flag.is_true()))
    } else if object.is_exact_instance_of::<PyInt>()
        && let Ok(number) = object.extract::<i64>()
        && number.unsigned_abs() <= EXACT
    {
        Box::new(Number(number as f64))
    } else if let Ok(array) = object.cast_exact::<DeviceArray>() {
        Box::new(Shaped(array.get().array.clone(), object.getattr("shape")?.extract()?))
    } else {
        return Ok(None);
    };
    Ok(Some(Value::Array(array)))
}
