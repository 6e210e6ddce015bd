//! Keeps a file's subsystem, so that it is inflated once however many loads need it.

use std::collections::VecDeque;
use std::mem::DropGuard;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{process, thread};

use matgpu_core::Result;
use matgpu_core::threads::CacheLock;
use matgpu_cuda::{HostArray, Space};
use matgpu_format::objects::{Fault, Subsystem};

use super::Decoding;
use crate::progress::Monitor;
use crate::read::{self, Request};
use crate::{Inflate, LoadOptions, Value};

/// A data set may have thousands of files that are closed. This much is kept for them, and the latest.
const MOST_BYTES_WHEN_CLOSED: usize = 512 << 20;
const MOST_CLOSED_FILES: usize = 1024;

/// Those of closed files that hold a subsystem, oldest first.
static OF_CLOSED_FILES: CacheLock<VecDeque<Weak<SubsystemCache>>> = CacheLock::new(VecDeque::new());

/// `None` for a file that has no subsystem.
type Opened = Result<Option<Arc<Subsystem>>>;

#[derive(Default)]
pub(crate) struct SubsystemCache {
    opened: CacheLock<Option<Opened>>,
    /// The process in which a thread is opening it, or 0. A fork leaves that thread behind.
    opener: AtomicU32,
    is_closed: AtomicBool,
}

impl SubsystemCache {
    /// From now on it gives way to those of other closed files.
    pub(crate) fn close(self: &Arc<Self>) {
        if !self.is_closed.swap(true, Relaxed) {
            self.make_room();
        }
    }

    fn get(&self) -> Option<Opened> {
        self.opened.lock()?.clone()
    }

    fn bytes(&self) -> usize {
        self.get().and_then(Result::ok).flatten().map_or(0, |subsystem| subsystem.bytes())
    }

    fn make_room(self: &Arc<Self>) {
        let is_counted = self.is_closed.load(Relaxed) && self.bytes() > 0;
        let Some(mut caches) = is_counted.then(|| OF_CLOSED_FILES.lock()).flatten() else { return };
        let others = caches.iter().filter_map(Weak::upgrade).map(|cache| cache.bytes());
        let mut bytes = self.bytes() + others.sum::<usize>();
        while (bytes > MOST_BYTES_WHEN_CLOSED || caches.len() >= MOST_CLOSED_FILES)
            && let Some(oldest) = caches.pop_front()
        {
            if let Some(oldest) = oldest.upgrade() {
                bytes = bytes.saturating_sub(oldest.bytes());
                drop(oldest.opened.lock().map(|mut opened| opened.take()));
            }
        }
        caches.push_back(Arc::downgrade(self));
    }
}

struct Inflated(HostArray);

impl AsRef<[u8]> for Inflated {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Decoding<'_> {
    /// One thread opens it, and the others wait for that.
    pub(crate) fn subsystem(self) -> Opened {
        let cache = self.file.subsystem_cache();
        let _opening = loop {
            if let Some(opened) = cache.get() {
                return opened;
            }
            let (opener, own) = (cache.opener.load(Acquire), process::id());
            if opener != own && cache.opener.compare_exchange(opener, own, AcqRel, Acquire).is_ok()
            {
                // The next thread can try, also after a panic.
                break DropGuard::new(&cache.opener, |opener| opener.store(0, Release));
            }
            Monitor::new(self.options).advance(0)?;
            thread::sleep(Duration::from_micros(500));
        };
        cache.get().unwrap_or_else(|| {
            let opened = self.open_subsystem();
            if opened.as_ref().err().is_none_or(Fault::is_of_file) {
                drop(cache.opened.lock().map(|mut kept| kept.replace(opened.clone())));
                cache.make_room();
            }
            opened
        })
    }

    fn open_subsystem(self) -> Opened {
        let (file, catalog) = (self.file, self.file.catalog());
        // Later loads share it, so it is always verified.
        let LoadOptions { threads, memory_limit, on_progress, .. } = self.options.clone();
        let options = LoadOptions { threads, memory_limit, on_progress, ..LoadOptions::new() };
        let inflate = |entry| {
            let requests = vec![Request::whole(file, entry)];
            let loaded = read::allocate(requests, Space::Pageable, &options.inflate(Inflate::Cpu));
            loaded.map(|mut loaded| loaded.remove(0).value)
        };
        let inflated = match catalog.subsystem().map(inflate).transpose()? {
            Some(Value::Array(bytes)) => Some(Arc::new(Inflated(bytes)) as _),
            _ => None,
        };
        let subsystem = self.with_access(|access| Subsystem::open(catalog, inflated, access));
        // A change to the file explains any damage that was found in it.
        file.check_unchanged()?;
        Ok(subsystem?.map(Arc::new))
    }
}
