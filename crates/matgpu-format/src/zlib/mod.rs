//! zlib streams on the CPU. This is the only module that knows which inflater we use.

use adler32furious::Adler32;
use matgpu_core::{Error, Result};
use sirocco::{Format, inflate};

use crate::{Input, Source};

/// Deflate cannot expand its input by more than this.
pub const LARGEST_RATIO: u64 = 1032;

const HEADER_LEN: usize = 2;
const TRAILER_LEN: usize = 4;
const ADLER_MODULUS: u64 = 65521;

/// Inflates whole streams of known size. Reuse one: its tables are large.
pub struct Inflater(Box<inflate::Decoder>);

impl Default for Inflater {
    fn default() -> Self {
        Self(Box::new(inflate::Decoder::new(Format::Zlib)))
    }
}

impl Inflater {
    /// Inflates `stream` into the front of `output`, checks its Adler-32 and gives the length.
    pub fn inflate(&mut self, stream: &[u8], output: &mut [u8]) -> Result<usize> {
        self.0.reset();
        let room = output.len();
        match self.0.decompress(stream, output, true) {
            Ok(progress) if progress.done => Ok(progress.output.len()),
            Ok(_) | Err(inflate::Error::BufferFull) => Err(too_long(room as u64)),
            Err(error) => Err(damaged(error)),
        }
    }
}

fn damaged(error: inflate::Error) -> Error {
    Error::corrupt(match error {
        inflate::Error::ChecksumMismatch => {
            "the compressed data fails its Adler-32 checksum".to_owned()
        }
        inflate::Error::Truncated => "the compressed data ends early".to_owned(),
        _ => format!("the compressed data is damaged ({error})"),
    })
}

pub(crate) fn too_long(expected: u64) -> Error {
    Error::corrupt(format!(
        "the compressed data inflates to more than the expected {expected} bytes"
    ))
}

/// What was found at the end of a stream, by whichever decoder.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// The inflated length.
    pub len: u64,
    /// The Adler-32 of the inflated bytes.
    pub computed: u32,
    /// The Adler-32 in the trailer, unless that is cut off.
    pub stored: Option<u32>,
}

impl Ending {
    /// Whether the stored sum is that of everything after `prefix`, the stream's first bytes.
    pub(crate) fn matches_without(&self, prefix: &[u8]) -> bool {
        let (mut sum, mut weighted) = (0, prefix.len() as u64);
        for (index, &byte) in prefix.iter().enumerate() {
            sum += u64::from(byte);
            weighted += u64::from(byte) * (self.len.saturating_sub(index as u64) % ADLER_MODULUS);
        }
        let less = |half: u32, part: u64| {
            (u64::from(half) + ADLER_MODULUS - part % ADLER_MODULUS) % ADLER_MODULUS
        };
        let rest = less(self.computed >> 16, weighted) << 16 | less(self.computed & 0xffff, sum);
        self.stored == Some(rest as u32)
    }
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
    ended: bool,
}

impl<'a> StreamInput<'a> {
    /// The longest request, which is what the decoder keeps when it slides its window.
    pub const LONGEST_REQUEST: usize = 32 << 10;
    /// Fits in the second-level cache beside the input.
    const WINDOW_LEN: usize = 256 << 10;

    /// The stream in the `len` bytes from `offset`.
    pub fn new(source: &'a dyn Source, offset: u64, len: u64) -> Result<Self> {
        let mut compressed =
            Compressed { source, next: offset, end: offset + len, buffer: Vec::new(), used: 0 };
        let [method, flags] =
            compressed.take::<HEADER_LEN>()?.ok_or_else(|| damaged(inflate::Error::Truncated))?;
        // The window size is not enforced: some writers declare less than they use.
        let is_deflate = method & 0x0f == 8 && method >> 4 <= 7;
        if !is_deflate || flags & 0x20 != 0 || u16::from_be_bytes([method, flags]) % 31 != 0 {
            return Err(Error::corrupt("the compressed data does not start with a zlib header"));
        }
        let decoder = Box::new(inflate::Decoder::new(Format::Deflate));
        Ok(Self {
            compressed,
            decoder,
            adler: Adler32::new(),
            window: Vec::new(),
            start: 0,
            filled: 0,
            ended: false,
        })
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
            if self.ended {
                return Err(too_short(self.inflated(), end));
            }
            self.inflate_more(end)?;
        }
        Ok(&self.window[(offset - self.start) as usize..self.filled])
    }

    /// Inflates the rest, but gives up past `longest` bytes.
    pub fn finish(&mut self, longest: u64) -> Result<Ending> {
        while !self.ended && self.inflated() <= longest {
            self.inflate_more(longest + 1)?;
        }
        if self.inflated() > longest {
            return Err(too_long(longest));
        }
        let stored = self.compressed.take::<TRAILER_LEN>()?.map(u32::from_be_bytes);
        Ok(Ending { len: self.inflated(), computed: self.adler.checksum(), stored })
    }

    fn inflated(&self) -> u64 {
        self.start + self.filled as u64
    }

    fn inflate_more(&mut self, wanted_end: u64) -> Result<()> {
        const LONGEST_MATCH: usize = 258;
        if self.filled + LONGEST_MATCH > Self::WINDOW_LEN {
            let dropped = self.decoder.make_room(&mut self.window);
            self.start += dropped as u64;
            self.filled -= dropped;
        } else if self.filled + LONGEST_MATCH > self.window.len() {
            let wanted =
                (wanted_end - self.start).min(Self::WINDOW_LEN as u64) as usize + LONGEST_MATCH;
            self.window.resize(wanted.max(self.window.len() * 4).min(Self::WINDOW_LEN), 0);
        }
        let (input, is_last) = self.compressed.available(self.window.len())?;
        let progress =
            self.decoder.decompress(input, &mut self.window, is_last).map_err(damaged)?;
        self.adler.update(progress.output);
        self.compressed.used += progress.consumed;
        self.filled += progress.output.len();
        self.ended = progress.done;
        Ok(())
    }
}

/// The error for a stream of `len` inflated bytes where `needed` are needed.
pub fn too_short(len: u64, needed: u64) -> Error {
    Error::corrupt(format!(
        "the compressed data inflates to {len} bytes, but at least {needed} are needed"
    ))
}

impl Input for StreamInput<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        Ok(&self.at_least(offset, len)?[..len])
    }
}

/// The compressed side of a [`StreamInput`].
struct Compressed<'a> {
    source: &'a dyn Source,
    next: u64,
    end: u64,
    buffer: Vec<u8>,
    used: usize,
}

impl Compressed<'_> {
    /// The unused bytes, after reading about `wanted` more if there are none, and whether they
    /// are the last.
    fn available(&mut self, wanted: usize) -> Result<(&[u8], bool)> {
        if self.used == self.buffer.len() {
            let len = (self.end - self.next).min(wanted.clamp(1 << 10, 128 << 10) as u64);
            self.buffer.resize(len as usize, 0);
            self.source.read_at(self.next, &mut self.buffer)?;
            self.next += len;
            self.used = 0;
        }
        Ok((&self.buffer[self.used..], self.next == self.end))
    }

    fn take<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            let Some(&first) = self.available(N)?.0.first() else { return Ok(None) };
            *byte = first;
            self.used += 1;
        }
        Ok(Some(bytes))
    }
}
