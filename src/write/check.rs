//! Turns values into what MATLAB has, or refuses them, before anything is written.

use std::collections::HashSet;

use matgpu_core::Dims;
use matgpu_format::write::v5::Dialect;
use matgpu_format::write::{Array, Children, Item, SparseMatrix, check_name, v4, v73};

use super::{ArrayView, Elements, Format, Savable, SaveOptions};
use crate::{
    ElementType, Error, ErrorKind, Fields, Gpu, Limits, Result, Scalar, Sparse, Value, recurse,
};

/// How an [`Item`] points to its elements.
pub(super) type Data<'a> = &'a dyn Savable;

/// Variables that a file of this format can hold, and whose elements are ready to be read.
pub(super) struct Checked<'a> {
    /// Never `Auto`.
    pub format: Format,
    pub variables: Vec<(&'a str, Item<Data<'a>>)>,
}

impl<'a> Checked<'a> {
    pub(super) fn new<A: Savable + 'a>(
        variables: impl IntoIterator<Item = (&'a str, &'a Value<A>)>,
        format: Format,
        options: &SaveOptions,
    ) -> Result<Self> {
        let (mut checker, mut names) = (Checker::new(options), HashSet::new());
        let mut checked = Self { format, variables: Vec::new() };
        for (name, value) in variables {
            check_name(name, true)?;
            if !names.insert(name) {
                return Err(name_taken(name));
            }
            let item = checker.item(value, 0).map_err(|error| error.within(name))?;
            checked.variables.push((name, item));
        }
        if format == Format::Auto {
            checked.format = Format::V7;
            match checked.check_format(options) {
                Err(error) if error.kind() == ErrorKind::Limit => checked.format = Format::V73,
                outcome => return outcome.map(|()| checked),
            }
        }
        checked.check_format(options).map(|()| checked)
    }

    fn check_format(&self, options: &SaveOptions) -> Result<()> {
        self.variables.iter().try_for_each(|(name, item)| {
            let outcome = match self.format {
                Format::V4 => v4::check(item),
                Format::V6 => Dialect::V6.check(name, item, options.up_to_4_gib),
                Format::V7 | Format::Auto => Dialect::V7.check(name, item, options.up_to_4_gib),
                Format::V73 => v73::Contents::default().add(item),
            };
            outcome.map_err(|error| error.within(name))
        })
    }
}

pub(super) fn name_taken(name: &str) -> Error {
    Error::invalid(format!("there is a variable \"{name}\" already; rename one of the two"))
}

/// MATLAB's files have no 16-bit floats, and single holds all their values.
pub(super) fn saved_type(element: ElementType) -> Result<ElementType> {
    match element.scalar {
        Scalar::F16 | Scalar::BF16 => Ok(ElementType { scalar: Scalar::F32, ..element }),
        Scalar::Bool if element.complex => Err(Error::invalid("a logical array cannot be complex")),
        _ => Ok(element),
    }
}

pub(super) struct Checker<'a> {
    options: &'a SaveOptions,
    idle_gpus: Vec<Gpu>,
    /// Thousands of structs in a row may have the same.
    last_fields: Option<Fields>,
}

impl<'o> Checker<'o> {
    pub(super) fn new(options: &'o SaveOptions) -> Self {
        Self { options, idle_gpus: Vec::new(), last_fields: None }
    }

    /// Blocks until the work that was queued on a view is done.
    pub(super) fn wait_for(&mut self, view: &ArrayView) -> Result<()> {
        let shared = view.synchronize()?.filter(|_| !self.options.skips_device_wait);
        if let Some(gpu) = shared.filter(|gpu| !self.idle_gpus.contains(gpu)) {
            gpu.synchronize()?;
            self.idle_gpus.push(gpu);
        }
        Ok(())
    }

    fn item<'a, A: Savable>(
        &mut self,
        value: &'a Value<A>,
        depth: usize,
    ) -> Result<Item<Data<'a>>> {
        let object = |class: &str| {
            Err(Error::invalid(format!(
                "it is a {class} object, which cannot be saved; leave it out, or make it a struct"
            )))
        };
        match value {
            Value::Array(array) => self.array(array).map(Item::Dense),
            Value::Text(text) => {
                let is_ascii = text.units().as_slice::<u16>()?.iter().all(|&unit| unit < 128);
                Ok(Item::Text { units: self.array(text.units())?, is_ascii })
            }
            Value::Sparse(matrix) => self.sparse(matrix),
            Value::Opaque { class } => object(class),
            Value::Cell(_) | Value::Struct(_) => self.container(value, depth),
            _ => object(value.classdef().map_or("classdef", |(class, _)| class)),
        }
    }

    fn array<'a>(&mut self, data: Data<'a>) -> Result<Array<Data<'a>>> {
        let elements = data.elements();
        let shape = match (&elements, elements.shape()) {
            (Elements::Lazy(_), [] | [_]) => {
                return Err(Error::invalid("a lazy array needs two dimensions or more"));
            }
            (_, []) => Dims::from(&[1, 1][..]),
            (_, &[len]) => Dims::from(&[1, len][..]),
            (_, shape) => shape.into(),
        };
        if let Elements::View(view) = &elements {
            self.wait_for(view)?;
        }
        Ok(Array { element: saved_type(elements.element())?, shape, data })
    }

    fn container<'a, A: Savable>(
        &mut self,
        value: &'a Value<A>,
        depth: usize,
    ) -> Result<Item<Data<'a>>> {
        let (container, deepest) = (value.container().expect("it is one"), Limits::default().depth);
        if depth >= deepest {
            let message =
                format!("its cells and structs are nested over {deepest} deep; flatten them");
            return Err(Error::invalid(message));
        }
        if let Some(fields) = container.fields.filter(|&own| Some(own) != self.last_fields.as_ref())
        {
            let names = fields.names().iter().map(String::as_str);
            names.chain(fields.object_class()).try_for_each(|name| check_name(name, false))?;
            self.last_fields = Some(fields.clone());
        }
        let assigned = value.assigned().iter().map(|(index, child)| {
            let child = recurse(|| self.item(child, depth + 1));
            Ok((*index, child.map_err(|error| error.within(&container.step(*index)))?))
        });
        let assigned = assigned.collect::<Result<_>>()?;
        let (shape, fields) = (container.shape.into(), container.fields.cloned());
        Ok(Item::Container(Box::new(Children { shape, fields, assigned })))
    }

    fn sparse<'a, A: Savable>(&mut self, matrix: &'a Sparse<A>) -> Result<Item<Data<'a>>> {
        let Sparse { shape, column_starts, row_indices, values } = matrix;
        [column_starts, row_indices, values]
            .iter()
            .try_for_each(|part| self.wait_for(&vector(*part)?))?;
        check_sparse(matrix)?;
        let nonzeros = vector(values)?;
        check_fits_double(&nonzeros)?;
        let element = match saved_type(nonzeros.element())? {
            logical if logical.scalar == Scalar::Bool => logical,
            element => ElementType { scalar: Scalar::F64, ..element },
        };
        let part = |data: Data<'a>, element| {
            Ok::<_, Error>(Array { element, shape: vector(data)?.shape().into(), data })
        };
        Ok(Item::Sparse(Box::new(SparseMatrix {
            shape: *shape,
            column_starts: part(column_starts, Scalar::U64.into())?,
            row_indices: part(row_indices, Scalar::U64.into())?,
            values: part(values, element)?,
        })))
    }
}

/// One of a sparse matrix's arrays, with one dimension.
pub(super) fn vector(part: &dyn Savable) -> Result<ArrayView<'_>> {
    let view = match part.elements() {
        Elements::View(view) => {
            let len = view.shape().iter().product();
            view.with_singletons_of(&[len])
        }
        Elements::Lazy(_) => None,
    };
    view.ok_or_else(|| Error::invalid("the arrays of a sparse matrix must be vectors in memory"))
}

/// Fails unless it is the CSC form that [`Sparse`] describes. MATLAB trusts that, and may crash.
pub(crate) fn check_sparse<A: Savable>(matrix: &Sparse<A>) -> Result<()> {
    let refuse = |fault: &str| Err(Error::invalid(format!("in a sparse matrix, {fault}")));
    let (starts, rows) = (vector(&matrix.column_starts)?, vector(&matrix.row_indices)?);
    if [&starts, &rows].iter().any(|part| part.element().scalar.is_float()) {
        return refuse("the indices must be integers");
    }
    let (starts, rows) = (starts.to_vec::<i64>()?, rows.to_vec::<i64>()?);
    let [height, width] = matrix.shape;
    if vector(&matrix.values)?.shape() != [rows.len()] {
        return refuse("there must be a row for each value");
    }
    let ends = (starts.first(), starts.last(), starts.len().wrapping_sub(1));
    if ends != (Some(&0), Some(&(rows.len() as i64)), width) || !starts.is_sorted() {
        return refuse(
            "each column needs a start, and they must rise from 0 to the number of values",
        );
    }
    if rows.iter().any(|&row| row < 0 || row as usize >= height) {
        return refuse("a row is outside the shape");
    }
    let rises =
        |&[start, end]: &[i64; 2]| rows[start as usize..end as usize].is_sorted_by(|a, b| a < b);
    if !starts.array_windows().all(rises) {
        return refuse("the rows of each column must rise; sort them, and sum any that repeat");
    }
    Ok(())
}

fn check_fits_double(values: &ArrayView) -> Result<()> {
    let is_exact =
        |size: u64| size.leading_zeros() + size.trailing_zeros() >= 64 - f64::MANTISSA_DIGITS;
    let imaginary = values.element().complex.then(|| values.clone().imaginary());
    for part in imaginary.into_iter().chain([values.clone().real()]) {
        let fits = match part.element().scalar {
            Scalar::U64 => part.to_vec::<u64>()?.into_iter().all(is_exact),
            Scalar::I64 => part.to_vec()?.into_iter().map(i64::unsigned_abs).all(is_exact),
            _ => true,
        };
        if !fits {
            return Err(Error::invalid(
                "MATLAB's sparse matrices hold doubles, which would round some of these integers; convert them, or save the indices and values as arrays",
            ));
        }
    }
    Ok(())
}
