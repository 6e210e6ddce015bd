//! Makes values of your own, to save.

use std::collections::HashSet;

use super::{Cell, Children, Sparse, Struct, Text, Value};
use crate::write::check_sparse;
use crate::{Error, Fields, HostArray, Result, Savable, ShapeText, Space, element_count};

impl Text {
    /// One row, or for `""` MATLAB's 0x0 `''`.
    pub fn new(text: &str) -> Result<Self> {
        let units: Vec<_> = text.encode_utf16().collect();
        Self::from_units(&[units.len().min(1), units.len()], &units)
    }

    /// A matrix of these rows, padded with spaces as by MATLAB's `char`.
    pub fn from_rows(rows: &[impl AsRef<str>]) -> Result<Self> {
        let rows: Vec<Vec<_>> =
            rows.iter().map(|row| row.as_ref().encode_utf16().collect()).collect();
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        let column =
            |at: usize| rows.iter().map(move |row| row.get(at).map_or(b' '.into(), |&unit| unit));
        Self::from_units(&[rows.len(), width], &(0..width).flat_map(column).collect::<Vec<_>>())
    }

    /// An array of any shape, from UTF-16 units in column-major order.
    pub fn from_units(shape: &[usize], units: &[u16]) -> Result<Self> {
        HostArray::from_slice(Space::Pageable, shape, units).map(Self)
    }
}

impl<A: Savable> Sparse<A> {
    /// Fails unless the vectors are the form that [`Sparse`] describes. Indices may be of any
    /// integer type. Work that is queued on the vectors must have finished.
    pub fn new(shape: [usize; 2], column_starts: A, row_indices: A, values: A) -> Result<Self> {
        let matrix = Self { shape, column_starts, row_indices, values };
        check_sparse(&matrix).map(|()| matrix)
    }
}

impl<A> Cell<A> {
    /// A cell array of this shape, from its cells in column-major order.
    pub fn new(shape: &[usize], cells: impl IntoIterator<Item = Value<A>>) -> Result<Self> {
        Children::new(shape, 1, cells).map(Self)
    }
}

impl<A> Struct<A> {
    /// A struct array of this shape, from every field of its first element, then of its second, and
    /// so on in column-major order.
    pub fn new(
        shape: &[usize],
        field_names: impl IntoIterator<Item = impl Into<String>>,
        values: impl IntoIterator<Item = Value<A>>,
    ) -> Result<Self> {
        let names: Vec<String> = field_names.into_iter().map(Into::into).collect();
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::invalid(format!("the field \"{name}\" is named twice")));
        }
        let children = Children::new(shape, names.len(), values)?;
        Ok(Self { fields: Fields::new(None, names), children })
    }

    /// The same elements as an old-style object, which MATLAB defines by a folder `@class`.
    #[must_use]
    pub fn with_class(self, class: &str) -> Self {
        Self { fields: Fields::new(Some(class), self.fields.names().to_vec()), ..self }
    }

    /// A 1x1 struct.
    pub fn single(fields: impl IntoIterator<Item = (impl Into<String>, Value<A>)>) -> Result<Self> {
        let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        Self::new(&[1, 1], names, values)
    }
}

impl<A> Children<A> {
    fn new(
        shape: &[usize],
        per_element: usize,
        values: impl IntoIterator<Item = Value<A>>,
    ) -> Result<Box<Self>> {
        if shape.len() < 2 {
            return Err(Error::invalid("a cell or struct array needs two dimensions or more"));
        }
        let assigned: Vec<_> = values.into_iter().enumerate().collect();
        let len = element_count(shape).unwrap_or(usize::MAX).saturating_mul(per_element);
        if assigned.len() != len {
            let (shape, given) = (ShapeText(shape), assigned.len());
            return Err(Error::invalid(format!(
                "the shape {shape} needs {len} values, not {given}"
            )));
        }
        Ok(Box::new(Self { shape: shape.into(), len, assigned, empty: None }))
    }
}
