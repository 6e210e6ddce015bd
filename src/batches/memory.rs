//! Which variables a loader keeps in memory, which go through its buffer, and which are read batch
//! by batch.

use matgpu_core::Result;
use matgpu_cuda::Space;

use super::files::{Part, Run};
use super::groups::{Groups, sum};
use super::held::{self, Allocation, Held};
use super::{BatchOptions, Dataset};
use crate::sys::memory::available_memory;
use crate::{LoadOptions, MemoryBudget};

/// What is kept on any machine, unless the options say otherwise. The order counts on no more.
const ALWAYS_KEPT: usize = 1 << 30;
/// Pinning more would starve the rest of the machine.
const MOST_PINNED: usize = 1 << 30;

#[derive(Default)]
pub(super) struct MemoryPlan {
    /// By variable and file. A variable that is not kept has no files.
    kept: Vec<Vec<Option<Result<Held>>>>,
    /// They decide the order, so they are the same whatever memory the machine has.
    pub groups: Option<Groups>,
    /// The variables that are read a window at a time.
    pub buffered: Vec<usize>,
}

/// One variable, over the files that are used.
struct Size {
    variable: usize,
    bytes: usize,
    shares_storage: bool,
}

impl MemoryPlan {
    /// Reads what is to be kept of the files that `is_used` marks.
    pub(super) fn new(
        dataset: &Dataset,
        is_used: &[bool],
        space: Space,
        options: &LoadOptions,
        batches: &BatchOptions,
    ) -> Result<Self> {
        if dataset.reference_file().is_some() {
            return Ok(Self::default());
        }
        let used: Vec<_> = (0..is_used.len()).filter(|&file| is_used[file]).collect();
        let variables = 0..dataset.selections().len();
        let mut rest: Vec<_> = variables.filter_map(|one| Size::of(dataset, &used, one)).collect();
        rest.sort_by_key(|size| (!size.shares_storage, size.bytes));
        let sharing = |sizes: &[Size]| -> Vec<_> {
            sizes.iter().filter(|size| size.shares_storage).map(|size| size.variable).collect()
        };

        let stated = batches.kept_bytes.unwrap_or(ALWAYS_KEPT);
        let (mut kept, mut bytes) = (Vec::new(), 0_usize);
        let mut keep = |rest: &mut Vec<Size>, limit: usize| {
            rest.retain(|size| {
                // Labels, whose chunks are long, must not force long groups on the images.
                let floor = if size.shares_storage { batches.buffer_bytes / 16 } else { 0 };
                let fits = bytes.saturating_add(size.bytes) <= limit.max(floor);
                if fits {
                    bytes = bytes.saturating_add(size.bytes);
                    kept.push(size.variable);
                }
                !fits
            });
        };
        keep(&mut rest, stated);
        let groups = Groups::new(dataset, is_used, &sharing(&rest), batches.buffer_bytes / 2);
        if batches.kept_bytes.is_none() && !rest.is_empty() {
            keep(&mut rest, available_memory() / 2 / batches.loaders.unwrap_or(batches.world_size));
        }
        let buffered = if groups.is_some() { sharing(&rest) } else { Vec::new() };

        MemoryBudget::new("data to keep in memory", "lower keep_in_memory").borrow(bytes)?;
        let host = if bytes <= MOST_PINNED { space.for_staging() } else { Space::Pageable };
        Ok(Self { kept: read_whole(dataset, &used, &kept, host, options)?, groups, buffered })
    }

    pub(super) fn kept(&self, variable: usize, file: usize) -> Option<&Result<Held>> {
        self.kept.get(variable)?.get(file)?.as_ref()
    }
}

impl Size {
    /// None if the headers do not tell.
    fn of(dataset: &Dataset, files: &[usize], variable: usize) -> Option<Self> {
        let stored = |file: usize| dataset.stored(file, variable);
        let bytes = |&file: &usize| {
            Some(stored(file).bytes?.saturating_mul(whole_part(dataset, file, variable).run.count))
        };
        let shares = |&file: &usize| stored(file).shares_storage();
        Some(Self {
            variable,
            bytes: sum(files.iter().map(bytes).collect::<Option<Vec<_>>>()?.into_iter()),
            shares_storage: files.iter().any(shares),
        })
    }
}

fn whole_part(dataset: &Dataset, file: usize, variable: usize) -> Part {
    let count = dataset.axis(variable).map_or(1, |_| dataset.samples_in(file));
    Part { file, variable, run: Run::of(0, count) }
}

fn read_whole(
    dataset: &Dataset,
    files: &[usize],
    variables: &[usize],
    host: Space,
    options: &LoadOptions,
) -> Result<Vec<Vec<Option<Result<Held>>>>> {
    let of_file = |&file: &usize| variables.iter().map(move |&one| whole_part(dataset, file, one));
    let parts: Vec<_> = files.iter().flat_map(of_file).collect();
    let mut kept: Vec<Vec<_>> = dataset.selections().iter().map(|_| Vec::new()).collect();
    // Samples are put in a batch's order once, and not in every epoch.
    let allocation = Allocation { host, order: options.order, least_bytes: 0 };
    for (part, held) in parts.iter().zip(held::load(dataset, &parts, allocation, options)?) {
        kept[part.variable].resize_with(dataset.file_count(), || None);
        kept[part.variable][part.file] = Some(held);
    }
    Ok(kept)
}
