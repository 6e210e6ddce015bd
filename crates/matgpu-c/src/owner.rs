//! What keeps the result of a load alive, and with it the strings that C has asked for.

use std::collections::HashMap;
use std::ffi::c_char;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use matgpu::{DeviceArray, HostArray, Result, Text, Value, Variables};

use crate::boundary::{CText, out_of_range};

pub(crate) struct Owner {
    pub keys: Vec<String>,
    /// One for each key.
    pub values: Values,
    pub warnings: CText,
    names: Mutex<HashMap<String, CText>>,
    /// By the address of the text.
    rows: Mutex<HashMap<(usize, usize), CText>>,
}

pub(crate) enum Values {
    Host(Vec<Value<HostArray>>),
    Device(Vec<Value<DeviceArray>>),
}

impl Owner {
    pub(crate) fn of<A>(variables: Variables<A>, wrap: fn(Vec<Value<A>>) -> Values) -> Self {
        let warnings = variables.warnings().join("\n");
        let (keys, values) = variables.into_iter().unzip();
        Self::new(keys, wrap(values), &warnings)
    }

    pub(crate) fn of_array(array: DeviceArray) -> Self {
        Self::new(vec![String::new()], Values::Device(vec![Value::Array(array)]), "")
    }

    fn new(keys: Vec<String>, values: Values, warnings: &str) -> Self {
        let (names, rows) = Default::default();
        Self { keys, values, warnings: CText::new(warnings), names, rows }
    }

    /// `name` as a C string that lives as long as the owner.
    pub(crate) fn name(&self, name: &str) -> *const c_char {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        match names.get(name) {
            Some(known) => known.as_ptr(),
            None => names.entry(name.to_owned()).or_insert(CText::new(name)).as_ptr(),
        }
    }

    /// A row of one of the owner's texts, as a C string that lives as long as the owner.
    pub(crate) fn row(&self, text: &Text, index: usize) -> Result<*const c_char> {
        match text.row_count() {
            0 if index == 0 => return Ok(c"".as_ptr()),
            count if index >= count => return Err(out_of_range("row", index, count)),
            _ => {}
        }
        let mut known = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        let row = known.entry((ptr::from_ref(text).addr(), index));
        Ok(row.or_insert_with(|| CText::new(&text.row(index))).as_ptr())
    }
}
