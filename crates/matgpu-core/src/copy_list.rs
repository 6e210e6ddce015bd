//! Copies that wait to be run together.

use crate::{Axis, StridedCopy};

/// The memory of one destination array, on the host or on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressRange {
    /// The address of its first byte.
    pub address: usize,
    /// Its size in bytes.
    pub len: usize,
}

impl AddressRange {
    /// Makes the destination of `copy`, an offset in this target, an address.
    ///
    /// # Panics
    ///
    /// If the copy would write outside the target.
    pub fn aim(&self, mut copy: StridedCopy) -> StridedCopy {
        let range = copy.destination_range();
        assert!(
            range.start < range.end && range.end <= self.len,
            "{copy:?} leaves its target of {} bytes",
            self.len
        );
        copy.to += self.address;
        copy
    }
}

/// Copies from one buffer. Alike ones at even distances become one copy with one more axis, so
/// that chunks which each hold a sliver of many columns are placed as one transpose.
#[derive(Debug, Default)]
pub struct CopyList {
    series: Vec<Series>,
}

#[derive(Debug)]
struct Series {
    first: StridedCopy,
    repeat: Axis,
    target: AddressRange,
}

impl CopyList {
    /// Adds a copy whose destination is an offset in `target`.
    pub fn push(&mut self, copy: StridedCopy, target: AddressRange) {
        let copy = target.aim(copy);
        if !self
            .series
            .last_mut()
            .is_some_and(|series| series.target == target && series.extend(&copy))
        {
            self.series.push(Series {
                first: copy,
                repeat: Axis { count: 1, from_stride: 0, to_stride: 0 },
                target,
            });
        }
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// Takes the copies out, with addresses as their destinations.
    pub fn drain(&mut self) -> impl Iterator<Item = StridedCopy> {
        self.series.drain(..).filter_map(|Series { first, repeat, .. }| match repeat.count {
            1 => Some(first),
            _ => StridedCopy::new(
                first.from,
                first.to,
                first.conversion,
                first.axes().iter().copied().chain([repeat]),
            ),
        })
    }
}

impl Series {
    fn extend(&mut self, next: &StridedCopy) -> bool {
        let Self { first, repeat, .. } = self;
        if next.conversion != first.conversion
            || next.axes() != first.axes()
            || next.from < first.from
        {
            return false;
        }
        let (from_distance, to_distance) =
            (next.from - first.from, next.to.wrapping_sub(first.to) as isize);
        if repeat.count == 1 {
            (repeat.from_stride, repeat.to_stride) = (from_distance, to_distance);
        }
        let is_even = from_distance == repeat.count * repeat.from_stride
            && to_distance == repeat.count as isize * repeat.to_stride;
        repeat.count += usize::from(is_even);
        is_even
    }
}
