//! The geometry of one copy, and how it is cut into parts that fit a buffer.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{ByteOrder, Conversion, Error, Layout, Result, Scalar, ShapeText};

/// One loop of a [`StridedCopy`]. Strides are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of steps.
    pub count: usize,
    /// A step in the source. Zero repeats it.
    pub from_stride: usize,
    /// A step in the destination. A negative one reverses the order.
    pub to_stride: isize,
}

impl Axis {
    /// Whether it steps over items of these sizes with no gap on either side.
    fn is_contiguous(&self, from_size: usize, to_size: usize) -> bool {
        self.from_stride == from_size && self.to_stride == to_size as isize
    }

    fn source_reach(&self) -> usize {
        (self.count - 1) * self.from_stride
    }
}

/// Nested loops that convert scalars from one place to another. It moves at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StridedCopy {
    /// The offset of the first source scalar, which is also the lowest.
    pub from: usize,
    /// The offset of its destination.
    pub to: usize,
    /// What happens to each scalar.
    pub conversion: Conversion,
    axes: SmallVec<Axis, 3>,
}

impl StridedCopy {
    /// Sorts the axes by destination stride and joins those that continue each other.
    /// There is no copy if an axis is empty.
    pub fn new(
        from: usize,
        to: usize,
        conversion: Conversion,
        axes: impl IntoIterator<Item = Axis>,
    ) -> Option<Self> {
        let mut sorted = SmallVec::<Axis, 3>::new();
        for axis in axes {
            match axis.count {
                0 => return None,
                1 => {}
                _ => sorted.push(axis),
            }
        }
        let mut axes = sorted;
        axes.sort_unstable_by_key(|axis| axis.to_stride.unsigned_abs());
        axes.dedup_by(|outer, inner| {
            let continues = outer.from_stride == inner.from_stride * inner.count
                && outer.to_stride == inner.to_stride * inner.count as isize;
            inner.count *= if continues { outer.count } else { 1 };
            continues
        });
        Some(Self { from, to, conversion, axes })
    }

    /// `len` bytes as they are.
    pub fn bytes(from: usize, to: usize, len: usize) -> Option<Self> {
        Self::new(
            from,
            to,
            Conversion::none(Scalar::U8),
            [Axis { count: len, from_stride: 1, to_stride: 1 }],
        )
    }

    /// Every element of one array to its place in another of the same shape.
    pub fn between(from: &Layout, to: &Layout) -> Result<Option<Self>> {
        let (source, target) = (from.element(), to.element());
        if from.shape() != to.shape() || source.complex != target.complex {
            let (from, to) = (ShapeText(from.shape()), ShapeText(to.shape()));
            return Err(Error::invalid(format!(
                "a {from} {source} array cannot be copied to a {to} {target} one"
            )));
        }
        let parts =
            (1 + usize::from(source.complex), from.imaginary_offset(), to.imaginary_offset());
        let axes = (0..from.shape().len())
            .map(|axis| (from.shape()[axis], from.strides()[axis], to.strides()[axis]));
        let axes = axes.chain([parts]).map(|(count, from_stride, to)| Axis {
            count,
            from_stride,
            to_stride: to as isize,
        });
        let conversion = match source.scalar == target.scalar {
            true => Conversion::none(source.scalar),
            false => {
                Conversion::new(source.scalar, ByteOrder::NATIVE, source.scalar, target.scalar)
            }
        };
        Ok(Self::new(0, 0, conversion, axes))
    }

    /// The loops, from the smallest destination stride to the largest. Each has two steps or more.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of scalars.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// The bytes from the first source byte to the end of the last.
    pub fn source_span(&self) -> usize {
        self.axes.iter().map(Axis::source_reach).sum::<usize>() + self.conversion.from.size()
    }

    /// The offsets between which the destination lies.
    pub fn destination_range(&self) -> Range<usize> {
        let reaches = self.axes.iter().map(|axis| (axis.count - 1) as isize * axis.to_stride);
        let (back, on) =
            reaches.fold((0, 0), |(back, on), reach| (back + reach.min(0), on + reach.max(0)));
        self.to.wrapping_add_signed(back)..self.to + on as usize + self.conversion.to.size()
    }

    /// The length of the innermost run that moves unchanged, and the loops around it.
    pub fn unchanged_runs(&self) -> Option<(usize, &[Axis])> {
        let size = self.conversion.from.size();
        self.conversion.is_none().then(|| match self.axes.split_first() {
            Some((run, outer)) if run.is_contiguous(size, size) => (run.count * size, outer),
            _ => (size, &self.axes[..]),
        })
    }

    /// Whether this is one run of bytes that moves unchanged.
    pub fn is_plain(&self) -> bool {
        self.unchanged_runs().is_some_and(|(_, outer)| outer.is_empty())
    }

    /// The same copy, with its source starting at `from`.
    #[must_use]
    pub fn moved_to(mut self, from: usize) -> Self {
        self.from = from;
        self
    }

    /// The same copy, with its source `distance` further on.
    #[must_use]
    pub fn shifted(mut self, distance: usize) -> Self {
        self.from += distance;
        self
    }

    /// The copy that brings everything back. It must not convert or reverse anything.
    #[must_use]
    pub fn inverse(&self) -> Self {
        assert!(self.conversion.is_none() && self.axes.iter().all(|axis| axis.to_stride > 0));
        let back = |axis: &Axis| Axis {
            count: axis.count,
            from_stride: axis.to_stride as usize,
            to_stride: axis.from_stride as isize,
        };
        Self::new(self.to, self.from, self.conversion, self.axes.iter().map(back))
            .expect("no axis is empty")
    }

    /// The parts that take `step` steps each of axis number `index`.
    pub fn cut(&self, index: usize, step: usize) -> impl Iterator<Item = Self> {
        let count = self.axes[index].count;
        (0..count).step_by(step).map(move |first| self.steps(index, first..count.min(first + step)))
    }

    /// The part that takes these steps of axis number `index`.
    fn steps(&self, index: usize, steps: Range<usize>) -> Self {
        let (mut part, axis) = (self.clone(), self.axes[index]);
        part.from += steps.start * axis.from_stride;
        part.to = part.to.wrapping_add_signed(steps.start as isize * axis.to_stride);
        part.axes[index].count = steps.len();
        part.axes.retain(|axis| axis.count > 1);
        part
    }

    /// Cuts it, in source order, into parts that each span at most `longest` source bytes and skip
    /// at most `widest_gap` at a time.
    pub fn for_each_read<E>(
        self,
        longest: usize,
        widest_gap: usize,
        take: &mut impl FnMut(Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.source_span() <= longest.min(widest_gap) {
            return take(self);
        }
        let has_gap = |axis: &Axis| {
            let inner = self.axes.iter().filter(|other| other.from_stride < axis.from_stride);
            axis.from_stride.saturating_sub(inner.map(Axis::source_reach).sum()) > widest_gap
        };
        let step = match self.axes.iter().any(has_gap) {
            true => self.outermost(..).map(|index| (index, 1)),
            false => self
                .outermost(..)
                .filter(|_| self.source_span() > longest)
                .map(|i| (i, self.steps_within(i, longest))),
        };
        match step {
            Some((index, step)) => self
                .cut(index, step)
                .try_for_each(|part| part.for_each_read(longest, widest_gap, take)),
            None => take(self),
        }
    }

    /// Gives the parts whose scalars have their last source byte in `range`. Adjoining ranges share
    /// the copy out between them, although a scalar may start before its range.
    pub fn for_each_ending_in(&self, range: &Range<usize>, take: &mut impl FnMut(Self)) {
        let (first, last) =
            (self.from + self.conversion.from.size() - 1, self.from + self.source_span() - 1);
        if last < range.start || first >= range.end {
            return;
        }
        let Some(index) = self.outermost(1..).filter(|_| first < range.start || last >= range.end)
        else {
            return take(self.clone());
        };
        let Axis { count, from_stride, .. } = self.axes[index];
        let inner_last = last - self.axes[index].source_reach();
        let steps_before =
            |end: usize, offset: usize| offset.saturating_sub(end).div_ceil(from_stride).min(count);
        let touching = steps_before(inner_last, range.start)..steps_before(first, range.end);
        let inside = steps_before(first, range.start)..steps_before(inner_last, range.end);
        if !inside.is_empty() {
            take(self.steps(index, inside.clone()));
        }
        let edges = if inside.is_empty() {
            [touching, 0..0]
        } else {
            [touching.start..inside.start, inside.end..touching.end]
        };
        for step in edges.into_iter().flatten() {
            self.steps(index, step..step + 1).for_each_ending_in(range, take);
        }
    }

    /// Cuts it into parts of about `bytes` of source, for threads that can read anywhere.
    ///
    /// In a transpose, neighbours in the destination are far apart in the source. A part keeps
    /// enough of them together that it writes whole cache lines.
    pub fn for_each_share(self, bytes: usize, take: &mut impl FnMut(Self)) {
        const SHORTEST_WRITE: usize = 256;
        let Some(index) = self.outermost(..).filter(|_| self.source_span() > bytes) else {
            return take(self);
        };
        let step = self.steps_within(index, bytes);
        let axis = self.axes[index];
        let together = (SHORTEST_WRITE / axis.to_stride.unsigned_abs()).min(axis.count);
        if step >= together || self.axes.len() == 1 {
            return self.cut(index, step).for_each(|part| part.for_each_share(bytes, take));
        }
        for band in self.cut(index, together) {
            band.share_inside(axis.from_stride, bytes / together, take);
        }
    }

    /// Cuts only the axes with source strides below `stride`, until they span `bytes`.
    fn share_inside(self, stride: usize, bytes: usize, take: &mut impl FnMut(Self)) {
        let reach = |below: usize| {
            self.axes
                .iter()
                .filter(|axis| axis.from_stride < below)
                .map(Axis::source_reach)
                .sum::<usize>()
        };
        let Some(index) = self.outermost(..stride).filter(|_| reach(stride) > bytes) else {
            return take(self);
        };
        let step = (bytes / self.axes[index].from_stride).max(1);
        self.cut(index, step).for_each(|part| part.share_inside(stride, bytes, take));
    }

    /// The axis with the largest source stride among `strides`.
    fn outermost(&self, strides: impl std::ops::RangeBounds<usize>) -> Option<usize> {
        let candidates =
            (0..self.axes.len()).filter(|&index| strides.contains(&self.axes[index].from_stride));
        candidates.max_by_key(|&index| self.axes[index].from_stride)
    }

    /// How many steps of the outermost axis fit in `bytes` of source; at least one.
    fn steps_within(&self, index: usize, bytes: usize) -> usize {
        let axis = self.axes[index];
        bytes.saturating_sub(self.source_span() - axis.source_reach()) / axis.from_stride + 1
    }
}
