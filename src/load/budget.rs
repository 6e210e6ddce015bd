//! Refuses a load that would not fit, before it allocates. Linux would grant the memory and then
//! kill the process for using it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, path::Path};

use matgpu_core::{ByteSize, Error, ErrorKind, Result};
use matgpu_cuda::{Memory, RawArray};

pub(super) struct Budget {
    stated: Option<usize>,
    /// The bytes of all arrays, and of those on the host with their bookkeeping.
    used: [AtomicUsize; 2],
    available: OnceLock<usize>,
}

impl Budget {
    /// Asking the system takes longer than a load of less than this.
    const ALWAYS_FITS: usize = 32 << 20;
    const BOOKKEEPING_PER_ARRAY: usize = 512;

    pub(super) fn new(stated: Option<usize>) -> Self {
        Self { stated, used: Default::default(), available: OnceLock::new() }
    }

    pub(super) fn spend(&self, bytes: usize, on_host: bool) -> Result<()> {
        let add = |counter: &AtomicUsize, bytes: usize| {
            counter.fetch_add(bytes, Relaxed).saturating_add(bytes)
        };
        if let Some(limit) = self.stated {
            return check(add(&self.used[0], bytes), limit, "the memory limit that was set");
        }
        let used =
            add(&self.used[1], Self::BOOKKEEPING_PER_ARRAY + if on_host { bytes } else { 0 });
        self.check_host(used)
    }

    /// Forgets all that was spent but on these arrays.
    pub(super) fn reset_to<'a>(&self, arrays: impl Iterator<Item = &'a RawArray>) {
        self.used.iter().for_each(|counter| counter.store(0, Relaxed));
        arrays.for_each(|array| {
            _ = self.spend(array.layout().size_bytes(), array.memory() != Memory::Gpu)
        });
    }

    /// Checks room for memory that is soon given back.
    pub(super) fn borrow(&self, bytes: usize) -> Result<()> {
        self.check_host(self.used[1].load(Relaxed).saturating_add(bytes))
    }

    fn check_host(&self, used: usize) -> Result<()> {
        if used <= Self::ALWAYS_FITS {
            return Ok(());
        }
        check(
            used,
            *self.available.get_or_init(available_memory),
            "the host memory that is available",
        )
    }
}

fn check(needed: usize, limit: usize, what: &str) -> Result<()> {
    if needed <= limit {
        return Ok(());
    }
    let (needed, limit) = (ByteSize(needed as u64), ByteSize(limit as u64));
    Err(Error::new(
        ErrorKind::OutOfMemory,
        format!(
            "the load needs {needed} or more, and {what} is {limit}; load fewer variables or a slice"
        ),
    ))
}

/// The least that the machine, or any control group around this process, has left.
fn available_memory() -> usize {
    let machine =
        number_in(Path::new("/proc/meminfo"), "MemAvailable:").map(|kibibytes| kibibytes << 10);
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, files) = match controllers {
            "" => (
                "/sys/fs/cgroup",
                ["memory.max", "memory.current", "active_file ", "inactive_file "],
            ),
            "memory" => (
                "/sys/fs/cgroup/memory",
                [
                    "memory.limit_in_bytes",
                    "memory.usage_in_bytes",
                    "total_active_file ",
                    "total_inactive_file ",
                ],
            ),
            _ => return None,
        };
        Path::new(path)
            .ancestors()
            .filter_map(|group| left_in_group(&Path::new(root).join(group), files))
            .min()
    });
    groups.chain(machine).min().unwrap_or(usize::MAX)
}

/// The page cache counts as used, but gives way.
fn left_in_group(group: &Path, [limit, usage, caches @ ..]: [&str; 4]) -> Option<usize> {
    let limit = number_in(&group.join(limit), "")?;
    let cache: usize =
        caches.iter().filter_map(|key| number_in(&group.join("memory.stat"), key)).sum();
    Some(limit.saturating_sub(number_in(&group.join(usage), "")?.saturating_sub(cache)))
}

fn number_in(file: &Path, key: &str) -> Option<usize> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(key))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
