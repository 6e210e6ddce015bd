//! Data that lies in the file as it is: what a walk notes of it, and reading it.

use std::ops::Range;

use matgpu_core::Result;
use matgpu_cuda::Inflater;
use matgpu_format::{ArrayId, Source};

use super::plan::Mover;
use super::route::{Copies, Routed};
use super::stage::{CAPACITY, Stage, WIDEST_GAP};

const SHORT_COPY: usize = 8 << 10;
const LONGEST_RANGE: usize = 256 << 10;

/// One thread's share of the reading at a time.
pub(super) struct Read {
    /// The first array that it fills.
    pub id: ArrayId,
    /// A short range in which the sources of all copies are offsets. Without it there is one copy,
    /// whose source is an offset in the file.
    range: Option<Range<usize>>,
    copies: Copies,
}

impl Read {
    /// About how many bytes it reads.
    pub(super) fn len(&self) -> usize {
        self.range
            .as_ref()
            .map_or_else(|| self.copies[0].copy.source_span().min(CAPACITY), Range::len)
    }

    /// # Safety
    ///
    /// As for the stage's methods.
    pub(super) unsafe fn run(&self, source: &dyn Source, stage: &mut Stage) -> Result<()> {
        // SAFETY: the caller vouches for the targets.
        unsafe {
            match &self.range {
                Some(range) => stage.copy_all(range.len(), &self.copies, |buffer| {
                    source.read_at(range.start as u64, buffer)
                }),
                None => stage.copy_from(source, self.copies[0].clone()),
            }
        }
    }
}

/// Notes the reads of a walk, for threads to share afterwards.
#[derive(Default)]
pub(super) struct Reads(pub Vec<Read>);

impl Reads {
    /// Small arrays that lie close together share one read.
    fn add(&mut self, id: ArrayId, mut routed: Routed) {
        let (start, end) = (routed.copy.from, routed.copy.from + routed.copy.source_span());
        if end - start > SHORT_COPY {
            return self.0.push(Read { id, range: None, copies: [routed].into() });
        }
        if let Some(Read { range: Some(range), copies, .. }) = self.0.last_mut()
            && (range.start..=range.end + WIDEST_GAP).contains(&start)
            && end - range.start <= LONGEST_RANGE
            && copies[0].space == routed.space
        {
            range.end = range.end.max(end);
            routed.copy.from -= range.start;
            return copies.push(routed);
        }
        routed.copy.from = 0;
        self.0.push(Read { id, range: Some(start..end), copies: [routed].into() });
    }
}

impl Mover for Reads {
    const INFLATER: Option<Inflater> = None;

    fn take(
        &mut self,
        id: ArrayId,
        offset: usize,
        copies: Copies,
        _stage: &mut Stage,
    ) -> Result<()> {
        // Most of a file's thousands of variables need only one.
        self.0.reserve_exact(usize::from(self.0.is_empty()));
        for Routed { copy, target, space } in copies {
            copy.shifted(offset)
                .for_each_share(CAPACITY, &mut |copy| self.add(id, Routed { copy, target, space }));
        }
        Ok(())
    }
}
