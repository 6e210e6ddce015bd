//! Memory that a process shares with those that it forks later, in slots that are each written once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::process::{Pid, test_kill_process};

/// A process may have some 65,000 mappings in all.
const MOST_MAPPINGS: usize = 16 << 10;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

struct Mapping(MmapRaw);

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Room for some bytes, and a word for its users to agree by. It takes memory only once it is written.
#[derive(Clone)]
pub(crate) struct SharedSlot {
    mapping: Arc<Mapping>,
    /// The offset of the users' word, which the length and then the bytes follow.
    range: Range<usize>,
}

impl SharedSlot {
    const HEADER_LEN: usize = 2 * size_of::<u64>();
    const BEING_WRITTEN: u64 = u64::MAX;

    /// A slot for each capacity, unless the system has no room.
    pub(crate) fn many(capacities: &[usize]) -> Option<Vec<Self>> {
        let sizes =
            capacities.iter().map(|capacity| (Self::HEADER_LEN + capacity).next_multiple_of(64));
        (!capacities.is_empty() && MAPPINGS.load(Ordering::Relaxed) < MOST_MAPPINGS)
            .then_some(())?;
        // A shared mapping of this device is one of new memory.
        let zeros = std::fs::File::options().read(true).write(true).open("/dev/zero").ok()?;
        let map =
            MmapOptions::new().len(sizes.clone().sum()).no_reserve_swap().map_raw(&zeros).ok()?;
        MAPPINGS.fetch_add(1, Ordering::Relaxed);
        let (mapping, mut end) = (Arc::new(Mapping(map)), 0);
        let slot = |size| {
            end += size;
            Self { mapping: mapping.clone(), range: end - size..end }
        };
        Some(sizes.map(slot).collect())
    }

    pub(crate) fn word(&self) -> &AtomicU64 {
        &self.header()[0]
    }

    /// Fills it, and says whether it did: the bytes must fit, and be the first.
    pub(crate) fn write(&self, bytes: &[u8]) -> bool {
        let len = &self.header()[1];
        let claim =
            || len.compare_exchange(0, Self::BEING_WRITTEN, Ordering::Acquire, Ordering::Relaxed);
        if Self::HEADER_LEN + bytes.len() > self.range.len() || claim().is_err() {
            return false;
        }
        // SAFETY: the bytes fit, only one caller gets the claim, and no one reads them until the length is set.
        unsafe {
            self.start().add(Self::HEADER_LEN).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        len.store(bytes.len() as u64, Ordering::Release);
        true
    }

    fn header(&self) -> &[AtomicU64; 2] {
        // SAFETY: the slot starts with these words, aligned, and every process uses them as atomics.
        unsafe { &*self.start().cast() }
    }

    fn start(&self) -> *mut u8 {
        self.mapping.0.as_mut_ptr().wrapping_add(self.range.start)
    }
}

/// It is empty until it has been written.
impl AsRef<[u8]> for SharedSlot {
    fn as_ref(&self) -> &[u8] {
        let len = Some(self.header()[1].load(Ordering::Acquire))
            .filter(|&len| len != Self::BEING_WRITTEN);
        // SAFETY: that many bytes were written before the length was set, and never change.
        unsafe {
            std::slice::from_raw_parts(
                self.start().add(Self::HEADER_LEN),
                len.unwrap_or(0) as usize,
            )
        }
    }
}

/// Whether a process is running, and so may yet write a slot.
pub(crate) fn is_running(process: u32) -> bool {
    // One that was killed still answers a signal until its parent has waited for it.
    let has_ended = |stat: String| {
        stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['Z', 'X']))
    };
    Pid::from_raw(process as i32).is_some_and(|pid| test_kill_process(pid).is_ok())
        && !std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(has_ended)
}
