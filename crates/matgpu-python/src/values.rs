//! Loaded values as Python objects.

use std::cell::RefCell;
use std::{rc::Rc, sync::Arc};

use matgpu::{Array, HostArray, Sparse, Struct, Text, Value, Variables};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use crate::arrays;
use crate::device::DeviceArray;
use crate::errors::Translated;
use crate::texture::Texture;

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// An array that has a Python counterpart.
pub(crate) trait Exported: Array + 'static {
    /// Its first `rank` dimensions. Any others are 1.
    fn export(self, py: Python<'_>, rank: usize) -> Object<'_>;

    fn export_texture(self, py: Python<'_>) -> Object<'_> {
        let rank = self.layout().shape().len();
        self.export(py, rank)
    }
}

impl Exported for HostArray {
    fn export(self, py: Python<'_>, rank: usize) -> Object<'_> {
        arrays::view(py, self, rank)
    }
}

impl Exported for matgpu::DeviceArray {
    fn export(self, py: Python<'_>, rank: usize) -> Object<'_> {
        Ok(Bound::new(py, DeviceArray::new(Arc::new(self), rank))?.into_any())
    }

    fn export_texture(self, py: Python<'_>) -> Object<'_> {
        let make = || matgpu::Texture::from_device(&self, Default::default(), Default::default());
        Ok(Bound::new(py, Texture::new(py.detach(make).translated()?, self.layout()))?.into_any())
    }
}

/// A dict of the variables. With `textures`, each array that has elements becomes one.
pub(crate) fn dict<A: Exported>(
    py: Python<'_>,
    variables: Variables<A>,
    textures: bool,
) -> PyResult<Bound<'_, PyDict>> {
    let converter = Converter { py, textures, last_keys: RefCell::default() };
    for warning in variables.warnings() {
        converter.helpers()?.call_method1("warn", (warning,))?;
    }
    let dict = PyDict::new(py);
    for (key, value) in variables {
        dict.set_item(key, converter.value(value)?)?;
    }
    Ok(dict)
}

struct Converter<'py> {
    py: Python<'py>,
    textures: bool,
    /// The last struct's fields. Thousands in a row may have the same.
    last_keys: RefCell<(Vec<String>, Keys<'py>)>,
}

type Keys<'py> = Rc<[Bound<'py, PyString>]>;

impl<'py> Converter<'py> {
    fn helpers(&self) -> PyResult<&'py Bound<'py, PyModule>> {
        static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let import = || self.py.import("matgpu._values").map(Bound::unbind);
        Ok(MODULE.get_or_try_init(self.py, import)?.bind(self.py))
    }

    fn value<A: Exported>(&self, value: Value<A>) -> Object<'py> {
        match value {
            Value::Array(array) if self.textures && !array.layout().is_empty() => {
                array.export_texture(self.py)
            }
            Value::Array(array) => {
                let rank = array.layout().shape().len();
                array.export(self.py, rank)
            }
            Value::Text(text) => self.text(&text),
            Value::Sparse(sparse) => self.sparse(*sparse),
            Value::Cell(cell) => {
                let (shape, values, empty) = cell.into_parts();
                arrays::objects(self.py, &shape, self.children(values, empty)?)
            }
            Value::Struct(array) => self.structs(array),
            Value::Opaque { class } => self.helpers()?.call_method1("Opaque", (class,)),
        }
    }

    /// Converts one child on each call. All the `[]` of a container become one object.
    fn children<A: Exported>(
        &self,
        mut values: impl Iterator<Item = Option<Value<A>>>,
        empty: Option<Box<Value<A>>>,
    ) -> PyResult<impl FnMut() -> Object<'py>> {
        let empty = empty.map(|empty| self.value(*empty)).transpose()?;
        Ok(move || match values.next().expect("a container has a value for each place") {
            Some(value) => self.value(value),
            None => Ok(empty.clone().expect("a gap has an empty value")),
        })
    }

    fn text(&self, text: &Text) -> Object<'py> {
        if let ([1, _], Ok(units)) = (text.units().shape(), text.units().as_slice()) {
            return Ok(PyString::new(self.py, &String::from_utf16_lossy(units)).into_any());
        }
        match &text.rows()[..] {
            [] => Ok(PyString::new(self.py, "").into_any()),
            [row] => Ok(PyString::new(self.py, row).into_any()),
            rows => self.helpers()?.call_method1("text_array", (rows, text.units().shape())),
        }
    }

    fn sparse<A: Exported>(&self, sparse: Sparse<A>) -> Object<'py> {
        let [data, indices, indptr] = [sparse.values, sparse.row_indices, sparse.column_starts]
            .map(|vector| vector.export(self.py, 1));
        let [rows, columns] = sparse.shape;
        self.helpers()?.call_method1("sparse", (data?, indices?, indptr?, (rows, columns)))
    }

    fn keys(&self, names: &[String]) -> Keys<'py> {
        let last = &mut *self.last_keys.borrow_mut();
        if last.0 != names {
            *last =
                (names.to_vec(), names.iter().map(|name| PyString::new(self.py, name)).collect());
        }
        last.1.clone()
    }

    fn structs<A: Exported>(&self, array: Struct<A>) -> Object<'py> {
        let names = self.keys(array.field_names());
        let (shape, values, empty) = array.into_parts();
        let mut child = self.children(values, empty)?;
        let mut element = || {
            let dict = PyDict::new(self.py);
            names.iter().try_for_each(|name| dict.set_item(name, child()?))?;
            Ok(dict.into_any())
        };
        if shape.iter().all(|&extent| extent == 1) {
            element()
        } else if names.is_empty() {
            self.helpers()?.call_method1("structs_without_fields", (&shape[..],))
        } else {
            arrays::objects(self.py, &shape, element)
        }
    }
}
