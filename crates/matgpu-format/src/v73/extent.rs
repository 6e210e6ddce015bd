//! Which children of a variable one walk takes, when several share it.
//!
//! The first walk pauses in a long container. The others divide what is left of that, and the last
//! of them goes on to the variable's end.

use std::ops::Range;

/// Fewer would not repay a thread.
const LEAST_SHARE: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Extent {
    /// The children that lead to the long container, the outermost last.
    path: Vec<usize>,
    /// Those that it takes of the long container, unless it starts at the variable's start.
    children: Option<Range<usize>>,
    /// It is to end in the first long container after this many values.
    pause: Option<usize>,
    pub has_ended: bool,
}

impl Extent {
    pub(super) fn pausing(pause: Option<usize>) -> Self {
        Self { pause, ..Self::default() }
    }

    /// The children that it takes of the container that the walk has just come to.
    pub(super) fn enter(&mut self) -> Range<usize> {
        if let Some(index) = self.path.pop() {
            return index..usize::MAX;
        }
        self.children.take().unwrap_or(0..usize::MAX)
    }

    /// Whether it ends before these children of a container, after `values` values. It takes those
    /// before `end`.
    pub(super) fn ends_before(&mut self, rest: Range<usize>, end: usize, values: usize) -> bool {
        if self.pause.take_if(|most| values >= *most && rest.len() >= 2 * LEAST_SHARE).is_some() {
            (self.children, self.has_ended) = (Some(rest.clone()), true);
        }
        self.has_ended |= rest.start >= end;
        self.has_ended
    }

    /// The walk has come back from child `index`.
    pub(super) fn leave(&mut self, index: usize) {
        if self.has_ended {
            self.path.push(index);
        }
    }

    /// Up to `most` extents that make up what a paused walk has left.
    pub(super) fn divide_rest(&self, most: usize) -> impl Iterator<Item = Self> {
        let all = self.children.clone().unwrap_or_default();
        let step = all.len().div_ceil(most).max(LEAST_SHARE);
        all.clone().step_by(step).map(move |start| Self {
            path: self.path.clone(),
            children: Some(start..start + step),
            ..Self::default()
        })
    }
}
