//! Pageable blocks that were dropped, kept for the next load as `malloc` would keep them.
//!
//! Faulting in new pages takes longer than filling them from the page cache.

use std::sync::Mutex;

use super::Pages;

const LARGEST_BLOCK: usize = 32 << 20;
const MOST_BYTES: usize = 64 << 20;

/// Oldest first. No one waits for the lock, as its holder may not exist after a fork.
static SPARE: Mutex<Vec<Pages>> = Mutex::new(Vec::new());

/// Pages for `len` bytes, with whatever they held.
pub(super) fn take(len: usize) -> Option<Pages> {
    let mut spare = SPARE.try_lock().ok()?;
    let index = spare.iter().rposition(|pages| super::suits(pages.len, len))?;
    Some(spare.remove(index))
}

pub(super) fn keep(pages: Pages) {
    if pages.len <= LARGEST_BLOCK
        && let Ok(mut spare) = SPARE.try_lock()
    {
        spare.push(pages);
        while spare.iter().map(|pages| pages.len).sum::<usize>() > MOST_BYTES {
            spare.remove(0);
        }
    }
}

/// Gives the pageable blocks that are kept for reuse back to the system.
pub fn release_spare_pages() {
    if let Ok(mut spare) = SPARE.try_lock() {
        spare.clear();
    }
}
