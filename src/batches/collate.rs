//! Makes a batch of samples: allocates its arrays, and plans and runs what fills them.

use std::collections::HashMap;
use std::ptr;

use matgpu_core::{
    Axis, Conversion, Dims, ElementType, Error, ErrorKind, Layout, Result, Scalar, ShapeText,
    StridedCopy,
};
use matgpu_cuda::{HostArray, Space};

use super::copier::Copier;
use super::files::{self, Part, Read, Run};
use super::sample::{Finder, InMemory, Numbers, Sample, Source};
use super::stored::Description;
use super::{Batch, Dataset, stack};
use crate::transfer::{self, UnfilledArray};
use crate::value::Children;
use crate::{Array, Cell, LoadOptions, Value, Variables};

/// What a [`Loader`](crate::Loader) does with numeric samples of different shapes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Padding {
    /// Their batch is an error.
    #[default]
    Refuse,
    /// Each dimension of a batch is as long as in its longest sample. This follows each sample's end.
    With(f64),
    /// They are not stacked: the batch has a cell array with a cell for each.
    List,
}

pub(super) fn batch<A: Array>(
    dataset: &Dataset,
    indices: &[usize],
    memory: &InMemory,
    paddings: &[Padding],
    space: Space,
    options: &LoadOptions,
) -> Result<Batch<A>> {
    let places: Vec<_> = indices.iter().map(|&sample| dataset.place_of(sample)).collect();
    let finder = Finder { dataset, indices, places: &places, memory, paddings };
    let ((values, shapes), warnings) = files::with_warnings(options, |options| {
        let loaded = finder.load_values(space, options)?;
        let mut loaded = loaded.iter();
        let copier = Copier { space, options, copies: Vec::new() };
        let mut plan = Plan { dataset, space, options, reads: Vec::new(), copier };
        let (mut values, mut shapes) = (Vec::new(), HashMap::new());
        for (variable, &padding) in paddings.iter().enumerate() {
            let samples = finder.samples(variable, &mut loaded, options)?;
            let mut numbers = Vec::with_capacity(samples.len());
            numbers.extend(samples.iter().map_while(Sample::numbers));
            let numbers = Some(numbers).filter(|numbers| numbers.len() == samples.len());
            if let Some(numbers) = numbers.as_ref().filter(|_| padding != Padding::Refuse) {
                let own = numbers.iter().map(|sample| sample.shape.to_vec()).collect();
                shapes.insert(dataset.selections()[variable].path.clone(), own);
            }
            values.push(match numbers.filter(|_| padding != Padding::List) {
                Some(numbers) => Value::Array(plan.stack(variable, &numbers, padding)?),
                None => plan.list(variable, &samples)?,
            });
        }
        plan.run()?;
        Ok((values, shapes))
    })?;
    let mut variables = Variables::new(values.len(), warnings);
    for (selection, value) in dataset.selections().iter().zip(values) {
        let value = value.try_map(&mut |array| Ok::<_, Error>(array.finish()))?;
        variables.push(selection.path.clone(), value, Vec::new());
    }
    Ok(Batch { indices: indices.to_vec(), variables, shapes })
}

struct Plan<'a> {
    dataset: &'a Dataset,
    space: Space,
    options: &'a LoadOptions,
    reads: Vec<Read>,
    copier: Copier<'a>,
}

impl<'a> Plan<'a> {
    fn run(self) -> Result<()> {
        files::read(self.dataset, &self.reads, Space::Pageable, self.options).map_err(|error| {
            // The load's own message speaks of buffers, which the caller never saw.
            let unlike = (error.kind() == ErrorKind::InvalidArgument).then(|| self.check_alike());
            unlike.and_then(Result::err).unwrap_or(error)
        })?;
        transfer::copy_from_host(&self.copier.copies, self.options.thread_count())
    }

    /// Fails if a file that was not listed differs from the one that stands for all.
    fn check_alike(&self) -> Result<()> {
        let Some(reference) = self.dataset.reference_file() else { return Ok(()) };
        for &(Part { file, variable, .. }, _) in &self.reads {
            let selection = &self.dataset.selections()[variable];
            let found = Description::of(&self.dataset.open_file(file)?, selection)?;
            let (found, wanted) =
                (found.stored(None, found.rank())?, self.dataset.stored(reference, variable));
            let element = wanted.element.expect("only numeric arrays are read into their places");
            let fits = Layout::tight(element, &wanted.shape)?.with_singletons_of(&found.shape);
            if fits.is_none() || found.element != wanted.element {
                let found = (file, found.element, &found.shape[..]);
                return Err(self.unlike(variable, found, (reference, element, &wanted.shape)));
            }
        }
        Ok(())
    }

    fn unlike(
        &self,
        variable: usize,
        (file, element, shape): (usize, Option<ElementType>, &[usize]),
        (other_file, other_element, other_shape): (usize, ElementType, &[usize]),
    ) -> Error {
        let subject = if self.dataset.axis(variable).is_some() { "a sample" } else { "it" };
        let (found, remedy) = match element {
            None => ("no numeric array".to_owned(), "pad=\"none\" gives a list"),
            Some(element) => (
                format!("{} {element}", ShapeText(shape)),
                match (element == other_element, element.complex == other_element.complex) {
                    (true, _) => "pad=0 fills them up to one shape, and pad=\"none\" gives a list",
                    (false, true) => "give a dtype for all",
                    (false, false) => "pad=\"none\" gives a list",
                },
            ),
        };
        let (shape, name) = (ShapeText(other_shape), self.dataset.file_name(other_file));
        let message = format!(
            "{subject} is {found}, but {subject} is {shape} {other_element} in {name}; {remedy}"
        );
        self.dataset.error_in(file, variable, Error::invalid(message))
    }

    /// The type and the shape that hold each of the samples.
    fn common_form(
        &self,
        variable: usize,
        samples: &[Numbers],
        pads: bool,
    ) -> Result<(ElementType, Dims)> {
        // MATLAB's `[]` is double beside any class.
        let is_missing = |sample: &Numbers| pads && sample.shape.contains(&0);
        let first = samples.iter().find(|sample| !is_missing(sample)).unwrap_or(&samples[0]);
        let mut shape = Dims::from(first.shape);
        for sample in samples {
            if sample.element != first.element && !is_missing(sample)
                || !pads && sample.shape != first.shape
            {
                let found = (sample.file, Some(sample.element), sample.shape);
                return Err(self.unlike(variable, found, (first.file, first.element, first.shape)));
            }
            shape.resize(shape.len().max(sample.shape.len()), 1);
            shape.iter_mut().zip(sample.shape).for_each(|(most, &own)| *most = own.max(*most));
        }
        Ok((first.element, shape))
    }

    fn stack(
        &mut self,
        variable: usize,
        samples: &[Numbers<'a>],
        padding: Padding,
    ) -> Result<UnfilledArray> {
        let (element, shape) = self.common_form(variable, samples, padding != Padding::Refuse)?;
        let layout = stack::stacked(element, &shape, samples.len(), self.options.order)?;
        let array = match padding {
            Padding::With(value) if samples.iter().any(|sample| sample.shape != &shape[..]) => {
                let path = &self.dataset.selections()[variable].path;
                filled(self.space, &layout, value, self.options).map_err(|error| error.within(path))
            }
            _ => UnfilledArray::new(self.space, layout.clone(), self.options),
        }?;
        let (target, stride) = (array.target(), layout.size_bytes() / samples.len());
        let axis = self.dataset.axis(variable);
        // Only reading a file that was not listed shows that its array is empty too.
        let is_listed = self.dataset.reference_file().is_none();
        let is_checked =
            |sample: &Numbers| is_listed || matches!(sample.source, Source::Memory(..));
        // Most samples lie as the one before did, and small ones take less time to copy than to plan.
        let mut last: Option<(&Layout, StridedCopy)> = None;
        let mut index = 0;
        while let Some(sample) = samples.get(index) {
            let count = axis.map_or(1, |_| run_len(&samples[index..]));
            match sample.source {
                _ if sample.shape.contains(&0) && is_checked(sample) => {}
                Source::File(first) => {
                    let step =
                        if count > 1 { step_between(sample, &samples[index + 1]) } else { None };
                    let run = Run { first, step: step.unwrap_or(1), count };
                    let axis = axis.unwrap_or(0);
                    let own =
                        stack::move_axis(&stack::corner(&layout, count, sample.shape)?, 0, axis)?;
                    let memory = (target.part(index * stride, own.size_bytes()), own);
                    self.reads.push((Part { file: sample.file, variable, run }, Some(memory)));
                }
                Source::Memory(bytes, from) => {
                    let (_, copy) = match &last {
                        Some(last) if ptr::eq(last.0, from) || last.0 == from => last,
                        _ => {
                            self.copier.copies.reserve(samples.len() - index);
                            let to = stack::corner(&layout, 1, sample.shape)?;
                            last.insert((from, between(from, &to)?))
                        }
                    };
                    let mut copy = copy.clone();
                    copy.to += index * stride;
                    self.copier.copies.push((bytes, copy, target.clone()));
                }
            }
            index += count;
        }
        Ok(array)
    }

    fn list(&mut self, variable: usize, samples: &[Sample<'a>]) -> Result<Value<UnfilledArray>> {
        let copy = |(index, sample): (usize, &Sample<'a>)| {
            let value = match *sample {
                Sample::Numbers(numbers) => Value::Array(self.alone(variable, numbers)?),
                Sample::Whole(value) => self.copier.copy(value)?,
                Sample::Slice(value, axis, index) => self.copier.slice(value, axis, index)?,
            };
            Ok((index, value))
        };
        let assigned = samples.iter().enumerate().map(copy).collect::<Result<_>>()?;
        let (len, shape) = (samples.len(), Dims::from(&[samples.len(), 1][..]));
        Ok(Value::Cell(Cell(Box::new(Children { shape, len, assigned, empty: None }))))
    }

    fn alone(&mut self, variable: usize, sample: Numbers<'a>) -> Result<UnfilledArray> {
        let layout = stack::contiguous(sample.element, sample.shape, self.options.order)?;
        let array = UnfilledArray::new(self.space, layout.clone(), self.options)?;
        match sample.source {
            _ if layout.is_empty() => {}
            Source::File(position) => {
                let part = Part { file: sample.file, variable, run: Run::of(position, 1) };
                self.reads.push((part, Some((array.target(), layout))));
            }
            Source::Memory(bytes, from) => {
                self.copier.copies.push((bytes, between(from, &layout)?, array.target()));
            }
        }
        Ok(array)
    }
}

/// How far `next` is after `sample`, if both are still to be read from one file.
fn step_between(sample: &Numbers, next: &Numbers) -> Option<usize> {
    match (sample.source, next.source) {
        (Source::File(one), Source::File(other)) if sample.file == next.file && other > one => {
            Some(other - one)
        }
        _ => None,
    }
}

/// How many samples at the front are one slice of a file, as without a shuffle. Two are by chance.
fn run_len(samples: &[Numbers]) -> usize {
    let mut steps = samples.array_windows().map(|[one, next]| step_between(one, next));
    let Some(first @ Some(_)) = steps.next() else { return 1 };
    match steps.take_while(|&step| step == first).count() {
        0 => 1,
        more => 2 + more,
    }
}

/// The copy between two layouts that have elements, and one shape but for dimensions of 1.
fn between(from: &Layout, to: &Layout) -> Result<StridedCopy> {
    let to = to.with_singletons_of(from.shape()).expect("a sample's place has its shape");
    Ok(StridedCopy::between(from, &to)?.expect("empty samples are not copied"))
}

/// An array without gaps that has `value` wherever nothing is written.
fn filled(
    space: Space,
    layout: &Layout,
    value: f64,
    options: &LoadOptions,
) -> Result<UnfilledArray> {
    if value.to_bits() == 0 {
        return UnfilledArray::zeros(space, layout.clone(), options);
    }
    let (element, scalar) = (layout.element(), layout.element().scalar);
    let cast =
        |array: HostArray, to| array.rearranged(Space::Pageable, Default::default(), Some(to));
    let parts = || cast(HostArray::from_slice(Space::Pageable, &[2, 1], &[value, 0.0])?, scalar);
    if !scalar.is_float() && cast(parts()?, Scalar::F64)?.as_slice::<f64>()?[0] != value {
        return Err(Error::invalid(format!("it is {element}, which cannot hold a pad of {value}")));
    }
    let (len, size) = (scalar.size(), element.size());
    let axes = [
        Axis { count: size / len, from_stride: len, to_stride: len as isize },
        Axis { count: layout.len(), from_stride: 0, to_stride: size as isize },
    ];
    let array = UnfilledArray::new(space, layout.clone(), options)?;
    if let Some(copy) = StridedCopy::new(0, 0, Conversion::none(scalar), axes) {
        transfer::copy_from_host(&[(parts()?.as_bytes(), copy, array.target())], 1)?;
    }
    Ok(array)
}
