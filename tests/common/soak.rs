//! Ten thousand loads, good and failing, and what the process holds before and after them.
//!
//! It replaces the allocator, so only the test programs that watch memory include it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use matgpu::{ErrorKind, LoadOptions, MatFile, Result};

use crate::common::fixture;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Something that a leak would use up: its name, its amount, and by how much that may wander.
pub(crate) type Gauge = (&'static str, usize, usize);

/// A figure of `/proc/self/status`, or 0 where the kernel does not give it.
pub(crate) fn status_bytes(key: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key));
    line.map_or(0, |line| line.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10)
}

/// Pinned memory is always resident, so it is part of the second.
pub(crate) fn host_gauges() -> Vec<Gauge> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    vec![
        ("heap bytes", HEAP_BYTES.load(Relaxed), 8 << 10),
        ("resident bytes", status_bytes("VmRSS:"), 24 << 20),
        ("locked bytes", status_bytes("VmLck:"), 0),
        ("file descriptors", descriptors, 0),
    ]
}

/// Runs 10,000 loads, half of which fail, and panics if a gauge rose. `load` gets a number by
/// which to vary where it loads to.
pub(crate) fn assert_flat(
    load: impl Fn(usize, &MatFile, LoadOptions) -> Result<()>,
    gauges: impl Fn() -> Vec<Gauge>,
) {
    let folder = tempfile::tempdir().unwrap();
    let (cut, changed) = (folder.path().join("cut.mat"), folder.path().join("changed.mat"));
    let mut bytes = fs::read(fixture("octave/v7.mat")).unwrap();
    fs::write(&cut, &bytes[..bytes.len() - 10]).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&changed, bytes).unwrap();

    let all = LoadOptions::new;
    let cancelling = all().on_progress(|progress| match progress.done {
        0 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    });
    let cases = [
        (fixture("octave/v4.mat"), all(), None),
        (changed, all(), Some(ErrorKind::Corrupt)),
        (fixture("octave/v6.mat"), all(), None),
        (cut, all(), Some(ErrorKind::Corrupt)),
        (fixture("octave/v7.mat"), all(), None),
        (fixture("bad/fletcher32.mat"), all(), Some(ErrorKind::Corrupt)),
        (fixture("v73/filter_mask.mat"), all(), None),
        (fixture("octave/v7.mat"), all().memory_limit(64), Some(ErrorKind::OutOfMemory)),
        (fixture("example.mat"), all().select("scan.rate"), None),
        (fixture("example.mat"), cancelling, Some(ErrorKind::Cancelled)),
    ];
    let run = |rounds| {
        for round in 0..rounds {
            for (path, options, failure) in &cases {
                let error = load(round, &MatFile::open(path).unwrap(), options.clone()).err();
                assert_eq!(
                    error.as_ref().map(|error| error.kind()),
                    *failure,
                    "{path:?}: {error:?}"
                );
            }
        }
        gauges()
    };
    let (before, after) = (run(50), run(1000));
    println!("before: {before:?}\nafter:  {after:?}");
    for ((name, before, slack), (_, after, _)) in before.into_iter().zip(after) {
        assert!(after <= before + slack, "{name} rose from {before} to {after}");
    }
}
