//! `string`.

use std::sync::Arc;

use matgpu_core::{ByteOrder, Dims, Error, Result, element_count};

use crate::objects::decoder::{Decoder, Members};

/// An array of MATLAB's strings, any of which may be missing. It is cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Strings(Arc<Contents>);

#[derive(Debug, PartialEq)]
struct Contents {
    shape: Dims,
    units: Vec<u16>,
    /// Where each string starts among the units, and then where the last one ends.
    starts: Vec<usize>,
    is_missing: Vec<bool>,
}

impl Strings {
    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of strings.
    pub fn len(&self) -> usize {
        self.0.is_missing.len()
    }

    /// Whether it has no strings.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of UTF-16 units in all of them.
    pub fn unit_count(&self) -> usize {
        self.0.units.len()
    }

    /// The UTF-16 units of the string with this 0-based, column-major index, or `None` if it is
    /// `<missing>`. It panics if the index is out of range.
    pub fn units(&self, index: usize) -> Option<&[u16]> {
        let Contents { units, starts, is_missing, .. } = &*self.0;
        (!is_missing[index]).then(|| &units[starts[index]..starts[index + 1]])
    }

    /// As [`units`](Self::units). Half of a surrogate pair becomes U+FFFD.
    pub fn get(&self, index: usize) -> Option<String> {
        self.units(index).map(String::from_utf16_lossy)
    }

    /// Each string, in column-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<String>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn take(&self, shape: &[usize], indices: &[usize]) -> Self {
        let (mut units, mut starts, mut is_missing) = (Vec::new(), vec![0], Vec::new());
        for own in indices.iter().map(|&index| self.units(index)) {
            units.extend_from_slice(own.unwrap_or_default());
            starts.push(units.len());
            is_missing.push(own.is_none());
        }
        Self(Arc::new(Contents { shape: shape.into(), units, starts, is_missing }))
    }
}

/// They are one row of 64-bit words: a version, a rank, dimensions, each string's length, and then
/// all the units.
pub(super) fn decode(decoder: Decoder, properties: &Members) -> Result<Strings> {
    const MISSING: u64 = u64::MAX;
    let damaged = || Error::corrupt("its lengths do not fit the text that is stored");
    let words = decoder.array(properties.get("any"))?.read::<u64>(decoder.access)?;
    let (rank, rest) = match words[..] {
        [1, rank @ 2..=64, ref rest @ ..] => (rank as usize, rest),
        [version @ 2..=64, ..] => {
            return Err(Error::unsupported(format!("its text has the unknown version {version}")));
        }
        _ => return Err(damaged()),
    };
    let (shape, rest) = rest.split_at_checked(rank).ok_or_else(damaged)?;
    let shape: Dims = shape.iter().map(|&extent| extent as usize).collect();
    let count = element_count(&shape).filter(|_| shape.iter().all(|&extent| extent < 1 << 48));
    let (lengths, text) =
        count.and_then(|count| rest.split_at_checked(count)).ok_or_else(damaged)?;

    let mut starts = Vec::with_capacity(lengths.len() + 1);
    let mut end = 0_usize;
    starts.push(end);
    for &len in lengths {
        end = end.saturating_add(if len == MISSING { 0 } else { len as usize });
        starts.push(end);
    }
    (end <= 4 * text.len()).ok_or_else(damaged)?;
    decoder.keep(words.len(), size_of::<u64>() + 1)?;
    // The units lie in the words as they did in the writer's memory.
    let shifts = match decoder.subsystem.tables.order {
        ByteOrder::Little => [0, 16, 32, 48],
        ByteOrder::Big => [48, 32, 16, 0],
    };
    let units: Vec<_> =
        text.iter().map(|word| shifts.map(|shift| (word >> shift) as u16)).collect();
    let mut units = units.into_flattened();
    units.truncate(end);
    let is_missing = lengths.iter().map(|&len| len == MISSING).collect();
    Ok(Strings(Arc::new(Contents { shape, units, starts, is_missing })))
}
