//! Writes a file so that it is either complete or as it was before.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};
use std::{io, mem, ptr, thread};

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::wrong_usage;

/// The temporary file that a fatal signal must remove.
static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Lets `write` fill a temporary file in the folder that it is given, and renames that to `target`.
pub(super) fn replace(
    target: &Path,
    input: &Path,
    write: impl FnOnce(&File, &Path) -> Result<()>,
) -> Result<()> {
    let cannot_write = || format!("cannot write {}", target.display());
    let existing = fs::metadata(target).ok();
    if let Some(existing) = &existing {
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        if fs::metadata(input).is_ok_and(|input| identity(&input) == identity(existing)) {
            return Err(wrong_usage("the output would overwrite the input; name another file"));
        }
        if !existing.is_file() {
            bail!("{}: it is not a regular file", cannot_write());
        }
        if existing.permissions().readonly() {
            bail!("{}: it is read-only", cannot_write());
        }
    }
    // A link keeps pointing to the file, which is what gets replaced.
    let resolved = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
    let folder = resolved.parent().with_context(cannot_write)?;

    clean_up_on_signals();
    let mut unfinished = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);
    let temporary = tempfile::Builder::new()
        .prefix(".matgpu-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .with_context(cannot_write)?;
    *unfinished = Some(temporary.path().to_owned());
    drop(unfinished);

    let finish = || -> Result<()> {
        if let Some(existing) = &existing {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        write(temporary.as_file(), folder)?;
        // Some file systems report a full disk only now, and the old contents must not go before that.
        existing.map(|_| temporary.as_file().sync_data()).transpose()?;
        Ok(temporary.persist(&resolved).map(drop).map_err(io::Error::from)?)
    };
    finish().map_err(
        |error| {
            if error.is::<crate::Error>() { error } else { error.context(cannot_write()) }
        },
    )
}

/// The space that is left on the disk of `file`.
pub(super) fn free_bytes(file: &File) -> usize {
    /// For a file system that does not tell.
    const AMPLE: usize = 1 << 46;
    // SAFETY: zeros are a valid `statvfs`, and the call writes only that.
    let disk = unsafe {
        let mut disk: libc::statvfs = mem::zeroed();
        libc::fstatvfs(file.as_raw_fd(), &mut disk);
        disk
    };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize) as usize;
    if disk.f_blocks == 0 { AMPLE } else { free.min(AMPLE) }
}

fn clean_up_on_signals() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let heeded = [SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter().filter(|&s| !is_ignored(s));
        let Ok(mut signals) = Signals::new(heeded) else { return };
        thread::spawn(move || {
            // Once it is caught, the limit on a file's size is an ordinary write error.
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                let unfinished = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);
                let _ = unfinished.as_ref().map(fs::remove_file);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    });
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
