//! The indices that a slice picks along one axis.

use std::ops::Range;
use std::sync::Arc;

/// Evenly spaced indices along one axis, 0-based.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The lowest index.
    pub start: usize,
    /// The distance between indices, at least 1.
    pub step: usize,
    /// The number of indices.
    pub count: usize,
    /// Whether they are delivered from the highest down.
    pub reversed: bool,
}

impl Span {
    /// Every index of an axis.
    pub fn all(extent: usize) -> Self {
        Self { start: 0, step: 1, count: extent, reversed: false }
    }

    /// The indices that are delivered at the positions in `part`, which is not empty.
    #[must_use]
    pub fn narrowed(&self, part: Self) -> Self {
        let lowest = self.delivered(if self.reversed { part.bounds().end - 1 } else { part.start });
        Self {
            start: self.start + lowest * self.step,
            step: if part.count == 1 { 1 } else { self.step * part.step },
            count: part.count,
            reversed: self.reversed != part.reversed,
        }
    }

    /// The lowest index up to just past the highest.
    pub fn bounds(&self) -> Range<usize> {
        self.start..self.start + (self.count * self.step).saturating_sub(self.step - 1)
    }

    /// Where `index` is delivered, if it is in the span.
    pub fn position(&self, index: usize) -> Option<usize> {
        let hits = self.within(index..index + 1);
        (!hits.is_empty()).then(|| self.delivered(hits.start))
    }

    /// Which of its indices, counted from the lowest, lie in `range`.
    pub(crate) fn within(&self, range: Range<usize>) -> Range<usize> {
        let steps =
            |distance: usize| if self.step == 1 { distance } else { distance.div_ceil(self.step) };
        let before = |index: usize| steps(index.saturating_sub(self.start)).min(self.count);
        before(range.start)..before(range.end)
    }

    pub(crate) fn delivered(&self, nth: usize) -> usize {
        if self.reversed { self.count - 1 - nth } else { nth }
    }
}

/// Any indices along one axis, in any order and with any repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Indices {
    /// Evenly spaced ones.
    Even(Span),
    /// Several spans, in order of their lowest index.
    Listed(Arc<[Run]>),
}

/// One span of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    span: Span,
    /// Where its first index is delivered.
    position: usize,
    /// No index of this run or of an earlier one is as high.
    end_so_far: usize,
}

impl FromIterator<Span> for Indices {
    fn from_iter<T: IntoIterator<Item = Span>>(spans: T) -> Self {
        let mut count = 0;
        let run = |span: Span| {
            count += span.count;
            Run { span, position: count - span.count, end_so_far: 0 }
        };
        let mut runs: Vec<_> = spans.into_iter().filter(|span| span.count > 0).map(run).collect();
        runs.sort_by_key(|run| run.span.start);
        runs.iter_mut().fold(0, |end, run| {
            run.end_so_far = run.span.bounds().end.max(end);
            run.end_so_far
        });
        match runs[..] {
            [] => Self::Even(Span::all(0)),
            [only] => Self::Even(only.span),
            _ => Self::Listed(runs.into()),
        }
    }
}

impl Indices {
    /// How many there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Even(span) => span.count,
            Self::Listed(runs) => runs.iter().map(|run| run.span.count).sum(),
        }
    }

    /// The lowest up to just past the highest.
    pub fn bounds(&self) -> Range<usize> {
        match self {
            Self::Even(span) => span.bounds(),
            Self::Listed(runs) => runs[0].span.start..runs[runs.len() - 1].end_so_far,
        }
    }

    /// Each, in the order of delivery.
    pub fn to_vec(&self) -> Vec<usize> {
        let mut indices = vec![0; self.count()];
        for (span, position) in self.near(0..usize::MAX) {
            (0..span.count).for_each(|nth| {
                indices[position + span.delivered(nth)] = span.start + nth * span.step
            });
        }
        indices
    }

    /// Those that are delivered at the positions in `part`, which is not empty.
    #[must_use]
    pub fn narrowed(&self, part: &Self) -> Self {
        if let (Self::Even(span), Self::Even(part)) = (self, part) {
            return Self::Even(span.narrowed(*part));
        }
        let indices = self.to_vec();
        part.to_vec()
            .into_iter()
            .map(|position| Span { start: indices[position], ..Span::all(1) })
            .collect()
    }

    /// A place where `index` is delivered, if it is among them.
    pub fn position(&self, index: usize) -> Option<usize> {
        self.near(index..index + 1)
            .find_map(|(span, position)| Some(position + span.position(index)?))
    }

    /// The lowest that is `index` or higher.
    pub fn next_from(&self, index: usize) -> Option<usize> {
        let mut lowest = None;
        for (span, _) in self.near(index..usize::MAX) {
            if lowest.is_some_and(|lowest| span.start >= lowest) {
                break;
            }
            let own = span
                .within(index..span.bounds().end)
                .next()
                .map(|nth| span.start + nth * span.step);
            lowest = lowest.into_iter().chain(own).min();
        }
        lowest
    }

    /// The spans that may have an index in `range`, each with where it is delivered.
    #[inline]
    pub(crate) fn near(&self, range: Range<usize>) -> impl Iterator<Item = (Span, usize)> {
        let (only, runs) = match self {
            Self::Even(span) => (Some((*span, 0)), &[][..]),
            Self::Listed(runs) => {
                (None, &runs[runs.partition_point(|run| run.end_so_far <= range.start)..])
            }
        };
        let runs = runs.iter().take_while(move |run| run.span.start < range.end);
        only.into_iter().chain(runs.map(|run| (run.span, run.position)))
    }
}
