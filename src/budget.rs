//! Refuses work that would not fit, before it allocates. Linux would grant the memory and then
//! kill the process for using it, and Rust aborts when a small allocation fails.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use matgpu_core::{ByteSize, Error, ErrorKind, Result};

use crate::sys::memory::available_memory;

/// Asking the system takes longer than a load of less than this.
const ALWAYS_FITS: usize = 32 << 20;
/// Left free for threads and their buffers, and for what is granted without asking.
const SPARE_BYTES: usize = 2 * ALWAYS_FITS;
/// What all budgets together may still grant before one asks again, as small work adds up.
static CREDIT: AtomicIsize = AtomicIsize::new(ALWAYS_FITS as isize);

/// Counts the host memory of one piece of work, and refuses what the machine, a control group or
/// `ulimit` has no room for.
#[derive(Debug)]
pub struct MemoryBudget {
    /// What a refusal calls the work, and the remedy that it gives.
    work: &'static str,
    remedy: &'static str,
    /// A limit on the arrays, which then do not count against the host's memory.
    stated: Option<usize>,
    arrays: AtomicUsize,
    bookkeeping: AtomicUsize,
    /// The least that the system was found to have for this work.
    available: AtomicUsize,
}

impl MemoryBudget {
    /// A refusal says that the `work` needs more than is available, and then gives the `remedy`.
    pub fn new(work: &'static str, remedy: &'static str) -> Self {
        let [arrays, bookkeeping, available] = [0, 0, usize::MAX].map(AtomicUsize::new);
        Self { work, remedy, stated: None, arrays, bookkeeping, available }
    }

    pub(crate) fn for_load(stated: Option<usize>) -> Self {
        Self { stated, ..Self::new("load", "load fewer variables or a slice") }
    }

    pub(crate) fn for_listing() -> Self {
        Self::new("listing", "list fewer levels")
    }

    /// Takes the bytes of an array.
    pub(crate) fn spend(&self, bytes: usize, on_host: bool) -> Result<()> {
        match self.stated {
            Some(limit) => {
                self.check(add(&self.arrays, bytes), limit, "the memory limit that was set")
            }
            None if on_host => self.take_from_host(&self.arrays, bytes),
            None => Ok(()),
        }
    }

    /// Counts memory that is about to be allocated and kept.
    pub fn keep(&self, bytes: usize) -> Result<()> {
        self.take_from_host(&self.bookkeeping, bytes)
    }

    /// Checks room for memory that is soon given back.
    pub fn borrow(&self, bytes: usize) -> Result<()> {
        self.check_host(0, bytes)
    }

    fn take_from_host(&self, counter: &AtomicUsize, bytes: usize) -> Result<()> {
        add(counter, bytes);
        CREDIT.fetch_sub(isize::try_from(bytes).unwrap_or(isize::MAX), Relaxed);
        self.check_host(bytes, 0)
    }

    /// Of what the work holds, `new` bytes are not yet allocated. It wants `borrowed` more.
    fn check_host(&self, new: usize, borrowed: usize) -> Result<()> {
        let arrays = if self.stated.is_some() { 0 } else { self.arrays.load(Relaxed) };
        let held = arrays.saturating_add(self.bookkeeping.load(Relaxed));
        let needed = held.saturating_add(borrowed);
        let has_asked = self.available.load(Relaxed) < usize::MAX;
        if needed > ALWAYS_FITS && !has_asked || CREDIT.load(Relaxed) < 0 {
            let free = available_memory().saturating_sub(SPARE_BYTES);
            CREDIT.store((free.saturating_sub(new) / 8) as isize, Relaxed);
            // Earlier arrays may have no pages yet, so a later answer can only lower the figure.
            self.available.fetch_min(free.saturating_add(held.saturating_sub(new)), Relaxed);
        }
        if needed > self.available.load(Relaxed) {
            // What is kept for reuse counts as taken.
            let before = available_memory();
            crate::release_cached_memory()?;
            self.available.fetch_add(available_memory().saturating_sub(before), Relaxed);
        }
        self.check(needed, self.available.load(Relaxed), "the host memory that is available")
    }

    fn check(&self, needed: usize, limit: usize, what: &str) -> Result<()> {
        if needed <= limit {
            return Ok(());
        }
        let Self { work, remedy, .. } = self;
        let [needed, limit] = [needed, limit].map(|bytes| ByteSize(bytes as u64).to_string());
        // Work that grows in small steps is refused just past the limit.
        let needed = if needed == limit { format!("over {needed}") } else { needed + " or more" };
        let message = format!("the {work} needs {needed}, and {what} is {limit}; {remedy}");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}

/// One walk's part of a [`MemoryBudget`], which it reserves ahead in growing steps. Threads
/// would otherwise queue for the budget's counters.
pub(crate) struct Reservation<'a> {
    budget: &'a MemoryBudget,
    arrays: Booked,
    bookkeeping: Booked,
}

#[derive(Default)]
struct Booked {
    all: usize,
    unused: usize,
}

impl<'a> Reservation<'a> {
    const LONGEST_STEP: usize = 256 << 10;

    pub(crate) fn new(budget: &'a MemoryBudget) -> Self {
        Self { budget, arrays: Booked::default(), bookkeeping: Booked::default() }
    }

    /// As [`MemoryBudget::spend`]. A stated limit is kept to the byte.
    pub(crate) fn spend(&mut self, bytes: usize, on_host: bool) -> Result<()> {
        let longest_step = match self.budget.stated {
            Some(_) => 0,
            None if on_host => Self::LONGEST_STEP,
            None => return Ok(()),
        };
        self.arrays.take(bytes, longest_step, |step| self.budget.spend(step, on_host))
    }

    /// As [`MemoryBudget::keep`].
    pub(crate) fn keep(&mut self, bytes: usize) -> Result<()> {
        self.bookkeeping.take(bytes, Self::LONGEST_STEP, |step| self.budget.keep(step))
    }

    /// Takes over what `other` has reserved.
    pub(crate) fn absorb(&mut self, other: &mut Self) {
        self.arrays.all += std::mem::take(&mut other.arrays).all;
        self.bookkeeping.all += std::mem::take(&mut other.bookkeeping).all;
    }
}

/// A walk that is thrown away leaves room for the one that replaces it.
impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.arrays.fetch_sub(self.arrays.all, Relaxed);
        self.budget.bookkeeping.fetch_sub(self.bookkeeping.all, Relaxed);
    }
}

impl Booked {
    fn take(
        &mut self,
        bytes: usize,
        longest_step: usize,
        book: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        if bytes > self.unused {
            let step = bytes.max((self.all / 16).min(longest_step));
            // A budget counts what it refuses, too.
            self.all = self.all.wrapping_add(step);
            book(step)?;
            self.unused += step;
        }
        self.unused -= bytes;
        Ok(())
    }
}

fn add(counter: &AtomicUsize, bytes: usize) -> usize {
    counter.fetch_add(bytes, Relaxed).saturating_add(bytes)
}
