//! What is known of a file beyond its listing: its variables' seek indexes, and cached lookups.
//!
//! Threads and forked processes share it through the open file. The latest are also kept for
//! whoever opens the same file again.

mod slot;

use std::collections::VecDeque;
use std::sync::Arc;

use matgpu_core::threads::CacheLock;
use matgpu_format::{Catalog, Entry, Lookups};

pub(crate) use self::slot::{Claim, Lookup, Slot};
use crate::sys::shared::SharedSlot;
use crate::sys::stamp::Identity;

/// A shorter stream inflates as quickly as a span.
const SHORTEST_INDEXED: u64 = 32 << 10;
/// A shorter one is indexed only when it is looked into again, and by each process for itself.
pub(crate) const LONG_STREAM: u64 = 4 << 20;

/// Least recently used first.
static KEPT: CacheLock<VecDeque<Arc<FileIndexes>>> = CacheLock::new(VecDeque::new());

pub(crate) struct FileIndexes {
    /// With the file's fingerprint.
    key: Option<(Identity, u64)>,
    pub lookups: Arc<Lookups>,
    /// By the offsets of their variables, in order.
    slots: Vec<(u64, Slot)>,
}

impl FileIndexes {
    pub(crate) fn of(catalog: &Catalog, key: Option<(Identity, u64)>) -> Arc<Self> {
        let find = |key| KEPT.lock()?.iter().rfind(|kept| kept.key == Some(key)).cloned();
        key.and_then(find).unwrap_or_else(|| {
            let sound = catalog.entries().iter().filter(|entry| entry.head.is_ok());
            let streams =
                sound.filter_map(|entry| Some((entry.offset, entry.stream()?.inflated_len)));
            let streams: Vec<_> = streams.filter(|&(_, len)| len >= SHORTEST_INDEXED).collect();
            let long = streams.iter().filter(|&&(_, len)| len >= LONG_STREAM);
            let capacities: Vec<_> = long.map(|&(_, len)| len as usize / 32).collect();
            let mut shared = SharedSlot::many(&capacities).into_iter().flatten();
            let slot = |(offset, len)| {
                (offset, Slot::new((len >= LONG_STREAM).then(|| shared.next()).flatten()))
            };
            Arc::new(Self {
                key,
                lookups: catalog.lookups().clone(),
                slots: streams.into_iter().map(slot).collect(),
            })
        })
    }

    pub(crate) fn slot(&self, entry: &Entry) -> Option<&Slot> {
        let found = self.slots.binary_search_by_key(&entry.offset, |&(offset, _)| offset).ok()?;
        Some(&self.slots[found].1)
    }

    /// Keeps it for later opens, after a lookup.
    pub(crate) fn keep(self: &Arc<Self>) {
        const MOST_FILES: usize = 256;
        const MOST_BYTES: usize = 256 << 20;
        let has_use = !self.slots.is_empty() || self.lookups.bytes() > 0;
        let may_keep = has_use && self.key.is_some_and(|(identity, _)| identity.is_settled());
        let Some(mut kept) = may_keep.then(|| KEPT.lock()).flatten() else { return };
        if kept.back().is_some_and(|last| Arc::ptr_eq(last, self)) {
            return;
        }
        kept.retain(|other| other.key != self.key);
        while kept.len() >= MOST_FILES
            || kept.iter().map(|other| other.bytes()).sum::<usize>() > MOST_BYTES
        {
            kept.pop_front();
        }
        kept.push_back(self.clone());
    }

    fn bytes(&self) -> usize {
        self.lookups.bytes() + self.slots.iter().map(|(_, slot)| slot.bytes()).sum::<usize>()
    }
}

/// Forgets what is kept for files that are no longer open.
pub(crate) fn release() {
    drop(KEPT.lock().map(|mut kept| std::mem::take(&mut *kept)));
    matgpu_format::zlib::release_recent_spans();
}
