//! Where some children of a variable's cells and structs start, so that a walk can jump to them.

use crate::Lookups;

/// For each: where its container's children start, its index, and where it starts itself. The
/// index may be the number of children, which marks the container's end.
#[derive(Debug, Default)]
pub struct Landmarks(Vec<[u64; 3]>);

/// What a walk does about [`Landmarks`].
pub enum Navigation<'a> {
    /// It steps over each child that it does not want.
    Plain,
    /// It goes through the whole variable, and notes them.
    Record(&'a mut Landmarks),
    /// It jumps, and keeps long lists of field names.
    Follow(&'a Landmarks, &'a Lookups),
}

impl Landmarks {
    /// Stepping over this much takes a few microseconds at most.
    pub(super) const SPACING: u64 = 8 << 10;

    /// Deep nesting would repeat each at every level, so their number is bounded by the position.
    pub(super) fn push(&mut self, container: u64, index: usize, position: u64) {
        if self.0.len() as u64 <= 4 + position / Self::SPACING * 3 / 2 {
            self.0.push([container, index as u64, position]);
        }
    }

    pub(super) fn sort(&mut self) {
        self.0.sort_unstable();
    }

    /// The index and position of the last that is no later than child `index`.
    pub(super) fn before(&self, container: u64, index: usize) -> Option<(usize, u64)> {
        let after =
            self.0.partition_point(|landmark| landmark[..2] <= [container, index as u64][..]);
        let [own, index, position] = self.0[after.checked_sub(1)?];
        (own == container).then_some((index as usize, position))
    }

    pub(crate) fn as_words(&self) -> &[u64] {
        self.0.as_flattened()
    }

    pub(crate) fn from_words(words: &[u64]) -> Self {
        Self(words.as_chunks().0.to_vec())
    }
}
