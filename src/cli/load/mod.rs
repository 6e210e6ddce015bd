//! `matgpu load`: loads files, times that, and says where the arrays went.

mod report;
mod verify;

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use self::report::Report;
use super::any_array::Loaded;
use super::destination::Destination;
use super::options::{Options, To};
use super::output::{Bar, warn_of, write_json};
use crate::{LoadOptions, MatFile, Result, settle_memory};

/// Load files into GPU or page-locked memory, and say how long that took
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu load scan.mat --verify
  matgpu load scan.mat --var 'trials(2).x' --var 'volume(:,:,1:2:end)' --to pinned
  matgpu load scan.mat --var image --dtype float32 --layout texture
  matgpu load samples/*.mat --var x --var y --dtype x=float16 --repeat 5 --json")]
pub(super) struct Command {
    /// MAT-files of any version
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Download each array and compare it with a decode on the host
    #[arg(long)]
    verify: bool,
    /// Load this many times, and time each
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZero<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Command {
    pub(super) fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let (to, selections) = (self.options.to(To::Auto)?, self.options.selections()?);
        let reference =
            selections.iter().cloned().fold(self.options.for_reading(), LoadOptions::select);
        let options = selections.into_iter().fold(self.options.for_loading(), LoadOptions::select);
        let mut destination = Destination::open(to, &self.options)?;

        let inputs = Inputs::new(&self.files, self.options.threads())?;
        let (mut seconds, mut batches) = (Vec::new(), Vec::new());
        for _ in 0..self.repeat.get() {
            drop(batches);
            let time;
            (batches, time) = destination.attempt(|place| load_timed(&inputs, place, &options))?;
            seconds.push(time);
        }
        let contents: Vec<_> = batches.into_iter().flat_map(Loaded::into_contents).collect();
        warn_of(contents.iter().flat_map(|file| &file.warnings));
        if self.verify {
            let mut contents = contents.iter();
            for files in inputs.batches() {
                for (file, contents) in files?.iter().zip(&mut contents) {
                    verify::verify(file, contents, &reference)?;
                }
            }
        }

        let report = Report::new(&self.files, &contents, &destination, seconds, self.verify);
        Ok(if self.json { write_json(out, &report) } else { report.write_table(out) }?)
    }
}

/// Gives the seconds from opening the first file until all data is ready.
fn load_timed(
    inputs: &Inputs,
    destination: &Destination,
    options: &LoadOptions,
) -> Result<(Vec<Loaded>, f64)> {
    settle_memory()?;
    let bar = Bar::new(Bar::BYTES);
    let options = bar.following(options.clone());
    let started = Instant::now();
    let loaded = inputs.batches().map(|files| destination.load(&files?, &options));
    Ok((loaded.collect::<Result<_>>()?, started.elapsed().as_secs_f64()))
}

struct Inputs<'a> {
    paths: &'a [PathBuf],
    threads: Option<usize>,
    /// The files, if a pipe is among them: that can be read only once.
    kept: Option<Vec<MatFile>>,
}

impl<'a> Inputs<'a> {
    fn new(paths: &'a [PathBuf], threads: Option<usize>) -> Result<Self> {
        let has_pipe = paths.iter().any(|path| path.metadata().is_ok_and(|file| !file.is_file()));
        let kept = has_pipe.then(|| MatFile::open_many(paths, threads)).transpose()?;
        Ok(Self { paths, threads, kept })
    }

    /// Opens as many at a time as the process may.
    fn batches(&self) -> impl Iterator<Item = Result<Vec<MatFile>>> {
        let len = if self.kept.is_some() { self.paths.len() } else { files_open_at_once() };
        let open = |paths| MatFile::open_many(paths, self.threads);
        self.paths.chunks(len).map(move |paths| self.kept.clone().map_or_else(|| open(paths), Ok))
    }
}

/// Half of the descriptors that the process may have: CUDA needs some dozens too.
fn files_open_at_once() -> usize {
    const MOST: u64 = 4096;
    let mut limit = libc::rlimit { rlim_cur: 2, rlim_max: 2 };
    // SAFETY: it writes only the struct that it is given.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 2).clamp(1, MOST) as usize
}
