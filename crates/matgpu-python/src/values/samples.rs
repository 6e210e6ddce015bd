//! A batch as Python objects: for each variable, one array or a list of the samples.

use std::collections::HashMap;

use matgpu::{Batch, Value};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::array::simple_shape;
use super::{Converter, Exported, OBJECT_BYTES, Object, Style, list};
use crate::arrays::Shape;
use crate::options::Wanted;

/// The samples' numbers, the variables, and the samples' own shapes.
pub(crate) type Loaded<'py> = (Vec<usize>, Bound<'py, PyDict>, HashMap<String, Shapes>);
type Shapes = Vec<Vec<usize>>;

pub(crate) fn batch<'py, A: Exported>(
    py: Python<'py>,
    Batch { indices, variables, mut shapes, .. }: Batch<A>,
    wanted: &[Wanted],
    style: &Style,
) -> PyResult<Loaded<'py>> {
    let converter = Converter::of(py, &variables, wanted, style)?;
    let dict = PyDict::new(py);
    for (key, value) in variables {
        let object = match (value, shapes.get_mut(&key)) {
            (Value::Array(array), shapes) => converter.stack(array, shapes),
            (Value::Cell(cells), Some(shapes)) => {
                converter.reserve(shapes.len(), OBJECT_BYTES)?;
                let mut samples = cells.into_parts().1.flatten().zip(shapes.iter_mut());
                list(py, indices.len(), || match samples.next() {
                    Some((Value::Array(array), shape)) => converter.sample(array, shape),
                    _ => unreachable!("only numeric samples have shapes"),
                })
            }
            (Value::Cell(cells), None) => {
                let (_, values, empty) = cells.into_parts();
                list(py, indices.len(), converter.children(values, empty)?)
            }
            (value, _) => converter.value(value),
        };
        dict.set_item(key, object?)?;
    }
    Ok((indices, dict, shapes))
}

impl<'py> Converter<'py> {
    /// An array in Rust has two dimensions or more, and a slice of a matrix has one.
    fn sample<A: Exported>(&self, array: A, shape: &mut Vec<usize>) -> Object<'py> {
        let object = self.array(array, Some(shape));
        if let Some(simple) = simple_shape(shape).filter(|_| self.simplifies) {
            *shape = simple.to_vec();
        }
        object
    }

    /// Samples along the first axis. Those that are padded have `shapes`.
    fn stack<A: Exported>(&self, array: A, shapes: Option<&mut Shapes>) -> Object<'py> {
        let mut shape = array.layout().shape().to_vec();
        match (&shape[1..], shapes) {
            _ if !self.simplifies => {}
            (sample, None) if sample.iter().all(|&extent| extent == 1) => shape.truncate(1),
            // Padded vectors keep an axis, even in a batch whose longest has one element.
            (sample @ ([1, _] | [_, 1]), shapes) => {
                let axis = usize::from(sample[0] != 1);
                shape.remove(1 + axis);
                let shapes = shapes.into_iter().flatten().filter(|own| own.len() == 2);
                shapes.for_each(|own| *own = vec![own[0] * own[1]]);
            }
            _ => {}
        }
        let rank = shape.len();
        let is_own = rank == array.layout().shape().len();
        self.export(array, if is_own { Shape::First(rank) } else { Shape::Like(&shape) })
    }
}
