//! Finds each sample of a batch: in memory, or in its file.

use std::sync::Arc;

use matgpu_core::{ElementType, Layout, Result};
use matgpu_cuda::{HostArray, Space};

use super::files::{self, Part, Read, Run};
use super::held::{Data, Held};
use super::memory::MemoryPlan;
use super::window::Window;
use super::{Dataset, Padding};
use crate::{LoadOptions, Value};

/// What is at hand for one batch.
#[derive(Default)]
pub(super) struct InMemory<'a> {
    pub plan: Option<&'a MemoryPlan>,
    /// Those that cover the batch, in order.
    pub windows: &'a [Arc<Window>],
    /// The batch's position in the epoch.
    pub start: usize,
}

impl InMemory<'_> {
    /// What holds a variable of `sample`, which is in `file` and comes `index`-th in the batch.
    fn get(
        &self,
        dataset: &Dataset,
        variable: usize,
        (index, sample, file): (usize, usize, usize),
    ) -> Option<Result<&Held>> {
        let plan = self.plan?;
        if let Some(kept) = plan.kept(variable, file) {
            return Some(kept.as_ref().map_err(Clone::clone));
        }
        let groups = plan.groups.as_ref().filter(|_| plan.buffered.contains(&variable))?;
        let before = self.windows.partition_point(|one| one.positions.end <= self.start + index);
        Some(self.windows[before].get(dataset, variable, &groups.place(sample)))
    }
}

/// The samples of one batch, each with its file and its position there.
pub(super) struct Finder<'a> {
    pub dataset: &'a Dataset,
    pub indices: &'a [usize],
    pub places: &'a [(usize, usize)],
    pub memory: &'a InMemory<'a>,
    pub paddings: &'a [Padding],
}

impl<'a> Finder<'a> {
    fn held(&self, variable: usize, index: usize) -> Option<Result<&'a Held>> {
        self.memory.get(self.dataset, variable, (index, self.indices[index], self.places[index].0))
    }

    /// A sample can be decoded straight into its place if its shape is known beforehand.
    fn in_file(&self, variable: usize, index: usize) -> Option<Sample<'a>> {
        let is_known =
            self.dataset.reference_file().is_none() || self.paddings[variable] == Padding::Refuse;
        Sample::in_file(self.dataset, variable, self.places[index]).filter(|_| is_known)
    }

    /// Loads, variable by variable, the samples that are neither held nor of a known shape.
    pub(super) fn load_values(&self, space: Space, options: &LoadOptions) -> Result<Vec<Held>> {
        let mut reads = Vec::new();
        for variable in 0..self.paddings.len() {
            for (index, &(file, position)) in self.places.iter().enumerate() {
                if self.in_file(variable, index).is_none() && self.held(variable, index).is_none() {
                    reads.push((Part { file, variable, run: Run::of(position, 1) }, None));
                }
            }
        }
        let values = files::read(self.dataset, &reads, space.for_staging(), options)?;
        let hold = |((part, _), value): (Read, _)| Held {
            run: part.run,
            data: Data::Value(value),
            warnings: Vec::new(),
        };
        Ok(reads.into_iter().zip(values).map(hold).collect())
    }

    pub(super) fn samples(
        &self,
        variable: usize,
        loaded: &mut impl Iterator<Item = &'a Held>,
        options: &LoadOptions,
    ) -> Result<Vec<Sample<'a>>> {
        let find = |index: usize| -> Result<_> {
            let held = match self.held(variable, index) {
                Some(held) => held?,
                None if let Some(sample) = self.in_file(variable, index) => return Ok(sample),
                None => loaded.next().expect("every other sample was loaded"),
            };
            held.warnings.iter().for_each(|text| options.warn(text));
            Ok(Sample::in_memory(self.dataset, variable, self.places[index], held))
        };
        let mut samples = Vec::with_capacity(self.places.len());
        for sample in (0..self.places.len()).map(find) {
            samples.push(sample?);
        }
        Ok(samples)
    }
}

/// One variable of one sample.
pub(super) enum Sample<'a> {
    Numbers(Numbers<'a>),
    /// Anything else.
    Whole(&'a Value<HostArray>),
    /// A slice of a char or struct array, with its axis and its index.
    Slice(&'a Value<HostArray>, usize, usize),
}

#[derive(Clone, Copy)]
pub(super) struct Numbers<'a> {
    pub file: usize,
    pub element: ElementType,
    pub shape: &'a [usize],
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// Its position in its file.
    File(usize),
    /// The layout has its shape, but for dimensions of 1.
    Memory(&'a [u8], &'a Layout),
}

impl<'a> Sample<'a> {
    /// A numeric one that is still to be read.
    fn in_file(
        dataset: &'a Dataset,
        variable: usize,
        (file, position): (usize, usize),
    ) -> Option<Self> {
        let stored = dataset.stored(file, variable);
        let source = Source::File(position);
        Some(Self::Numbers(Numbers {
            file,
            element: stored.element?,
            shape: &stored.shape,
            source,
        }))
    }

    fn in_memory(
        dataset: &'a Dataset,
        variable: usize,
        (file, position): (usize, usize),
        held: &'a Held,
    ) -> Self {
        let axis = dataset.axis(variable);
        let index = axis.map_or(0, |_| (position - held.run.first) / held.run.step);
        let value = match (&held.data, axis) {
            (Data::Stack { memory, offset, sample }, _) => {
                let len = sample.size_bytes();
                let source =
                    Source::Memory(&memory.as_bytes()[offset + index * len..][..len], sample);
                let (element, shape) = (sample.element(), &sample.shape()[1..]);
                return Self::Numbers(Numbers { file, element, shape, source });
            }
            (Data::Value(Value::Cell(cells)), Some(_)) => {
                cells.get(index).expect("a part has a cell for each of its samples")
            }
            (Data::Value(value), Some(axis)) => return Self::Slice(value, axis, index),
            (Data::Value(value), None) => value,
        };
        let Value::Array(array) = value else { return Self::Whole(value) };
        let source = Source::Memory(array.as_bytes(), array.layout());
        Self::Numbers(Numbers { file, element: array.element(), shape: array.shape(), source })
    }

    pub(super) fn numbers(&self) -> Option<Numbers<'a>> {
        if let Self::Numbers(numbers) = self { Some(*numbers) } else { None }
    }
}
