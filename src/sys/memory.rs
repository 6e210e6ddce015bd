//! How much host memory this process may still take.

use std::{fs, path::Path};

use rustix::process::{Resource, getrlimit};

/// The least that the machine, any control group around this process, or its `ulimit` has left.
pub(crate) fn available_memory() -> usize {
    let kibibytes = |file, key| number_in(Path::new(file), key).map(|number| number << 10);
    let machine = kibibytes("/proc/meminfo", "MemAvailable:");
    let left_under = |(limit, usage)| {
        let limit = ulimit(limit)?;
        Some(limit.saturating_sub(kibibytes("/proc/self/status", usage)?))
    };
    let ulimits = [(Resource::As, "VmSize:"), (Resource::Data, "VmData:")].map(left_under);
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
    groups.chain(machine).chain(ulimits.into_iter().flatten()).min().unwrap_or(usize::MAX)
}

fn ulimit(resource: Resource) -> Option<usize> {
    getrlimit(resource).current.map(|limit| limit as usize)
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
