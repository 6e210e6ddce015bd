//! The host's share of a round: cutting the input into segments beforehand, and afterwards keeping
//! the chain of segments whose ends meet.

use std::ops::Range;

use super::records::{NO_START, NOWHERE, Outcome, Placement, SEGMENT_BYTES, Segment, phase, stop};
use super::spans::Checkpoints;

const SEGMENT_BITS: usize = 8 * SEGMENT_BYTES;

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
        /// The number of bytes after the trailer.
        unused: usize,
    },
    Invalid,
    Serial,
}

/// Where the next round starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cursor {
    pub stream: usize,
    pub bit: usize,
    pub phase: u32,
}

impl Cursor {
    /// The word of the input from which a round that starts here counts its positions.
    pub(super) fn first_word(self) -> usize {
        self.bit / 32
    }
}

/// What is known of every stream.
pub(super) struct Chain<'a> {
    /// Where each stream starts in the input, and then the input's end.
    starts: &'a [usize],
    pub cursor: Cursor,
    pub streams: Vec<Decoded>,
    /// The end of the output so far.
    pub output_end: u64,
    pub checkpoints: Checkpoints,
}

impl<'a> Chain<'a> {
    pub(super) fn new(starts: &'a [usize], checkpoints: Checkpoints) -> Self {
        let cursor = Cursor { stream: 0, bit: 0, phase: phase::ZLIB_HEADER };
        Self {
            starts,
            cursor,
            streams: vec![Decoded::default(); starts.len() - 1],
            output_end: 0,
            checkpoints,
        }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.cursor.stream == self.streams.len()
    }

    /// Gives up on whatever is left of the streams before `index`.
    pub(super) fn skip_to(&mut self, index: usize) {
        if self.cursor.stream < index {
            self.cursor = self.start_of(index);
        }
    }

    fn start_of(&self, stream: usize) -> Cursor {
        Cursor { stream, bit: self.starts[stream] * 8, phase: phase::ZLIB_HEADER }
    }

    /// The segments from the cursor up to byte `end`: all of its stream's, and then those of as many
    /// streams as keep their number within `most`.
    pub(super) fn cut(&self, end: usize, most: usize) -> Vec<Segment> {
        let origin = self.cursor.first_word() * 32;
        let mut segments = Vec::new();
        let later =
            (self.cursor.stream + 1..self.streams.len()).map(|stream| self.start_of(stream));
        for Cursor { stream, bit, phase } in
            [self.cursor].into_iter().chain(later.take_while(|next| next.bit < end * 8))
        {
            let stream_end = self.starts[stream + 1];
            let (start, limit) = (bit - origin, stream_end.min(end) * 8 - origin);
            // A block that is resumed may end at once, and the next should have a warp of its own.
            let second_base =
                start / 32 * 32 + if phase == phase::SYMBOLS { 32 } else { SEGMENT_BITS };
            let bases = (second_base..limit).step_by(SEGMENT_BITS);
            if !segments.is_empty() && segments.len() + 1 + bases.len() > most {
                break;
            }
            let first = Segment {
                base: second_base.wrapping_sub(SEGMENT_BITS) as u32,
                start: start as u32,
                limit: limit as u32,
                phase,
                limit_ends_stream: (stream_end <= end).into(),
            };
            segments.push(first);
            segments.extend(bases.map(|base| Segment {
                base: base as u32,
                start: NO_START,
                phase: phase::BLOCK_HEADER,
                ..first
            }));
        }
        segments
    }

    /// Follows each stream from its known start, giving its true segments their places in the output.
    /// It also gives the segment at which the last stream paused, if it did.
    pub(super) fn follow(
        &mut self,
        segments: &[Segment],
        outcomes: &[Outcome],
    ) -> (Vec<Placement>, Option<usize>) {
        let origin = self.cursor.first_word() * 32;
        let mut placements =
            vec![Placement { position: NOWHERE, ..Placement::default() }; segments.len()];
        for first in (0..segments.len()).filter(|&index| segments[index].start != NO_START) {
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
                    stream: self
                        .checkpoints
                        .latest(stream)
                        .map_or(stream, |number| self.starts.len() - 1 + number)
                        as u64,
                };
                self.output_end += u64::from(outcomes[index].bytes);
                match outcomes[index] {
                    Outcome { stop: stop::JOINED, next, end, .. } => {
                        let bit = origin + end as usize - self.starts[stream] * 8;
                        self.checkpoints.offer(
                            stream,
                            bit as u64,
                            decoded.output.start..self.output_end,
                        );
                        index = next as usize;
                    }
                    last => break last,
                }
            };
            decoded.output.end = self.output_end;
            let is_cut_off = last.stop == stop::STARVED && segments[first].limit_ends_stream != 0;
            decoded.state = match last.stop {
                stop::FINISHED => {
                    let end = (origin + last.end as usize).div_ceil(8) + size_of_val(&last.trailer);
                    State::Finished {
                        trailer: Some(last.trailer),
                        unused: self.starts[stream + 1] - end,
                    }
                }
                _ if is_cut_off && last.phase == phase::TRAILER => {
                    State::Finished { trailer: None, unused: 0 }
                }
                stop::STARVED | stop::CROWDED if !is_cut_off => State::Unfinished,
                stop::SERIAL => State::Serial,
                _ => State::Invalid,
            };
            if decoded.state == State::Unfinished {
                self.cursor = Cursor { stream, bit: origin + last.end as usize, phase: last.phase };
                return (placements, Some(index));
            }
            self.skip_to(stream + 1);
        }
        (placements, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_passes_false_starts_by_and_pauses_where_the_input_ends() {
        let starts = [0, 104, 104 + 10 * SEGMENT_BYTES];
        let mut chain = Chain::new(&starts, Checkpoints::default());
        let segments = chain.cut(104 + 3 * SEGMENT_BYTES, 99);
        let outcome = |bytes, stop, next| Outcome {
            end: if stop == stop::FINISHED { 777 } else { 999 },
            bytes,
            stop,
            phase: phase::SYMBOLS,
            next,
            trailer: 5,
        };
        let outcomes = [
            outcome(10, stop::FINISHED, 0),
            outcome(20, stop::JOINED, 3),
            outcome(99, stop::JOINED, 3),
            outcome(40, stop::STARVED, 0),
        ];
        let (placements, paused) = chain.follow(&segments, &outcomes);
        assert_eq!(
            placements.iter().map(|placement| placement.position).collect::<Vec<_>>(),
            [0, 10, NOWHERE, 30]
        );
        assert_eq!(
            (paused, chain.cursor),
            (Some(3), Cursor { stream: 1, bit: 999, phase: phase::SYMBOLS })
        );
        assert_eq!(
            (chain.streams[0].state, chain.streams[1].output.clone()),
            (State::Finished { trailer: Some(5), unused: 2 }, 10..70)
        );
    }
}
