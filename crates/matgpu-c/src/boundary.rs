//! Checks what comes from C, and hands results back.
//!
//! Each unsafe function here needs its pointer to be null, or else valid for as long as it is used.

use std::ffi::{CStr, c_char};
use std::mem::{self, MaybeUninit};
use std::slice;

use bytemuck::CheckedBitPattern;
use matgpu::{Error, Result};

use crate::status::{guard, matgpu_status};

/// Text with a NUL after it, at an address that stays put. C sees it up to its first NUL.
pub(crate) struct CText(Vec<u8>);

impl CText {
    pub(crate) fn new(text: &str) -> Self {
        Self([text.as_bytes(), &[0]].concat())
    }

    pub(crate) fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

fn null(name: &str) -> Error {
    Error::invalid(format!("{name} is null"))
}

pub(crate) fn out_of_range(what: &str, index: usize, count: usize) -> Error {
    Error::invalid(format!("there is no {what} with the index {index}: there are {count}"))
}

/// Writes what `work` gives to `result`, or else zeros. It writes last, so `result` may also be an input.
///
/// Zeros must be a valid `T`.
pub(crate) unsafe fn answer<T>(result: *mut T, work: impl FnOnce() -> Result<T>) -> matgpu_status {
    if result.is_null() {
        return guard(|| Err(null("the pointer for the result")));
    }
    // SAFETY: the caller vouches for the zeros and for the pointer.
    unsafe {
        let mut outcome = mem::zeroed();
        let status = guard(|| work().map(|value| outcome = value));
        result.write(outcome);
        status
    }
}

/// Drops what `Box::into_raw` gave, unless it is null.
pub(crate) unsafe fn release<T>(boxed: *mut T) {
    if !boxed.is_null() {
        guard(|| {
            // SAFETY: the caller gives the box up.
            drop(unsafe { Box::from_raw(boxed) });
            Ok(())
        });
    }
}

pub(crate) unsafe fn required<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// A copy of the options, or zeros, which must be a valid `T`.
pub(crate) unsafe fn or_defaults<T: Copy>(options: *const T) -> T {
    // SAFETY: the caller vouches for the zeros and for the pointer.
    unsafe { options.as_ref().copied().unwrap_or(mem::zeroed()) }
}

pub(crate) unsafe fn items<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    check_range(start, count, name)?;
    // SAFETY: the caller vouches for the range.
    Ok(if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count) } })
}

pub(crate) unsafe fn bytes_mut<'a>(start: *mut u8, len: usize, name: &str) -> Result<&'a mut [u8]> {
    check_range(start, len, name)?;
    // SAFETY: the caller vouches for the range.
    Ok(if len == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, len) } })
}

fn check_range<T>(start: *const T, count: usize, name: &str) -> Result<()> {
    if start.is_null() && count > 0 {
        return Err(null(name));
    }
    let too_long = |_| Error::invalid(format!("{name} cannot be {count} long"));
    std::alloc::Layout::array::<T>(count).map(drop).map_err(too_long)
}

pub(crate) unsafe fn c_string<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller vouches for the string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }).ok_or_else(|| null(name))
}

pub(crate) unsafe fn utf8<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for the string.
    let text = unsafe { c_string(text, name) }?;
    text.to_str().map_err(|_| Error::invalid(format!("{name} is not UTF-8")))
}

/// C lets an enum hold any integer, so inputs are `MaybeUninit` until this has checked them.
pub(crate) fn choice<T: CheckedBitPattern>(raw: MaybeUninit<T>, name: &str) -> Result<T> {
    const { assert!(size_of::<T>() == size_of::<i32>()) };
    // SAFETY: every such value comes from C or from zeros, so it is an initialised integer.
    let number: i32 = unsafe { mem::transmute_copy(&raw) };
    bytemuck::checked::try_cast(number)
        .map_err(|_| Error::invalid(format!("{number} is not a value for {name}")))
}
