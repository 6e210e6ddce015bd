//! A file that is written a variable or a frame at a time.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::fs::File;
use std::path::Path;

use matgpu_format::write::check_name;

use super::append::Series;
use super::check::{Checked, Checker, name_taken};
use super::encoder::Encoder;
use super::{Elements, Format, Savable, SaveOptions};
use crate::{Error, Replacement, Result, Value};

/// Writes a file in bounded memory: each call has finished with its arrays when it returns.
///
/// The file takes its name in [`finish`](Self::finish). Dropping the writer leaves the old file.
/// A value that is refused changes nothing, but after a failure to write, every call fails.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("out.mat");
/// use matgpu::{ArrayView, MatFile, MatWriter, SaveOptions};
///
/// let mut writer = MatWriter::create(&path, &SaveOptions::new())?;
/// for level in 0..10 {
///     writer.append("video", &ArrayView::from_slice(&[level as u8; 6], &[2, 3])?)?;
/// }
/// writer.finish()?;
/// assert_eq!(MatFile::open(&path)?.info("video", 0)?.shape, [2, 3, 10]);
/// # Ok::<(), matgpu::Error>(())
/// ```
pub struct MatWriter {
    /// What errors call the file.
    name: String,
    replacement: Option<Replacement>,
    encoder: Encoder,
    added: HashSet<String>,
    series: BTreeMap<String, Series>,
    is_broken: bool,
}

impl MatWriter {
    /// Starts to replace the file at `path`. Here [`Format::Auto`] is v7.3.
    pub fn create(path: impl AsRef<Path>, options: &SaveOptions) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let replacement =
            Replacement::new(&path).map_err(|error| Error::from(error).in_file(&name))?;
        let writer = Self::in_file(&name, replacement.file(), options)?;
        Ok(Self { replacement: Some(replacement), ..writer })
    }

    /// Writes straight into a regular file that is open and empty. Errors call it `name`.
    pub fn in_file(name: &str, file: &File, options: &SaveOptions) -> Result<Self> {
        let encoder = options.settled_format().and_then(|format| {
            Encoder::new(file, if format == Format::Auto { Format::V73 } else { format }, options)
        });
        Ok(Self {
            name: name.to_owned(),
            replacement: None,
            encoder: encoder.map_err(|error| error.in_file(name))?,
            added: HashSet::new(),
            series: BTreeMap::new(),
            is_broken: false,
        })
    }

    /// Writes a whole variable.
    pub fn add<A: Savable>(&mut self, name: &str, value: &Value<A>) -> Result<()> {
        self.attempt(|this| {
            if this.added.contains(name) || this.series.contains_key(name) {
                return Err(name_taken(name));
            }
            let Encoder { format, runner, .. } = &this.encoder;
            let checked = Checked::new([(name, value)], *format, &runner.options)?;
            this.is_broken = true;
            this.encoder.add(&checked)?;
            this.added.insert(name.to_owned());
            Ok(())
        })
    }

    /// Adds a frame to a v7.3 variable, along a new last axis. All its frames must have one type and
    /// shape. Those of several variables may alternate.
    pub fn append(&mut self, name: &str, frame: &impl Savable) -> Result<()> {
        self.attempt(|this| {
            let (Elements::View(frame), Format::V73) = (frame.elements(), this.encoder.format)
            else {
                return Err(Error::invalid("only a v7.3 file takes frames, and only from memory"));
            };
            let runner = &mut this.encoder.runner;
            if !this.series.contains_key(name) {
                check_name(name, true)?;
                if this.added.contains(name) {
                    return Err(name_taken(name));
                }
            }
            Checker::new(&runner.options).wait_for(&frame)?;
            let series = match this.series.get_mut(name) {
                Some(series) => series.check(&frame).map(|()| series),
                None => Series::like(&frame, runner.options.deflate)
                    .map(|new| this.series.entry(name.to_owned()).or_insert(new)),
            };
            let series = series.map_err(|error| error.within(name))?;
            this.is_broken = true;
            series.append(frame, runner)
        })
    }

    /// Ends the file and, if it was made by [`create`](Self::create), syncs and renames it.
    pub fn finish(mut self) -> Result<()> {
        self.attempt(|this| {
            for (name, series) in std::mem::take(&mut this.series) {
                series.finish(&name, &mut this.encoder)?;
            }
            this.encoder.finish()?;
            let options = &this.encoder.runner.options;
            this.replacement.take().map_or(Ok(()), |replacement| options.commit(replacement))
        })
    }

    /// `step` sets `is_broken` before it writes, and only its success clears that.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outcome = match self.is_broken {
            true => Err(Error::invalid("an earlier write failed, so the file cannot be completed")),
            false => step(self).map(|()| self.is_broken = false),
        };
        outcome.map_err(|error| error.in_file(&self.name))
    }
}

impl fmt::Debug for MatWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MatWriter").field("name", &self.name).finish_non_exhaustive()
    }
}
