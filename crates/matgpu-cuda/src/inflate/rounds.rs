//! Decodes the input in rounds: cuts what has arrived into segments, runs a warp on each, and
//! keeps the chain of segments whose ends meet.

use std::ops::Range;

use matgpu_core::Result;

use super::feeder::Feeder;
use super::mailbox::{Mailbox, copy_by_kernel};
use super::records::{
    BLOCK_CODE_SIZE, Counters, DECODE_WARPS, FIND_WARPS, NOWHERE, Outcome, Placement, Round,
    SEGMENT_BYTES, Segment, Slice, phase, stop,
};
use super::scratch::Scratch;
use crate::{Event, Stream};

/// How far one stream has been decoded.
#[derive(Clone, Debug, Default)]
pub(super) struct Decoded {
    /// Its bytes so far, within the output of all streams end to end.
    pub output: Range<u64>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    NotBegun,
    Unfinished,
    Finished {
        trailer: Option<u32>,
    },
    Invalid,
    Serial,
}

/// Where the next round starts.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    stream: usize,
    bit: u64,
    phase: u32,
}

pub(super) struct Rounds<'a> {
    feeder: &'a Feeder<'a>,
    scratch: &'a Scratch,
    stream: Stream,
    mailbox: Mailbox,
    /// The stream that expands the rounds, beside the decoding of the next.
    expander: &'a Stream,
    /// When the latest even and the latest odd round are expanded.
    expanded: [Event; 2],
    count: usize,
    /// Where in the input the latest round began.
    latest_begin: usize,
    leaves_serial_streams: bool,
    cursor: Cursor,
    /// The compressed bytes for which the tokens and tiles are expected to have room.
    span: usize,
    /// Even the shortest span had no room, so one warp gets it all.
    is_crowded: bool,
    pub streams: Vec<Decoded>,
    /// The end of the latest round's output.
    pub output_end: u64,
    /// Its tokens and tiles.
    pub latest: Slice,
}

impl<'a> Rounds<'a> {
    /// It holds the longest stored block.
    const SHORTEST_SPAN: usize = 128 << 10;
    /// A round takes about as long however little it decodes, so it waits for this much.
    const WORTHWHILE_SPAN: usize = 16 << 20;

    pub(super) fn new(
        feeder: &'a Feeder<'a>,
        scratch: &'a Scratch,
        expander: &'a Stream,
        leaves_serial_streams: bool,
    ) -> Result<Self> {
        let gpu = expander.gpu();
        let tables = (1 + scratch.sizes.segments)
            * (size_of::<Placement>() + size_of::<Segment>() + size_of::<Outcome>());
        Ok(Self {
            feeder,
            scratch,
            stream: Stream::new(gpu)?,
            mailbox: Mailbox::new(gpu, tables)?,
            expander,
            expanded: [Event::new(gpu)?, Event::new(gpu)?],
            count: 0,
            latest_begin: 0,
            leaves_serial_streams,
            cursor: Cursor { stream: 0, bit: 0, phase: phase::ZLIB_HEADER },
            span: scratch.sizes.span,
            is_crowded: false,
            streams: vec![Decoded::default(); feeder.starts.len() - 1],
            output_end: 0,
            latest: Slice::default(),
        })
    }

    /// Gives up on whatever is left of the streams before `index`.
    pub(super) fn skip_to(&mut self, index: usize) {
        if self.cursor.stream < index {
            self.cursor = Cursor {
                stream: index,
                bit: self.feeder.starts[index] as u64 * 8,
                phase: phase::ZLIB_HEADER,
            };
        }
    }

    /// Runs a round. All that will be expanded of the one before must be queued by now.
    pub(super) fn decode_more(&mut self) -> Result<()> {
        self.expander.record(&self.expanded[self.count % 2])?;
        self.count += 1;
        self.stream.wait(&self.expanded[self.count % 2])?;
        let (round, slice) = self.scratch.arguments[self.count % 2];

        let begin = (self.cursor.bit / 8) as usize;
        let end = self.wait_for_input(begin)?;
        let segments = self.cut(end);
        let (used, outcomes) = self.run_kernels(round, &segments, end - begin)?;
        // Stored blocks are expanded from the input, so the round before may still need its own.
        self.feeder.release(std::mem::replace(&mut self.latest_begin, begin));
        let capacity = round.capacity;
        self.latest = Slice { tile_count: used.tiles.min(capacity.tiles), ..slice };
        let placements = self.chain(&segments, &outcomes)?;
        // SAFETY: there is room for a placement for every segment.
        unsafe { self.mailbox.send(&self.stream, slice.placements, &placements) }?;
        self.expander.wait(&self.stream.mark()?)?;

        let fullness = (f64::from(used.tokens) / f64::from(capacity.tokens))
            .max(f64::from(used.tiles) / f64::from(capacity.tiles));
        self.is_crowded = fullness > 1.0 && self.span == Self::SHORTEST_SPAN;
        let share = if fullness > 1.0 { 0.25 } else { 0.9 / fullness };
        self.span = (((end - begin) as f64 * share) as usize)
            .clamp(Self::SHORTEST_SPAN, self.scratch.sizes.span);
        Ok(())
    }

    /// Gives the end of the input for a round that starts at `begin`.
    fn wait_for_input(&self, begin: usize) -> Result<usize> {
        let longest = self.feeder.input_len().min(begin + self.span);
        let wanted = if longest - begin <= 2 * Self::WORTHWHILE_SPAN {
            longest
        } else {
            begin + Self::WORTHWHILE_SPAN
        };
        if !self.feeder.has_room_for(wanted) {
            self.expander.synchronize()?;
            self.feeder.release(begin);
        }
        Ok(self.feeder.wait_for(wanted, &self.stream)?.min(longest))
    }

    /// The segments of every stream that has bytes between the cursor and `end`.
    fn cut(&self, end: usize) -> Vec<Segment> {
        let starts = self.feeder.starts;
        let mut segments = Vec::new();
        for stream in self.cursor.stream..self.streams.len() {
            let is_first = stream == self.cursor.stream;
            let (start, phase) = if is_first {
                (self.cursor.bit, self.cursor.phase)
            } else {
                (starts[stream] as u64 * 8, phase::ZLIB_HEADER)
            };
            let limit = starts[stream + 1].min(end) as u64 * 8;
            let first = Segment {
                base: start / 32 * 32,
                start,
                limit,
                phase,
                limit_ends_stream: (starts[stream + 1] <= end).into(),
            };
            let bases = (first.base..limit).step_by(SEGMENT_BYTES * 8).skip(1);
            if !is_first
                && (self.is_crowded
                    || starts[stream] >= end
                    || segments.len() + 1 + bases.clone().count() > self.scratch.sizes.segments)
            {
                break;
            }
            segments.push(first);
            segments.extend(bases.map(|base| Segment {
                base,
                start: NOWHERE,
                phase: phase::BLOCK_HEADER,
                ..first
            }));
        }
        segments
    }

    fn run_kernels(
        &mut self,
        round: Round,
        segments: &[Segment],
        span: usize,
    ) -> Result<(Counters, Vec<Outcome>)> {
        let [find, decode, ..] = self.stream.gpu().inflate_kernels()?;
        let count = segments.len();
        assert!(count <= self.scratch.sizes.segments);
        // One warp is some eight times slower than a core. It may take an eighth of the round alone.
        let reach = if self.leaves_serial_streams && !self.is_crowded {
            (span / 8 / SEGMENT_BYTES).max(4)
        } else {
            0
        };
        let patience_bits = (span / 256).max(SEGMENT_BYTES) as u32 * 8;
        let round =
            Round { segment_count: count as u32, reach: reach as u32, patience_bits, ..round };
        // SAFETY: the scratch has room for this many segments, and the kernels keep within the
        // capacities in `round` whatever the input is.
        let mut outcomes: Vec<Outcome> = unsafe {
            self.mailbox.send(&self.stream, round.segments, segments)?;
            self.mailbox.send(&self.stream, round.used, &[Counters::default()])?;
            if !self.is_crowded && segments.iter().any(|segment| segment.start == NOWHERE) {
                find.launch(
                    &self.stream,
                    count.div_ceil(FIND_WARPS),
                    FIND_WARPS as u32 * 32,
                    &round,
                )?;
            }
            decode.launch(
                &self.stream,
                count.div_ceil(DECODE_WARPS),
                DECODE_WARPS as u32 * 32,
                &round,
            )?;
            self.mailbox.fetch(&self.stream, round.used, 1 + count)?
        };
        Ok((bytemuck::cast(outcomes.remove(0).end), outcomes))
    }

    /// Follows each stream from its known start, giving its true segments their places in the output.
    fn chain(&mut self, segments: &[Segment], outcomes: &[Outcome]) -> Result<Vec<Placement>> {
        let mut placements =
            vec![Placement { position: NOWHERE, ..Placement::default() }; segments.len()];
        for first in (0..segments.len()).filter(|&index| segments[index].start != NOWHERE) {
            let stream = self.cursor.stream;
            let decoded = &mut self.streams[stream];
            if decoded.state == State::NotBegun {
                decoded.output.start = self.output_end;
            }
            let mut index = first;
            let last = loop {
                placements[index] = Placement {
                    position: self.output_end,
                    stream_position: decoded.output.start,
                    stream: stream as u64,
                };
                self.output_end += u64::from(outcomes[index].bytes);
                match outcomes[index] {
                    Outcome { stop: stop::JOINED, next, .. } => index = next as usize,
                    last => break last,
                }
            };
            decoded.output.end = self.output_end;
            let is_cut_off = last.stop == stop::STARVED && segments[first].limit_ends_stream != 0;
            decoded.state = match last.stop {
                stop::FINISHED => State::Finished { trailer: Some(last.trailer) },
                _ if is_cut_off && last.phase == phase::TRAILER => {
                    State::Finished { trailer: None }
                }
                stop::STARVED | stop::CROWDED if !is_cut_off => State::Unfinished,
                stop::SERIAL => State::Serial,
                _ => State::Invalid,
            };
            if decoded.state == State::Unfinished {
                self.pause(index, last)?;
                break;
            }
            self.skip_to(stream + 1);
        }
        Ok(placements)
    }

    fn pause(&mut self, segment: usize, outcome: Outcome) -> Result<()> {
        self.cursor = Cursor { bit: outcome.end, phase: outcome.phase, ..self.cursor };
        let Round { resumed_code, paused_codes, .. } = self.scratch.arguments[0].0;
        let len = if outcome.phase == phase::SYMBOLS { BLOCK_CODE_SIZE } else { 0 };
        // SAFETY: the scratch has a code for each segment, and one to resume from.
        unsafe {
            copy_by_kernel(
                &self.stream,
                resumed_code,
                paused_codes + segment * BLOCK_CODE_SIZE,
                len,
            )
        }
    }
}
