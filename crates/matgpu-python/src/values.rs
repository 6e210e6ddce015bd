//! Loaded values as Python objects.

mod array;
mod number;
pub(crate) mod objects;
pub(crate) mod samples;
pub(crate) mod scipy;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use matgpu::{
    HostArray, MemoryBudget, Scalar, Space, Sparse, Struct, Text, Value, Variables, stack_left,
};
use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyString};

pub(crate) use self::array::{Exported, Style};
use self::array::{Numbers, simple_shape};
use crate::arrays::{self, Shape};
use crate::errors::Translated;
use crate::options::Wanted;

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// A dict of the variables. `shape` is the one that a slice was asked for in.
pub(crate) fn dict<'py, A: Exported>(
    py: Python<'py>,
    variables: Variables<A>,
    wanted: &[Wanted],
    style: &Style,
    shape: Option<&[usize]>,
) -> PyResult<Bound<'py, PyDict>> {
    let converter = Converter::of(py, &variables, wanted, style)?;
    let dict = PyDict::new(py);
    for (key, value) in variables {
        let object = match value {
            // This asks for the elements, so code that takes them need not know their number.
            Value::Struct(array) if key.ends_with("(:)") => converter.structs(array, true),
            Value::Array(array) if shape.is_some() => converter.array(array, shape),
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

fn list<'py>(py: Python<'py>, len: usize, mut next: impl FnMut() -> Object<'py>) -> Object<'py> {
    let list = PyList::empty(py);
    (0..len).try_for_each(|_| list.append(next()?))?;
    Ok(list.into_any())
}

/// About the bytes that Python takes for an array or a string without its data, and for a dict's entry.
const OBJECT_BYTES: usize = 320;
const ENTRY_BYTES: usize = 48;

struct Converter<'py> {
    py: Python<'py>,
    textures: bool,
    simplifies: bool,
    /// What makes another library's arrays of ours.
    framework: Option<Bound<'py, PyAny>>,
    numbers: Numbers,
    budget: MemoryBudget,
    /// Bytes that the budget has granted and no object has taken yet.
    granted: Cell<usize>,
    depth: Cell<usize>,
    /// The last struct's fields. Thousands in a row may have the same.
    last_keys: RefCell<(Vec<String>, Keys<'py>)>,
}

type Keys<'py> = Rc<[Bound<'py, PyString>]>;

impl<'py> Converter<'py> {
    fn new(py: Python<'py>) -> Self {
        let remedy = "load fewer variables or a slice";
        Self {
            py,
            textures: false,
            simplifies: false,
            framework: None,
            numbers: Numbers::default(),
            budget: MemoryBudget::new("conversion to Python's objects", remedy),
            granted: Cell::new(0),
            depth: Cell::new(0),
            last_keys: RefCell::default(),
        }
    }

    /// It checks the variables and gives their warnings first.
    fn of<A: Exported>(
        py: Python<'py>,
        variables: &Variables<A>,
        wanted: &[Wanted],
        &Style { textures, simplifies, ref framework }: &Style,
    ) -> PyResult<Self> {
        wanted.iter().try_for_each(|wanted| wanted.check(variables)).translated()?;
        warn(py, variables.warnings())?;
        let framework = framework
            .as_ref()
            .map(|name| py.import("matgpu._frameworks")?.call_method1("adapter", (name,)));
        let numbers = if simplifies { A::numbers(py, variables)? } else { Numbers::default() };
        Ok(Self {
            textures,
            simplifies,
            framework: framework.transpose()?,
            numbers,
            ..Self::new(py)
        })
    }

    /// Python's own allocations would abort the process, or get it killed, when memory ran out.
    fn reserve(&self, count: usize, bytes_each: usize) -> PyResult<()> {
        const LEAST_STEP: usize = 64 << 10;
        let bytes = count.saturating_mul(bytes_each).min(isize::MAX as usize);
        if bytes > self.granted.get() {
            self.budget.keep(bytes.max(LEAST_STEP)).translated()?;
            self.granted.update(|granted| granted + bytes.max(LEAST_STEP));
        }
        self.granted.update(|granted| granted - bytes);
        Ok(())
    }

    fn value<A: Exported>(&self, value: Value<A>) -> Object<'py> {
        self.reserve(1, OBJECT_BYTES)?;
        match value {
            Value::Array(array) => self.array(array, None),
            Value::Text(text) => self.text(&text),
            Value::Sparse(sparse) => self.sparse(*sparse),
            Value::Cell(cell) => {
                self.reserve(cell.iter().len(), size_of::<usize>())?;
                let (shape, values, empty) = cell.into_parts();
                self.elements(&shape, self.children(values, empty)?)
            }
            Value::Struct(array) => self.structs(array, false),
            Value::Opaque { class } => helpers(self.py)?.call_method1("Opaque", (class,)),
            object => self.classdef(object),
        }
    }

    /// An object array, or a list if that is simpler.
    fn elements(&self, shape: &[usize], next: impl FnMut() -> Object<'py>) -> Object<'py> {
        match simple_shape(shape).filter(|_| self.simplifies) {
            Some(_) => list(self.py, shape.iter().product(), next),
            None => arrays::objects(self.py, shape, next),
        }
    }

    /// NumPy frees nested arrays by recursion, so the thread's own stack must have room for that.
    fn nested(&self, convert: impl FnOnce() -> Object<'py>) -> Object<'py> {
        const UNCHECKED_LEVELS: usize = 8;
        const STACK_PER_LEVEL: usize = 2 << 10;
        let depth = self.depth.replace(self.depth.get() + 1);
        if depth > UNCHECKED_LEVELS && stack_left() < depth * STACK_PER_LEVEL {
            let message = "the value is nested too deeply for this thread's stack; raise threading.stack_size";
            return Err(PyRecursionError::new_err(message));
        }
        let object = convert();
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
            Some(value) => self.nested(|| self.value(value)),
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
            .map(|vector| self.export(vector, Shape::First(1)));
        let [rows, columns] = sparse.shape;
        let maker = self.framework.as_ref().unwrap_or(helpers(self.py)?);
        maker.call_method1("sparse", (data?, indices?, indptr?, (rows, columns)))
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
        let elements = self.elements(&shape, element)?;
        if elements.is_instance_of::<PyList>() {
            return Ok(elements);
        }
        helpers(self.py)?.call_method1("struct_array", (elements, &*names))
    }
}
