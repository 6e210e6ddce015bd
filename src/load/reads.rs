//! Data that lies in the file as it is: what a walk notes of it, and reading it.

use std::sync::Mutex;
use std::{mem, ops::Range};

use matgpu_core::{Result, threads};
use matgpu_cuda::{Inflater, Space};
use matgpu_format::{ArrayId, Input, Source, SourceInput, Version};

use super::Load;
use super::plan::PieceSink;
use super::route::{Copies, Routed};
use super::stage::{CAPACITY, Stage, WIDEST_GAP};
use crate::MatFile;

/// Less is not worth a thread.
pub(super) const LEAST_SHARE: usize = 192 << 10;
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

/// A source whose long reads are cut among threads.
pub(super) struct ParallelSource<S> {
    pub source: S,
    pub threads: usize,
}

impl<S: Source> Source for ParallelSource<S> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let count = self.threads.min(buffer.len() / LEAST_SHARE);
        if count <= 1 {
            return self.source.read_at(offset, buffer);
        }
        let step = buffer.len().div_ceil(count);
        let parts: Vec<_> = buffer.chunks_mut(step).map(Mutex::new).collect();
        threads::for_each(count, parts.len(), |index| {
            let part = &mut parts[index].lock().expect("one thread takes each part");
            self.source.read_at(offset + (index * step) as u64, part)
        })
    }
}

/// Notes the reads of a walk, for threads to share afterwards.
pub(super) struct Reads<'a> {
    noted: Vec<Read>,
    input: SourceInput<'a>,
    /// In a Level 5 file, short data lies between the headers that the walk reads.
    has_short_data: bool,
    load: &'a Load<'a>,
    /// Bytes of short data that the progress does not yet show.
    unreported: usize,
}

impl<'a> Reads<'a> {
    pub(super) fn new(file: &'a MatFile, load: &'a Load<'a>) -> Self {
        let input = SourceInput::new(file.catalog().source());
        let has_short_data = file.version() == Version::V5;
        Self { noted: Vec::new(), input, has_short_data, load, unreported: 0 }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Read>> {
        self.report().map(|()| self.noted)
    }

    fn report(&mut self) -> Result<()> {
        let bytes = mem::take(&mut self.unreported);
        self.load.monitor.expect(bytes as u64);
        self.load.monitor.advance(bytes)
    }

    /// Small arrays that lie close together share one read.
    fn add(&mut self, id: ArrayId, mut routed: Routed) {
        let (start, end) = (routed.copy.from, routed.copy.from + routed.copy.source_span());
        if end - start > SHORT_COPY {
            return self.noted.push(Read { id, range: None, copies: [routed].into() });
        }
        if let Some(Read { range: Some(range), copies, .. }) = self.noted.last_mut()
            && (range.start..=range.end + WIDEST_GAP).contains(&start)
            && end - range.start <= LONGEST_RANGE
            && copies[0].space == routed.space
        {
            range.end = range.end.max(end);
            routed.copy.from -= range.start;
            return copies.push(routed);
        }
        routed.copy.from = 0;
        self.noted.push(Read { id, range: Some(start..end), copies: [routed].into() });
    }
}

impl Input for Reads<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.input.bytes(offset, len)
    }
}

impl PieceSink for Reads<'_> {
    const INFLATER: Option<Inflater> = None;

    fn take(
        &mut self,
        id: ArrayId,
        offset: usize,
        copies: Copies,
        stage: &mut Stage,
    ) -> Result<()> {
        for mut routed in copies {
            routed.copy.from += offset;
            let (from, len) = (routed.copy.from as u64, routed.copy.source_span());
            if self.has_short_data && len <= SHORT_COPY {
                let bytes = self.input.bytes(from, len)?;
                // SAFETY: the planner's targets outlive the stage's work, and only this thread fills them.
                unsafe { stage.copy_part(routed, |buffer| bytes.read_at(0, buffer)) }?;
                self.unreported += len;
                continue;
            }
            // Most of a file's thousands of variables need only one.
            self.noted.reserve_exact(usize::from(self.noted.is_empty()));
            let Routed { copy, target, space } = routed;
            let share = match space {
                Space::Device(_) => CAPACITY,
                _ => (len / self.load.threads).clamp(LEAST_SHARE, CAPACITY),
            };
            copy.for_each_share(share, &mut |copy| self.add(id, Routed { copy, target, space }));
        }
        if self.unreported > LONGEST_RANGE { self.report() } else { Ok(()) }
    }
}
