//! Pageable blocks that were dropped, kept for the next load as `malloc` would keep them.
//!
//! Faulting in new pages takes longer than filling them from the page cache.

use super::Pages;
use crate::threads::CacheLock;

const LARGEST_BLOCK: usize = 32 << 20;
const MOST_BYTES: usize = 64 << 20;

/// Oldest first.
static SPARE: CacheLock<Vec<Pages>> = CacheLock::new(Vec::new());

/// Pages for `len` bytes, with whatever they held.
pub(super) fn take(len: usize) -> Option<Pages> {
    let mut spare = SPARE.lock()?;
    let index = spare.iter().rposition(|pages| super::suits(pages.len, len))?;
    Some(spare.remove(index))
}

pub(super) fn keep(pages: Pages) {
    if pages.len <= LARGEST_BLOCK
        && let Some(mut spare) = SPARE.lock()
    {
        spare.push(pages);
        while spare.iter().map(|pages| pages.len).sum::<usize>() > MOST_BYTES {
            spare.remove(0);
        }
    }
}

/// Gives the pageable blocks that are kept for reuse back to the system.
pub fn release_spare_pages() {
    if let Some(mut spare) = SPARE.lock() {
        spare.clear();
    }
}
