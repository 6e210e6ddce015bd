//! Which samples make each batch.

use matgpu_core::{Error, Result};

use crate::MemoryBudget;

/// How a [`Loader`](crate::Loader) forms its batches, and how far ahead it reads.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatchOptions {
    pub(super) size: usize,
    pub(super) prefetch: usize,
    pub(super) kept_bytes: usize,
    seed: Option<u64>,
    drops_last: bool,
    rank: usize,
    world_size: usize,
    pub(super) worker: (usize, usize),
    pub(super) share_seed: Option<u64>,
}

impl BatchOptions {
    /// Batches of `size` samples in their own order, the last perhaps smaller.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            prefetch: 4,
            kept_bytes: 1 << 30,
            seed: None,
            drops_last: false,
            rank: 0,
            world_size: 1,
            worker: (0, 1),
            share_seed: None,
        }
    }

    /// Gives each epoch an order that depends only on `seed` and the epoch's number.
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

    /// The host memory, instead of 1 GiB, for arrays that are sliced along an axis. Those that do
    /// not fit are read from the file batch by batch.
    pub fn keep_in_memory(self, bytes: usize) -> Self {
        Self { kept_bytes: bytes, ..self }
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

    /// This share's samples for an epoch, batch after batch.
    pub(super) fn indices(&self, samples: usize, epoch: u64) -> Result<Vec<usize>> {
        let bytes = samples.saturating_mul(2 * size_of::<usize>());
        MemoryBudget::new("order of the samples", "use fewer, larger samples").borrow(bytes)?;
        let mut all: Vec<_> = (0..samples).collect();
        if let Some(seed) = self.seed {
            // Hashing the seed keeps seed 1's epoch 0 apart from seed 0's epoch 1.
            fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ epoch)
                .shuffle(&mut all);
        }
        let batches = self.count(samples);
        let share = all.iter().copied().skip(self.rank).step_by(self.world_size);
        let mut own: Vec<_> = share.take(batches.saturating_mul(self.size)).collect();
        if own.len().div_ceil(self.size) < batches {
            own.push(all[self.rank % samples]);
        }
        if let Some(seed) = self.share_seed {
            fastrand::Rng::with_seed(seed).shuffle(&mut own);
        }
        let (worker, workers) = self.worker;
        Ok(own.chunks(self.size).skip(worker).step_by(workers).flatten().copied().collect())
    }
}
