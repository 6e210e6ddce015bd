//! Which samples make each batch.

use fastrand::Rng;
use matgpu_core::{Error, Result};

use super::digest;
use super::groups::Groups;
use crate::MemoryBudget;

/// How a [`Loader`](crate::Loader) forms its batches, and how far ahead it reads.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatchOptions {
    pub(super) size: usize,
    pub(super) prefetch: usize,
    pub(super) kept_bytes: Option<usize>,
    pub(super) buffer_bytes: usize,
    pub(super) loaders: Option<usize>,
    seed: Option<u64>,
    drops_last: bool,
    rank: usize,
    pub(super) world_size: usize,
    pub(super) worker: (usize, usize),
    pub(super) share_seed: Option<u64>,
}

impl BatchOptions {
    /// Batches of `size` samples in their own order, the last perhaps smaller.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            prefetch: 4,
            kept_bytes: None,
            buffer_bytes: 512 << 20,
            loaders: None,
            seed: None,
            drops_last: false,
            rank: 0,
            world_size: 1,
            worker: (0, 1),
            share_seed: None,
        }
    }

    /// Gives each epoch its own order, which depends only on `seed`, the epoch's number, the files
    /// and these options.
    ///
    /// Any order is as likely as any other, unless samples share chunks or spans and exceed
    /// [`keep_in_memory`](Self::keep_in_memory), or 1 GiB without that. Groups of neighbours are then
    /// shuffled, and their samples are mixed in the [`shuffle_buffer`](Self::shuffle_buffer).
    pub fn shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Leaves out the samples that do not fill a batch.
    pub fn drop_last(self, drops_last: bool) -> Self {
        Self { drops_last, ..self }
    }

    /// Takes only share `rank`, from 0, of `world_size`.
    ///
    /// All shares have the same number of batches. One that would lack its last batch gets a sample
    /// from the start of the epoch for it; no other sample is repeated.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// The most batches that are being read or waiting to be taken, instead of 4.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: batches, ..self }
    }

    /// The host memory for variables that are read only once, when the loader is made. By default
    /// that is this loader's share of half the memory that is available, and at least 1 GiB.
    pub fn keep_in_memory(self, bytes: usize) -> Self {
        Self { kept_bytes: Some(bytes), ..self }
    }

    /// How many loaders share the machine's memory, instead of the world size.
    pub fn memory_shared_by(self, loaders: usize) -> Self {
        Self { loaders: Some(loaders.max(1)), ..self }
    }

    /// The host memory, instead of 512 MiB, for samples that share chunks or spans and are not kept.
    /// One half is handed out, in a random order if shuffled, while the other is read.
    pub fn shuffle_buffer(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { size, prefetch, rank, world_size, .. } = *self;
        if size == 0 || prefetch == 0 {
            return Err(Error::invalid("the batch size and the prefetch must be at least 1"));
        }
        if rank >= world_size {
            return Err(Error::invalid(format!(
                "the rank, {rank}, must be below the world size, {world_size}"
            )));
        }
        Ok(())
    }

    pub(super) fn count(&self, samples: usize) -> usize {
        if self.drops_last {
            samples / self.world_size / self.size
        } else {
            samples.div_ceil(self.world_size).div_ceil(self.size)
        }
    }

    /// A hash of the options that decide the order and that all ranks have in common.
    pub(super) fn fingerprint(&self, groups: Option<&Groups>) -> u64 {
        let numbers = [self.size, self.drops_last.into(), self.world_size].map(|n| n as u64);
        let groups = self.seed.and(groups).map(Groups::fingerprint);
        digest(numbers.into_iter().chain(self.seed).chain(groups))
    }

    /// What this worker may fill of a window. The workers of a rank share its buffer.
    pub(super) fn window_bytes(&self, groups: &Groups) -> usize {
        groups.window_bytes / self.worker.1
    }

    /// This share of `samples` for an epoch, batch after batch.
    pub(super) fn indices(
        &self,
        samples: impl ExactSizeIterator<Item = usize>,
        groups: Option<&Groups>,
        epoch: u64,
    ) -> Result<Vec<usize>> {
        let numbers = samples.len().saturating_add(groups.map_or(0, Groups::count));
        MemoryBudget::new("order of the samples", "use fewer, larger samples")
            .borrow(numbers.saturating_mul(2 * size_of::<usize>()))?;
        let mut all: Vec<_> = samples.collect();
        // Hashing the seed keeps seed 1's epoch 0 apart from seed 0's epoch 1.
        let rng = self.seed.map(|seed| Rng::with_seed(Rng::with_seed(seed).u64(..) ^ epoch));
        match (rng, groups) {
            (Some(rng), Some(groups)) => return Ok(self.share_in_groups(all, groups, rng)),
            (Some(mut rng), None) => rng.shuffle(&mut all),
            (None, _) => {}
        }
        let mut own = self.share(all, self.rank, self.world_size);
        if let Some(seed) = self.share_seed {
            Rng::with_seed(seed).shuffle(&mut own);
        }
        let ((worker, workers), mut positions) = (self.worker, 0..);
        own.retain(|_| positions.next().is_some_and(|at| at / self.size % workers == worker));
        Ok(own)
    }

    /// Ranks and workers take stretches of the order, not turns, so that each reads its own groups.
    fn share_in_groups(&self, mut all: Vec<usize>, groups: &Groups, mut rng: Rng) -> Vec<usize> {
        all = groups.shuffled(&all, &mut rng);
        let start = start_of_share(all.len(), self.rank, self.world_size);
        let mut own = self.share(all, start, 1);
        if let Some(seed) = self.share_seed {
            rng = Rng::with_seed(seed);
            own = groups.shuffled(&own, &mut rng);
        }
        let ((worker, workers), batches) = (self.worker, own.len().div_ceil(self.size));
        let [start, end] = [worker, worker + 1].map(|worker| {
            start_of_share(batches, worker, workers).saturating_mul(self.size).min(own.len())
        });
        own.truncate(end);
        own.drain(..start);
        groups.shuffle_windows(&mut own, self.window_bytes(groups), &mut rng);
        own
    }

    /// This rank's samples, from `start` on.
    fn share(&self, all: Vec<usize>, start: usize, step: usize) -> Vec<usize> {
        let batches = self.count(all.len());
        let len = all.len().saturating_sub(self.rank).div_ceil(self.world_size);
        let len = len.min(batches.saturating_mul(self.size));
        let filler = (len.div_ceil(self.size) < batches).then(|| all[self.rank % all.len()]);
        all.into_iter().skip(start).step_by(step).take(len).chain(filler).collect()
    }
}

/// Where share `index` starts, when the earlier ones take what does not divide evenly.
fn start_of_share(len: usize, index: usize, shares: usize) -> usize {
    index * (len / shares) + index.min(len % shares)
}
