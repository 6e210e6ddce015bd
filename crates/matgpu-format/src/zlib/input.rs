//! Inflates a stream in order, taking over whatever stretches of it other threads have done.

use std::{cell::Cell, mem};

use adler32furious::Adler32;
use matgpu_core::{Error, Result, ZlibTrailer};
use sirocco::inflate;

use super::compressed::Compressed;
use super::splice::{self, HISTORY};
use super::{STRETCH_LEN, Stretch, damaged, too_long, too_short};
use crate::{Input, Source};

const HEADER_LEN: usize = 2;
const TRAILER_LEN: usize = 4;
const LONGEST_MATCH: usize = 258;

/// Takes a used [`Stretch`] and gives the next, until there are no more. They come from the cuts at
/// each multiple of [`STRETCH_LEN`] after the stream's start.
pub type Ahead<'a> = dyn FnMut(Stretch) -> Option<Stretch> + 'a;

thread_local! {
    /// The memory of the last stream's window. Faulting in a new one takes a third of a small load.
    static SPARE_WINDOW: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

enum State {
    /// The decoder is at work. The stretch is used up, or starts further on.
    Decoding,
    /// The stretch's bytes are being taken, and this many have been.
    Copying(usize),
    Ended,
}

/// An [`Input`] over the inflated bytes of a stream in a file, in bounded memory.
///
/// It inflates little more than it is asked for, so reading a header leaves the rest alone.
pub struct StreamInput<'a> {
    compressed: Compressed<'a>,
    decoder: Box<inflate::Decoder>,
    adler: Adler32,
    /// Holds the inflated bytes `start..start + filled`, which are also the decoder's history.
    window: Vec<u8>,
    start: u64,
    filled: usize,
    state: State,
    ahead: Option<Box<Ahead<'a>>>,
    stretch: Stretch,
    next_cut: u64,
}

impl<'a> StreamInput<'a> {
    /// The longest request, which is what the decoder keeps when it slides its window.
    pub const LONGEST_REQUEST: usize = HISTORY;
    /// Fits in the second-level cache beside the input.
    const WINDOW_LEN: usize = 256 << 10;

    /// The stream in the `len` bytes from `offset`.
    pub fn new(source: &'a dyn Source, offset: u64, len: u64) -> Result<Self> {
        let mut compressed = Compressed::new(source, offset, len);
        let [method, flags] =
            compressed.take::<HEADER_LEN>()?.ok_or_else(|| damaged(inflate::Error::Truncated))?;
        // The window size is not enforced: some writers declare less than they use.
        let is_deflate = method & 0x0f == 8 && method >> 4 <= 7;
        if !is_deflate || flags & 0x20 != 0 || u16::from_be_bytes([method, flags]) % 31 != 0 {
            return Err(Error::corrupt("the compressed data does not start with a zlib header"));
        }
        Ok(Self {
            compressed,
            decoder: splice::new_decoder(),
            adler: Adler32::new(),
            window: SPARE_WINDOW.try_with(Cell::take).unwrap_or_default(),
            start: 0,
            filled: 0,
            state: State::Decoding,
            ahead: None,
            stretch: Stretch::default(),
            next_cut: offset + STRETCH_LEN,
        })
    }

    /// Uses the stretches that other threads inflate.
    #[must_use]
    pub fn helped_by(mut self, ahead: Box<Ahead<'a>>) -> Self {
        self.window.resize(Self::WINDOW_LEN, 0);
        self.ahead = Some(ahead);
        self
    }

    /// Fills a buffer of any size from `offset`. One of up to [`LONGEST_REQUEST`](Self::LONGEST_REQUEST)
    /// bytes is a single request, so the next may start anywhere in it.
    pub fn read_exact(&mut self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let present = self.at_least(offset, buffer.len().min(Self::LONGEST_REQUEST))?;
            let (front, rest) = buffer.split_at_mut(present.len().min(buffer.len()));
            front.copy_from_slice(&present[..front.len()]);
            (offset, buffer) = (offset + front.len() as u64, rest);
        }
        Ok(())
    }

    /// All that is inflated from `offset` on, which is at least `len` bytes.
    fn at_least(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        assert!(len <= Self::LONGEST_REQUEST && offset >= self.start);
        let end = offset + len as u64;
        while self.inflated() < end {
            if let State::Ended = self.state {
                return Err(too_short(self.inflated(), end));
            }
            self.inflate_more(end)?;
        }
        Ok(&self.window[(offset - self.start) as usize..self.filled])
    }

    /// Inflates the rest, but gives up past `longest` bytes.
    pub fn finish(&mut self, longest: u64) -> Result<ZlibTrailer> {
        while !matches!(self.state, State::Ended) && self.inflated() <= longest {
            self.inflate_more(longest + 1)?;
        }
        if self.inflated() > longest {
            return Err(too_long(longest));
        }
        let stored = self.compressed.take::<TRAILER_LEN>()?.map(u32::from_be_bytes);
        let unused = self.compressed.remaining();
        Ok(ZlibTrailer { len: self.inflated(), computed: self.adler.checksum(), stored, unused })
    }

    fn inflated(&self) -> u64 {
        self.start + self.filled as u64
    }

    fn inflate_more(&mut self, wanted_end: u64) -> Result<()> {
        if let State::Copying(taken) = self.state {
            return self.copy_more(taken);
        }
        if self.filled + LONGEST_MATCH > Self::WINDOW_LEN {
            let dropped = self.decoder.make_room(&mut self.window);
            self.start += dropped as u64;
            self.filled -= dropped;
        } else if self.filled + LONGEST_MATCH > self.window.len() {
            let wanted =
                (wanted_end - self.start).min(Self::WINDOW_LEN as u64) as usize + LONGEST_MATCH;
            self.window.resize(wanted.max(self.window.len() * 2).min(Self::WINDOW_LEN), 0);
        }
        let fence = match (self.stretch.start, &self.ahead) {
            (Some(bit), _) => bit / 8,
            (None, Some(_)) => self.next_cut,
            (None, None) => u64::MAX,
        };
        if self.compressed.position() == fence {
            return self.meet_stretch();
        }
        let (input, is_last) = self.compressed.available(self.window.len(), fence)?;
        let progress =
            self.decoder.decompress(input, &mut self.window, is_last).map_err(damaged)?;
        self.adler.update(progress.output);
        self.compressed.consume(progress.consumed);
        self.filled += progress.output.len();
        if progress.done {
            self.state = State::Ended;
        }
        Ok(())
    }

    fn fetch_stretch(&mut self) {
        let used = mem::take(&mut self.stretch);
        match self.ahead.as_mut().and_then(|ahead| ahead(used)) {
            Some(next) => (self.stretch, self.next_cut) = (next, self.next_cut + STRETCH_LEN),
            None => self.ahead = None,
        }
    }

    /// The decoder has come to a cut, or to the byte in which a stretch seems to start.
    fn meet_stretch(&mut self) -> Result<()> {
        let Some(bit) = self.stretch.start.take() else {
            self.fetch_stretch();
            return Ok(());
        };
        let Some(last_byte) =
            self.compressed.peek()?.filter(|_| self.stretch.is_whole() && self.filled >= HISTORY)
        else {
            return Ok(());
        };
        // A copy of the decoder tries, so that a false start harms nothing.
        if let Some(added) = splice::stop(
            &mut self.decoder.clone(),
            last_byte,
            bit as u32 % 8,
            &mut self.window.clone(),
        ) {
            splice::stop(&mut self.decoder, last_byte, bit as u32 % 8, &mut self.window);
            self.adler.update(&self.window[self.filled..][..added]);
            self.filled += added;
            self.start_copying();
        }
        Ok(())
    }

    fn history(&self) -> &[u8; HISTORY] {
        self.window[..self.filled]
            .last_chunk()
            .expect("a stretch is met only after a whole history")
    }

    fn start_copying(&mut self) {
        let history = *self.history();
        self.stretch.set_history(&history);
        self.stretch.resolve();
        self.state = State::Copying(0);
    }

    fn copy_more(&mut self, taken: usize) -> Result<()> {
        let dropped = self.filled - HISTORY;
        self.window.copy_within(dropped..self.filled, 0);
        (self.start, self.filled) = (self.start + dropped as u64, HISTORY);
        let rest = &self.stretch.output()[taken..];
        if !rest.is_empty() {
            let part = &rest[..rest.len().min(Self::WINDOW_LEN - HISTORY)];
            self.window[HISTORY..][..part.len()].copy_from_slice(part);
            self.adler.update(&self.window[HISTORY..][..part.len()]);
            (self.filled, self.state) = (HISTORY + part.len(), State::Copying(taken + part.len()));
            return Ok(());
        }

        let bit = self.stretch.end.expect("only a whole stretch is copied");
        self.fetch_stretch();
        if self.stretch.start.take() == Some(bit) && self.stretch.is_whole() {
            self.start_copying();
            return Ok(());
        }
        self.compressed.seek(bit / 8);
        let [first_byte] =
            self.compressed.take()?.ok_or_else(|| damaged(inflate::Error::Truncated))?;
        let history = *self.history();
        splice::start(&mut self.decoder, &history, first_byte, bit as u32 % 8, &mut self.window);
        self.state = State::Decoding;
        Ok(())
    }
}

impl Drop for StreamInput<'_> {
    fn drop(&mut self) {
        self.window.clear();
        let _ = SPARE_WINDOW.try_with(|spare| spare.set(mem::take(&mut self.window)));
    }
}

impl Input for StreamInput<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        Ok(&self.at_least(offset, len)?[..len])
    }
}
