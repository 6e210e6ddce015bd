//! Copies values that a loader holds, so that each batch owns what it is given.

use std::ops::Range;

use matgpu_core::{Dims, Layout, Result, Scalar, StridedCopy, element_count, recurse};
use matgpu_cuda::{HostArray, Space};

use crate::transfer::{Target, UnfilledArray};
use crate::value::Children;
use crate::{Cell, LoadOptions, Native, Sparse, Struct, Text, Value};

/// It allocates the new arrays in `space`, and notes the copies that will fill them.
pub(super) struct Copier<'a> {
    pub space: Space,
    pub options: &'a LoadOptions,
    pub copies: Vec<(&'a [u8], StridedCopy, Target<'static>)>,
}

impl<'a> Copier<'a> {
    /// One element of a vector of structs or objects, or one slice of text, times or categories.
    pub(super) fn slice(
        &mut self,
        value: &'a Value<HostArray>,
        axis: usize,
        index: usize,
    ) -> Result<Value<UnfilledArray>> {
        match value {
            Value::Struct(array) => {
                let fields = array.field_names().len();
                let children = (&*array.children, index * fields..(index + 1) * fields);
                let children = self.copy_children(children, &[1, 1])?;
                Ok(Value::Struct(Struct { fields: array.fields.clone(), children }))
            }
            Value::Text(text) => text_part(text, Some((axis, index))).map(Value::Text),
            Value::ObjectArray(array) => {
                self.copy(array.get(index).expect("a part has an element for each of its samples"))
            }
            _ if let Some(array) = value.to_native() => Ok(native_part(&array, axis, index).into()),
            // A path to one element of an array of objects gives that element.
            _ => self.copy(value),
        }
    }

    pub(super) fn copy(&mut self, value: &'a Value<HostArray>) -> Result<Value<UnfilledArray>> {
        let all = |children: &'a Children<HostArray>| (children, 0..children.len);
        Ok(match value {
            Value::Array(array) => Value::Array(self.copy_array(array)?),
            Value::Text(text) => Value::Text(text_part(text, None)?),
            Value::Sparse(matrix) => Value::Sparse(Box::new(Sparse {
                shape: matrix.shape,
                column_starts: self.copy_array(&matrix.column_starts)?,
                row_indices: self.copy_array(&matrix.row_indices)?,
                values: self.copy_array(&matrix.values)?,
            })),
            Value::Cell(cells) => {
                Value::Cell(Cell(self.copy_children(all(&cells.0), cells.shape())?))
            }
            Value::Opaque { class } => Value::Opaque { class: class.clone() },
            _ if let Some(array) = value.members() => {
                let children = self.copy_children(all(&array.children), array.shape())?;
                Struct { fields: array.fields.clone(), children }.into_value()
            }
            _ => value.to_native().expect("any other value is a native array").into(),
        })
    }

    fn copy_array(&mut self, from: &'a HostArray) -> Result<UnfilledArray> {
        let array = UnfilledArray::new(self.space, from.layout().clone(), self.options)?;
        let copy = StridedCopy::between(from.layout(), from.layout())?;
        self.copies.extend(copy.map(|copy| (from.as_bytes(), copy, array.target())));
        Ok(array)
    }

    fn copy_children(
        &mut self,
        (from, range): (&'a Children<HostArray>, Range<usize>),
        shape: &[usize],
    ) -> Result<Box<Children<UnfilledArray>>> {
        let [start, end] = [range.start, range.end]
            .map(|bound| from.assigned.partition_point(|&(index, _)| index < bound));
        let assigned = from.assigned[start..end]
            .iter()
            .map(|(index, child)| Ok((index - range.start, recurse(|| self.copy(child))?)))
            .collect::<Result<_>>()?;
        let empty = from.empty.as_deref().map(|empty| self.copy(empty)).transpose()?;
        let (shape, len) = (shape.into(), range.len());
        Ok(Box::new(Children { shape, len, assigned, empty: empty.map(Box::new) }))
    }
}

/// The slice of an array with this axis and index. A vector becomes a row.
fn native_part(array: &Native, axis: usize, index: usize) -> Native {
    let mut shape = Dims::from(array.shape());
    if axis >= shape.len() {
        return array.clone();
    }
    let count = shape.remove(axis);
    let [run, runs] = [&shape[..axis], &shape[axis..]].map(|part| element_count(part).unwrap_or(0));
    let indices = (0..runs).flat_map(|outer| ((outer * count + index) * run..).take(run));
    if shape.len() == 1 {
        shape.insert(0, 1);
    }
    array.take(&shape, &indices.collect::<Vec<_>>())
}

/// A copy of a char array, or of its slice with this axis and index. A vector becomes a row.
fn text_part(text: &Text, slice: Option<(usize, usize)>) -> Result<Text> {
    let (units, mut shape) = (text.units().as_slice::<u16>()?, Dims::from(text.units().shape()));
    let Some((axis, index)) = slice.filter(|&(axis, _)| axis < shape.len()) else {
        return HostArray::from_slice(Space::Pageable, &shape, units).map(Text);
    };
    let count = shape.remove(axis);
    let run = Layout::tight(Scalar::U16.into(), text.units().shape())?.strides()[axis] / 2;
    let units: Vec<_> = units.chunks(run).skip(index).step_by(count).flatten().copied().collect();
    if shape.len() == 1 {
        shape.insert(0, 1);
    }
    HostArray::from_slice(Space::Pageable, &shape, &units).map(Text)
}
