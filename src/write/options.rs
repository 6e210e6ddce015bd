//! Which version to write, and how.

use std::ops::ControlFlow;
use std::{fmt, str::FromStr, sync::Arc};

use crate::options::ProgressCallback;
use crate::{Error, ErrorKind, Progress, Replacement, Result, threads};

/// A version of the file format, as MATLAB's `save` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// v7, unless a variable or [`Deflate::None`] needs v7.3.
    #[default]
    Auto,
    /// Matrices and text only, which all load as doubles or chars.
    V4,
    /// Uncompressed, with under 2 GiB in a variable.
    V6,
    /// Compressed, with under 2 GiB in a variable.
    V7,
    /// HDF5, of any size.
    V73,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "4" => Ok(Self::V4),
            "6" => Ok(Self::V6),
            "7" => Ok(Self::V7),
            "7.3" => Ok(Self::V73),
            _ => {
                Err(Error::invalid(format!("\"{name}\" is not a format; use auto, 4, 6, 7 or 7.3")))
            }
        }
    }
}

/// Where arrays are deflated. Headers and arrays under 64 KiB always stay on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deflate {
    /// On its GPU if an array is there and is large enough for that to be quicker, else on the host.
    #[default]
    Auto,
    /// On the host's cores.
    Cpu,
    /// On the GPU, to which host arrays are then sent.
    Gpu,
    /// Nowhere. With v7 that is MATLAB's `-nocompression`, which unlike v6 has Unicode text.
    None,
}

impl FromStr for Deflate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "none" => Ok(Self::None),
            _ => Err(Error::invalid(format!(
                "\"{name}\" is not a place to deflate; use auto, cpu, gpu or none"
            ))),
        }
    }
}

/// The options of a save. The default is compressed, on all cores, and synced.
#[derive(Clone, Default)]
#[must_use]
pub struct SaveOptions {
    format: Format,
    pub(super) deflate: Deflate,
    threads: Option<usize>,
    skips_sync: bool,
    pub(super) up_to_4_gib: bool,
    pub(super) skips_device_wait: bool,
    on_progress: Option<Arc<ProgressCallback>>,
}

impl SaveOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The version to write.
    pub fn format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    /// Where arrays are deflated.
    pub fn deflate(mut self, deflate: Deflate) -> Self {
        self.deflate = deflate;
        self
    }

    /// The most threads to keep busy, at least 1.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// With `false`, the file takes its name before it is on the disk. A failed save still leaves
    /// the old file, but a power cut soon afterwards may leave neither.
    pub fn sync(mut self, sync: bool) -> Self {
        self.skips_sync = !sync;
        self
    }

    /// Lets a v6 or v7 variable take up to 4 GiB, as SciPy does. MATLAB states a limit of 2 GiB.
    pub fn up_to_4_gib(mut self, allow: bool) -> Self {
        self.up_to_4_gib = allow;
        self
    }

    /// A save first waits for all work on a GPU whose arrays other code has seen. With `false` it
    /// does not, for a caller who has synchronised the stream that wrote them.
    pub fn wait_for_device(mut self, wait: bool) -> Self {
        self.skips_device_wait = !wait;
        self
    }

    /// Calls `callback` often, from any of the save's threads, with the bytes before compression.
    /// The total grows as arrays are reached. `Break` cancels the save.
    pub fn on_progress(
        mut self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// The format, as far as the options settle it.
    pub(super) fn settled_format(&self) -> Result<Format> {
        match (self.format, self.deflate) {
            (Format::Auto, Deflate::None) => Ok(Format::V73),
            (Format::V4 | Format::V6, Deflate::Cpu | Deflate::Gpu) => {
                Err(Error::invalid("v4 and v6 are never deflated; use format 7 or 7.3"))
            }
            (format, _) => Ok(format),
        }
    }

    pub(super) fn thread_count(&self) -> usize {
        threads::affordable(self.threads.unwrap_or_else(threads::available))
    }

    pub(super) fn report(&self, progress: Progress) -> Result<()> {
        match self.on_progress.as_ref().map(|callback| callback(progress)) {
            Some(ControlFlow::Break(())) => {
                Err(Error::new(ErrorKind::Cancelled, "the save was cancelled"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn commit(&self, replacement: Replacement) -> Result<()> {
        Ok(if self.skips_sync { replacement.commit_unsynced() } else { replacement.commit() }?)
    }
}

impl fmt::Debug for SaveOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SaveOptions");
        fields.field("format", &self.format).field("deflate", &self.deflate).finish_non_exhaustive()
    }
}
