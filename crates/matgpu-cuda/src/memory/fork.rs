//! Gives a forked process its own copy of the pinned arrays, as it has of any other memory.
//!
//! `cudaHostAlloc`'s memory is shared with a child, which would see whatever the parent next loads
//! there. Registered memory is left out of a child, so that no page moves from under the device.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{MutexGuard, Once};
use std::{mem, ptr};

use matgpu_core::pages::Pages;
use rustix::mm::{MremapFlags, mremap_fixed};
use rustix::param::page_size;

use super::pinned::{self, Region};
use crate::driver;

type Lock = MutexGuard<'static, Vec<Region>>;

thread_local! {
    /// While this thread forks: the copies, and the lock that keeps their regions alive.
    static FORKING: RefCell<Option<(Vec<Snapshot>, Lock)>> = const { RefCell::new(None) };
}

pub(super) fn install_handlers() {
    extern "C" fn before() {
        if !driver::is_forked() {
            let regions = pinned::regions();
            let ranges = regions.iter().filter_map(Region::range_for_fork);
            // SAFETY: each range is that of a region, which the lock keeps mapped.
            FORKING.set(Some((
                ranges.filter_map(|range| unsafe { Snapshot::of(range) }).collect(),
                regions,
            )));
        }
    }
    extern "C" fn in_parent() {
        FORKING.take();
    }
    extern "C" fn in_child() {
        let snapshots = FORKING.take().into_iter().flat_map(|(snapshots, _)| snapshots);
        // SAFETY: this is the only thread, and a child neither unpins nor frees a region.
        snapshots.for_each(|snapshot| unsafe { snapshot.put_back() });
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // SAFETY: the handlers take only the lock of the regions, whose holders never fork.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
}

struct Snapshot {
    copy: Pages,
    range: Range<usize>,
}

impl Snapshot {
    /// # Safety
    ///
    /// The pages that `range` touches must be readable.
    unsafe fn of(range: Range<usize>) -> Option<Self> {
        let range =
            range.start / page_size() * page_size()..range.end.next_multiple_of(page_size());
        let copy = Pages::new(range.len()).ok()?;
        let [from, to] = [range.start, copy.address()].map(ptr::with_exposed_provenance_mut::<u8>);
        // SAFETY: the caller vouches for the source, and the copy is as long.
        unsafe { to.copy_from_nonoverlapping(from, range.len()) };
        Some(Self { copy, range })
    }

    /// Maps the copy in the place of the original, for good.
    ///
    /// # Safety
    ///
    /// No other thread may be using those pages.
    unsafe fn put_back(self) {
        let [to, from] =
            [self.range.start, self.copy.address()].map(ptr::with_exposed_provenance_mut);
        // SAFETY: the caller vouches for the destination, and the copy is not unmapped afterwards.
        let _ = unsafe {
            mremap_fixed(from, self.range.len(), self.range.len(), MremapFlags::MAYMOVE, to)
        };
        mem::forget(self.copy);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_puts_back_what_the_pages_held() {
        let pages = Pages::new(3 * page_size()).unwrap();
        let last = ptr::with_exposed_provenance_mut::<u8>(pages.address() + 3 * page_size() - 1);
        // SAFETY: the pages are this test's alone.
        unsafe {
            last.write(7);
            let snapshot = Snapshot::of(pages.address() + 64..last.addr()).unwrap();
            last.write(8);
            snapshot.put_back();
            assert_eq!(last.read_volatile(), 7);
        }
    }
}
