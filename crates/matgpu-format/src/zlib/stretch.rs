//! Inflates one stretch of a long stream without the bytes before it, so that many cores can share the stream.
//!
//! The stream is cut at even distances, and a stretch runs from the first block found after one cut
//! to the first found after the next. Matches that reach before it copy unknown bytes. So it is
//! inflated after each of two made-up histories that differ at every byte: where the two results
//! differ, they spell out which byte of the true history belongs there.

use sirocco::inflate;

use super::splice::{self, HISTORY};
use crate::Source;

/// The compressed bytes between cuts.
pub const STRETCH_LEN: u64 = 512 << 10;
/// How far past a cut a block is sought. zlib's blocks are shorter.
const SEARCH_LEN: usize = 96 << 10;
/// Enough for the longest block header.
const TRIAL_LEN: usize = 320;
/// What inflates to more is quicker to inflate in order than to fill in afterwards.
const LONGEST_OUTPUT: usize = 4 << 20;

static MADE_UP: [[u8; HISTORY]; 2] = {
    let (mut histories, mut index) = ([[0; HISTORY]; 2], 0);
    while index < HISTORY {
        histories[0][index] = index as u8;
        histories[1][index] = (index + 1 + (index >> 8)) as u8;
        index += 1;
    }
    histories
};

/// What was found after one cut. Positions are bits of the file. Reuse one: its buffers are large.
#[derive(Default)]
pub struct Stretch {
    /// Where a block seems to start.
    pub(super) start: Option<u64>,
    /// If one does start there, where the stretch ends, which is then the true start of the next.
    pub(super) end: Option<u64>,
    /// A history and then the output, of which only the front is valid.
    outputs: [Vec<u8>; 2],
    /// The valid lengths. Past the second, the first is right as it is.
    lens: [usize; 2],
    truth: Truth,
}

/// How much of a stretch's first output is true.
#[derive(Clone, Copy, Default, PartialEq)]
enum Truth {
    #[default]
    Nothing,
    History,
    All,
}

/// A place in a stream where a block is known to start, with the bytes before it.
pub struct Seam {
    bit: u64,
    history: Box<[u8; HISTORY]>,
}

impl Stretch {
    /// Whether it was inflated from its start to its end.
    pub fn is_whole(&self) -> bool {
        self.end.is_some()
    }

    /// Takes its true history from `seam`, if it starts there.
    pub fn join(&mut self, seam: &Seam) {
        if self.start == Some(seam.bit) && self.is_whole() {
            self.set_history(&seam.history);
        }
    }

    pub(super) fn set_history(&mut self, history: &[u8; HISTORY]) {
        if self.truth == Truth::Nothing {
            self.outputs[0][..HISTORY].copy_from_slice(history);
            self.truth = Truth::History;
        }
    }

    /// Its end, once it has its history. This is quick, so the next need not wait for [`resolve`](Self::resolve).
    pub fn seam(&self) -> Option<Seam> {
        let bit = self.end.filter(|_| self.truth != Truth::Nothing)?;
        let [first, second] = &self.outputs;
        let tail = self.lens[0] - HISTORY;
        let mut history = Box::new(*first[tail..].first_chunk()?);
        let unsettled = tail.max(HISTORY)..self.lens[1];
        if self.truth == Truth::History && !unsettled.is_empty() {
            let own = &mut history[unsettled.start - tail..];
            fill_in(&first[..HISTORY], own, &second[unsettled]);
        }
        Some(Seam { bit, history })
    }

    /// Whether [`resolve`](Self::resolve) has enough to do for another thread.
    pub fn is_slow_to_resolve(&self) -> bool {
        self.truth == Truth::History && self.lens[1] > STRETCH_LEN as usize
    }

    /// Puts in the bytes that come from its history, if it has that.
    pub fn resolve(&mut self) {
        if self.truth == Truth::History {
            let [first, second] = &mut self.outputs;
            let (history, output) = first.split_at_mut(HISTORY);
            fill_in(history, output, &second[HISTORY..self.lens[1]]);
            self.truth = Truth::All;
        }
    }

    pub(super) fn output(&self) -> &[u8] {
        &self.outputs[0][HISTORY..self.lens[0]]
    }
}

/// Corrects the front of `first` wherever `second` differs from it.
fn fill_in(history: &[u8], first: &mut [u8], second: &[u8]) {
    // The difference between the two results picks a row: 0 for a byte that is right as it is.
    let mut table = [0; 1 << 16];
    table[..256].copy_from_slice(&MADE_UP[0][..256]);
    table[256..][..HISTORY].copy_from_slice(history);
    // In a loop of their own, the places are found with vector instructions.
    let mut places = [0; 64];
    let blocks = first[..second.len()].chunks_mut(places.len()).zip(second.chunks(places.len()));
    for (first, second) in blocks.filter(|(first, second)| first != second) {
        for ((place, &byte), &other) in places.iter_mut().zip(&*first).zip(second) {
            *place = u16::from_le_bytes([byte, other.wrapping_sub(byte)]);
        }
        first.iter_mut().zip(places).for_each(|(byte, place)| *byte = table[usize::from(place)]);
    }
}

/// One thread's buffers.
pub struct StretchInflater {
    decoder: Box<inflate::Decoder>,
    input: Vec<u8>,
}

impl Default for StretchInflater {
    fn default() -> Self {
        Self { decoder: splice::new_decoder(), input: Vec::new() }
    }
}

impl StretchInflater {
    /// Fills `stretch` from the cut at byte `cut` of a stream that ends at byte `end`.
    ///
    /// It never fails: whatever it leaves undone is inflated in order, which finds any fault.
    pub fn inflate(&mut self, source: &dyn Source, cut: u64, end: u64, stretch: &mut Stretch) {
        (stretch.start, stretch.end, stretch.truth) = (None, None, Truth::Nothing);
        self.input
            .resize((STRETCH_LEN + (SEARCH_LEN + TRIAL_LEN) as u64).min(end - cut) as usize, 0);
        let room = &mut stretch.outputs[0];
        room.resize(room.len().max(2 * STRETCH_LEN as usize), 0);
        let Some(first) =
            source.read_at(cut, &mut self.input).ok().and_then(|()| self.find_block(0, room))
        else {
            return;
        };
        stretch.start = Some(cut * 8 + first as u64);
        let last = self.find_block(STRETCH_LEN as usize, room);
        stretch.end = last
            .filter(|&last| self.inflate_twice(first, last, stretch).is_some())
            .map(|last| cut * 8 + last as u64);
    }

    /// The first bit from byte `from` on at which a dynamic block, not the last, has a valid header.
    fn find_block(&mut self, from: usize, room: &mut [u8]) -> Option<usize> {
        let Self { decoder, input } = self;
        for word in (from..from + SEARCH_LEN).step_by(4) {
            let trials = input.get(word..word + 4 + TRIAL_LEN)?;
            let bits = u128::from_le_bytes(*trials.first_chunk()?);
            // Such a header starts with the bits 0, 0 and 1.
            let mut starts = (!bits & !(bits >> 1) & bits >> 2) as u32;
            while starts != 0 {
                let bit = starts.trailing_zeros();
                starts &= starts - 1;
                if is_plausible_header(bits >> bit) {
                    let trial = &trials[bit as usize / 8..][..TRIAL_LEN];
                    splice::start(decoder, &MADE_UP[0], trial[0], bit % 8, room);
                    if decoder.decompress(&trial[1..], room, false).is_ok() {
                        return Some(word * 8 + bit as usize);
                    }
                }
            }
        }
        None
    }

    fn inflate_twice(&mut self, first: usize, last: usize, stretch: &mut Stretch) -> Option<()> {
        let [output, other] = &mut stretch.outputs;
        let len = self.inflate_between(first, last, &MADE_UP[0], output, |_| false)?;
        // Once a whole history's length is the same in both, all that follows is.
        let has_settled = |so_far: &[u8]| {
            output[..len].get(so_far.len() - HISTORY..so_far.len())
                == Some(&so_far[so_far.len() - HISTORY..])
        };
        stretch.lens = [len, self.inflate_between(first, last, &MADE_UP[1], other, has_settled)?];
        Some(())
    }

    /// Gives the length of the history and the output, if a block ends at `last` or it stops early.
    fn inflate_between(
        &mut self,
        first: usize,
        last: usize,
        history: &[u8; HISTORY],
        output: &mut Vec<u8>,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Option<usize> {
        const STEP: usize = 2 * HISTORY;
        let Self { decoder, input } = self;
        let make_room =
            |output: &mut Vec<u8>, len: usize| output.resize(output.len().max(len + STEP), 0);
        make_room(output, HISTORY);
        splice::start(decoder, history, input[first / 8], first as u32 % 8, output);
        let mut len = HISTORY;
        let mut rest = &input[first / 8 + 1..last / 8];
        while !rest.is_empty() {
            let progress = decoder
                .decompress(rest, &mut output[..len + STEP], false)
                .ok()
                .filter(|progress| !progress.done)?;
            (rest, len) = (&rest[progress.consumed..], len + progress.output.len());
            if is_enough(&output[..len]) {
                return Some(len);
            }
            (len <= LONGEST_OUTPUT).then(|| make_room(output, len))?;
        }
        Some(len + splice::stop(decoder, input[last / 8], last as u32 % 8, output)?)
    }
}

/// Whether a dynamic block's header has counts in range, and code lengths that fill their code
/// space exactly.
fn is_plausible_header(header: u128) -> bool {
    /// The space, out of 128, that four lengths of 3 bits take.
    static SPACES: [u16; 1 << 12] = {
        let (mut spaces, mut four) = ([0; 1 << 12], 1);
        while four < spaces.len() {
            spaces[four] = spaces[four >> 3] + (128 >> (four & 7) & 127);
            four += 1;
        }
        spaces
    };
    let (literals, distances) = (header >> 3 & 31, header >> 8 & 31);
    let count = 4 + (header >> 13 & 15) as u32;
    let lengths = (header >> 17) as u64 & ((1 << (3 * count)) - 1);
    let space: u16 = (0..5).map(|group| SPACES[(lengths >> (12 * group) & 0xfff) as usize]).sum();
    space == 128 && literals < 30 && distances < 30
}
