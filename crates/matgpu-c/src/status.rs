//! Status codes, and the message that goes with them.

use std::cell::RefCell;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

use matgpu::{ErrorKind, Result};

use self::matgpu_status::*;
use crate::boundary::CText;

/// The outcome of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum matgpu_status {
    /// Success, which is 0.
    MATGPU_OK,
    /// A pointer, index, path, option or buffer is wrong.
    MATGPU_INVALID_ARGUMENT,
    /// No variable or field has that name. The message lists near ones.
    MATGPU_NOT_FOUND,
    /// The file could not be opened or read.
    MATGPU_IO_ERROR,
    /// The file is something other than a MAT-file.
    MATGPU_NOT_MAT,
    /// The file is cut short, contradicts itself or fails a checksum.
    MATGPU_CORRUPT,
    /// The file or the request is valid, but beyond matgpu or the device.
    MATGPU_UNSUPPORTED,
    /// The data passes a limit of matgpu or of the device, which the message names.
    MATGPU_LIMIT,
    /// Host or device memory ran out, or the load would pass `memory_limit`.
    MATGPU_OUT_OF_MEMORY,
    /// Host memory could not be page-locked.
    MATGPU_LOCK_REFUSED,
    /// There is no usable CUDA driver or device.
    MATGPU_NO_DEVICE,
    /// A CUDA call failed.
    MATGPU_CUDA_ERROR,
    /// A bug in matgpu.
    MATGPU_INTERNAL_ERROR,
}

thread_local! {
    static LAST_ERROR: RefCell<CText> = RefCell::new(CText::new(""));
}

/// Why this thread's latest failed call failed, as UTF-8 that is safe to print. It is never null,
/// and is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn matgpu_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of an entry point, and turns an error or a panic into a status.
pub(crate) fn guard(work: impl FnOnce() -> Result<()>) -> matgpu_status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return MATGPU_OK,
        Ok(Err(error)) => (status_of(error.kind()), error.to_string()),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            (MATGPU_INTERNAL_ERROR, format!("a bug in matgpu: {}", matgpu::Printable(text)))
        }
    };
    // The message has nowhere to go while the thread is ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(CText::new(&message)));
    status
}

fn status_of(kind: ErrorKind) -> matgpu_status {
    match kind {
        ErrorKind::InvalidArgument => MATGPU_INVALID_ARGUMENT,
        ErrorKind::NotFound => MATGPU_NOT_FOUND,
        ErrorKind::Io(_) => MATGPU_IO_ERROR,
        ErrorKind::NotMat => MATGPU_NOT_MAT,
        ErrorKind::Corrupt => MATGPU_CORRUPT,
        ErrorKind::Unsupported => MATGPU_UNSUPPORTED,
        ErrorKind::Limit => MATGPU_LIMIT,
        ErrorKind::OutOfMemory => MATGPU_OUT_OF_MEMORY,
        ErrorKind::LockRefused => MATGPU_LOCK_REFUSED,
        ErrorKind::NoDevice => MATGPU_NO_DEVICE,
        ErrorKind::Cuda => MATGPU_CUDA_ERROR,
        _ => MATGPU_INTERNAL_ERROR,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("out of {}", "order")), MATGPU_INTERNAL_ERROR);
        // SAFETY: the message is a C string that lasts until the next failure.
        let message = unsafe { std::ffi::CStr::from_ptr(matgpu_last_error()) };
        assert_eq!(message, c"a bug in matgpu: out of order");
    }
}
