//! Walking the cells, fields and text of a loaded value.

use std::ffi::c_char;

use matgpu::{Error, Result, Struct, Value, not_found};

use crate::boundary::{answer, out_of_range, utf8};
use crate::owner::Owner;
use crate::status::matgpu_status;
use crate::value::{Shown, matgpu_value, open};

fn child_of<A>(value: &Value<A>, index: usize) -> Option<&Value<A>> {
    match value {
        Value::Cell(cell) => cell.get(index),
        _ => {
            let (array, names) = (value.members()?, value.members()?.field_names());
            array.get(index.checked_div(names.len())?, &names[index % names.len()])
        }
    }
}

pub(crate) fn names_in<A>(value: &Value<A>) -> Option<&[String]> {
    value.members().filter(|_| !matches!(value, Value::ObjectArray(_))).map(Struct::field_names)
}

fn view_of_child(owner: &Owner, parent: Shown, index: usize) -> Option<matgpu_value> {
    let child = match parent {
        Shown::All => owner.get(index),
        Shown::Host(value) => child_of(value, index).map(Shown::Host),
        Shown::Device(value) => child_of(value, index).map(Shown::Device),
    };
    child.map(|child| owner.view(child))
}

fn field_names<'a>(owner: &'a Owner, shown: Shown<'a>) -> Result<&'a [String]> {
    match shown {
        Shown::All => Some(&owner.keys[..]),
        Shown::Host(value) => names_in(value),
        Shown::Device(value) => names_in(value),
    }
    .ok_or_else(|| Error::invalid("the value is not a struct, a table, a map or an object"))
}

/// A cell, by its column-major index from 0. In a struct, `index` is `element * field_count + field`.
/// The child is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_child(
    parent: *const matgpu_value,
    index: usize,
    child: *mut matgpu_value,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(child, || {
            let (owner, shown) = open(parent)?;
            view_of_child(owner, shown, index)
                .ok_or_else(|| out_of_range("child", index, (*parent).child_count))
        })
    }
}

/// A field, by name, of the struct's element with this column-major index from 0.
/// A table, a map or an object has only element 0. It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_field(
    parent: *const matgpu_value,
    element: usize,
    name: *const c_char,
    field: *mut matgpu_value,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(field, || {
            let ((owner, shown), name) = (open(parent)?, utf8(name, "name")?);
            let names = field_names(owner, shown)?;
            let position = names
                .iter()
                .position(|own| own == name)
                .ok_or_else(|| not_found("field", name, names.iter().map(String::as_str)))?;
            view_of_child(
                owner,
                shown,
                element.saturating_mul(names.len()).saturating_add(position),
            )
            .ok_or_else(|| out_of_range("element", element, (*parent).child_count / names.len()))
        })
    }
}

/// The name of a struct's field, in stored order from 0. It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_field_name(
    parent: *const matgpu_value,
    index: usize,
    name: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(name, || {
            let (owner, shown) = open(parent)?;
            let names = field_names(owner, shown)?;
            Ok(owner
                .name(names.get(index).ok_or_else(|| out_of_range("field", index, names.len()))?))
        })
    }
}

/// A row of a char array as UTF-8, from 0; above two dimensions, page follows page. Row 0 of
/// empty text is "". Of strings, a categorical or an enumeration it is the element with that
/// column-major index, or null if that is missing. It is valid until its load is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_text(
    value: *const matgpu_value,
    row: usize,
    text: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(text, || match open(value)? {
            (owner, Shown::Host(Value::Text(text)) | Shown::Device(Value::Text(text))) => {
                owner.row(text, row)
            }
            (owner, shown) => crate::objects::element_text(owner, shown, row),
        })
    }
}
