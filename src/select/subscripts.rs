//! MATLAB's subscripts, such as `1:2:end,:,[5 9]`: 1-based and inclusive.

use std::str::FromStr;

use matgpu_core::{Dims, Error, Indices, Result, ShapeText, Span, element_count};
use matgpu_format::objects::ALIAS;
use matgpu_format::{Kind, Node};
use smallvec::SmallVec;

/// What stands between a pair of brackets, and in any pairs that then slice that slice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subscripts {
    first: Vec<Subscript>,
    later: Vec<Vec<Subscript>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Subscript {
    All,
    Ranges(SmallVec<Range, 1>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    first: Index,
    step: i128,
    last: Index,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Index {
    from_end: bool,
    number: i128,
}

impl FromStr for Subscripts {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut is_in_list = false;
        let is_separator = |c| {
            is_in_list = c == '[' || is_in_list && c != ']';
            c == ',' && !is_in_list
        };
        let first = text
            .split(is_separator)
            .map(|text| Subscript::parse(text.trim()))
            .collect::<Result<_>>()?;
        Ok(Self { first, later: Vec::new() })
    }
}

impl Subscript {
    fn parse(text: &str) -> Result<Self> {
        let ranges = match text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            Some(list) => list
                .split([' ', ',', ';'])
                .filter(|item| !item.is_empty())
                .map(Range::parse)
                .collect(),
            None if text == ":" => return Ok(Self::All),
            None => Range::parse(text).map(|range| [range].into()),
        };
        ranges.map(Self::Ranges).ok_or_else(|| {
            Error::invalid(format!(
                "\"{text}\" is not a subscript such as 5, 1:100, 1:2:end, [1 3 7] or :"
            ))
        })
    }

    /// The indices, or else one that is out of range.
    fn indices(&self, extent: usize) -> Result<Indices, i128> {
        match self {
            Self::All => Ok(Indices::Even(Span::all(extent))),
            Self::Ranges(ranges) if ranges.len() == 1 => ranges[0].span(extent).map(Indices::Even),
            Self::Ranges(ranges) => ranges.iter().map(|range| range.span(extent)).collect(),
        }
    }
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.replace(' ', "").parse::<i64>().ok().map(i128::from);
        let index = |text: &str| match text.trim().strip_prefix("end").map(str::trim) {
            None => Some(Index { from_end: false, number: number(text)? }),
            Some("") => Some(Index { from_end: true, number: 0 }),
            Some(rest) => Some(Index {
                from_end: true,
                number: number(rest).filter(|_| rest.starts_with(['+', '-']))?,
            }),
        };
        let range = |first, step, last| {
            Some(Self { first: index(first)?, step: number(step)?, last: index(last)? })
        };
        match text.split(':').collect::<Vec<_>>()[..] {
            [only] => range(only, "1", only),
            [first, last] => range(first, "1", last),
            [first, step, last] => range(first, step, last),
            _ => None,
        }
    }

    /// The span, or else the index that is out of range.
    fn span(self, extent: usize) -> Result<Span, i128> {
        let Self { first, step, last } = self;
        let [first, last] = [first, last]
            .map(|index| index.number + if index.from_end { extent as i128 } else { 0 });
        if step == 0 || (last - first).signum() == -step.signum() {
            return Ok(Span::all(0));
        }
        let count = (last - first) / step + 1;
        let last = first + (count - 1) * step;
        if let Some(outside) =
            [first, last].into_iter().find(|index| !(1..=extent as i128).contains(index))
        {
            return Err(outside);
        }
        let distance = if count == 1 { 1 } else { step.unsigned_abs() as usize };
        Ok(Span {
            start: first.min(last) as usize - 1,
            step: distance,
            count: count as usize,
            reversed: step < 0,
        })
    }
}

impl Subscripts {
    /// Goes on to take `next` of what it picks.
    pub(crate) fn push(&mut self, next: Self) {
        self.later.extend([next.first].into_iter().chain(next.later));
    }

    pub(crate) fn has_colon(&self) -> bool {
        self.first.contains(&Subscript::All)
    }

    pub(crate) fn resolve(&self, shape: &[usize]) -> Result<Subset> {
        self.later.iter().try_fold(Subset::new(&self.first, shape)?, |outer, subscripts| {
            let inner = Subset::new(subscripts, &outer.shape)?;
            outer.narrowed(inner)
        })
    }
}

/// The elements that subscripts pick from an array.
#[derive(Clone, Debug)]
pub(crate) struct Subset {
    pub spans: SmallVec<Indices, 4>,
    extents: Dims,
    /// The shape that MATLAB would give them.
    pub shape: Dims,
}

impl Subset {
    /// As in MATLAB, the last subscript runs through all the remaining dimensions.
    fn new(subscripts: &[Subscript], shape: &[usize]) -> Result<Self> {
        let last = subscripts.len() - 1;
        let extent = |axis: usize| match shape.get(axis..).unwrap_or_default() {
            rest if axis == last => element_count(rest).unwrap_or(usize::MAX),
            rest => rest.first().copied().unwrap_or(1),
        };
        let extents: Dims = (0..=last).map(extent).collect();
        let span = |(axis, subscript): (usize, &Subscript)| {
            subscript.indices(extents[axis]).map_err(|index| {
                let (position, extent, shape) = (axis + 1, extents[axis], ShapeText(shape));
                Error::invalid(format!("subscript {position} is {index}, but it runs from 1 to {extent} in a {shape} array"))
            })
        };
        let spans: SmallVec<Indices, 4> =
            subscripts.iter().enumerate().map(span).collect::<Result<_>>()?;

        let mut result: Dims = spans.iter().map(Indices::count).collect();
        if last == 0 {
            // `A(:)` is a column, a part of a vector keeps its direction, and any other is a row.
            let mut long = (0..shape.len()).filter(|&axis| shape[axis] != 1);
            let axis = match (&subscripts[0], long.next(), long.next()) {
                (Subscript::All, ..) => 0,
                (_, Some(only), None) => only,
                _ => 1,
            };
            result = smallvec::from_elem(1, axis.max(1) + 1);
            result[axis] = spans[0].count();
        }
        while result.len() > 2 && result.last() == Some(&1) {
            result.pop();
        }
        Ok(Self { spans, extents, shape: result })
    }

    /// These elements of a column vector of `len`.
    pub(crate) fn of_vector(indices: &Indices, len: usize) -> Result<Self> {
        (indices.bounds().end <= len)
            .ok_or_else(|| Error::corrupt("the sparse matrix's column starts pass its nonzeros"))?;
        let spans = [indices.clone(), Indices::Even(Span::all(1))].into();
        Ok(Self { spans, extents: [len, 1].into(), shape: [indices.count(), 1].into() })
    }

    /// The part that `inner`, a subset of an array of this one's shape, picks from it.
    fn narrowed(mut self, inner: Self) -> Result<Self> {
        if inner.shape.contains(&0) {
            return Ok(inner);
        }
        let mut parts = inner.spans.iter().zip(&inner.extents).filter(|&(_, &extent)| extent != 1);
        for span in self.spans.iter_mut().filter(|span| span.count() != 1) {
            let Some((part, _)) = parts.next().filter(|&(_, &extent)| extent == span.count())
            else {
                let shape = ShapeText(&self.shape);
                return Err(Error::invalid(format!(
                    "a slice of a {shape} slice needs a subscript for each dimension"
                )));
            };
            *span = span.narrowed(part);
        }
        Ok(Self { shape: inner.shape, ..self })
    }

    /// The 0-based linear index of its one element.
    pub(crate) fn only(&self) -> Result<usize> {
        if self.spans.iter().any(|span| span.count() != 1) {
            let shape = ShapeText(&self.shape);
            return Err(Error::invalid(format!(
                "one element must be named here, not {shape}; end the path with (...) to take several"
            )));
        }
        Ok(self.spans.iter().zip(&self.extents).rfold(0_usize, |index, (span, &extent)| {
            index.saturating_mul(extent).saturating_add(span.bounds().start)
        }))
    }

    /// The linear index of each of its elements, in the order of delivery.
    pub(crate) fn linear_indices(&self) -> Vec<usize> {
        if self.shape.contains(&0) {
            return Vec::new();
        }
        self.spans.iter().zip(&self.extents).rfold(vec![0], |outer, (span, &extent)| {
            let own = span.to_vec();
            outer.iter().flat_map(|base| own.iter().map(move |own| base * extent + own)).collect()
        })
    }

    /// Whether it names any element twice.
    pub(crate) fn has_repeats(&self) -> bool {
        self.spans.iter().filter(|indices| matches!(indices, Indices::Listed(_))).any(|list| {
            let mut indices = list.to_vec();
            indices.sort_unstable();
            indices.array_windows().any(|[one, next]| one == next)
        })
    }

    /// The lowest linear index of its elements that is `index` or higher.
    pub(crate) fn next_from(&self, mut index: usize) -> Option<usize> {
        let mut digits = Dims::new();
        for &extent in &self.extents {
            digits.push(index.checked_rem(extent)?);
            index /= extent;
        }
        (index == 0).then_some(())?;
        let axes = 0..digits.len();
        if let Some(wrong) = axes
            .clone()
            .rfind(|&axis| self.spans[axis].next_from(digits[axis]) != Some(digits[axis]))
        {
            let raise = |axis: usize| Some((axis, self.spans[axis].next_from(digits[axis] + 1)?));
            let (axis, digit) = (wrong..axes.end).find_map(raise)?;
            digits[axis] = digit;
            for lower in 0..axis {
                digits[lower] = self.spans[lower].next_from(0)?;
            }
        }
        Some(axes.rfold(0, |index, axis| index * self.extents[axis] + digits[axis]))
    }

    /// Where the element with this linear index comes in the subset, if it is in it.
    pub(crate) fn position(&self, mut index: usize) -> Option<usize> {
        let (mut position, mut weight) = (0, 1);
        for (span, &extent) in self.spans.iter().zip(&self.extents) {
            position += weight * span.position(index.checked_rem(extent)?)?;
            (index, weight) = (index / extent, weight * span.count());
        }
        Some(position)
    }
}

/// The described children of a container, or of a subset of it, in order and with their indices there.
pub(crate) fn children_within<'a>(
    node: &'a Node,
    subset: Option<&Subset>,
) -> Vec<(usize, &'a Node)> {
    let (Kind::Container { children, .. }, Some(container)) = (&node.kind, node.container()) else {
        return Vec::new();
    };
    let per_element = container.children_per_element();
    let renumber = |index: usize| {
        (index != ALIAS).then_some(())?;
        subset.map_or(Some(index), |subset| {
            Some(subset.position(index / per_element)? * per_element + index % per_element)
        })
    };
    let mut children: Vec<_> =
        children.iter().filter_map(|(index, child)| Some((renumber(*index)?, child))).collect();
    children.sort_by_key(|&(index, _)| index);
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str, shape: &[usize]) -> Result<Subset> {
        text.parse::<Subscripts>()?.resolve(shape)
    }

    #[test]
    fn slices_have_matlabs_shapes() {
        let cases: [(_, &[usize], &[usize]); 10] = [
            ("1:2:end, :, 5", &[7, 4, 6], &[4, 4]),
            ("2,:,:", &[7, 4, 6], &[1, 4, 6]),
            (":,end-1:end", &[7, 4, 6], &[7, 2]),
            (":", &[7, 4], &[28, 1]),
            ("3:9", &[7, 4], &[1, 7]),
            ("end:-2:1", &[7, 1], &[4, 1]),
            ("2:4", &[1, 1, 7], &[1, 1, 3]),
            ("5:4,:", &[7, 4], &[0, 4]),
            (":,:,1,1", &[7, 4], &[7, 4]),
            ("[7 1,1], [2:end]", &[7, 4], &[3, 3]),
        ];
        for (text, shape, expected) in cases {
            assert_eq!(&resolve(text, shape).unwrap().shape[..], expected, "{text}");
        }
    }

    #[test]
    fn the_next_element_is_the_first_that_has_a_position() {
        let subset = resolve("[6 2], 2:3, [1 4:5]", &[7, 4, 6]).unwrap();
        for index in 0..170 {
            assert_eq!(
                subset.next_from(index),
                (index..168).find(|&next| subset.position(next).is_some())
            );
        }
    }

    #[test]
    fn an_index_out_of_range_is_named_with_its_bounds() {
        let error = resolve("0:3,:", &[7, 4]).unwrap_err();
        assert_eq!(error.message(), "subscript 1 is 0, but it runs from 1 to 7 in a 7x4 array");
        assert!(
            resolve(":,:,2", &[7, 4]).is_err()
                && resolve("1:", &[7, 4]).is_err()
                && resolve("end5", &[7, 4]).is_err()
        );
    }
}
