//! What the walk of a variable leaves: its arrays, and the reads and chunks that are yet to fill them.

use std::ops::Range;

use matgpu_core::recurse;
use matgpu_cuda::Inflater;
use matgpu_format::{ArrayId, Kind, Node, Piece};

use super::route::Route;
use super::{Chunk, Output};
use crate::budget::Reservation;
use crate::read::request::Task;
use crate::transfer::{CAPACITY, Copies, TargetedCopy, WIDEST_GAP};

/// The first array, if any, that each oddity was found in.
pub(crate) type Warnings = Vec<(Option<ArrayId>, &'static str)>;

/// A variable after its walk.
pub(crate) struct Walked<'a> {
    pub node: Node,
    pub outputs: Vec<Output>,
    pub work: Work<'a>,
    pub warnings: Warnings,
    pub has_objects: bool,
    /// Who inflated the bytes that the walk went through.
    pub inflater: Option<Inflater>,
    pub reservation: Reservation<'a>,
}

impl Walked<'_> {
    pub(crate) fn set_inflater(&mut self, id: ArrayId, inflater: Inflater) {
        let own = self.outputs[id..].iter_mut().take_while(|output| output.id == id);
        own.filter_map(|output| output.array.as_mut())
            .for_each(|array| array.inflater = Some(inflater));
    }

    pub(crate) fn take_warnings(&mut self, task: &Task) -> Vec<String> {
        let word = |(id, text): (Option<_>, _)| {
            task.file.warning(
                &(task.entry.name.clone() + &id.map_or_default(|id| self.path_to(id))),
                text,
            )
        };
        let worded = self.warnings.iter().copied().map(word).collect();
        self.warnings.clear();
        worded
    }

    /// The steps from the variable down to an array.
    pub(crate) fn path_to(&self, id: ArrayId) -> String {
        fn search(node: &Node, wanted: ArrayId) -> Option<String> {
            let is_here = match &node.kind {
                Kind::Dense { id, .. } | Kind::Text { id } => *id == Some(wanted),
                Kind::Sparse { parts: Some(parts), .. } => {
                    [parts.column_starts, parts.row_indices, parts.values].contains(&wanted)
                }
                Kind::Container { children, .. } => {
                    let below = |(index, child): &(_, _)| {
                        let steps = recurse(|| search(child, wanted))?;
                        Some(node.container()?.step(*index) + &steps)
                    };
                    return children.iter().find_map(below);
                }
                _ => false,
            };
            is_here.then(String::new)
        }
        search(&self.node, id).unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Work<'a> {
    pub reads: Vec<Read<'a>>,
    pub chunks: Vec<Chunk<'a>>,
}

impl<'a> Work<'a> {
    /// A copy of at most this many bytes shares a read with its neighbours.
    pub(crate) const SHORT_COPY: usize = 8 << 10;
    pub(crate) const LONGEST_SHARED_READ: usize = 256 << 10;

    /// Adds a copy whose source is an offset in the file.
    pub(crate) fn add_read(&mut self, id: ArrayId, mut part: TargetedCopy<'a>) {
        let (start, end) = (part.copy.from, part.copy.from + part.copy.source_span());
        // Most of a file's thousands of variables need only one.
        self.reads.reserve_exact(usize::from(self.reads.is_empty()));
        if end - start > Self::SHORT_COPY {
            return self.reads.push(Read { id, range: None, copies: [part].into() });
        }
        if let Some(Read { range: Some(range), copies, .. }) = self.reads.last_mut()
            && (range.start..=range.end + WIDEST_GAP).contains(&start)
            && end - range.start <= Self::LONGEST_SHARED_READ
            && copies[0].target.space() == part.target.space()
        {
            range.end = range.end.max(end);
            part.copy.from -= range.start;
            return copies.push(part);
        }
        part.copy.from = 0;
        self.reads.push(Read { id, range: Some(start..end), copies: [part].into() });
    }

    pub(super) fn add_chunk<'r>(
        &mut self,
        id: ArrayId,
        piece: Piece,
        routes: impl Iterator<Item = &'r Route<'a>>,
    ) where
        'a: 'r,
    {
        self.chunks.push(Chunk::of_piece(id, piece, routes, self.chunks.last()));
    }
}

/// Data that lies in the file as it is: as much as one thread reads at a time.
pub(crate) struct Read<'a> {
    /// The first array that it fills.
    pub id: ArrayId,
    /// A short range in which the sources of all copies are offsets. Without it there is one copy,
    /// whose source is an offset in the file.
    pub range: Option<Range<usize>>,
    pub copies: Copies<'a>,
}

impl Read<'_> {
    /// About how many bytes it reads.
    pub(crate) fn len(&self) -> usize {
        self.range
            .as_ref()
            .map_or_else(|| self.copies[0].copy.source_span().min(CAPACITY), Range::len)
    }
}
