//! Strings, times and categories as arrays that need no pickle.

use anyhow::Result;

use super::Exporter;
use crate::{Categorical, Element, Native, Order, Times, element_count};

/// Text to write: for each element its UTF-16 units, or `None` if it is missing.
pub(super) type Texts<'a> = &'a [Option<&'a [u16]>];

/// A unit of time, as NumPy writes it.
#[derive(Clone, Copy)]
pub(super) struct TimeType {
    pub descriptor: &'static str,
    pub name: &'static str,
}

const DATETIME: TimeType = TimeType { descriptor: "<M8[us]", name: "datetime64[us]" };
const DURATION: TimeType = TimeType { descriptor: "<m8[us]", name: "timedelta64[us]" };

impl Exporter<'_> {
    pub(super) fn add_native(&mut self, name: &str, array: &Native) -> Result<()> {
        let shape = array.shape();
        self.budget.borrow(element_count(shape).unwrap_or(usize::MAX).saturating_mul(48))?;
        let indices = in_order(shape, self.order);
        match array {
            Native::Strings(strings) => {
                let texts: Vec<_> = indices.iter().map(|&index| strings.units(index)).collect();
                self.add_texts(name, shape, &texts)
            }
            Native::Datetime(times) => self.add_times(name, DATETIME, times, &indices),
            Native::Duration(times) => self.add_times(name, DURATION, times, &indices),
            Native::Categorical(array) => self.add_categorical(name, array, &indices),
            Native::Enumeration(array) => {
                let (names, codes) = (utf16(array.members().categories()), array.members().codes());
                let text = |&index: &usize| Some(&names[codes[index] as usize][..]);
                self.add_texts(name, shape, &indices.iter().map(text).collect::<Vec<_>>())
            }
        }
    }

    /// A vector of names.
    pub(super) fn add_names(&mut self, name: &str, names: &[impl AsRef<str>]) -> Result<()> {
        let units = utf16(names);
        let texts: Vec<_> = units.iter().map(|units| Some(&units[..])).collect();
        self.add_texts(name, &[names.len()], &texts)
    }

    fn add_texts(&mut self, name: &str, shape: &[usize], texts: Texts) -> Result<()> {
        if !self.archive.add_strings(name, shape, self.order, texts)? {
            let units: Vec<_> = texts.iter().flatten().copied().flatten().copied().collect();
            let lengths: Vec<_> =
                texts.iter().map(|text| text.map_or(0, <[_]>::len) as i64).collect();
            self.add_numbers(&format!("{name}/units"), &[units.len()], &units)?;
            self.add_numbers(&format!("{name}/lengths"), shape, &lengths)?;
        }
        if texts.contains(&None) {
            let is_missing: Vec<_> = texts.iter().map(Option::is_none).collect();
            self.add_numbers(&format!("{name}/missing"), shape, &is_missing)?;
        }
        Ok(())
    }

    fn add_times(
        &mut self,
        name: &str,
        unit: TimeType,
        times: &Times,
        indices: &[usize],
    ) -> Result<()> {
        let counts: Vec<_> = indices.iter().map(|&index| times.microseconds()[index]).collect();
        self.archive.begin_times(name, unit, times.shape(), self.order)?;
        self.archive.write(bytemuck::cast_slice(&counts))?;
        match times.time_zone() {
            Some(zone) if self.archive.holds_one_array() => {
                self.notes.push(format!("wrote \"{name}\" in UTC, without its time zone {zone}"));
                Ok(())
            }
            Some(zone) => self.add_names(&format!("{name}/time_zone"), &[zone]),
            None => Ok(()),
        }
    }

    fn add_categorical(
        &mut self,
        name: &str,
        array: &Categorical,
        indices: &[usize],
    ) -> Result<()> {
        let codes: Vec<_> = indices.iter().map(|&index| array.codes()[index]).collect();
        self.add_numbers(&format!("{name}/codes"), array.shape(), &codes)?;
        self.add_names(&format!("{name}/categories"), array.categories())?;
        self.add_numbers(&format!("{name}/ordered"), &[], &[array.is_ordered()])
    }

    fn add_numbers<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        numbers: &[T],
    ) -> Result<()> {
        self.archive.begin(name, T::TYPE, shape, self.order)?;
        self.archive.write(bytemuck::cast_slice(numbers))
    }
}

fn utf16(names: &[impl AsRef<str>]) -> Vec<Vec<u16>> {
    names.iter().map(|name| name.as_ref().encode_utf16().collect()).collect()
}

/// The column-major index of each element, in the order in which they are written.
fn in_order(shape: &[usize], order: Order) -> Vec<usize> {
    let count = element_count(shape).unwrap_or(0);
    if order == Order::Column || count == 0 {
        return (0..count).collect();
    }
    let (mut indices, mut stride) = (vec![0], 1);
    for &extent in shape {
        let along = |first: usize| (0..extent).map(move |index| first + index * stride);
        indices = indices.into_iter().flat_map(along).collect();
        stride *= extent;
    }
    indices
}
