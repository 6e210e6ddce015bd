//! Follows a path into values that are loaded already.

use matgpu_core::{Arrangement, Element, Error, Result, Scalar, ShapeText};
use matgpu_cuda::Space;

use super::path::{self, Choice, Step};
use crate::{Array, HostArray, Value, Variables};

impl<A> Variables<A> {
    /// The value with this key, or at a path into one, such as `EEG.event(3).type`. The error lists
    /// near names.
    pub fn get(&self, path: &str) -> Result<&Value<A>> {
        match self.follow(path)? {
            (value, None) => Ok(value),
            _ => Err(not_loaded().within(path)),
        }
    }

    /// The char row at `path`. An empty char array gives `""`.
    pub fn text(&self, path: &str) -> Result<String> {
        match self.get(path)? {
            Value::Text(text) if text.row_count() <= 1 => Ok(text.rows().concat()),
            Value::Text(text) => {
                Err(Error::invalid(format!("it has {} rows of text", text.row_count()))
                    .within(path))
            }
            _ => Err(Error::invalid("it is not text").within(path)),
        }
    }

    /// The value that `path` leads to, and the step into it if that is an array.
    fn follow(&self, path: &str) -> Result<(&Value<A>, Option<Step>)> {
        let (mut value, end) = self.longest_key(path)?;
        let (steps, mut done) = (path::steps_from(path, end)?, path[..end].to_owned());
        let mut steps = &steps[..];
        while let Some(step) = steps.first() {
            let Some((children, container)) = value.children().zip(value.container()) else {
                return match steps {
                    [Step::Parentheses(_)] => Ok((value, Some(step.clone()))),
                    _ => Err(Error::invalid("it has no cells or fields").within(&done)),
                };
            };
            let Choice::Child { index, rest } =
                path::choose(container, steps).map_err(|error| error.within(&done))?
            else {
                return Err(not_loaded().within(path));
            };
            value = children.0.get(index).expect("the choice is within the shape");
            steps = rest;
            done += &container.step(index);
        }
        Ok((value, None))
    }
}

fn not_loaded() -> Error {
    Error::invalid("a slice or a column is a new value, so select its path for the load")
}

impl<A: Array> Variables<A> {
    /// The one number at `path`, which may end in subscripts. It may be of any class, if `T` holds
    /// it exactly. From a device it is copied to the host.
    ///
    /// ```
    /// let variables = matgpu::load_mat_pinned("fixtures/example.mat")?;
    /// let pixel: f64 = variables.scalar("image(3,5)")?;
    /// assert_eq!(pixel, f64::from(variables.array("image")?.as_slice::<f32>()?[2 + 4 * 121]));
    /// # Ok::<(), matgpu::Error>(())
    /// ```
    pub fn scalar<T: Element>(&self, path: &str) -> Result<T> {
        let (value, step) = self.follow(path)?;
        let read = || {
            let array = value.as_array().ok_or_else(|| Error::invalid("it is not a number"))?;
            let layout = array.layout();
            let mut index = match step {
                Some(Step::Parentheses(subscripts)) => {
                    subscripts.resolve(layout.shape())?.only()?
                }
                _ if layout.len() == 1 => 0,
                _ => {
                    let shape = ShapeText(layout.shape());
                    return Err(Error::invalid(format!("it is a {shape} array, not one number")));
                }
            };
            let range = |&extent: &usize| {
                let start = index % extent;
                index /= extent;
                start..start + 1
            };
            exactly(array, &layout.shape().iter().map(range).collect::<Vec<_>>())
        };
        read().map_err(|error| error.within(path))
    }
}

fn exactly<T: Element>(array: &impl Array, element: &[std::ops::Range<usize>]) -> Result<T> {
    let (stored, own) = (array.box_on_host(element)?, array.layout().element());
    let wanted = cast(&stored, T::TYPE.scalar)?;
    if own.complex != T::TYPE.complex || exact_parts(&stored)? != exact_parts(&wanted)? {
        return Err(Error::invalid(format!("{} does not hold this {own} value exactly", T::TYPE)));
    }
    Ok(wanted.as_slice::<T>()?[0])
}

fn cast(array: &HostArray, scalar: Scalar) -> Result<HostArray> {
    array.rearranged(Space::Pageable, Arrangement::default(), Some(scalar))
}

/// Each part of a number as a whole number and as a double, which together tell any two apart.
/// NaN has no double.
fn exact_parts(number: &HostArray) -> Result<Vec<(i128, Option<f64>)>> {
    let (scalar, doubles) = (number.element().scalar, cast(number, Scalar::F64)?);
    let doubles = bytemuck::cast_slice::<_, f64>(doubles.as_bytes());
    let part = |(index, &double): (usize, &f64)| {
        let whole = match scalar {
            Scalar::I64 => bytemuck::cast_slice::<_, i64>(number.as_bytes())[index].into(),
            Scalar::U64 => bytemuck::cast_slice::<_, u64>(number.as_bytes())[index].into(),
            _ => double as i128,
        };
        (whole, Some(double).filter(|double| !double.is_nan()))
    };
    Ok(doubles.iter().enumerate().map(part).collect())
}
