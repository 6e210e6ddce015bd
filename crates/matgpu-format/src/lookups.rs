//! What selective walks have learned of a file, so that the next lookup need not learn it again.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use matgpu_core::Result;
use matgpu_core::threads::CacheLock;

/// All files together keep no more than this.
const MOST_BYTES: usize = 256 << 20;
const BYTES_PER_ENTRY: usize = 128;
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What an entry is about. The numbers are offsets or addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// Of the uncompressed variable here.
    Landmarks(u64),
    /// Of a variable, and of a table within it.
    Fields(u64, u64),
    Group(u64),
    Chunks(u64),
    /// Of a chunk that holds references.
    Decoded(u64),
}

/// `None` for what has been looked up once, and so is worth keeping the next time.
type Entry = Option<Arc<dyn Any + Send + Sync>>;

/// The cached lookups of one file.
#[derive(Default)]
pub struct Lookups {
    entries: CacheLock<HashMap<Key, Entry>>,
    bytes: AtomicUsize,
}

impl Lookups {
    pub(crate) fn get<T: Any + Send + Sync>(&self, key: Key) -> Option<Arc<T>> {
        self.entries.lock()?.get(&key)?.clone()?.downcast().ok()
    }

    pub(crate) fn keep<T: Any + Send + Sync>(&self, key: Key, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        self.insert(key, Some(value.clone()), bytes);
        value
    }

    /// The value for what takes longer to `make` than one lookup does: so `None` the first time.
    pub(crate) fn when_repeated<T: Any + Send + Sync>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Option<Arc<T>> {
        let entry = self.entries.lock()?.get(&key).cloned();
        match entry {
            Some(Some(value)) => return value.downcast().ok(),
            Some(None) if KEPT_BYTES.load(Relaxed) < MOST_BYTES => match make() {
                Ok((value, bytes)) => return Some(self.keep(key, value, bytes)),
                // Damage in a part that no one asks for is no error. This keeps it from being met again.
                Err(_) => self.insert(key, Some(Arc::new(())), 0),
            },
            _ => self.insert(key, None, 0),
        }
        None
    }

    fn insert(&self, key: Key, entry: Entry, bytes: usize) {
        if KEPT_BYTES.load(Relaxed) < MOST_BYTES
            && let Some(mut entries) = self.entries.lock()
        {
            entries.insert(key, entry);
            [&KEPT_BYTES, &self.bytes]
                .iter()
                .for_each(|count| _ = count.fetch_add(bytes + BYTES_PER_ENTRY, Relaxed));
        }
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Drop for Lookups {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.bytes(), Relaxed);
    }
}
