//! `matgpu check`: finds the bad files of a data set.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};

use super::options::one_of;
use super::output::{Bar, count, warn_of};
use crate::{Error, Gpu, Inflate, LoadOptions, MatFile, threads};

/// Decode everything, keep nothing, and name each bad file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu check scan.mat
  matgpu check train/ test/ > bad.txt")]
pub(super) struct Command {
    /// Files, and folders to search for those that end in .mat or .mat.gz, or start as a MAT-file does
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// The most threads to keep busy [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Where compressed data is inflated
    #[arg(long, value_name = "PLACE", default_value = "auto")]
    #[arg(value_parser = one_of::<Inflate>(&["auto", "cpu", "gpu"]))]
    inflate: Inflate,
}

impl Command {
    pub(super) fn run(self, out: &mut dyn Write) -> Result<()> {
        if self.inflate == Inflate::Gpu {
            Gpu::current()?;
        }
        let mut search = Search::default();
        for path in &self.paths {
            if path.is_dir() { search.folder(path) } else { search.files.push(path.clone()) }
        }
        let Search { files, unreadable, .. } = search;
        let total = files.len() + unreadable.len();
        ensure!(total > 0, "no MAT-files were found");

        let mut bad: Vec<_> = unreadable.into_iter().map(|error| vec![error]).collect();
        for outcome in self.check_all(&files)? {
            match outcome {
                Ok(warnings) => warn_of(&warnings),
                Err(errors) => bad.push(errors),
            }
        }
        let written = bad.iter().flatten().try_for_each(|error| writeln!(out, "{error}"));
        let written = written.and_then(|()| out.flush());
        // The verdict stands although the reader of the list has gone.
        ensure!(bad.is_empty(), "{} of {} cannot be read in full", bad.len(), count(total, "file"));
        written?;
        Ok(writeln!(out, "Checked {}: no faults.", count(total, "file"))?)
    }

    fn check_all(&self, files: &[PathBuf]) -> Result<Vec<Result<Vec<String>, Vec<Error>>>> {
        /// A file above this gets threads of its own, so that it does not end alone on one.
        const LARGE: u64 = 16 << 20;
        let threads = self.threads.map_or_else(threads::available, NonZero::get);
        let (bar, done) = (Bar::new("{wide_bar} {pos} of {len} files"), AtomicU64::new(0));
        let check = |path: &Path| {
            let file = MatFile::open(path).map_err(|error| vec![error])?;
            let own = if file.size() > LARGE { threads } else { threads / files.len() };
            file.check(&LoadOptions::new().threads(own).inflate(self.inflate))
        };
        Ok(threads::map(threads, files.len(), |index| {
            let outcome = check(&files[index]);
            bar.set(done.fetch_add(1, Relaxed) + 1, files.len() as u64);
            Ok(outcome)
        })?)
    }
}

#[derive(Default)]
struct Search {
    files: Vec<PathBuf>,
    unreadable: Vec<Error>,
    /// Data sets are often linked together, and links can form a loop.
    visited: HashSet<(u64, u64)>,
}

impl Search {
    fn folder(&mut self, folder: &Path) {
        let mut list = || -> io::Result<Vec<_>> {
            let metadata = fs::metadata(folder)?;
            if !self.visited.insert((metadata.dev(), metadata.ino())) {
                return Ok(Vec::new());
            }
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
        };
        let mut paths = list().unwrap_or_else(|error| {
            self.unreadable.push(Error::from(error).in_file(&folder.to_string_lossy()));
            Vec::new()
        });
        paths.sort();
        for path in paths {
            let name = path.to_string_lossy().to_ascii_lowercase();
            let is_named = name.ends_with(".mat") || name.ends_with(".mat.gz");
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => self.folder(&path),
                Ok(found) if found.is_file() && (is_named || has_mat_header(&path)) => {
                    self.files.push(path);
                }
                // A link to nothing, which opening will report.
                Err(_) if is_named => self.files.push(path),
                _ => {}
            }
        }
    }
}

/// Level 4 has no signature, so only its extension can tell it from other data.
fn has_mat_header(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(128).read_to_end(&mut start));
    [b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file"].iter().any(|text| start.starts_with(*text))
        || matches!(start.get(124..), Some(b"\x00\x01IM" | b"\x01\x00MI" | b"\x00\x02IM"))
}
