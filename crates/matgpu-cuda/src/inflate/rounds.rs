//! Decodes the input in rounds, each on whatever has arrived. A round runs on a stream of its own
//! while the caller and the other kernels are busy with the one before.

use matgpu_core::Result;

use super::chain::{Chain, Cursor};
use super::feeder::Feeder;
use super::mailbox::{Mailbox, copy_by_kernel};
use super::records::{
    BLOCK_CODE_SIZE, Counters, DECODE_WARPS, FIND_WARPS, NO_START, Outcome, Placement, Ring, Round,
    SEGMENT_BYTES, Segment, Slice,
};
use super::scratch::Scratch;
use super::spans::Checkpoints;
use crate::{Event, Stream};

pub(super) struct Rounds<'a> {
    feeder: &'a Feeder<'a>,
    scratch: &'a Scratch,
    stream: Stream,
    mailbox: Mailbox,
    /// The stream that expands the rounds.
    expander: &'a Stream,
    decoded: Event,
    /// When the round before the latest is expanded, so that its buffers and its input are free.
    expanded: Event,
    leaves_serial_streams: bool,
    /// The compressed bytes for which the tokens and tiles are expected to have room.
    span: usize,
    /// Even the shortest span had no room, so one warp gets it all.
    is_crowded: bool,
    running: Option<Running>,
    /// The number of rounds that have ended.
    count: usize,
    /// Where in the input the latest of them began.
    latest_begin: usize,
    /// Its tokens and tiles.
    pub latest: Slice,
    pub chain: Chain<'a>,
}

struct Running {
    from: Cursor,
    len: usize,
    segments: Vec<Segment>,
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
        checkpoints: Checkpoints,
    ) -> Result<Self> {
        let gpu = expander.gpu();
        // A round that is abandoned sends its segments too.
        let per_segment = size_of::<Placement>() + 2 * size_of::<Segment>() + size_of::<Outcome>();
        Ok(Self {
            feeder,
            scratch,
            stream: Stream::new(gpu)?,
            mailbox: Mailbox::new(gpu, (2 + scratch.sizes.segments) * per_segment)?,
            expander,
            decoded: Event::new(gpu)?,
            expanded: Event::new(gpu)?,
            leaves_serial_streams,
            span: scratch.sizes.span,
            is_crowded: false,
            running: None,
            count: 0,
            latest_begin: 0,
            latest: Slice::default(),
            chain: Chain::new(feeder.starts, checkpoints),
        })
    }

    /// Makes the next round the latest. All that will be expanded of the one before must be queued by now.
    pub(super) fn decode_more(&mut self) -> Result<()> {
        let running = match self.running.take() {
            Some(running) if running.from == self.chain.cursor => running,
            _ => self.start()?,
        };
        // Stored blocks are expanded from the input, so the latest round still needs its own.
        self.expanded.synchronize()?;
        self.feeder.release(self.latest_begin);
        self.expander.record(&self.expanded)?;
        self.end(running)?;
        if !self.chain.is_at_end() && self.feeder.has_sent(self.next_input().0) {
            self.running = Some(self.start()?);
        }
        Ok(())
    }

    /// The least and the most that the input of the next round should reach.
    fn next_input(&self) -> (usize, usize) {
        let begin = self.chain.cursor.bit / 8;
        let most = self.feeder.input_len().min(begin + self.span);
        (
            if most - begin <= 2 * Self::WORTHWHILE_SPAN {
                most
            } else {
                begin + Self::WORTHWHILE_SPAN
            },
            most,
        )
    }

    fn start(&mut self) -> Result<Running> {
        let (from, (least, most)) = (self.chain.cursor, self.next_input());
        if !self.feeder.has_room_for(least) {
            self.expander.synchronize().and_then(|()| self.stream.synchronize())?;
            self.feeder.release(from.bit / 8);
        }
        let end = self.feeder.wait_for(least, &self.stream)?.min(most);
        let segments =
            self.chain.cut(end, if self.is_crowded { 0 } else { self.scratch.sizes.segments });
        let (len, count) = (end - from.bit / 8, segments.len());
        assert!(count <= self.scratch.sizes.segments);

        let round = self.scratch.arguments[self.count % 2].0;
        // One warp is some eight times slower than a core. It may take an eighth of the round alone.
        let reach = if self.leaves_serial_streams && !self.is_crowded {
            (len / 8 / SEGMENT_BYTES).max(6)
        } else {
            0
        };
        let round = Round {
            ring: Ring {
                first_word: from.first_word() as u32 & round.ring.word_mask,
                ..round.ring
            },
            segment_count: count as u32,
            reach: reach as u32,
            patience_bits: (len / 256).max(SEGMENT_BYTES) as u32 * 8,
            ..round
        };
        let [find, decode, ..] = self.stream.gpu().inflate_kernels()?;
        // SAFETY: the scratch has room for this many segments, the round that last used these tokens
        // has been expanded, and the kernels keep within `round.capacity` whatever the input is.
        unsafe {
            self.mailbox.send(&self.stream, round.segments, &segments)?;
            self.mailbox.send(&self.stream, round.used, &[Counters::default()])?;
            if !self.is_crowded && segments.iter().any(|segment| segment.start == NO_START) {
                find.launch(
                    &self.stream,
                    count.div_ceil(FIND_WARPS),
                    FIND_WARPS as u32 * 32,
                    &round,
                )?;
            }
            self.stream.wait(&self.expanded)?;
            decode.launch(
                &self.stream,
                count.div_ceil(DECODE_WARPS),
                DECODE_WARPS as u32 * 32,
                &round,
            )?;
        }
        Ok(Running { from, len, segments })
    }

    fn end(&mut self, Running { from, len, segments }: Running) -> Result<()> {
        let (round, slice) = self.scratch.arguments[self.count % 2];
        // SAFETY: the scratch has the counters in the place of one outcome, and then an outcome for each segment.
        let outcomes: Vec<Outcome> =
            unsafe { self.mailbox.fetch(&self.stream, round.used, 1 + segments.len()) }?;
        let used: Counters = bytemuck::cast_slice(&outcomes)[0];
        let (placements, paused) = self.chain.follow(&segments, &outcomes[1..]);
        // SAFETY: the scratch has a placement and a code for each segment, and a code to resume from.
        unsafe {
            self.mailbox.send(&self.stream, slice.placements, &placements)?;
            if let Some(segment) = paused {
                copy_by_kernel(
                    &self.stream,
                    round.resumed_code,
                    round.paused_codes + segment * BLOCK_CODE_SIZE,
                    BLOCK_CODE_SIZE,
                )?;
            }
        }
        self.stream.record(&self.decoded)?;
        self.expander.wait(&self.decoded)?;
        self.latest = Slice { tile_count: used.tiles.min(round.capacity.tiles), ..slice };
        (self.latest_begin, self.count) = (from.bit / 8, self.count + 1);

        let share = |used: u32, capacity: u32| f64::from(used) / f64::from(capacity);
        let fullness =
            share(used.tokens, round.capacity.tokens).max(share(used.tiles, round.capacity.tiles));
        self.is_crowded = fullness > 1.0 && self.span == Self::SHORTEST_SPAN;
        let growth = if fullness > 1.0 { 0.25 } else { 0.9 / fullness };
        self.span =
            ((len as f64 * growth) as usize).clamp(Self::SHORTEST_SPAN, self.scratch.sizes.span);
        Ok(())
    }
}

/// A round that was started ahead may still be using the scratch and the mailbox.
impl Drop for Rounds<'_> {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
    }
}
