//! A part of an epoch whose samples are read together, so that each chunk is inflated once.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;

use matgpu_core::{Order, Result};

use super::files::{Part, Run};
use super::groups::{Groups, Place};
use super::held::{self, Allocation, Held};
use super::{Dataset, Loader};
use crate::LoadOptions;

pub(super) struct Window {
    /// Its positions in the epoch.
    pub positions: Range<usize>,
    parts: Result<BTreeMap<Key, Result<Held>>>,
}

/// A file, a variable and, unless that comes whole, a block.
type Key = (usize, usize, Option<usize>);

fn key(dataset: &Dataset, variable: usize, file: usize, block: usize) -> Key {
    (file, variable, dataset.axis(variable).map(|_| block))
}

impl Window {
    /// Reads as much of `epoch`, from `start` on, as fits.
    pub(super) fn read(
        loader: &Loader,
        groups: &Groups,
        (epoch, start): (&[usize], usize),
        options: &LoadOptions,
    ) -> Self {
        let (dataset, bytes) = (&loader.dataset, loader.batches.window_bytes(groups));
        let (len, runs) = runs_that_fit(groups, &epoch[start..], bytes);
        let mut parts = BTreeMap::new();
        for (block, (file, run)) in runs {
            for &variable in &loader.memory.buffered {
                let run = dataset.axis(variable).map_or(Run::of(0, 1), |_| run);
                parts.insert(key(dataset, variable, file, block), Part { file, variable, run });
            }
        }
        let (keys, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let allocation = Allocation {
            host: loader.space.for_staging(),
            // Any transpose is left to the copy into a batch, where a GPU does it for next to nothing.
            order: Order::Column,
            // Pinning is slow, and windows of one size can use each other's memory.
            least_bytes: if len < epoch.len() { bytes } else { 0 },
        };
        let held = held::load(dataset, &parts, allocation, options);
        Self {
            positions: start..start + len,
            parts: held.map(|held| keys.into_iter().zip(held).collect()),
        }
    }

    /// The part that has this variable of a sample in the window, if the variable is buffered.
    pub(super) fn get(&self, dataset: &Dataset, variable: usize, place: &Place) -> Result<&Held> {
        let parts = self.parts.as_ref().map_err(Clone::clone)?;
        parts[&key(dataset, variable, place.file, place.block)].as_ref().map_err(Clone::clone)
    }
}

/// How many of the samples, at least one, fit in `bytes`; and for each of their blocks, its file
/// and what is needed of it.
fn runs_that_fit(
    groups: &Groups,
    samples: &[usize],
    bytes: usize,
) -> (usize, BTreeMap<usize, (usize, Run)>) {
    let (mut runs, mut filled) = (BTreeMap::new(), 0);
    for (index, &sample) in samples.iter().enumerate() {
        let place = groups.place(sample);
        match runs.entry(place.block) {
            // A group is charged in full at once. To end in its middle would inflate it twice.
            Entry::Vacant(entry) if index == 0 || filled + place.bytes <= bytes => {
                filled += place.bytes;
                entry.insert((place.file, Run::of(place.position, 1)));
            }
            Entry::Vacant(_) => return (index, runs),
            Entry::Occupied(mut entry) => {
                let longer = entry.get().1.including(place.position);
                if longer.count > groups.capacity(place.file) {
                    return (index, runs);
                }
                entry.get_mut().1 = longer;
            }
        }
    }
    (samples.len(), runs)
}
