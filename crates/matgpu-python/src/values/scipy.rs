//! Loaded values in the forms that `scipy.io.loadmat` gives.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use matgpu::{HostArray, MatFile, Struct, Text, Variables, Version, element_count};
use numpy::PyArrayDescr;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use smallvec::SmallVec;

use super::number::number;
use super::{Converter, ENTRY_BYTES, Exported, OBJECT_BYTES, Object, list};
use crate::arrays::{self, RecordType, Shape};
use crate::errors::Translated;

type Value = matgpu::Value<HostArray>;
type Dims = SmallVec<usize, 4>;

/// `loadmat`'s arguments: `squeeze_me`, `chars_as_strings`, `struct_as_record`, `simplify_cells`
/// and `spmatrix`.
#[derive(Clone, Copy, FromPyObject)]
pub(crate) struct Forms(bool, bool, bool, bool, bool);

pub(crate) fn dict<'py>(
    py: Python<'py>,
    file: &MatFile,
    variables: Variables<HostArray>,
    Forms(squeezes, joins_chars, makes_records, simplifies, makes_matrices): Forms,
) -> PyResult<Bound<'py, PyDict>> {
    for warning in variables.warnings() {
        helpers(py)?.call_method1("warn", (warning,))?;
    }
    let dict = PyDict::new(py);
    let version = file.version();
    if version != Version::V4 {
        let number = if version == Version::V5 { intern!(py, "1.0") } else { intern!(py, "2.0") };
        let globals = file.globals().iter().filter(|name| variables.get(name).is_ok());
        dict.set_item(intern!(py, "__header__"), PyBytes::new(py, file.header()))?;
        dict.set_item(intern!(py, "__version__"), number)?;
        dict.set_item(intern!(py, "__globals__"), globals.collect::<Vec<_>>())?;
    }
    let converter = Scipy {
        base: Converter { simplifies: squeezes, ..Converter::new(py) },
        version,
        squeezes,
        joins_chars,
        makes_records,
        has_sparse: Cell::new(false),
        string_types: RefCell::default(),
        known_fields: RefCell::default(),
    };
    for (key, value) in variables {
        dict.set_item(key, converter.value(value, simplifies)?)?;
    }
    if makes_matrices && converter.has_sparse.get() {
        helpers(py)?.call_method1("make_matrices", (&dict,))?;
    }
    Ok(dict)
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let import = || py.import("matgpu._scipy_values").map(Bound::unbind);
    Ok(MODULE.get_or_try_init(py, import)?.bind(py))
}

struct Scipy<'py> {
    base: Converter<'py>,
    version: Version,
    squeezes: bool,
    joins_chars: bool,
    makes_records: bool,
    has_sparse: Cell<bool>,
    /// By the number of characters, for short strings.
    string_types: RefCell<Vec<Option<Bound<'py, PyArrayDescr>>>>,
    known_fields: RefCell<HashMap<Vec<String>, Rc<Fields<'py>>>>,
}

struct Fields<'py> {
    names: Vec<Bound<'py, PyString>>,
    /// Under `struct_as_record`, if there are any fields.
    record: Option<RecordType<'py>>,
}

impl<'py> Scipy<'py> {
    /// With `simplifies`, a struct is a dict, and a vector that starts with one a list.
    fn value(&self, value: Value, simplifies: bool) -> Object<'py> {
        let py = self.base.py;
        self.base.reserve(1, OBJECT_BYTES)?;
        match value {
            Value::Array(array) => self.array(array),
            Value::Text(text) => self.text(&text),
            Value::Sparse(matrix) => {
                self.has_sparse.set(true);
                let is_level_4 = self.version == Version::V4;
                helpers(py)?.call_method1("sparse", (self.base.sparse(*matrix)?, is_level_4))
            }
            Value::Cell(cell) => {
                let (shape, count) = (self.shape(cell.shape()), cell.iter().len());
                let is_list =
                    simplifies && shape.len() == 1 && cell.get(0).is_some_and(is_one_struct);
                self.base.reserve(count, size_of::<usize>())?;
                let simplifies = is_list || simplifies && shape.is_empty();
                let mut next = self.children(cell.into_parts().1, simplifies);
                match &shape[..] {
                    [] => next(),
                    _ if is_list => list(py, count, next),
                    shape => arrays::objects(py, shape, next),
                }
            }
            Value::Struct(array) => self.structs(array, simplifies),
            opaque @ Value::Opaque { .. } => {
                helpers(py)?.call_method1("opaque", (self.base.value(opaque)?,))
            }
            object => self.base.value(object),
        }
    }

    /// No dimensions stand for the one element itself.
    fn shape(&self, shape: &[usize]) -> Dims {
        match self.squeezes {
            false => shape.into(),
            true if shape.contains(&0) => Dims::from([0]),
            true => shape.iter().copied().filter(|&extent| extent != 1).collect(),
        }
    }

    fn array(&self, array: HostArray) -> Object<'py> {
        let (py, element, rank) = (self.base.py, array.element(), array.shape().len());
        if self.squeezes
            && array.layout().len() == 1
            && let Some(number) = number(py, &array)?
        {
            return Ok(number);
        }
        let shape = self.squeezes.then(|| self.shape(array.shape()));
        let object = array.export(py, shape.as_deref().map_or(Shape::First(rank), Shape::Like))?;
        match element.complex && !element.scalar.is_float() {
            true => helpers(py)?.call_method1("complex_floats", (object,)),
            false => Ok(object),
        }
    }

    /// Converts one child on each call. Those that are `None` become one object.
    fn children(
        &self,
        mut values: impl Iterator<Item = Option<Value>>,
        simplifies: bool,
    ) -> impl FnMut() -> Object<'py> {
        let mut gap = None::<Bound<PyAny>>;
        move || match (values.next().expect("a container has a value for each place"), &gap) {
            (Some(value), _) => self.base.nested(|| self.value(value, simplifies)),
            (None, Some(gap)) => Ok(gap.clone()),
            (None, None) => {
                // SciPy gives a child that has no bytes one row, and v7.3 has only `[]`.
                let shape = self.shape(&[usize::from(self.version == Version::V5), 0]);
                let empty = helpers(self.base.py)?.call_method1("empty", (&shape[..],))?;
                Ok(gap.insert(empty).clone())
            }
        }
    }

    fn string_type(&self, width: usize) -> PyResult<Bound<'py, PyArrayDescr>> {
        const WIDEST_KEPT: usize = 1024;
        let make = || PyArrayDescr::new(self.base.py, format!("U{width}"));
        if width > WIDEST_KEPT {
            return make();
        }
        let known = &mut *self.string_types.borrow_mut();
        known.resize(known.len().max(width + 1), None);
        match &known[width] {
            Some(dtype) => Ok(dtype.clone()),
            None => Ok(known[width].insert(make()?).clone()),
        }
    }

    /// Strings run along the last dimension, which above two is not MATLAB's own choice.
    fn text(&self, text: &Text) -> Object<'py> {
        let (mut shape, units) = (Dims::from(text.units().shape()), text.units());
        let units: &[u16] = units.as_slice().translated()?;
        self.base.reserve(units.len(), size_of::<char>())?;
        let has_pairs =
            shape.len() == 2 && units.iter().any(|unit| (0xd800..0xe000).contains(unit));
        let width = if has_pairs { text.longest_row() } else { shape[shape.len() - 1] };
        shape.pop();
        let rows = units.len().checked_div(text.units().shape()[shape.len()]).unwrap_or(0);
        if !self.joins_chars {
            shape.push(width);
        } else if width == 0 {
            *shape.last_mut().expect("text has two dimensions") = 0;
        }
        let (shape, length) = (self.shape(&shape), if self.joins_chars { width.max(1) } else { 1 });
        if shape.is_empty() {
            // NumPy's strings do not keep the NULs at their ends.
            let end = units.iter().rposition(|&unit| unit != 0).map_or(0, |last| last + 1);
            return arrays::string(self.base.py, &units[..end]);
        }
        let [row_step, step] = if self.joins_chars { [width, 1] } else { [1, rows] };
        arrays::strings(&self.string_type(length)?, &shape, |points| {
            if rows == 1 && !has_pairs {
                return points
                    .iter_mut()
                    .zip(units)
                    .for_each(|(point, &unit)| *point = unit.into());
            }
            for row in 0..rows {
                let places = points[row * row_step..].iter_mut().step_by(step);
                if has_pairs {
                    places.zip(text.code_points(row)).for_each(|(place, point)| *place = point);
                } else {
                    let own = units[row..].iter().step_by(rows);
                    places.zip(own).for_each(|(place, &unit)| *place = unit.into());
                }
            }
        })
    }

    fn fields(&self, names: &[String]) -> PyResult<Rc<Fields<'py>>> {
        if let Some(known) = self.known_fields.borrow().get(names) {
            return Ok(known.clone());
        }
        let py = self.base.py;
        // SciPy's name for the second `x` is `_1_x`, where ours is `x#2`.
        let respell = |name: &String| {
            let (first, number) = name.rsplit_once('#')?;
            let repeats = number.parse::<usize>().ok()?.checked_sub(1)?;
            names.iter().any(|name| name == first).then(|| format!("_{repeats}_{first}"))
        };
        let key = |name| PyString::new(py, respell(name).as_ref().unwrap_or(name));
        let keys: Vec<_> = names.iter().map(key).collect();
        let record = (self.makes_records && !keys.is_empty()).then(|| RecordType::new(py, &keys));
        let fields = Rc::new(Fields { record: record.transpose()?, names: keys });
        self.known_fields.borrow_mut().insert(names.to_vec(), fields.clone());
        Ok(fields)
    }

    fn structs(&self, array: Struct<HostArray>, simplifies: bool) -> Object<'py> {
        let (py, fields) = (self.base.py, self.fields(array.field_names())?);
        let count = element_count(array.shape()).unwrap_or(usize::MAX);
        self.base.reserve(count, OBJECT_BYTES + ENTRY_BYTES * fields.names.len())?;
        let class = (array.class() != "struct").then(|| array.class().to_owned());
        let shape = self.shape(array.shape());
        let simplifies = simplifies && shape.len() <= 1 && count > 0;
        let mut child = self.children(array.into_parts().1, simplifies);
        let elements = if let Some(record) = &fields.record {
            arrays::records(record, &shape, child)?
        } else {
            let mut element = || match self.makes_records {
                true => Ok(py.None().into_bound(py)),
                false => self.element(&fields, &mut child, simplifies),
            };
            match &shape[..] {
                [] => return element(),
                _ if simplifies => return list(py, count, element),
                shape => arrays::objects(py, shape, element)?,
            }
        };
        match class.filter(|_| count > 0 || !self.squeezes) {
            Some(class) => helpers(py)?.call_method1("old_style_object", (elements, class)),
            None => Ok(elements),
        }
    }

    /// A dict, or a `mat_struct`.
    fn element(
        &self,
        fields: &Fields<'py>,
        child: &mut impl FnMut() -> Object<'py>,
        is_dict: bool,
    ) -> Object<'py> {
        static MAT_STRUCT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (py, dict) = (self.base.py, PyDict::new(self.base.py));
        if !is_dict {
            dict.set_item(intern!(py, "_fieldnames"), PyList::new(py, &fields.names)?)?;
        }
        fields.names.iter().try_for_each(|name| dict.set_item(name, child()?))?;
        if is_dict {
            return Ok(dict.into_any());
        }
        let object = MAT_STRUCT.import(py, "matgpu.matlab", "mat_struct")?.call0()?;
        object.setattr(intern!(py, "__dict__"), dict).map(|()| object)
    }
}

/// Whether squeezing makes it a `mat_struct`.
fn is_one_struct(mut value: &Value) -> bool {
    while let Some(container) = value.container()
        && matches!(value, Value::Cell(_) | Value::Struct(_))
        && element_count(container.shape) == Some(1)
    {
        match value.child_values().next() {
            Some(only) if container.fields.is_none() => value = only,
            _ => return true,
        }
    }
    false
}
