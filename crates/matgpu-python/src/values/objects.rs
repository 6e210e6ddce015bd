//! Classdef objects as Python objects.

use matgpu::{Categorical, Key, Strings, Struct, Times, Value};
use numpy::{PyArray1, PyArrayDescr};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::array::simple_shape;
use super::{Converter, ENTRY_BYTES, Exported, Object};
use crate::arrays;

/// About the bytes that Python takes for a string without its characters, and the array for its place.
const STRING_BYTES: usize = 96;

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("matgpu._objects").map(Bound::unbind))?.bind(py))
}

/// NumPy's type for datetimes in this zone, or else for durations.
pub(crate) fn time_dtype<'py>(
    py: Python<'py>,
    is_datetime: bool,
    zone: Option<&str>,
) -> PyResult<Bound<'py, PyArrayDescr>> {
    Ok(helpers(py)?.call_method1("time_dtype", (is_datetime, zone))?.cast_into()?)
}

impl<'py> Converter<'py> {
    pub(super) fn classdef<A: Exported>(&self, value: Value<A>) -> Object<'py> {
        let (py, helpers) = (self.py, helpers(self.py)?);
        let members = |value: Value<A>| value.into_members().ok().expect("it has members");
        match &value {
            Value::Strings(strings) => self.strings(strings),
            Value::Datetime(times) => self.times(times, true),
            Value::Duration(times) => self.times(times, false),
            Value::Categorical(array) => {
                self.reserve(array.codes().len(), size_of::<i32>())?;
                let codes = PyArray1::from_slice(py, array.codes());
                let shape = self.simplified(array.shape());
                let shape = if shape.is_empty() { &[1] } else { shape };
                let parts = (codes, shape, self.names(array)?, array.is_ordered());
                helpers.call_method1("categorical", parts)
            }
            Value::Enumeration(array) => {
                let (names, mut codes) =
                    (self.names(array.members())?, array.members().codes().iter());
                self.reserve(codes.len(), size_of::<usize>())?;
                self.one_or_array(array.members().shape(), || {
                    let code = *codes.next().expect("it has a code for each place");
                    Ok(names[code as usize].clone().into_any())
                })
            }
            Value::Table(table) => {
                let header = table.header().clone();
                let notes = header.row_names.iter().chain([&header.units, &header.descriptions]);
                notes
                    .flatten()
                    .try_for_each(|text| self.reserve(1, STRING_BYTES + 5 * text.len()))?;
                let names = self.keys(table.column_names());
                let columns = self.dict(members(value), names.iter().map(Ok))?;
                let notes = (header.description, header.units, header.descriptions);
                let parts =
                    (columns, header.shape[0], header.has_row_times, header.row_names, notes);
                helpers.call_method1("table", parts)
            }
            Value::Map(map) => {
                let keys = map.keys().iter().map(|key| self.key(key)).collect::<Vec<_>>();
                self.dict(members(value), keys.into_iter())
            }
            Value::Object(object) => {
                let (class, names) =
                    (PyString::new(py, object.class()), self.keys(object.property_names()));
                let properties = self.dict(members(value), names.iter().map(Ok))?;
                helpers.call_method1("Object", (class, properties))
            }
            Value::ObjectArray(array) => {
                self.reserve(array.iter().len(), size_of::<usize>())?;
                let (shape, values, empty) = members(value).into_parts();
                self.elements(&shape, self.children(values, empty)?)
            }
            _ => Err(PyNotImplementedError::new_err("this kind of value has no Python type")),
        }
    }

    fn dict<A: Exported>(
        &self,
        members: Struct<A>,
        keys: impl ExactSizeIterator<Item = PyResult<impl IntoPyObject<'py>>>,
    ) -> Object<'py> {
        self.reserve(keys.len(), ENTRY_BYTES)?;
        let (_, values, empty) = members.into_parts();
        let (dict, mut child) = (PyDict::new(self.py), self.children(values, empty)?);
        for key in keys {
            dict.set_item(key?, child()?)?;
        }
        Ok(dict.into_any())
    }

    fn key(&self, key: &Key) -> Object<'py> {
        self.reserve(1, STRING_BYTES)?;
        match key {
            Key::Float(number) => number.into_bound_py_any(self.py),
            Key::Integer(number) => number.into_bound_py_any(self.py),
            Key::Logical(truth) => truth.into_bound_py_any(self.py),
            text => text.to_string().into_bound_py_any(self.py),
        }
    }

    fn names(&self, array: &Categorical) -> PyResult<Vec<Bound<'py, PyString>>> {
        let name = |name: &String| {
            self.reserve(1, STRING_BYTES + 4 * name.len()).map(|()| PyString::new(self.py, name))
        };
        array.categories().iter().map(name).collect()
    }

    fn strings(&self, strings: &Strings) -> Object<'py> {
        self.reserve(strings.len(), STRING_BYTES)?;
        self.reserve(strings.unit_count(), size_of::<char>())?;
        let mut units = (0..).map(|index| strings.units(index));
        self.one_or_array(strings.shape(), || match units.next().flatten() {
            Some(units) => arrays::string(self.py, units),
            None => Ok(self.py.None().into_bound(self.py)),
        })
    }

    fn one_or_array(&self, shape: &[usize], mut next: impl FnMut() -> Object<'py>) -> Object<'py> {
        match shape.iter().all(|&extent| extent == 1) {
            true => next(),
            false => self.elements(shape, next),
        }
    }

    fn times(&self, times: &Times, is_datetime: bool) -> Object<'py> {
        self.reserve(times.microseconds().len(), size_of::<i64>())?;
        let counts = PyArray1::from_slice(self.py, times.microseconds());
        let dtype = time_dtype(self.py, is_datetime, times.time_zone())?;
        helpers(self.py)?.call_method1("times", (counts, self.simplified(times.shape()), dtype))
    }

    fn simplified<'a>(&self, shape: &'a [usize]) -> &'a [usize] {
        simple_shape(shape).filter(|_| self.simplifies).unwrap_or(shape)
    }
}
