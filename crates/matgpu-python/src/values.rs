//! Loaded values as Python objects.

pub(crate) mod objects;

use std::cell::{Cell, RefCell};
use std::{rc::Rc, sync::Arc};

use matgpu::{
    Array, HostArray, MemoryBudget, Scalar, Space, Sparse, Struct, Text, Value, Variables,
    stack_left,
};
use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use crate::arrays;
use crate::device::DeviceArray;
use crate::errors::Translated;
use crate::options::Wanted;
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
pub(crate) fn dict<'py, A: Exported>(
    py: Python<'py>,
    variables: Variables<A>,
    wanted: &[Wanted],
    textures: bool,
) -> PyResult<Bound<'py, PyDict>> {
    wanted.iter().try_for_each(|wanted| wanted.check(&variables)).translated()?;
    warn(py, variables.warnings())?;
    let budget =
        MemoryBudget::new("conversion to Python's objects", "load fewer variables or a slice");
    let converter =
        Converter { py, textures, budget, depth: Cell::new(0), last_keys: RefCell::default() };
    let dict = PyDict::new(py);
    for (key, value) in variables {
        let object = match value {
            // This asks for the elements, so code that takes them need not know their number.
            Value::Struct(array) if key.ends_with("(:)") => converter.structs(array, true),
            value => converter.value(value),
        };
        dict.set_item(key, object?)?;
    }
    Ok(dict)
}

pub(crate) fn warn(py: Python, warnings: &[String]) -> PyResult<()> {
    warnings.iter().try_for_each(|warning| helpers(py)?.call_method1("warn", (warning,)).map(drop))
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("matgpu._values").map(Bound::unbind))?.bind(py))
}

/// About the bytes that Python takes for an array or a string without its data, and for a dict's entry.
const OBJECT_BYTES: usize = 320;
const ENTRY_BYTES: usize = 48;

struct Converter<'py> {
    py: Python<'py>,
    textures: bool,
    budget: MemoryBudget,
    depth: Cell<usize>,
    /// The last struct's fields. Thousands in a row may have the same.
    last_keys: RefCell<(Vec<String>, Keys<'py>)>,
}

type Keys<'py> = Rc<[Bound<'py, PyString>]>;

impl<'py> Converter<'py> {
    /// Python's own allocations would abort the process, or get it killed, when memory ran out.
    fn reserve(&self, count: usize, bytes_each: usize) -> PyResult<()> {
        self.budget.keep(count.saturating_mul(bytes_each).min(isize::MAX as usize)).translated()
    }

    fn value<A: Exported>(&self, value: Value<A>) -> Object<'py> {
        self.reserve(1, OBJECT_BYTES)?;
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
                self.reserve(cell.iter().len(), size_of::<usize>())?;
                let (shape, values, empty) = cell.into_parts();
                arrays::objects(self.py, &shape, self.children(values, empty)?)
            }
            Value::Struct(array) => self.structs(array, false),
            Value::Opaque { class } => helpers(self.py)?.call_method1("Opaque", (class,)),
            object => self.classdef(object),
        }
    }

    /// NumPy frees nested arrays by recursion, so the thread's own stack must have room for that.
    fn nested<A: Exported>(&self, value: Value<A>) -> Object<'py> {
        const UNCHECKED_LEVELS: usize = 8;
        const STACK_PER_LEVEL: usize = 2 << 10;
        let depth = self.depth.replace(self.depth.get() + 1);
        if depth > UNCHECKED_LEVELS && stack_left() < depth * STACK_PER_LEVEL {
            let message = "the value is nested too deeply for this thread's stack; raise threading.stack_size";
            return Err(PyRecursionError::new_err(message));
        }
        let object = self.value(value);
        self.depth.set(depth);
        object
    }

    /// Converts one child on each call. All the `[]` of a container become one object.
    fn children<A: Exported>(
        &self,
        mut values: impl Iterator<Item = Option<Value<A>>>,
        empty: Option<Box<Value<A>>>,
    ) -> PyResult<impl FnMut() -> Object<'py>> {
        let empty = empty.map(|empty| self.value(*empty)).transpose()?;
        Ok(move || match values.next().expect("a container has a value for each place") {
            Some(value) => self.nested(value),
            None => Ok(empty.clone().expect("a gap has an empty value")),
        })
    }

    fn text(&self, text: &Text) -> Object<'py> {
        let (rows, units) = (text.row_count(), text.units());
        if rows == 0 && units.shape() != [0, 0] {
            return helpers(self.py)?.call_method1("EmptyText", (units.shape(),));
        }
        if rows <= 1 {
            self.reserve(units.layout().len(), 2 * size_of::<char>())?;
            return arrays::string(self.py, units.as_slice().translated()?);
        }
        let width = text.longest_row();
        self.reserve(rows, width * size_of::<char>())?;
        let points = HostArray::zeros(
            Space::Pageable,
            Scalar::U32.into(),
            &[width, rows],
            Default::default(),
        );
        let mut points = points.translated()?;
        for (row, place) in points.as_mut_slice::<u32>().translated()?.chunks_mut(width).enumerate()
        {
            place.iter_mut().zip(text.code_points(row)).for_each(|(place, point)| *place = point);
        }
        helpers(self.py)?
            .call_method1("text_array", (arrays::view(self.py, points, 2)?, units.shape()))
    }

    fn sparse<A: Exported>(&self, sparse: Sparse<A>) -> Object<'py> {
        let [data, indices, indptr] = [sparse.values, sparse.row_indices, sparse.column_starts]
            .map(|vector| vector.export(self.py, 1));
        let [rows, columns] = sparse.shape;
        helpers(self.py)?.call_method1("sparse", (data?, indices?, indptr?, (rows, columns)))
    }

    fn keys(&self, names: &[String]) -> Keys<'py> {
        let last = &mut *self.last_keys.borrow_mut();
        if last.0 != names {
            *last =
                (names.to_vec(), names.iter().map(|name| PyString::new(self.py, name)).collect());
        }
        last.1.clone()
    }

    fn structs<A: Exported>(&self, array: Struct<A>, as_array: bool) -> Object<'py> {
        let names = self.keys(array.field_names());
        let (shape, values, empty) = array.into_parts();
        let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
        self.reserve(count, OBJECT_BYTES / 4 + ENTRY_BYTES * names.len())?;
        let mut child = self.children(values, empty)?;
        let mut element = || {
            let dict = PyDict::new(self.py);
            names.iter().try_for_each(|name| dict.set_item(name, child()?))?;
            Ok(dict.into_any())
        };
        if !as_array && shape.iter().all(|&extent| extent == 1) {
            return element();
        }
        let elements = arrays::objects(self.py, &shape, element)?;
        helpers(self.py)?.call_method1("struct_array", (elements, &*names))
    }
}
