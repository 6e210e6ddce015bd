//! Walks a compressed v7 variable by its seek index, and leaves the spans that it needs as chunks.

use std::collections::BTreeMap;
use std::mem;

use matgpu_core::{Result, ZlibTrailer};
use matgpu_format::zlib::{HISTORY, IndexBuilder, IndexedInput, SeekIndex};
use matgpu_format::{ArrayId, CompressedVariable, Input, Landmarks, Navigation};

use crate::Inflate;
use crate::index::{Claim, LONG_STREAM, Slot};
use crate::read::context::{Load, Worker};
use crate::read::plan::{Chunk, PieceSink, Planner, Walked, Work};
use crate::read::request::Task;
use crate::transfer::{Copies, Stage};

/// The task's slot, if it has an index or this load is to wait for one or build it.
pub(super) fn slot_to_use<'a>(load: &Load, task: &Task<'a>) -> Option<&'a Slot> {
    let (slot, stream) = task.slot().zip(task.stream())?;
    let is_worth_building = || {
        (slot.is_repeated() || stream.inflated_len >= LONG_STREAM) && !load.options.skips_checksum
    };
    (slot.ready().is_some() || is_worth_building()).then_some(slot)
}

/// An index in the making.
pub(super) struct Survey<'a> {
    claim: Claim<'a>,
    pub builder: IndexBuilder,
    landmarks: Landmarks,
    /// The inflated bytes between checkpoints.
    pub spacing: usize,
    /// Whether those are close enough that their windows must be thinned.
    pub is_dense: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn new(
        load: &Load,
        task: &Task,
        stream: &CompressedVariable,
        claim: Claim<'a>,
    ) -> Result<Self> {
        /// It inflates in under a millisecond.
        const SHORTEST_SPAN: usize = 192 << 10;
        let (ratio, is_dense) = (claim.ratio(), task.takes_samples());
        load.budget.keep(2 * (stream.inflated_len / ratio) as usize)?;
        let spacing = if is_dense {
            SHORTEST_SPAN * (ratio / IndexBuilder::LEAST_RATIO) as usize
        } else {
            (HISTORY + 128) * ratio as usize
        };
        Ok(Self {
            claim,
            builder: IndexBuilder::new(stream.inflated_len, ratio),
            landmarks: Landmarks::default(),
            spacing,
            is_dense,
        })
    }

    /// What a walk tells of its headers, and what it does about landmarks.
    pub(super) fn roles<'s>(
        survey: &'s mut Option<Self>,
    ) -> (Option<&'s mut IndexBuilder>, Navigation<'s>) {
        match survey {
            Some(Self { builder, landmarks, .. }) => (Some(builder), Navigation::Record(landmarks)),
            None => (None, Navigation::Plain),
        }
    }

    /// Publishes the index of a stream that has been verified.
    pub(super) fn finish(mut self, stream: &CompressedVariable, trailer: ZlibTrailer) {
        self.builder.landmarks = self.landmarks;
        let blocks_end = stream.offset + stream.len - trailer.unused - size_of::<u32>() as u64;
        self.claim.publish(self.builder.finish(blocks_end));
    }

    pub(super) fn give_up(self) {
        self.claim.give_up();
    }
}

pub(super) fn walk<'a>(
    load: &'a Load,
    task: &'a Task,
    stream: &CompressedVariable,
    index: &'a SeekIndex,
    worker: &mut Worker<'a>,
) -> Result<Walked<'a>> {
    let catalog = task.file.catalog();
    // A few small samples are quickest from the spans that are kept. Threads share the spans of many.
    let copies_short_data = load.options.inflate != Inflate::Gpu && task.requests.len() == 1;
    let input = IndexedInput::new(index, task.source());
    let sink = SpanSink {
        index,
        input,
        short_copies_left: if copies_short_data { 64 } else { 0 },
        chunks: BTreeMap::new(),
    };
    let mut planner = Planner::new(load, task, worker, sink);
    let (node, _) = stream.walk(
        &mut planner,
        catalog.limits(),
        Navigation::Follow(index.landmarks(), catalog.lookups()),
    )?;
    let (mut walked, sink) = planner.finish(node)?;
    walked.work.chunks.extend(sink.chunks.into_values());
    Ok(walked)
}

struct SpanSink<'a> {
    index: &'a SeekIndex,
    input: IndexedInput<'a>,
    short_copies_left: usize,
    /// By the numbers of their spans.
    chunks: BTreeMap<usize, Chunk<'a>>,
}

impl Input for SpanSink<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.input.bytes(offset, len)
    }
}

impl<'a> PieceSink<'a> for SpanSink<'a> {
    fn take(
        &mut self,
        id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        _work: &mut Work<'a>,
    ) -> Result<()> {
        let is_few = copies.len() <= 2;
        for mut whole in copies {
            let (start, len) = (whole.copy.from, whole.copy.source_span());
            if len <= Work::SHORT_COPY && is_few && self.short_copies_left > 0 {
                self.short_copies_left -= 1;
                stage.copy_from_memory(
                    self.input.bytes(mem::take(&mut whole.copy.from) as u64, len)?,
                    whole,
                )?;
                continue;
            }
            for span in self.index.spans_of(start..start + len)? {
                whole.copy.for_each_ending_in(&span.range(), &mut |part| {
                    let new = || Chunk::Span { span, ids: vec![id], copies: Vec::new() };
                    if let Chunk::Span { ids, copies, .. } =
                        self.chunks.entry(span.number).or_insert_with(new)
                    {
                        ids.extend((ids.last() != Some(&id)).then_some(id));
                        copies.push(whole.with(part.clone().moved_to(span.offset_of(part.from))));
                    }
                });
            }
        }
        Ok(())
    }
}
