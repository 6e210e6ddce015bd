//! Reads from any number of a data set's files, with few of them open at once.

use matgpu_core::{Layout, Result, threads};
use matgpu_cuda::{HostArray, Space};

use super::Dataset;
use crate::read::{self, Request};
use crate::sys::descriptors::Quota;
use crate::transfer::Target;
use crate::{LoadOptions, MatFile, Selection, Value};

/// Enough to keep all threads busy with small files.
pub(super) const MOST_OPEN: usize = 64;

/// Evenly spaced samples of one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

impl Run {
    pub(super) fn of(first: usize, count: usize) -> Self {
        Self { first, step: 1, count }
    }

    pub(super) fn last(self) -> usize {
        self.first + self.step * (self.count - 1)
    }

    /// The shortest run that has all of its samples and this one.
    pub(super) fn including(self, position: usize) -> Self {
        let mut step = if self.count == 1 { 0 } else { self.step };
        let mut rest = position.abs_diff(self.first);
        while rest > 0 {
            (step, rest) = (rest, step % rest);
        }
        let (first, step) = (self.first.min(position), step.max(1));
        Self { first, step, count: (self.last().max(position) - first) / step + 1 }
    }
}

/// Some samples of one variable of one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub file: usize,
    pub variable: usize,
    /// Of a variable that comes whole there is only one.
    pub run: Run,
}

impl Part {
    fn selection(&self, dataset: &Dataset) -> Selection {
        let whole = &dataset.selections()[self.variable];
        let is_partial = self.run.count < dataset.samples_in(self.file);
        let Some(axis) = dataset.axis(self.variable).filter(|_| is_partial) else {
            return whole.clone();
        };
        let (first, step, last) = (self.run.first + 1, self.run.step, self.run.last() + 1);
        let rank = dataset.stored(self.file, self.variable).shape.len() + 1;
        let (before, after) = (":,".repeat(axis), ",:".repeat(rank - axis - 1));
        Selection {
            path: format!("{}({before}{first}:{step}:{last}{after})", whole.path),
            ..*whole
        }
    }
}

/// A part, and the memory that it fills. Without that it is loaded as a value on the host.
pub(super) type Read = (Part, Option<(Target<'static>, Layout)>);

/// Gives a value in `host` for each read that has no memory, in order.
pub(super) fn read(
    dataset: &Dataset,
    reads: &[Read],
    host: Space,
    options: &LoadOptions,
) -> Result<Vec<Value<HostArray>>> {
    let mut order: Vec<_> = (0..reads.len()).collect();
    order.sort_by_key(|&index| reads[index].0.file);
    let by_file: Vec<_> =
        order.chunk_by(|&one, &next| reads[one].0.file == reads[next].0.file).collect();
    let descriptors = Quota::up_to(by_file.len().min(MOST_OPEN));
    let mut values = Vec::new();
    for together in by_file.chunks(descriptors.count().max(1)) {
        let open = |index: usize| dataset.open_file(reads[together[index][0]].0.file);
        let threads = options.thread_count().min(together.len().div_ceil(8));
        let files: Vec<MatFile> = threads::map(threads, together.len(), open)?;
        let (mut fills, mut loads, mut loaded_for) = (Vec::new(), Vec::new(), Vec::new());
        for (file, &indices) in files.iter().zip(together) {
            for &index in indices {
                let (part, memory) = &reads[index];
                let request = Request::new(file, &part.selection(dataset))?;
                match memory.clone() {
                    Some((target, layout)) => fills.push(request.into_buffer(target, layout)),
                    None => {
                        loads.push(request);
                        loaded_for.push(index);
                    }
                }
            }
        }
        if !fills.is_empty() {
            read::fill(fills, options)?;
        }
        if !loads.is_empty() {
            files.iter().flat_map(MatFile::named_warnings).for_each(|text| options.warn(&text));
            for (index, loaded) in loaded_for.into_iter().zip(read::allocate(loads, host, options)?)
            {
                loaded.warnings.iter().for_each(|text| options.warn(text));
                values.push((index, loaded.value));
            }
        }
    }
    values.sort_by_key(|&(index, _)| index);
    Ok(values.into_iter().map(|(_, value)| value).collect())
}

/// Runs `work`, and gives the warnings of its loads, each once.
pub(super) fn with_warnings<T>(
    options: &LoadOptions,
    work: impl FnOnce(&LoadOptions) -> Result<T>,
) -> Result<(T, Vec<String>)> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let done = work(&options.clone().on_warning(move |text| _ = sender.send(text.to_owned())))?;
    let mut warnings: Vec<_> = receiver.try_iter().collect();
    warnings.sort();
    warnings.dedup();
    Ok((done, warnings))
}
