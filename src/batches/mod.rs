//! Batches for training, read ahead on threads of their own.
//!
//! A `schedule` says which samples make each batch. The samples are `files`, or slices along an
//! `axis`. Each is decoded straight into its place in a `stack`, by the threads of an `epoch`.

mod axis;
mod epoch;
mod files;
mod schedule;
mod stack;

use std::path::PathBuf;
use std::{fmt, sync::Arc};

use matgpu_core::{Error, Result};
use matgpu_cuda::Space;

use self::axis::Slices;
pub use self::epoch::Epoch;
use self::files::Files;
pub use self::schedule::BatchOptions;
use crate::transfer::UnfilledArray;
use crate::{Array, LoadOptions, MatFile, Variables};

/// Delivers samples in batches, to a device or to pinned or pageable memory.
///
/// ```
/// use matgpu::{BatchOptions, HostArray, LoadOptions, Loader, MatFile, Space};
///
/// let file = MatFile::open("fixtures/example.mat")?;
/// let options = LoadOptions::new().select("volume");
/// let batches = BatchOptions::new(4).shuffle(1);
/// let loader = Loader::along_axes(&file, &[2], Space::Pageable, &options, batches)?;
/// for batch in loader.epoch::<HostArray>(0)? {
///     let batch = batch?;
///     assert_eq!(batch.variables.array("volume")?.shape(), [batch.indices.len(), 47, 39]);
/// }
/// # Ok::<(), matgpu::Error>(())
/// ```
///
/// The options' selections name the arrays of a sample. Their order applies within each sample, and
/// their layout is not used: a batch has no padding.
#[derive(Clone)]
pub struct Loader {
    samples: Arc<dyn Samples>,
    space: Space,
    options: LoadOptions,
    batches: BatchOptions,
}

/// Some samples. Each array has them along its first dimension, which is the slowest in memory.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<A> {
    /// Which they are: positions in the list of files, or 0-based indices along the axis.
    pub indices: Vec<usize>,
    /// An array for each selection. On a device, they are ready on every stream.
    pub variables: Variables<A>,
}

trait Samples: Send + Sync {
    fn count(&self) -> usize;

    /// A filled array for each of the options' selections.
    fn stack(
        &self,
        indices: &[usize],
        space: Space,
        options: &LoadOptions,
    ) -> Result<Vec<UnfilledArray>>;
}

impl Loader {
    /// Each file is one sample. Their arrays must have the types of the first file's and, but for
    /// dimensions of 1, its shapes.
    pub fn over_files(
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        let paths = paths.into_iter().map(Into::into).collect();
        Self::new(space, options, batches, || Files::new(paths, options))
    }

    /// A sample is a slice of each selection, along the 0-based axis that `axes` gives for it.
    ///
    /// Arrays that fit in [`BatchOptions::keep_in_memory`] are read now, once. So are compressed v7
    /// variables of any size, since they can only be read from their start.
    pub fn along_axes(
        file: &MatFile,
        axes: &[usize],
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
    ) -> Result<Self> {
        Self::new(space, options, batches, || Slices::new(file, axes, space, options, &batches))
    }

    fn new<S: Samples + 'static>(
        space: Space,
        options: &LoadOptions,
        batches: BatchOptions,
        samples: impl FnOnce() -> Result<S>,
    ) -> Result<Self> {
        batches.check()?;
        if options.selections.is_empty() {
            return Err(Error::invalid("a loader needs the name of at least one array"));
        }
        Ok(Self { samples: Arc::new(samples()?), space, options: options.clone(), batches })
    }

    /// Where its batches are.
    pub fn space(&self) -> Space {
        self.space
    }

    /// The number of samples, over all shards.
    pub fn sample_count(&self) -> usize {
        self.samples.count()
    }

    /// The number of batches in an epoch, which is the same for every shard.
    pub fn batch_count(&self) -> usize {
        self.batches.count(self.sample_count())
    }

    /// Starts reading an epoch, whose number decides the shuffle. `A` is
    /// [`DeviceArray`](crate::DeviceArray) for a device, and else [`HostArray`](crate::HostArray).
    pub fn epoch<A: Array + 'static>(&self, number: u64) -> Result<Epoch<A>> {
        crate::read::check_array_type::<A>(self.space)?;
        Epoch::start(self, self.batches.indices(self.sample_count(), number)?)
    }

    /// The same loader for worker `index` of `count`, which take this rank's batches in turn. With
    /// `seed`, which they must agree on, they first shuffle the rank's samples again.
    pub fn for_worker(&self, index: usize, count: usize, seed: Option<u64>) -> Result<Self> {
        if index >= count {
            return Err(Error::invalid(format!("there is no worker {index} among {count}")));
        }
        let mut loader = self.clone();
        (loader.batches.worker, loader.batches.share_seed) = ((index, count), seed);
        Ok(loader)
    }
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
