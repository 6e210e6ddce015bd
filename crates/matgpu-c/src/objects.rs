//! What strings, times, categoricals and tables have beyond the fields of a value.

use std::ffi::c_char;
use std::ptr;

use matgpu::{Categorical, Error, Native, Result, TableHeader, Value};

use crate::boundary::{answer, out_of_range};
use crate::owner::Owner;
use crate::status::matgpu_status;
use crate::value::{Shown, matgpu_value, open};

impl<'a> Shown<'a> {
    fn native(self) -> Option<Native> {
        match self {
            Self::Host(value) => value.to_native(),
            Self::Device(value) => value.to_native(),
            Self::All => None,
        }
    }

    fn table_header(self) -> Result<&'a TableHeader> {
        match self {
            Self::Host(Value::Table(table)) => Ok(table.header()),
            Self::Device(Value::Table(table)) => Ok(table.header()),
            _ => Err(Error::invalid("the value is not a table")),
        }
    }
}

fn categorical(array: Option<Native>) -> Option<Categorical> {
    match array? {
        Native::Categorical(array) => Some(array),
        Native::Enumeration(array) => Some(array.members().clone()),
        _ => None,
    }
}

/// For `matgpu_text`: an element of an array of strings or categories, or null if it has no text.
pub(crate) fn element_text(owner: &Owner, shown: Shown, index: usize) -> Result<*const c_char> {
    let check = |count| (index < count).ok_or_else(|| out_of_range("element", index, count));
    if let Some(Native::Strings(strings)) = shown.native() {
        check(strings.len())?;
        return Ok(strings.get(index).map_or(ptr::null(), |text| owner.name(&text)));
    }
    let array =
        categorical(shown.native()).ok_or_else(|| Error::invalid("the value is not text"))?;
    check(array.codes().len())?;
    Ok(array.get(index).map_or(ptr::null(), |name| owner.name(name)))
}

/// The number of categories of a categorical, or of the members that occur in an enumeration's array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_category_count(
    value: *const matgpu_value,
    count: *mut usize,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(count, || {
            let array = categorical(open(value)?.1.native()).ok_or_else(no_categories)?;
            Ok(array.categories().len())
        })
    }
}

/// The name that a code stands for. It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_category(
    value: *const matgpu_value,
    code: usize,
    name: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(name, || {
            let (owner, shown) = open(value)?;
            let array = categorical(shown.native()).ok_or_else(no_categories)?;
            let names = array.categories();
            Ok(owner.name(names.get(code).ok_or_else(|| out_of_range("code", code, names.len()))?))
        })
    }
}

fn no_categories() -> Error {
    Error::invalid("the value is neither a categorical nor an enumeration")
}

/// A datetime's zone, such as "Europe/London", or "" if its times are those of a clock and not UTC.
/// It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_time_zone(
    value: *const matgpu_value,
    zone: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(zone, || {
            let (owner, shown) = open(value)?;
            let Some(Native::Datetime(times)) = shown.native() else {
                return Err(Error::invalid("the value is not a datetime"));
            };
            Ok(owner.name(times.time_zone().unwrap_or_default()))
        })
    }
}

/// The name of a table's row, from 0, or null if its rows have none. It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_row_name(
    table: *const matgpu_value,
    row: usize,
    name: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(name, || {
            let (owner, shown) = open(table)?;
            let TableHeader { shape: [rows, _], row_names, .. } = shown.table_header()?;
            (row < *rows).ok_or_else(|| out_of_range("row", row, *rows))?;
            Ok(row_names.as_ref().map_or(ptr::null(), |names| owner.name(&names[row])))
        })
    }
}
