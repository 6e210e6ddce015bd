//! Groups of samples that share chunks or spans, and so are read together.
//!
//! A file's samples are cut into *blocks* of neighbours. A block is one group, unless it is larger
//! than a window: its groups then take every k-th sample, which costs no more to read than
//! neighbours do, and mixes better.

use fastrand::Rng;

use super::stored::Stored;
use super::{Dataset, digest};

/// A block decodes at most one part in this many for nothing.
const OVERREAD_SHARE: usize = 8;

pub(super) struct Groups {
    dataset: Dataset,
    files: Vec<FileGroups>,
    count: usize,
    /// The most that is read ahead at once, and shuffled together.
    pub window_bytes: usize,
}

#[derive(Clone, Copy)]
struct FileGroups {
    first: usize,
    block_len: usize,
    /// The most samples that fit in a window.
    capacity: usize,
    sample_bytes: usize,
    /// Those of the variables that come whole.
    whole_bytes: usize,
}

/// Where a sample is.
pub(super) struct Place {
    pub file: usize,
    pub position: usize,
    /// The number of its block's first group.
    pub block: usize,
    pub group: usize,
    /// What its group takes of a window.
    pub bytes: usize,
}

impl Groups {
    /// Those for these variables of these files, unless each sample is a group of its own.
    pub(super) fn new(
        dataset: &Dataset,
        is_used: &[bool],
        variables: &[usize],
        window_bytes: usize,
    ) -> Option<Self> {
        let mut count = 0_usize;
        let of_file = |(file, &is_used): (usize, &bool)| {
            let variables = if is_used { variables } else { &[] };
            let own = FileGroups {
                first: count,
                ..FileGroups::new(dataset, file, variables, window_bytes)
            };
            let blocks = if is_used { dataset.samples_in(file).div_ceil(own.block_len) } else { 0 };
            count = count.saturating_add(blocks.saturating_mul(own.groups_per_block()));
            own
        };
        let files: Vec<_> = is_used.iter().enumerate().map(of_file).collect();
        let has_groups = files.iter().any(|file| file.block_len > 1);
        has_groups.then(|| Self { dataset: dataset.clone(), files, count, window_bytes })
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn place(&self, sample: usize) -> Place {
        let (file, position) = self.dataset.place_of(sample);
        let own = &self.files[file];
        let (number, within) = (position / own.block_len, position % own.block_len);
        let len = own.block_len.min(self.dataset.samples_in(file) - number * own.block_len);
        let block = own.first + number * own.groups_per_block();
        let bytes = len.saturating_mul(own.sample_bytes).saturating_add(own.whole_bytes);
        let group = block + within % len.div_ceil(own.capacity);
        Place { file, position, block, group, bytes: bytes.min(self.window_bytes) }
    }

    /// The most samples of a file that fit in a window.
    pub(super) fn capacity(&self, file: usize) -> usize {
        self.files[file].capacity
    }

    /// The samples, group after group in a random order.
    pub(super) fn shuffled(&self, samples: &[usize], rng: &mut Rng) -> Vec<usize> {
        let mut starts = vec![0; self.count];
        samples.iter().for_each(|&sample| starts[self.place(sample).group] += 1);
        let mut order: Vec<_> = (0..self.count).collect();
        rng.shuffle(&mut order);
        let mut next = 0;
        for group in order {
            next += std::mem::replace(&mut starts[group], next);
        }
        let mut sorted = vec![0; samples.len()];
        for &sample in samples {
            let start = &mut starts[self.place(sample).group];
            sorted[*start] = sample;
            *start += 1;
        }
        sorted
    }

    /// Shuffles samples, which come group after group, within each window of `window_bytes`.
    pub(super) fn shuffle_windows(
        &self,
        samples: &mut [usize],
        window_bytes: usize,
        rng: &mut Rng,
    ) {
        let (mut start, mut filled, mut group) = (0, 0, None);
        for index in 0..samples.len() {
            let place = self.place(samples[index]);
            if group.replace(place.group) == Some(place.group) {
                continue;
            }
            if filled + place.bytes > window_bytes {
                rng.shuffle(&mut samples[start..index]);
                (start, filled) = (index, 0);
            }
            filled += place.bytes;
        }
        rng.shuffle(&mut samples[start..]);
    }

    /// A hash of all in it that decides an order.
    pub(super) fn fingerprint(&self) -> u64 {
        let numbers = |file: &FileGroups| [file.block_len, file.sample_bytes, file.whole_bytes];
        digest(self.files.iter().flat_map(numbers).chain([self.window_bytes]).map(|n| n as u64))
    }
}

impl FileGroups {
    fn new(dataset: &Dataset, file: usize, variables: &[usize], window_bytes: usize) -> Self {
        let stored = |variable: usize| dataset.stored(file, variable);
        let bytes = |is_whole: bool| {
            let alike = variables.iter().filter(|&&one| dataset.axis(one).is_none() == is_whole);
            sum(alike.filter_map(|&variable| stored(variable).bytes))
        };
        let (sample_bytes, whole_bytes) = (bytes(false), bytes(true));
        let capacity = (window_bytes.saturating_sub(whole_bytes) / sample_bytes.max(1)).max(1);
        let alone = Self { first: 0, block_len: 1, capacity, sample_bytes, whole_bytes };
        let shared: Vec<_> =
            variables.iter().map(|&one| stored(one)).filter(|one| one.shares_storage()).collect();
        if shared.is_empty() {
            return alone;
        }
        let delivered = sum((0..dataset.selections().len()).filter_map(|one| stored(one).bytes));
        let shortest = shortest_block(&shared, delivered.max(1));
        // Past a window, a block need only cover what is stored together.
        let together = |one: &&Stored| 1 + one.overread / one.bytes.unwrap_or(0).max(1);
        let longest = shared.iter().map(together).fold(capacity, usize::max);
        Self { block_len: shortest.min(longest).min(dataset.samples_in(file)).max(1), ..alone }
    }

    fn groups_per_block(&self) -> usize {
        self.block_len.div_ceil(self.capacity)
    }
}

/// The fewest samples, of `sample_bytes` each, whose overread is a small share of them.
fn shortest_block(variables: &[&Stored], sample_bytes: usize) -> usize {
    let in_steps_of = |step: usize| {
        let cuts_chunks =
            |one: &&&Stored| one.chunk_len.is_none_or(|len| !step.is_multiple_of(len));
        let overread = sum(variables.iter().filter(cuts_chunks).map(|one| one.overread));
        (overread.saturating_mul(OVERREAD_SHARE) / sample_bytes / step).max(1) * step
    };
    variables
        .iter()
        .filter_map(|one| one.chunk_len)
        .map(in_steps_of)
        .fold(in_steps_of(1), usize::min)
}

/// Sizes come from headers, which may claim anything.
pub(super) fn sum(sizes: impl Iterator<Item = usize>) -> usize {
    sizes.fold(0, usize::saturating_add)
}
