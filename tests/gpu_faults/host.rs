//! A cap on the host memory of this process.

use crate::soak::status_bytes;

/// While it lives, new private mappings are refused past the cap, as under `ulimit -d`.
pub(crate) struct MemoryCap(libc::rlimit);

impl MemoryCap {
    pub(crate) fn leaving(bytes: usize) -> Self {
        let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call writes one `rlimit`.
        assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_DATA, &mut before) }, 0);
        set(&libc::rlimit { rlim_cur: (status_bytes("VmData:") + bytes) as u64, ..before });
        Self(before)
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        set(&self.0);
    }
}

fn set(limit: &libc::rlimit) {
    // SAFETY: the call reads one `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, limit) }, 0);
}
