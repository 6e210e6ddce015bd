//! Which elements of an array are wanted, and the copies that take them from a stored box.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Axis, Conversion, Dims, Encoding, Indices, Layout, Scalar, Span, StridedCopy};

/// A box of an array as it is stored: column-major, from offset 0.
#[derive(Clone, Copy, Debug)]
pub struct StoredBox<'a> {
    /// The index of its first element.
    pub origin: &'a [usize],
    /// Its extent, which may overhang the array.
    pub extent: &'a [usize],
    /// How each element is written. With a stride of 0, one element stands for all.
    pub encoding: Encoding,
}

impl StoredBox<'_> {
    fn ranges_and_strides(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        self.origin.iter().zip(self.extent).scan(
            self.encoding.stride,
            |stride, (&start, &extent)| {
                Some((
                    start..start + extent,
                    std::mem::replace(stride, stride.saturating_mul(extent)),
                ))
            },
        )
    }
}

/// The wanted elements of an array, and where in a destination they go.
///
/// As in MATLAB, the last span runs through all the remaining dimensions as if they were one.
#[derive(Clone, Debug)]
pub struct View {
    /// The array's, or zeros if nothing is wanted.
    shape: Dims,
    class: Scalar,
    to: Scalar,
    imaginary_offset: usize,
    /// Each span, with the stride of its positions in the destination.
    spans: SmallVec<(Indices, usize), 4>,
}

impl View {
    /// `spans` of an array of this class and shape, delivered in `to`. Leaving out the dimensions
    /// of 1, the shape of `to` must be the spans' counts.
    pub fn new(class: Scalar, shape: &[usize], spans: &[Indices], to: &Layout) -> Self {
        let mut long = to.shape().iter().zip(to.strides()).filter(|&(&extent, _)| extent != 1);
        let mut stride = |span: &Indices| match span.count() {
            1 => 0,
            count => {
                *long.next().filter(|&(&extent, _)| extent == count).expect("the shapes agree").1
            }
        };
        let spans =
            spans.iter().map(|span| (span.clone(), stride(span))).take(shape.len()).collect();
        let shape =
            if to.is_empty() { smallvec::from_elem(0, shape.len()) } else { Dims::from(shape) };
        Self {
            shape,
            class,
            to: to.element().scalar,
            imaginary_offset: to.imaginary_offset(),
            spans,
        }
    }

    /// All of an array of this class, which has the shape of `to`.
    pub fn whole(class: Scalar, to: &Layout) -> Self {
        let mut view = Self::new(class, to.shape(), &[], to);
        for (&extent, &stride) in to.shape().iter().zip(to.strides()) {
            view.spans.push((Indices::Even(Span::all(extent)), stride));
        }
        view
    }

    /// Whether every element is wanted.
    pub fn is_whole(&self) -> bool {
        let count =
            |(span, _): &_| if let Indices::Even(span) = span { Some(span.count) } else { None };
        self.spans.iter().map(count).eq(self.shape.iter().copied().map(Some))
    }

    /// The lowest index on this axis of the array, at least `from`, that a wanted element may have.
    pub fn next_wanted(&self, axis: usize, from: usize) -> Option<usize> {
        let is_merged = axis + 1 >= self.spans.len() && self.spans.len() < self.shape.len();
        if is_merged { Some(from) } else { self.spans[axis].0.next_from(from) }
    }

    /// For each dimension of the array, a range that holds every wanted index.
    pub fn bounds(&self) -> Vec<Range<usize>> {
        let mut bounds: Vec<_> = self.spans.iter().map(|(span, _)| span.bounds()).collect();
        let mut merged = bounds.pop().expect("there is a span");
        for &extent in &self.shape[bounds.len()..] {
            if merged.is_empty() || extent == 0 {
                bounds.push(0..0);
                continue;
            }
            let (first, last) = (merged.start, merged.end - 1);
            merged = first / extent..last / extent + 1;
            bounds.push(if merged.len() == 1 {
                first % extent..last % extent + 1
            } else {
                0..extent
            });
        }
        bounds
    }

    /// Gives the copies that move the wanted elements of `stored` to their places.
    pub fn for_each_copy(&self, stored: StoredBox, take: &mut impl FnMut(StridedCopy)) {
        if self.shape.contains(&0) {
            return;
        }
        if self.spans.len() == self.shape.len() {
            return self.copy_box(0, stored.ranges_and_strides(), stored.encoding, take);
        }
        let last = self.spans.len() - 1;
        let present = |axis: usize| {
            stored.extent[axis].min(self.shape[axis].saturating_sub(stored.origin[axis]))
        };
        if (0..self.shape.len()).any(|axis| present(axis) == 0) {
            return;
        }
        let mut strides: Dims = smallvec::from_elem(stored.encoding.stride, self.shape.len());
        let mut weights: Dims = smallvec::from_elem(1, self.shape.len());
        for axis in 1..self.shape.len() {
            strides[axis] = strides[axis - 1] * stored.extent[axis - 1];
            weights[axis] = if axis > last { weights[axis - 1] * self.shape[axis - 1] } else { 1 };
        }

        // The box is contiguous in the last span's merged index for as long as it has whole dimensions.
        let is_whole =
            |axis: usize| stored.origin[axis] == 0 && stored.extent[axis] == self.shape[axis];
        let partial = (last..self.shape.len() - 1)
            .find(|&axis| !is_whole(axis))
            .unwrap_or(self.shape.len() - 1);
        let run = weights[partial] * present(partial);
        let outer = partial + 1..self.shape.len();
        for mut nth in 0..outer.clone().map(present).product::<usize>() {
            let (mut from, mut merged) = (0, weights[partial] * stored.origin[partial]);
            for axis in outer.clone() {
                let index = nth % present(axis);
                nth /= present(axis);
                from += index * strides[axis];
                merged += (stored.origin[axis] + index) * weights[axis];
            }
            let ranges =
                (0..last).map(|axis| stored.origin[axis]..stored.origin[axis] + present(axis));
            self.copy_box(
                from,
                ranges.chain(Some(merged..merged + run)).zip(strides.iter().copied()),
                stored.encoding,
                take,
            );
        }
    }

    fn copy_box(
        &self,
        from: usize,
        ranges: impl Iterator<Item = (Range<usize>, usize)>,
        encoding: Encoding,
        take: &mut impl FnMut(StridedCopy),
    ) {
        let ranges: SmallVec<_, 4> = ranges.collect();
        self.copy_axes((from, 0), &mut SmallVec::new(), &ranges, encoding, take);
    }

    /// Goes on from the `axes` that are settled, with each span of the next that lies in its range.
    fn copy_axes(
        &self,
        (from, to): (usize, usize),
        axes: &mut SmallVec<Axis, 5>,
        ranges: &[(Range<usize>, usize)],
        encoding: Encoding,
        take: &mut impl FnMut(StridedCopy),
    ) {
        // A file may give an array thousands of dimensions.
        const SHALLOW: usize = 16;
        let Some((indices, to_stride)) = self.spans.get(axes.len()) else {
            return self.copy_parts((from, to), axes, encoding, take);
        };
        let (range, from_stride) = &ranges[axes.len()];
        for (span, position) in indices.near(range.clone()) {
            let hits = span.within(range.clone());
            if !hits.is_empty() {
                let from = from + (span.start + hits.start * span.step - range.start) * from_stride;
                let to = to + (position + span.delivered(hits.start)) * to_stride;
                let to_stride =
                    if span.reversed { -(*to_stride as isize) } else { *to_stride as isize };
                axes.push(Axis {
                    count: hits.len(),
                    from_stride: from_stride * span.step,
                    to_stride,
                });
                let is_shallow = axes.len() < SHALLOW;
                let mut go_on = || self.copy_axes((from, to), axes, ranges, encoding, take);
                if is_shallow {
                    go_on()
                } else {
                    crate::recurse(go_on)
                }
                axes.pop();
            }
        }
    }

    fn copy_parts(
        &self,
        (from, to): (usize, usize),
        axes: &[Axis],
        encoding: Encoding,
        take: &mut impl FnMut(StridedCopy),
    ) {
        let conversion = Conversion::new(encoding.scalar, encoding.order, self.class, self.to);
        let mut emit = |offset: usize, to: usize, pair: Option<Axis>| {
            StridedCopy::new(from + offset, to, conversion, axes.iter().copied().chain(pair))
                .map(&mut *take);
        };
        match encoding.parts {
            [Some(real), Some(imaginary)] if imaginary > real => {
                let pair = Axis {
                    count: 2,
                    from_stride: imaginary - real,
                    to_stride: self.imaginary_offset as isize,
                };
                emit(real, to, Some(pair));
            }
            [real, imaginary] => {
                real.inspect(|&offset| emit(offset, to, None));
                imaginary.inspect(|&offset| emit(offset, to + self.imaginary_offset, None));
            }
        }
    }
}
