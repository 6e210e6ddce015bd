//! Anonymous pages from the operating system, huge where it allows, and `mlock`.

use std::ptr;

use matgpu_core::{ByteSize, Error, ErrorKind, Result, threads};
use memmap2::MmapMut;

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Zeroed pages.
pub(super) struct Pages {
    // Unlocked before it is unmapped.
    lock: Option<region::LockGuard>,
    _map: MmapMut,
    address: usize,
    len: usize,
}

impl Pages {
    pub(super) fn new(len: usize) -> Result<Self> {
        let slack = if len >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let mut map = MmapMut::map_anon(len + slack).map_err(|_| super::out_of_memory(len))?;
        // Huge pages are only quicker to fault in and to pin, so a refusal is harmless.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let address = map.as_mut_ptr().expose_provenance().next_multiple_of(slack.max(1));
        Ok(Self { lock: None, _map: map, address, len })
    }

    /// Pages that exist already. Pinning would otherwise clear them all on one thread.
    pub(super) fn faulted_in(len: usize, threads: usize) -> Result<Self> {
        const SHARE: usize = 2 * HUGE_PAGE;
        let pages = Self::new(len)?;
        let address = pages.address;
        threads::for_each(threads, len.div_ceil(SHARE), |share| {
            for offset in
                (share * SHARE..len.min((share + 1) * SHARE)).step_by(region::page::size())
            {
                // SAFETY: the byte is in the new map, and in this thread's share of it.
                unsafe {
                    ptr::with_exposed_provenance_mut::<u8>(address + offset).write_volatile(0)
                };
            }
            Ok(())
        })?;
        Ok(pages)
    }

    pub(super) fn locked(len: usize, threads: usize) -> Result<Self> {
        let limit = lock_limit();
        // A request that will probably be refused should not take the memory first.
        let mut pages = if limit.is_some_and(|limit| len as u64 > limit) {
            Self::new(len)
        } else {
            Self::faulted_in(len, threads)
        }?;
        let lock = region::lock(ptr::with_exposed_provenance::<u8>(pages.address), len).map_err(|cause| {
            let (len, limit) = (ByteSize(len as u64), limit.map_or("unlimited".to_owned(), |limit| ByteSize(limit).to_string()));
            let message = format!(
                "could not page-lock {len} more with mlock ({cause}); the limit for this process is {limit} in all. \
                 Raise it with `ulimit -l unlimited` (in Docker, `--ulimit memlock=-1`), or load into pageable memory"
            );
            Error::new(ErrorKind::LockRefused, message)
        })?;
        pages.lock = Some(lock);
        Ok(pages)
    }

    pub(super) fn address(&self) -> usize {
        self.address
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_locked(&self) -> bool {
        self.lock.is_some()
    }
}

/// How many bytes this process may `mlock`, if there is a limit. CUDA's pinning is not bound by it.
pub fn lock_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`.
    let known = unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) } == 0;
    (known && limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}
