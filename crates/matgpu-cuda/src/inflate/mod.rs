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
mod spans;
mod window;

use matgpu_core::{Error, Result, ZlibTrailer, threads};

use smallvec::SmallVec;

use self::chain::{Decoded, State};
use self::feeder::Feeder;
pub use self::reader::Reader;
use self::records::Sums;
use self::rounds::Rounds;
use self::scratch::{Scratch, Sizes};
use self::spans::Checkpoints;
pub use self::spans::{Span, Spans};
use self::window::Window;
use crate::driver::{Kernel, image};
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
    /// About how much each inflates to. It only sizes the scratch.
    pub inflated_lens: &'a [usize],
    /// For each stream that is to be indexed, the inflated bytes between checkpoints. It may be empty.
    pub checkpoint_spacings: &'a [Option<usize>],
    /// The most device memory to borrow. Some 50 MiB are taken however low it is.
    pub scratch_limit: usize,
    /// How many threads may be busy.
    pub threads: usize,
    /// Whether to fail a stream that one warp would have to decode mostly alone.
    pub leaves_serial_streams: bool,
}

/// What became of one stream.
#[derive(Debug)]
pub enum StreamStatus {
    /// It was inflated to its end.
    Finished(ZlibTrailer, Spans),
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
    Kernel::load_all(gpu, &image!("inflate"), names)
}

/// Lets `consume` read the streams, and gives each one's status. When it returns, with an error
/// or without, the device has finished every copy.
pub fn inflate(
    job: &Job,
    consume: impl FnOnce(&mut Reader) -> Result<()>,
) -> Result<Vec<StreamStatus>> {
    let mut starts = vec![0];
    job.lens.iter().for_each(|len| starts.push(starts[starts.len() - 1] + len));
    let checkpoints = Checkpoints::new(job);
    let scratch = Scratch::new(job, Sizes::of(job, starts[job.lens.len()], checkpoints.capacity)?)?;
    let feeder = Feeder::new(job, &starts, &scratch)?;
    let stream = Stream::new(job.gpu)?;
    let mut sums = vec![Sums::default(); job.lens.len() + checkpoints.capacity];

    threads::scope(|scope| {
        let _guard = Stopping { feeder: &feeder, stream: &stream };
        scope.spawn(|| feeder.run())?;
        // SAFETY: the scratch has sums for every stream.
        unsafe { stream.zero(scratch.sums, size_of_val(&sums[..])) }?;
        let rounds =
            Rounds::new(&feeder, &scratch, &stream, job.leaves_serial_streams, checkpoints)?;
        let mut reader = Reader::new(Window::new(&scratch, &stream, rounds), &stream)?;
        consume(&mut reader)?;
        reader.window.flush()?;
        // SAFETY: as above.
        unsafe { stream.fetch(&mut sums, scratch.sums) }?;

        let (chain, (of_streams, of_checkpoints)) =
            (&reader.window.rounds.chain, sums.split_at(job.lens.len()));
        let status = |(index, decoded): (usize, &Decoded)| {
            let parts: SmallVec<_, 1> = [&of_streams[index]]
                .into_iter()
                .chain(&of_checkpoints[chain.checkpoints.of(index)])
                .copied()
                .collect();
            let (sums, len) =
                (parts.iter().copied().sum::<Sums>(), decoded.output.end - decoded.output.start);
            Ok(match decoded.state {
                _ if sums.fault != 0 => StreamStatus::Damaged,
                State::Finished { trailer, unused } if reader.is_finished[index] => {
                    let trailer = ZlibTrailer {
                        len,
                        computed: sums.adler32(len),
                        stored: trailer,
                        unused: unused as u64,
                    };
                    // SAFETY: the window has passed every checkpoint of a finished stream.
                    let spans = unsafe {
                        chain.checkpoints.spans(
                            (index, decoded.output.clone()),
                            &parts,
                            scratch.windows.address,
                            &stream,
                        )
                    }?;
                    StreamStatus::Finished(trailer, spans)
                }
                _ => StreamStatus::Unfinished,
            })
        };
        chain.streams.iter().enumerate().map(status).collect()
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
