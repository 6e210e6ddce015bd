//! Inflates one long stream on many threads.
//!
//! The stream is cut at even distances. A thread finds the first block after a cut and decodes
//! from there to the first block boundary after the next, without knowing the bytes before. Each
//! segment that starts where the one before it ended is then *linked*: it gets its history, which
//! takes microseconds. Any thread can now resolve its markers and sum it. Where no segment starts
//! at the end of the chain, one thread decodes on from there.
//!
//! It never has the last word. Whatever it fails on is left to [`StreamInput`](super::StreamInput).

mod decode;
mod huffman;
mod read_once;
mod reader;
mod segment;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use matgpu_core::{Error, Result};

use self::decode::{Decoder, Job};
use self::read_once::ReadOnce;
pub use self::reader::SegmentReader;
pub use self::segment::Segment;
use super::index::Checkpoint;
use super::{HEADER_LEN, HISTORY};
use crate::Source;

/// How far past its end a segment's input is read. zlib's blocks are shorter.
const OVERLAP: u64 = 96 << 10;

/// About what a segment inflates to, so that it stays in a core's cache.
const OUTPUT_LEN: u64 = 512 << 10;

/// Shares out the work on one stream. Its reader may leave a `J` to be done with any segment.
pub struct SegmentScheduler<'a, J> {
    source: ReadOnce<'a>,
    /// The blocks, and the trailer.
    bytes: Range<u64>,
    cut_len: u64,
    most_segments: usize,
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J> {
    /// From cut number `first_cut` on.
    cuts: VecDeque<Cut>,
    first_cut: u64,
    /// Gone while a thread decodes on from it, and after the last block.
    chain: Option<ChainEnd>,
    unresolved: VecDeque<(usize, Segment)>,
    /// The linked segments from number `first_linked` on, once they are resolved.
    linked: VecDeque<Option<Segment>>,
    first_linked: usize,
    jobs: VecDeque<(Arc<Segment>, J)>,
    unfinished_jobs: usize,
    spare: Vec<Segment>,
    /// The distance between checkpoints, and the position from which the next is due.
    checkpoints: Option<(u64, u64)>,
    /// The latest cuts after which no block was found.
    misses: u64,
    outcome: Option<Result<()>>,
}

enum Cut {
    Decoding,
    Decoded(Option<Segment>),
}

struct ChainEnd {
    bit: u64,
    position: u64,
    history: Box<[u8; HISTORY]>,
}

/// One thread's buffers.
type Scratch = [Decoder; 2];

type Guard<'s, J> = MutexGuard<'s, State<J>>;

fn unsuitable() -> Error {
    Error::unsupported("the stream is damaged, or its blocks are too long to share")
}

impl<'a, J> SegmentScheduler<'a, J> {
    /// For the zlib stream in `bytes` of `source`, on up to `threads` threads. With a spacing, its
    /// reader can build an index.
    pub fn new(
        source: &'a dyn Source,
        bytes: Range<u64>,
        inflated_len: u64,
        threads: usize,
        checkpoint_spacing: Option<usize>,
    ) -> Self {
        let bytes = bytes.start + HEADER_LEN as u64..bytes.end;
        let len = bytes.end.saturating_sub(bytes.start).max(1);
        let ratio = (inflated_len / len).max(1);
        let output_len =
            checkpoint_spacing.map_or(OUTPUT_LEN, |spacing| OUTPUT_LEN.min(spacing as u64));
        let cut_len = (output_len / ratio).min(len / (4 * threads as u64)).max(48 << 10);
        let most_segments = (((64 << 20) / (cut_len * ratio)) as usize).clamp(2, 3 * threads + 2);
        let chain = ChainEnd { bit: bytes.start * 8, position: 0, history: Box::new([0; HISTORY]) };
        let state = Mutex::new(State {
            cuts: VecDeque::new(),
            first_cut: 0,
            chain: Some(chain),
            unresolved: VecDeque::new(),
            linked: VecDeque::new(),
            first_linked: 0,
            jobs: VecDeque::new(),
            unfinished_jobs: 0,
            spare: Vec::new(),
            checkpoints: checkpoint_spacing.map(|spacing| (spacing as u64 * 3 / 4, 0)),
            misses: 0,
            outcome: None,
        });
        Self {
            source: ReadOnce::new(source, bytes.clone(), most_segments as u64 * cut_len),
            bytes,
            cut_len,
            most_segments,
            state,
            changed: Condvar::new(),
        }
    }

    /// Works until the reader is dropped.
    pub fn help(&self, run_job: &mut dyn FnMut(&Segment, J) -> Result<()>) {
        let _stop = std::mem::DropGuard::new((), |()| self.stop(Err(unsuitable())));
        let _ = self.work_until(&mut Scratch::default(), run_job, |_| None::<()>);
    }

    fn lock(&self) -> Guard<'_, J> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop(&self, outcome: Result<()>) {
        self.lock().outcome.get_or_insert(outcome);
        self.changed.notify_all();
    }

    /// Does whatever is most pressing, until `result` gives one.
    fn work_until<T>(
        &self,
        scratch: &mut Scratch,
        run_job: &mut dyn FnMut(&Segment, J) -> Result<()>,
        mut result: impl FnMut(&mut State<J>) -> Option<T>,
    ) -> Result<T> {
        let mut state = self.lock();
        loop {
            if let Some(outcome) = &state.outcome {
                return Err(outcome.clone().err().unwrap_or_else(unsuitable));
            }
            if let Some(result) = result(&mut state) {
                return Ok(result);
            }
            let done = if let Some((end, stop_bit)) = self.link(&mut state) {
                self.decode_on(state, scratch, end, stop_bit)
            } else if let Some((segment, job)) = state.jobs.pop_front() {
                drop(state);
                let done = run_job(&segment, job);
                let mut state = self.lock();
                state.unfinished_jobs -= 1;
                state.spare.extend(Arc::into_inner(segment));
                done
            } else if let Some((number, mut segment)) = state.unresolved.pop_front() {
                drop(state);
                let is_sound = segment.resolve();
                let mut state = self.lock();
                let place = number - state.first_linked;
                state.linked[place] = is_sound.then_some(segment);
                is_sound.ok_or_else(unsuitable)
            } else if self.cut_start(state.first_cut + state.cuts.len() as u64) < self.bytes.end
                && state.cuts.len() + state.linked.len() + state.unfinished_jobs
                    < self.most_segments
            {
                self.decode_ahead(state, scratch)
            } else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            if done.is_err() {
                self.stop(done);
            }
            self.changed.notify_all();
            state = self.lock();
        }
    }

    fn cut_start(&self, number: u64) -> u64 {
        self.bytes.end.min(self.bytes.start + number * self.cut_len)
    }

    /// Links the segments that follow the chain. At a gap, it gives the chain's end and where to decode to.
    fn link(&self, state: &mut State<J>) -> Option<(ChainEnd, u64)> {
        loop {
            let (bit, cut_end) =
                (state.chain.as_ref()?.bit, self.cut_start(state.first_cut + 1) * 8);
            let stop_bit = match state.cuts.front_mut() {
                Some(Cut::Decoded(found)) => {
                    match found.take_if(|segment| segment.start_bit == bit) {
                        Some(segment) => {
                            let end = state.chain.take()?;
                            state.append(segment, end);
                            self.changed.notify_all();
                            continue;
                        }
                        None => found
                            .as_ref()
                            .map(|next| next.start_bit)
                            .filter(|&start| start > bit)
                            .unwrap_or(cut_end),
                    }
                }
                None if self.cut_start(state.first_cut) == self.bytes.end => u64::MAX,
                _ => return None,
            };
            if stop_bit > bit {
                let has_room = state.linked.len() + state.unfinished_jobs < self.most_segments;
                return state.chain.take_if(|_| has_room).map(|end| (end, stop_bit));
            }
            if let Some(Cut::Decoded(Some(unused))) = state.cuts.pop_front() {
                state.spare.push(unused);
            }
            state.first_cut += 1;
        }
    }

    fn decode_on(
        &self,
        mut state: Guard<J>,
        scratch: &mut Scratch,
        end: ChainEnd,
        stop_bit: u64,
    ) -> Result<()> {
        let mut segment = state.spare.pop().unwrap_or_default();
        drop(state);
        let (start, decoder) = (end.bit / 8, &mut scratch[0]);
        let stop_bit = stop_bit.min(self.bytes.end * 8 + 1);
        for overlap in [OVERLAP, 16 * OVERLAP, 128 * OVERLAP] {
            read_input(&self.source, start..self.bytes.end.min(stop_bit / 8 + overlap), decoder)?;
            let bits = end.bit as usize % 8..(stop_bit - start * 8) as usize;
            if Job::new(decoder, &mut segment, start * 8, bits).run() {
                self.lock().append(segment, end);
                return Ok(());
            }
        }
        Err(unsuitable())
    }

    /// Decodes from the next two cuts.
    fn decode_ahead(&self, mut state: Guard<J>, scratch: &mut Scratch) -> Result<()> {
        let first = state.first_cut + state.cuts.len() as u64;
        let numbers = (first..first + 2).filter(|&number| self.cut_start(number) < self.bytes.end);
        let mut segments: Vec<_> = numbers.map(|_| state.spare.pop().unwrap_or_default()).collect();
        state.cuts.extend(segments.iter().map(|_| Cut::Decoding));
        // Stored and fixed blocks cannot be found, and searching takes longer than decoding them.
        let searches = state.misses < 4 || first % 32 < 2;
        drop(state);

        let mut jobs = [None, None];
        for (index, (segment, decoder)) in
            segments.iter_mut().zip(scratch).enumerate().filter(|_| searches)
        {
            let [start, end] = [0, 1].map(|next| self.cut_start(first + index as u64 + next));
            read_input(&self.source, start..self.bytes.end.min(end + OVERLAP), decoder)?;
            let stop_bit = (end - start) as usize * 8;
            let found = if start == self.bytes.start {
                Some(0)
            } else {
                huffman::find_block(&decoder.input, stop_bit)
            };
            jobs[index] = found.map(|bit| Job::new(decoder, segment, start * 8, bit..stop_bit));
        }
        let are_whole = match jobs {
            [Some(one), Some(other)] => one.run_pair(other),
            jobs => jobs.map(|job| job.is_some_and(Job::run)),
        };
        let state = &mut *self.lock();
        for ((segment, is_whole), number) in segments.into_iter().zip(are_whole).zip(first..) {
            state.misses = if is_whole { 0 } else { state.misses + 1 };
            let mut segment = Some(segment);
            state.spare.extend(segment.take_if(|_| !is_whole));
            state.cuts[(number - state.first_cut) as usize] = Cut::Decoded(segment);
        }
        Ok(())
    }
}

impl<J> State<J> {
    fn append(&mut self, mut segment: Segment, mut end: ChainEnd) {
        segment.link(end.position, &mut end.history);
        // What the blocks after a checkpoint take from before it must be known from this segment.
        let may_start_span = self.first_linked + self.linked.len() == 0 || segment.len >= HISTORY;
        segment.starts_span = false;
        if let Some((spacing, due)) = &mut self.checkpoints
            && may_start_span
            && end.position >= *due
        {
            (segment.starts_span, *due) = (true, end.position + *spacing);
        }
        (end.bit, end.position) = (segment.end_bit, end.position + segment.len as u64);
        self.chain = (!segment.is_last).then_some(end);
        self.unresolved.push_back((self.first_linked + self.linked.len(), segment));
        self.linked.push_back(None);
    }
}

fn read_input(source: &dyn Source, bytes: Range<u64>, decoder: &mut Decoder) -> Result<()> {
    let len = bytes.end.saturating_sub(bytes.start) as usize;
    decoder.input.resize(len + 8, 0);
    decoder.input[len..].fill(0);
    source.read_at(bytes.start, &mut decoder.input[..len])
}

/// The checkpoint at the block that starts at `bit` of a stream which ends at byte `end`, where
/// `window` has the bytes before it. With `is_sparse`, it keeps only those that are used later.
pub fn checkpoint_at(
    source: &dyn Source,
    bit: u64,
    end: u64,
    window: &[u8; HISTORY],
    is_sparse: bool,
) -> Result<Checkpoint> {
    /// No symbol takes more than twice the bytes that it stands for.
    const INPUT_LEN: u64 = 2 * HISTORY as u64 + (4 << 10);
    let (mut decoder, mut segment, start) = (Decoder::default(), Segment::default(), bit / 8);
    read_input(
        source,
        start..end.min(start + if is_sparse { INPUT_LEN } else { 1 }),
        &mut decoder,
    )?;
    let byte = decoder.input[0];
    if is_sparse {
        Job::new(&mut decoder, &mut segment, start * 8, bit as usize % 8..usize::MAX)
            .run_until(HISTORY);
    }
    Ok(match segment.len >= HISTORY {
        true => Checkpoint::sparse(bit, byte, window, segment.references()),
        false => Checkpoint::whole(bit, byte, window),
    })
}
