//! Tracks, during a walk through one variable, which of several paths want the value at hand.

use matgpu_format::Container;
use smallvec::SmallVec;

use crate::path::{self, Choice, Step};
use crate::subscripts::Subscripts;

/// Paths are known by their position in the list that it was made with.
///
/// A step that leads nowhere enters nothing. [`path::follow`] reports it after the walk.
pub(crate) struct Selector<'a> {
    /// One for the variable, and one for each child that is entered.
    frames: Vec<Frame<'a>>,
    is_done: SmallVec<[bool; 8]>,
}

#[derive(Default)]
struct Frame<'a> {
    /// The paths that lead to this value, with their remaining steps.
    arriving: Vec<(usize, &'a [Step])>,
    /// What those take from it, if it is a container. It is found on the first child.
    choices: Option<Vec<Option<Choice>>>,
    /// The paths that ended above it, each with the number of levels since.
    covering: SmallVec<[(usize, usize); 1]>,
}

impl<'a> Selector<'a> {
    pub(crate) fn new(paths: impl Iterator<Item = &'a [Step]>) -> Self {
        let arriving: Vec<_> = paths.enumerate().collect();
        Self {
            is_done: SmallVec::from_elem(false, arriving.len()),
            frames: vec![Frame { arriving, ..Frame::default() }],
        }
    }

    /// Enters a child if a path leads through it, or ended at most `depth` levels above it.
    pub(crate) fn enter(&mut self, parent: Container, index: usize, depth: usize) -> bool {
        let Frame { arriving, choices, covering } =
            self.frames.last_mut().expect("the variable's frame stays");
        let mut child = Frame {
            covering: covering.iter().map(|&(path, levels)| (path, levels + 1)).collect(),
            ..Frame::default()
        };
        if !arriving.is_empty() {
            let choose = |(_, steps): &(_, &[Step])| {
                steps.first().and_then(|_| path::choose(parent, steps).ok())
            };
            let choices = choices.get_or_insert_with(|| arriving.iter().map(choose).collect());
            for (&(path, steps), choice) in arriving.iter().zip(choices) {
                match choice {
                    None if steps.is_empty() => child.covering.push((path, 1)),
                    Some(Choice::Child { index: wanted, steps: used }) if *wanted == index => {
                        child.arriving.push((path, &steps[*used..]))
                    }
                    Some(Choice::Elements(subset))
                        if subset.position(index / parent.children_per_element()).is_some() =>
                    {
                        child.covering.push((path, 1));
                    }
                    _ => {}
                }
            }
        }
        child.covering.retain(|&mut (_, levels)| levels <= depth);
        let is_wanted = !child.arriving.is_empty() || !child.covering.is_empty();
        if is_wanted {
            self.frames.push(child);
        }
        is_wanted
    }

    pub(crate) fn leave(&mut self) {
        for (path, _) in self.frames.pop().expect("a child was entered").arriving {
            self.is_done[path] = true;
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.is_done.iter().all(|&is_done| is_done)
    }

    /// The paths that want the array at hand, each with its slice if it has one.
    pub(crate) fn takers(&self) -> impl Iterator<Item = (usize, Option<&'a Subscripts>)> {
        let frame = self.frames.last().expect("the variable's frame stays");
        let ending = frame.arriving.iter().filter_map(|&(path, steps)| match steps {
            [] => Some((path, None)),
            [Step::Parentheses(subscripts)] => Some((path, Some(subscripts))),
            _ => None,
        });
        ending.chain(frame.covering.iter().map(|&(path, _)| (path, None)))
    }
}
