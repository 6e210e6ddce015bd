//! Data sets, and batches of them for training.
//!
//! A `dataset` numbers the samples of many files, and knows how each variable is `stored`. A loader
//! decides which variables to keep in `memory`, and its `schedule` says which samples make each
//! batch. Samples that share chunks form `groups`, which are read a `window` at a time. The threads
//! of an `epoch` find each `sample`, `held` in memory or in one of the `files`, and `collate` them.

mod collate;
mod copier;
mod dataset;
mod epoch;
mod files;
mod groups;
mod held;
mod inflate;
mod memory;
mod sample;
mod schedule;
mod stack;
mod stored;
mod window;

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fmt, sync::Arc};

use matgpu_core::{Error, Packing, Result};
use matgpu_cuda::Space;

pub use self::collate::Padding;
pub use self::dataset::{Dataset, DatasetFile, DatasetOptions};
pub use self::epoch::Epoch;
use self::inflate::InflatePolicy;
use self::memory::MemoryPlan;
pub use self::schedule::BatchOptions;
use crate::{Array, LoadOptions, MatFile, Variables, not_found};

/// Delivers the samples of a [`Dataset`] in batches, to a device or to pinned or pageable memory.
///
/// ```
/// use matgpu::{BatchOptions, Dataset, DatasetOptions, HostArray, LoadOptions, Loader, Space};
///
/// let dataset = Dataset::open(["fixtures/example.mat"], &DatasetOptions::new().along("volume", 2))?;
/// let batches = BatchOptions::new(4).shuffle(1);
/// let loader = Loader::new(&dataset, Space::Pageable, &LoadOptions::new(), batches)?;
/// for batch in loader.epoch::<HostArray>(0)? {
///     let batch = batch?;
///     assert_eq!(batch.variables.array("volume")?.shape(), [batch.indices.len(), 47, 39]);
/// }
/// # Ok::<(), matgpu::Error>(())
/// ```
///
/// The options' order applies within each sample. Their layout is not used: a batch has no gaps.
#[derive(Clone)]
pub struct Loader {
    dataset: Dataset,
    /// The samples to take, unless that is all.
    subset: Option<Arc<[usize]>>,
    memory: Arc<MemoryPlan>,
    inflate: Arc<InflatePolicy>,
    /// One for each variable.
    paddings: Vec<Padding>,
    space: Space,
    options: LoadOptions,
    batches: BatchOptions,
}

/// Some samples. On a device, their arrays are ready on every stream.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<A> {
    /// Their numbers in the data set.
    pub indices: Vec<usize>,
    /// Numeric samples are one array, and lie along its first dimension, which is the slowest in
    /// memory. Any others, such as text, are the cells of a cell array.
    pub variables: Variables<A>,
    /// Each sample's own shape, for the numeric variables that are padded or listed.
    pub shapes: HashMap<String, Vec<Vec<usize>>>,
}

impl Loader {
    /// Takes every sample. Variables that fit in [`BatchOptions::keep_in_memory`] are read now, once.
    /// The options' selections are not used.
    pub fn new(
        dataset: &Dataset,
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        Self::with_subset(dataset, None, space, options, batches)
    }

    /// As [`new`](Self::new), but takes only these samples, in this order unless it shuffles.
    pub fn over_indices(
        dataset: &Dataset,
        indices: &[usize],
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        Self::with_subset(dataset, Some(indices), space, options, batches)
    }

    /// Each file is one sample of the options' selections. Unless they are padded, its arrays must
    /// have the types of the first file's and, but for dimensions of 1, its shapes.
    pub fn over_files(
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        let variables = options.selections.iter().cloned();
        let variables = variables.fold(DatasetOptions::new(), DatasetOptions::whole);
        let paths = paths.into_iter().map(|path| DatasetFile::Path(path.into()));
        Self::new(&Dataset::open(paths, &variables)?, space, options, batches)
    }

    /// A sample is a slice of each of the options' selections, along the 0-based axis that `axes`
    /// gives for it.
    pub fn along_axes(
        file: &MatFile,
        axes: &[usize],
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        if axes.len() != options.selections.len() {
            return Err(Error::invalid("a loader needs one axis for each selection"));
        }
        let mut variables = DatasetOptions::new();
        for (selection, &axis) in options.selections.iter().zip(axes) {
            variables = variables.along(selection.clone(), axis.try_into().unwrap_or(isize::MAX));
        }
        Self::new(&Dataset::open([file.clone()], &variables)?, space, options, batches)
    }

    fn with_subset(
        dataset: &Dataset,
        subset: Option<&[usize]>,
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        batches.check()?;
        let is_used = |file| subset.is_none() && dataset.samples_in(file) > 0;
        let mut is_used: Vec<_> = (0..dataset.file_count()).map(is_used).collect();
        for &sample in subset.unwrap_or_default() {
            is_used[dataset.locate(sample)?.0] = true;
        }
        let options = without_gaps(options);
        Ok(Self {
            dataset: dataset.clone(),
            subset: subset.map(Arc::from),
            memory: Arc::new(MemoryPlan::new(dataset, &is_used, space, &options, &batches)?),
            inflate: Arc::default(),
            paddings: vec![Padding::Refuse; dataset.selections().len()],
            space,
            options,
            batches,
        })
    }

    /// What to do with samples of different shapes, in every variable.
    #[must_use]
    pub fn pad(mut self, padding: Padding) -> Self {
        self.paddings.fill(padding);
        self
    }

    /// What to do with samples of different shapes, in the variable with this path.
    pub fn pad_variable(mut self, path: &str, padding: Padding) -> Result<Self> {
        let paths = || self.dataset.selections().iter().map(|selection| selection.path.as_str());
        let variable = paths().position(|own| own == path);
        let variable = variable.ok_or_else(|| not_found("variable in a sample", path, paths()))?;
        self.paddings[variable] = padding;
        Ok(self)
    }

    /// Where its batches are.
    pub fn space(&self) -> Space {
        self.space
    }

    /// The number of samples, over all shards.
    pub fn sample_count(&self) -> usize {
        self.subset.as_ref().map_or(self.dataset.len(), |subset| subset.len())
    }

    /// The number of batches in an epoch, which is the same for every shard.
    pub fn batch_count(&self) -> usize {
        self.batches.count(self.sample_count())
    }

    /// A hash of all that decides its batches, but for the epoch and the rank. To
    /// [`resume`](Self::resume) is exact if it has not changed.
    pub fn fingerprint(&self) -> u64 {
        let subset = self.subset.as_deref().unwrap_or_default().iter().map(|&sample| sample as u64);
        let options = self.batches.fingerprint(self.memory.groups.as_ref());
        digest([self.dataset.fingerprint(), options].into_iter().chain(subset))
    }

    /// Starts reading an epoch, whose number decides the shuffle. `A` is
    /// [`DeviceArray`](crate::DeviceArray) for a device, and else [`HostArray`](crate::HostArray).
    pub fn epoch<A: Array + 'static>(&self, number: u64) -> Result<Epoch<A>> {
        self.resume(number, 0)
    }

    /// The rest of an epoch of which `taken` batches were taken before. Those are not read.
    pub fn resume<A: Array + 'static>(&self, number: u64, taken: usize) -> Result<Epoch<A>> {
        crate::read::check_array_type::<A>(self.space)?;
        let samples = (0..self.sample_count())
            .map(|position| self.subset.as_ref().map_or(position, |subset| subset[position]));
        let mut indices = self.batches.indices(samples, self.memory.groups.as_ref(), number)?;
        let count = indices.len().div_ceil(self.batches.size);
        if taken > count {
            return Err(Error::invalid(format!("an epoch has {count} batches, not {taken}")));
        }
        indices.drain(..indices.len().min(taken * self.batches.size));
        Epoch::start(self, indices)
    }

    /// The same loader for worker `index` of `count`, which share this rank's batches. With `seed`,
    /// which they must agree on, they first shuffle the rank's samples again.
    pub fn for_worker(&self, index: usize, count: usize, seed: Option<u64>) -> Result<Self> {
        if index >= count {
            return Err(Error::invalid(format!("there is no worker {index} among {count}")));
        }
        let mut loader = self.clone();
        (loader.batches.worker, loader.batches.share_seed) = ((index, count), seed);
        Ok(loader)
    }
}

fn without_gaps(options: &LoadOptions) -> LoadOptions {
    options.clone().layout(Packing::Linear).split_complex(false)
}

/// A hash that goes into checkpoints, so unlike the standard library's it is the same in every build.
fn digest(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, |hash, number| fastrand::Rng::with_seed(hash ^ number).u64(..))
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("samples", &self.sample_count())
            .field("space", &self.space)
            .field("batches", &self.batches)
            .finish_non_exhaustive()
    }
}
