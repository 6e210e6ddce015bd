//! Samples that are slices of the arrays in one file.

use std::ops::Range;

use matgpu_core::{Error, Result, ShapeText, StridedCopy, threads};
use matgpu_cuda::{HostArray, Pin, Space};

use super::stack::{self, Sample};
use super::{BatchOptions, Samples};
use crate::transfer::UnfilledArray;
use crate::{LoadOptions, MatFile, Selection, Version};
use crate::{read, transfer};

pub(super) struct Slices {
    file: MatFile,
    count: usize,
    arrays: Vec<Sliced>,
    warnings: Vec<String>,
}

struct Sliced {
    selection: Selection,
    axis: usize,
    sample: Sample,
    /// All its samples, stacked, if they are kept in memory.
    kept: Option<HostArray>,
}

impl Slices {
    pub(super) fn new(
        file: &MatFile,
        axes: &[usize],
        space: Space,
        options: &LoadOptions,
        batches: &BatchOptions,
    ) -> Result<Self> {
        if axes.len() != options.selections.len() {
            return Err(Error::invalid("a loader needs one axis for each selection"));
        }
        // The GPU can inflate into pinned memory.
        let kept_in = match space {
            Space::Device(gpu) | Space::Pinned(gpu, _) => Space::Pinned(gpu, Pin::Auto),
            _ => Space::Pageable,
        };
        let (mut count, mut room) = (None, batches.kept_bytes);
        let (mut arrays, mut stacks, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        for (selection, &axis) in options.selections.iter().zip(axes) {
            let (mut sample, info) = Sample::of(file, selection)?;
            let refuse = |why: String| {
                let error = Error::invalid(format!("it is {}, so {why}", ShapeText(&info.shape)));
                error.within(&selection.path).in_file(file.name())
            };
            if axis >= sample.shape.len() {
                return Err(refuse(format!("it has no axis {axis}")));
            }
            let own = sample.shape.remove(axis);
            let count = *count.get_or_insert(own);
            if own != count {
                let first = &options.selections[0].path;
                return Err(refuse(format!(
                    "it has {own} samples along axis {axis}, but \"{first}\" has {count}"
                )));
            }
            let bytes = sample.stacked(count, options.order)?.size_bytes();
            let is_stream = info.compressed && file.version() == Version::V5;
            let mut kept = None;
            // A stream cannot be read from the middle.
            if is_stream || bytes <= room {
                room = room.saturating_sub(bytes);
                let stack = kept.insert(sample.allocate(count, kept_in, options)?);
                requests.push(stack::request(file, selection, (stack, 0..count), axis)?);
            }
            stacks.push(kept);
            arrays.push(Sliced { selection: selection.clone(), axis, sample, kept: None });
        }
        let (sender, warnings) = std::sync::mpsc::channel();
        let options = &options.clone().on_warning(move |text| _ = sender.send(text.to_owned()));
        read::fill(requests, options)?;
        for (array, stack) in arrays.iter_mut().zip(stacks) {
            array.kept = stack.map(UnfilledArray::finish);
        }
        Ok(Self {
            file: file.clone(),
            count: count.unwrap_or(0),
            arrays,
            warnings: warnings.try_iter().collect(),
        })
    }
}

impl Samples for Slices {
    fn count(&self) -> usize {
        self.count
    }

    fn stack(
        &self,
        indices: &[usize],
        space: Space,
        options: &LoadOptions,
    ) -> Result<Vec<UnfilledArray>> {
        self.file.named_warnings().iter().chain(&self.warnings).for_each(|text| options.warn(text));
        self.arrays.iter().map(|array| array.stack(&self.file, indices, space, options)).collect()
    }
}

impl Sliced {
    fn stack(
        &self,
        file: &MatFile,
        indices: &[usize],
        space: Space,
        options: &LoadOptions,
    ) -> Result<UnfilledArray> {
        let stack = self.sample.allocate(indices.len(), space, options)?;
        let threads = options.thread_count();
        if let Some(kept) = &self.kept {
            let record = stack.layout().size_bytes() / indices.len();
            let copy = |(position, index)| {
                Some((
                    kept.as_bytes(),
                    StridedCopy::bytes(index * record, position * record, record)?,
                    stack.target(),
                ))
            };
            transfer::copy_from_host(
                &indices.iter().enumerate().filter_map(copy).collect::<Vec<_>>(),
                threads,
            )?;
            return Ok(stack);
        }
        // One load for all runs would look at every chunk that lies between them.
        let runs = even_runs(indices);
        let options = options.clone().threads(threads / runs.len());
        threads::for_each(threads, runs.len(), |run| {
            let positions = runs[run].clone();
            let slice = self.slice(&indices[positions.clone()]);
            let request = stack::request(file, &slice, (&stack, positions), self.axis)?;
            read::fill(vec![request], &options)
        })?;
        Ok(stack)
    }

    /// The samples with these evenly spaced indices.
    fn slice(&self, run: &[usize]) -> Selection {
        let (first, last) = (run[0], run[run.len() - 1]);
        let step = run.get(1).map_or(1, |second| second - first);
        let mut subscripts = vec![":".to_owned(); self.sample.shape.len()];
        subscripts.insert(self.axis, format!("{}:{step}:{}", first + 1, last + 1));
        Selection {
            path: format!("{}({})", self.selection.path, subscripts.join(",")),
            ..self.selection
        }
    }
}

/// All the positions if the indices rise evenly, as without a shuffle, and else each alone.
fn even_runs(indices: &[usize]) -> Vec<Range<usize>> {
    let step = |pair: &[usize]| pair[1].checked_sub(pair[0]).filter(|&step| step > 0);
    let is_even =
        indices.windows(2).all(|pair| step(pair).is_some() && step(pair) == step(indices));
    let len = if is_even { indices.len() } else { 1 };
    (0..indices.len()).step_by(len).map(|start| start..start + len).collect()
}
