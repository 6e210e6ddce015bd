//! Tracks, during a walk through one variable, which of several paths want the value at hand.

use std::mem;

use matgpu_format::Container;
use smallvec::SmallVec;

use crate::select::column::Column;
use crate::select::path::{self, Choice, Step};
use crate::select::subscripts::{Subscripts, Subset};

/// Paths are known by their position in the list that it was made with.
///
/// A step that leads nowhere enters nothing. [`path::follow`] reports it after the walk.
pub(crate) struct Selector<'a> {
    /// One for the variable, and one for each child that is entered.
    frames: Vec<Frame<'a>>,
    is_done: SmallVec<bool, 8>,
    unfinished: usize,
    /// The levels that are entered below the last frame. The same paths want all of those.
    levels_within: usize,
    /// The paths that take a column, each with the number of frames down to its struct array.
    column_depths: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Frame<'a> {
    /// The paths that lead to this value, with their remaining steps.
    arriving: Vec<(usize, &'a [Step])>,
    /// Those of them that end at it, each with its slice if it has one.
    takers: Vec<(usize, Option<&'a Subscripts>)>,
    /// What those take from it, if it is a container. It is found on the first child.
    choices: Option<Box<Choices<'a>>>,
    /// The paths that ended above it, each with the number of levels since.
    covering: SmallVec<(usize, usize), 1>,
}

#[derive(Default)]
struct Choices<'a> {
    /// The paths that go on into one child, in order of its index. There may be thousands.
    onward: Vec<(usize, (usize, &'a [Step]))>,
    /// The paths that end here and want one element, in order of that. There may be as many.
    single: Vec<(usize, usize)>,
    /// The other paths that end here, each with its elements if it does not want all.
    ending: Vec<(usize, Option<Subset>)>,
    /// The paths that go on into a field of several elements.
    columns: Vec<(usize, Column<'a>)>,
}

impl<'a> Choices<'a> {
    fn new(container: Container, arriving: &[(usize, &'a [Step])]) -> Self {
        let mut choices = Self::default();
        for &(path, steps) in arriving {
            match steps.first().map(|_| path::choose(container, steps)) {
                None => choices.ending.push((path, None)),
                Some(Ok(Choice::Elements(subset))) => {
                    match subset.next_from(0).filter(|first| subset.next_from(first + 1).is_none())
                    {
                        Some(element) => choices.single.push((element, path)),
                        None => choices.ending.push((path, Some(subset))),
                    }
                }
                Some(Ok(Choice::Child { index, rest })) => {
                    choices.onward.push((index, (path, rest)));
                }
                Some(Ok(Choice::Column(column))) => choices.columns.push((path, column)),
                Some(Err(_)) => {}
            }
        }
        choices.onward.sort_by_key(|&(index, _)| index);
        choices.single.sort_unstable();
        choices
    }
}

impl<'a> Frame<'a> {
    fn reached_by(arriving: Vec<(usize, &'a [Step])>) -> Self {
        let takers = arriving.iter().filter_map(|&(path, steps)| match steps {
            [] => Some((path, None)),
            [Step::Parentheses(subscripts)] => Some((path, Some(subscripts))),
            _ => None,
        });
        Self { takers: takers.collect(), arriving, ..Self::default() }
    }
}

/// Those of a sorted list whose keys are `key` or higher.
fn from_key<T>(list: &[(usize, T)], key: usize) -> &[(usize, T)] {
    &list[list.partition_point(|&(own, _)| own < key)..]
}

fn with_key<T: Copy>(list: &[(usize, T)], key: usize) -> impl Iterator<Item = T> {
    from_key(list, key).iter().map_while(move |&(own, item)| (own == key).then_some(item))
}

impl<'a> Selector<'a> {
    pub(crate) fn new(paths: impl Iterator<Item = &'a [Step]>) -> Self {
        let arriving: Vec<_> = paths.enumerate().collect();
        Self {
            is_done: smallvec::from_elem(false, arriving.len()),
            unfinished: arriving.len(),
            levels_within: 0,
            column_depths: Vec::new(),
            frames: vec![Frame::reached_by(arriving)],
        }
    }

    /// Enters a child if a path leads through it, or ended at most `depth` levels above it.
    pub(crate) fn enter(&mut self, parent: Container, index: usize, depth: usize) -> bool {
        let frame_count = self.frames.len();
        let Frame { arriving, choices, covering, .. } =
            self.frames.last_mut().expect("the variable's frame stays");
        let has_paths = !(arriving.is_empty() && covering.is_empty());
        if depth == usize::MAX && has_paths && arriving.iter().all(|(_, steps)| steps.is_empty()) {
            self.levels_within += 1;
            return true;
        }
        let mut child = Frame::default();
        if !arriving.is_empty() {
            let Choices { onward, single, ending, columns } =
                &**choices.get_or_insert_with(|| Box::new(Choices::new(parent, arriving)));
            let mut paths: Vec<_> = with_key(onward, index).collect();
            for &(path, ref column) in columns {
                if column.next_child(index) == Some(index) {
                    paths.push((path, column.rest));
                    if self.column_depths.iter().all(|&(own, _)| own != path) {
                        self.column_depths.push((path, frame_count));
                    }
                }
            }
            child = Frame::reached_by(paths);
            let element = index / parent.children_per_element().max(1);
            let has_child = |subset: &Subset| subset.position(element).is_some();
            let ending = ending.iter().filter(|(_, subset)| subset.as_ref().is_none_or(has_child));
            let ending = ending.map(|&(path, _)| path).chain(with_key(single, element));
            child.covering.extend(ending.map(|path| (path, 1)));
        }
        child.covering.extend(covering.iter().map(|&(path, levels)| (path, levels + 1)));
        child.covering.retain(|&(_, levels)| levels <= depth);
        let is_wanted = !child.arriving.is_empty() || !child.covering.is_empty();
        if is_wanted {
            self.frames.push(child);
        }
        is_wanted
    }

    /// The first child from `index` on that [`enter`](Self::enter) may enter.
    pub(crate) fn next_child(&mut self, parent: Container, index: usize, depth: usize) -> usize {
        let Frame { arriving, choices, covering, .. } =
            self.frames.last_mut().expect("the variable's frame stays");
        if covering.iter().any(|&(_, levels)| levels < depth) {
            return index;
        }
        let Choices { onward, single, ending, columns } =
            &**choices.get_or_insert_with(|| Box::new(Choices::new(parent, arriving)));
        let per_element = parent.children_per_element().max(1);
        let of_ending =
            ending.iter().filter(|_| depth > 0).filter_map(|(_, subset)| match subset {
                Some(subset) => {
                    Some((subset.next_from(index / per_element)? * per_element).max(index))
                }
                None => Some(index),
            });
        let of_single = from_key(single, index / per_element).first().filter(|_| depth > 0);
        let of_single = of_single.map(|&(element, _)| (element * per_element).max(index));
        let of_onward = from_key(onward, index).first().map(|&(own, _)| own);
        let of_columns = columns.iter().filter_map(|(_, column)| column.next_child(index));
        of_ending.chain(of_single).chain(of_onward).chain(of_columns).min().unwrap_or(usize::MAX)
    }

    /// Whether no path wants all of the variable.
    pub(crate) fn is_selective(&self) -> bool {
        self.frames[0].arriving.iter().all(|(_, steps)| !steps.is_empty())
    }

    pub(crate) fn leave(&mut self) {
        if let Some(outer) = self.levels_within.checked_sub(1) {
            self.levels_within = outer;
            return;
        }
        for (path, _) in self.frames.pop().expect("a child was entered").arriving {
            let is_in_column = |&(own, depth): &_| own == path && depth <= self.frames.len();
            if self.column_depths.iter().any(is_in_column) {
                continue;
            }
            self.unfinished -= usize::from(!mem::replace(&mut self.is_done[path], true));
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    /// The path that wants all of the array at hand, if no other wants any of it.
    pub(crate) fn only_taker(&self) -> Option<usize> {
        let mut takers = self.takers();
        takers
            .next()
            .filter(|(_, slice)| slice.is_none() && takers.next().is_none())
            .map(|only| only.0)
    }

    /// The paths that want the array at hand, each with its slice if it has one.
    pub(crate) fn takers(&self) -> impl Iterator<Item = (usize, Option<&'a Subscripts>)> {
        let frame = self.frames.last().expect("the variable's frame stays");
        frame.takers.iter().copied().chain(frame.covering.iter().map(|&(path, _)| (path, None)))
    }
}
