//! zlib streams on the CPU.
//!
//! A library inflates a stream in order (`input`) or whole. `parallel` shares a long one among
//! threads, and can leave an `index` by which its parts are inflated later.

mod compressed;
mod gzip;
mod index;
mod input;
mod parallel;

use adler32furious::{Adler32, adler32};
use matgpu_core::{Error, Result};
use sirocco::{Format, inflate};

pub use self::gzip::Gunzip;
pub use self::index::{
    Checkpoint, IndexBuilder, IndexedInput, IndexedSpan, Part, SeekIndex, release_recent_spans,
};
pub use self::input::StreamInput;
pub use self::parallel::{Segment, SegmentReader, SegmentScheduler, checkpoint_at};

/// How far back a match can reach.
pub const HISTORY: usize = 32 << 10;
const HEADER_LEN: usize = 2;
/// Deflate cannot expand its input by more than this.
pub(crate) const LARGEST_RATIO: u64 = 1032;

/// Inflates whole streams of known size. Reuse one: its tables are large.
pub struct ChunkInflater(Box<inflate::Decoder>);

impl Default for ChunkInflater {
    fn default() -> Self {
        Self(Box::new(inflate::Decoder::new(Format::Zlib)))
    }
}

impl ChunkInflater {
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

/// The Adler-32 of two runs of bytes end to end, from theirs and the second's length.
pub(crate) fn join_adler32(first: u32, second: u32, second_len: u64) -> u32 {
    let mut sum = Adler32::from_checksum(first);
    sum.combine(Adler32::from_checksum(second), second_len);
    sum.checksum()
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

/// The error for a stream of `len` inflated bytes where `needed` are needed.
pub(crate) fn too_short(len: u64, needed: u64) -> Error {
    Error::corrupt(format!(
        "the compressed data inflates to {len} bytes, but at least {needed} are needed"
    ))
}
