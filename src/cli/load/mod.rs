//! `matgpu load`: loads files, times that, and says where the arrays went.

mod report;
mod verify;

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use self::report::Report;
use super::destination::{Destination, Loaded};
use super::options::{Options, To};
use super::output::{Bar, say, write_json};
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
            LoadOptions { selections: selections.clone(), ..self.options.for_reading() };
        let options = LoadOptions { selections, ..self.options.for_loading() };
        let mut destination = Destination::open(to, &self.options)?;

        let (mut seconds, mut timed) = (Vec::new(), Timed::default());
        for _ in 0..self.repeat.get() {
            drop(timed);
            timed = destination.attempt(|destination| self.load_once(destination, &options))?;
            seconds.push(timed.seconds);
        }
        let contents: Vec<_> = timed.batches.into_iter().flat_map(Loaded::into_contents).collect();
        contents.iter().flat_map(|file| &file.warnings).for_each(|text| say("warning", text));
        if self.verify {
            let mut kept = timed.kept.into_iter();
            for (path, contents) in self.files.iter().zip(&contents) {
                let file = kept.next().map_or_else(|| MatFile::open(path), Ok)?;
                verify::verify(&file, contents, &reference)?;
            }
        }

        let report = Report::new(&self.files, &contents, &destination, seconds, self.verify);
        Ok(if self.json { write_json(out, &report) } else { report.write_table(out) }?)
    }

    fn load_once(&self, destination: &Destination, options: &LoadOptions) -> Result<Timed> {
        settle_memory()?;
        let (bar, batch_len) = (Bar::new(Bar::BYTES), files_open_at_once());
        let options = bar.following(options.clone());
        let (started, mut timed) = (Instant::now(), Timed::default());
        for paths in self.files.chunks(batch_len) {
            let files = MatFile::open_many(paths, self.options.threads())?;
            timed.batches.push(destination.load(&files, &options)?);
            timed.seconds = started.elapsed().as_secs_f64();
            if self.files.len() <= batch_len {
                timed.kept = files;
            }
        }
        Ok(timed)
    }
}

#[derive(Default)]
struct Timed {
    batches: Vec<Loaded>,
    seconds: f64,
    /// The files, if all can stay open. A pipe cannot be opened again to verify it.
    kept: Vec<MatFile>,
}

/// Half of the descriptors that the process may have: CUDA needs some dozens too.
fn files_open_at_once() -> usize {
    const MOST: u64 = 4096;
    let mut limit = libc::rlimit { rlim_cur: 2, rlim_max: 2 };
    // SAFETY: it writes only the struct that it is given.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 2).clamp(1, MOST) as usize
}
