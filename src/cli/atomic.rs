//! Writes the command's output file, and leaves no part of one behind when a signal ends the process.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};
use std::{fs, mem, ptr, thread};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::wrong_usage;
use crate::Replacement;

/// The temporary file that a fatal signal must remove.
static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Lets `write` fill a new file, which then takes the place of `target`.
pub(super) fn replace(
    target: &Path,
    input: &Path,
    write: impl FnOnce(&Replacement) -> Result<()>,
) -> Result<()> {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(target).is_some() && identity(target) == identity(input) {
        return Err(wrong_usage("the output would overwrite the input; name another file"));
    }
    let cannot_write = || format!("cannot write {}", target.display());
    clean_up_on_signals();
    let mut unfinished = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);
    let replacement = Replacement::new(target).with_context(cannot_write)?;
    *unfinished = Some(replacement.temporary_path().to_owned());
    drop(unfinished);

    match write(&replacement).and_then(|()| Ok(replacement.commit()?)) {
        Err(error) if !error.is::<crate::Error>() => Err(error.context(cannot_write())),
        outcome => outcome,
    }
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
