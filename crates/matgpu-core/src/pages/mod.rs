//! Host memory that CUDA does not know of: ordinary, or locked by `mlock`.

mod spare;

use std::ops::{Deref, DerefMut, Range};

use memmap2::{Advice, MmapMut};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

pub use self::spare::release_spare_pages;
use crate::{ByteSize, Error, ErrorKind, Result, threads};

const HUGE_PAGE: usize = 2 << 20;
/// Every allocation starts on a multiple of this.
pub const ALIGNMENT: usize = 64;

/// Anonymous pages, huge where the system allows. They start as zeros.
pub struct Pages {
    map: MmapMut,
    address: usize,
    len: usize,
}

impl Pages {
    /// Pages that the system provides when they are first touched.
    pub fn new(len: usize) -> Result<Self> {
        let slack = if len >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let mut map = MmapMut::map_anon(len + slack).map_err(|_| out_of_memory(len))?;
        // Huge pages are only quicker to fault in and to pin, so a refusal is harmless.
        let _ = map.advise(Advice::HugePage);
        let address = map.as_mut_ptr().expose_provenance().next_multiple_of(slack.max(1));
        Ok(Self { map, address, len })
    }

    /// Pages that exist already. Pinning would otherwise clear them all on one thread.
    pub fn faulted_in(len: usize, threads: usize) -> Result<Self> {
        let mut pages = Self::new(len)?;
        threads::for_each_chunk(threads, pages.as_mut_slice(), 2 * HUGE_PAGE, |_, share| {
            share.iter_mut().step_by(page_size()).for_each(|byte| *std::hint::black_box(byte) = 0);
            Ok(())
        })?;
        Ok(pages)
    }

    /// Pages that stay in memory until they are dropped.
    pub fn locked(len: usize, threads: usize) -> Result<Self> {
        let limit = lock_limit();
        // A request that will probably be refused should not take the memory first.
        let is_likely = limit.is_none_or(|limit| len as u64 <= limit);
        let mut pages = if is_likely { Self::faulted_in(len, threads) } else { Self::new(len) }?;
        // SAFETY: the range is these pages, and unmapping them ends the lock.
        unsafe { rustix::mm::mlock(pages.as_mut_slice().as_mut_ptr().cast(), len) }.map_err(|cause| {
            let len = ByteSize(len as u64);
            let limit = limit.map_or("unlimited".to_owned(), |limit| ByteSize(limit).to_string());
            let message = format!(
                "could not page-lock {len} more with mlock ({cause}); the limit for this process is {limit} in all. \
                 Raise it with `ulimit -l unlimited` (in Docker, `--ulimit memlock=-1`), or load into pageable memory"
            );
            Error::new(ErrorKind::LockRefused, message)
        })?;
        Ok(pages)
    }

    /// Leaves them out of any forked process.
    pub fn exclude_from_forks(&self) -> Result<()> {
        Ok(self.map.advise(Advice::DontFork)?)
    }

    /// The address of the first byte.
    pub fn address(&self) -> usize {
        self.address
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        let offset = self.address - self.map.as_ptr().addr();
        offset..offset + self.len
    }

    #[inline]
    fn as_mut_slice(&mut self) -> &mut [u8] {
        let range = self.range();
        &mut self.map[range]
    }
}

/// Ordinary memory. A large block that is dropped is kept for the next, up to a limit.
pub struct Pageable {
    address: usize,
    pages: Option<Pages>,
    _heap: Vec<u128>,
}

impl Pageable {
    /// `len` bytes, which unless they are `cleared` may hold anything.
    pub fn new(len: usize, cleared: bool) -> Result<Self> {
        if len < HUGE_PAGE {
            let heap = bytemuck::try_zeroed_vec::<u128>((len + ALIGNMENT).div_ceil(16));
            let mut heap = heap.map_err(|()| out_of_memory(len))?;
            let address = heap.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT);
            return Ok(Self { address, pages: None, _heap: heap });
        }
        let pages = match spare::take(len) {
            Some(mut pages) if cleared => {
                pages.as_mut_slice().fill(0);
                pages
            }
            Some(pages) => pages,
            None => Pages::new(len)?,
        };
        Ok(Self { address: pages.address, pages: Some(pages), _heap: Vec::new() })
    }

    /// The address of the first byte.
    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Pageable {
    fn drop(&mut self) {
        self.pages.take().into_iter().for_each(spare::keep);
    }
}

/// Working memory of whole huge pages, which the next load can use again. It may hold anything.
#[derive(Default)]
pub struct Buffer(Option<Pages>);

impl Buffer {
    /// Makes it at least `len` bytes long, and keeps its contents.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.len() {
            let len = len.next_power_of_two().max(HUGE_PAGE);
            let mut pages = spare::take(len).map_or_else(|| Pages::new(len), Ok)?;
            pages.as_mut_slice()[..self.len()].copy_from_slice(self);
            *self = Self(Some(pages));
        }
        Ok(())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |pages| &pages.map[pages.range()])
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_mut().map_or(&mut [], Pages::as_mut_slice)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(spare::keep);
    }
}

/// Makes room in a list that may grow to millions of items. A long one gets huge pages, as faulting
/// small ones in would take much of a load of small values.
#[inline]
pub fn reserve<T>(list: &mut Vec<T>, additional: usize) {
    #[cold]
    fn advise(start: *const u8, len: usize) {
        let skew = start.addr() % rustix::param::page_size();
        let start = start.wrapping_sub(skew).cast_mut().cast();
        // SAFETY: these pages are mapped, and this advice changes none of their contents.
        let _ =
            unsafe { rustix::mm::madvise(start, skew + len, rustix::mm::Advice::LinuxHugepage) };
    }
    if list.capacity() - list.len() < additional {
        list.reserve(additional);
        let len = list.capacity() * size_of::<T>();
        if len >= 2 * HUGE_PAGE {
            advise(list.as_ptr().cast(), len);
        }
    }
}

/// Whether a kept block of `size` bytes wastes little enough to serve for `len`.
pub fn suits(size: usize, len: usize) -> bool {
    (len..=len + len / 4).contains(&size)
}

/// How many bytes this process may `mlock`, if there is a limit. CUDA's pinning is not bound by it.
pub fn lock_limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}

fn out_of_memory(len: usize) -> Error {
    let message = format!("could not allocate {} of host memory", ByteSize(len as u64));
    Error::new(ErrorKind::OutOfMemory, message)
}
