//! Which children of a variable one walk takes, when several share it.

use std::ops::Range;

use super::cursor::Cursor;

pub(super) struct Extent {
    /// It takes those that start here, and the containers around them.
    pub bytes: Range<u64>,
    /// `bytes` is to end after this many values, if that is before this offset.
    pub pause: Option<(usize, u64)>,
    /// The walk came to a child past `bytes`.
    pub has_ended: bool,
    /// If so, the visitor wants nothing from here on.
    pub wanted_end: u64,
    /// Some child did not end where its tag says.
    pub has_false_length: bool,
}

impl Extent {
    pub(super) const ALL: Self = Self {
        bytes: 0..u64::MAX,
        pause: None,
        has_ended: false,
        wanted_end: u64::MAX,
        has_false_length: false,
    };

    /// Whether it ends before the child at `next`, which follows `values` others. A child that is
    /// missing is in no later extent, so it is this one's to report.
    pub(super) fn ends_before(&mut self, next: &Cursor, values: usize) -> bool {
        if let Some((_, last)) = self.pause.take_if(|&mut (most, _)| values >= most)
            && next.position <= last
            && !self.has_false_length
        {
            self.bytes.end = next.position;
        }
        self.has_ended |= next.position >= self.bytes.end && next.remaining() > 0;
        self.has_ended
    }
}
