//! Inflates zlib streams on the GPU, in bounded memory: one huge stream or thousands of short ones.
//!
//! A `Feeder` keeps compressed bytes coming. `Rounds` decodes what has arrived into tokens. A
//! `Window` turns those into bytes, as the caller asks for them through a [`Reader`].
//! `docs/gpu-inflate.md` explains the method.

mod chain;
mod feeder;
mod mailbox;
mod reader;
mod records;
mod rounds;
mod scratch;
mod window;

use matgpu_core::{Error, Result, ZlibTrailer, threads};

use self::chain::State;
use self::feeder::Feeder;
pub use self::reader::Reader;
use self::records::Sums;
use self::rounds::Rounds;
use self::scratch::{Scratch, Sizes};
use self::window::Window;
use crate::driver::Kernel;
use crate::{Gpu, Stream};

/// Fills a buffer from an offset within the stream of that number.
pub type ReadStream<'a> = dyn Fn(usize, usize, &mut [u8]) -> Result<()> + Sync + 'a;

/// The streams to inflate.
pub struct Job<'a> {
    /// Where to inflate them.
    pub gpu: Gpu,
    /// The compressed length of each.
    pub lens: &'a [usize],
    /// Reads their bytes, on any thread.
    pub read: &'a ReadStream<'a>,
    /// About how much they inflate to in all. It only sizes the scratch.
    pub expected_output: usize,
    /// The most device memory to borrow. Some 50 MiB are taken however low it is.
    pub scratch_limit: usize,
    /// How many threads may be busy.
    pub threads: usize,
    /// Whether to fail a stream that one warp would have to decode mostly alone.
    pub leaves_serial_streams: bool,
}

/// What became of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamStatus {
    /// It was inflated to its end.
    Finished(ZlibTrailer),
    /// What was read of it is sound, but it was not finished.
    Unfinished,
    /// A match reaches before its start, so what was read of it is wrong.
    Damaged,
}

/// The error for a stream that the GPU refuses. The CPU can say more.
pub fn damaged() -> Error {
    Error::corrupt("the GPU found the compressed data damaged")
}

pub(crate) fn load_kernels(gpu: Gpu) -> Result<[Kernel; 5]> {
    let names =
        [c"find_starts", c"decode_segments", c"expand_tokens", c"resolve_links", c"sum_bytes"];
    Kernel::load_all(gpu, include_str!("../../kernels/inflate.ptx"), names)
}

/// Lets `consume` read the streams, and gives each one's status. When it returns, with an error
/// or without, the device has finished every copy.
pub fn inflate(
    job: &Job,
    consume: impl FnOnce(&mut Reader) -> Result<()>,
) -> Result<Vec<StreamStatus>> {
    let mut starts = vec![0];
    job.lens.iter().for_each(|len| starts.push(starts[starts.len() - 1] + len));
    let scratch = Scratch::new(job, Sizes::of(job, starts[job.lens.len()])?)?;
    let feeder = Feeder::new(job, &starts, &scratch)?;
    let stream = Stream::new(job.gpu)?;
    let mut sums = vec![Sums::default(); job.lens.len()];

    threads::scope(|scope| {
        let _guard = Stopping { feeder: &feeder, stream: &stream };
        scope.spawn(|| feeder.run())?;
        // SAFETY: the scratch has sums for every stream.
        unsafe { stream.zero(scratch.sums, size_of_val(&sums[..])) }?;
        let rounds = Rounds::new(&feeder, &scratch, &stream, job.leaves_serial_streams)?;
        let mut reader = Reader::new(Window::new(&scratch, &stream, rounds), &stream)?;
        consume(&mut reader)?;
        reader.window.flush()?;
        // SAFETY: as above.
        unsafe { stream.fetch(&mut sums, scratch.sums) }?;

        let status = |(index, sums): (usize, &Sums)| {
            let decoded = &reader.window.rounds.chain.streams[index];
            let len = decoded.output.end - decoded.output.start;
            match decoded.state {
                _ if sums.fault != 0 => StreamStatus::Damaged,
                State::Finished { trailer, unused } if reader.is_finished[index] => {
                    StreamStatus::Finished(ZlibTrailer {
                        len,
                        computed: sums.adler32(len),
                        stored: trailer,
                        unused: unused as u64,
                    })
                }
                _ => StreamStatus::Unfinished,
            }
        };
        Ok(sums.iter().enumerate().map(status).collect())
    })
}

/// However the consumer ends, the feeder must end too, and no copy may outlive its target.
struct Stopping<'a> {
    feeder: &'a Feeder<'a>,
    stream: &'a Stream,
}

impl Drop for Stopping<'_> {
    fn drop(&mut self) {
        self.feeder.stop();
        let _ = self.stream.synchronize();
    }
}
