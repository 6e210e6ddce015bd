//! What to load, in which layout, and how.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::{fmt, str::FromStr, sync::Arc};

use matgpu_core::{Error, Order, Packing, Result, Scalar, threads};
use matgpu_cuda::Pin;

/// One thing to load: a MATLAB path such as `trials(2).x` or `A(1:2:end,:,5)`, and perhaps a cast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The path, which is also the result's key.
    pub path: String,
    /// The type for every numeric array at or below the path. A complex one stays complex.
    pub cast: Option<Scalar>,
}

impl Selection {
    /// `path`, cast to `scalar`. Floats are rounded once; integers round, saturate and take NaN as 0.
    pub fn cast(path: impl Into<String>, scalar: Scalar) -> Self {
        Self { path: path.into(), cast: Some(scalar) }
    }
}

impl<T: Into<String>> From<T> for Selection {
    fn from(path: T) -> Self {
        Self { path: path.into(), cast: None }
    }
}

/// Where compressed data is inflated. Any choice but `Auto` is obeyed or fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inflate {
    /// Whichever is quicker. A load into pageable memory stays on the CPU.
    #[default]
    Auto,
    /// On the host's cores.
    Cpu,
    /// On the GPU.
    Gpu,
}

impl FromStr for Inflate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            _ => Err(Error::invalid(format!(
                "\"{name}\" is not a place to inflate; use auto, cpu or gpu"
            ))),
        }
    }
}

/// The type of a sparse matrix's indices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IndexWidth {
    /// `i32` where that is enough, and else `i64`.
    #[default]
    Auto,
    /// `i32`, or an error.
    I32,
    /// `i64`.
    I64,
}

/// How far a load has come, in bytes of the file. The total grows as nested arrays are found.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The bytes read.
    pub done: u64,
    /// The bytes to read.
    pub total: u64,
}

pub(crate) type ProgressCallback = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;
type WarningCallback = dyn Fn(&str) + Send + Sync;

/// The options of a load. The default loads every variable, verified, on all cores.
#[derive(Clone, Default)]
#[must_use]
pub struct LoadOptions {
    pub(crate) selections: Vec<Selection>,
    /// Spares `select` a search for each new path.
    pub(crate) selected_paths: HashSet<String>,
    pub(crate) packing: Option<Packing>,
    pub(crate) order: Order,
    pub(crate) split_complex: bool,
    pub(crate) index_width: IndexWidth,
    pub(crate) stored_types: bool,
    pub(crate) empty_children: bool,
    pub(crate) pin: Pin,
    pub(crate) device: Option<usize>,
    pub(crate) threads: Option<usize>,
    pub(crate) inflate: Inflate,
    pub(crate) skips_checksum: bool,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) scratch_limit: Option<usize>,
    pub(crate) on_progress: Option<Arc<ProgressCallback>>,
    pub(crate) on_warning: Option<Arc<WarningCallback>>,
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads this, and whatever else is selected, instead of every variable. A path that is selected
    /// again replaces the earlier one.
    pub fn select(mut self, selection: impl Into<Selection>) -> Self {
        let selection = selection.into();
        let is_new = self.selected_paths.insert(selection.path.clone());
        let searched = if is_new { &mut [][..] } else { &mut self.selections[..] };
        match searched.iter_mut().find(|earlier| earlier.path == selection.path) {
            Some(earlier) => *earlier = selection,
            None => self.selections.push(selection),
        }
        self
    }

    /// The layout of numeric arrays: by default pitched on a device and linear on the host.
    /// Text and sparse matrices keep their form under this and the next two.
    pub fn layout(mut self, packing: Packing) -> Self {
        self.packing = Some(packing);
        self
    }

    /// Which index varies fastest. The shape stays MATLAB's.
    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// Delivers a complex array as a plane of real parts and then one of imaginary parts.
    pub fn split_complex(mut self, split: bool) -> Self {
        self.split_complex = split;
        self
    }

    /// The type of sparse indices.
    pub fn index_width(mut self, width: IndexWidth) -> Self {
        self.index_width = width;
        self
    }

    /// Gives the real arrays of a v4, v6 or v7 file the type that they are stored in, instead of their
    /// class's. MATLAB stores a logical array, or doubles that are small whole numbers, as bytes.
    pub fn stored_types(mut self, stored: bool) -> Self {
        self.stored_types = stored;
        self
    }

    /// Gives each `[]` that a v6 or v7 file spells out an entry in [`Value::assigned`](crate::Value::assigned),
    /// which then lacks only the cells and fields that were never assigned.
    pub fn empty_children(mut self, keep: bool) -> Self {
        self.empty_children = keep;
        self
    }

    /// How a pinned load locks its memory.
    pub fn pin(mut self, pin: Pin) -> Self {
        self.pin = pin;
        self
    }

    /// The GPU that pins and inflates for a load to the host, instead of the current one.
    pub fn device(mut self, ordinal: usize) -> Self {
        self.device = Some(ordinal);
        self
    }

    /// The most threads to keep busy, at least 1.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Where compressed data is inflated.
    pub fn inflate(mut self, inflate: Inflate) -> Self {
        self.inflate = inflate;
        self
    }

    /// With `false`, a compressed v7 variable is inflated only as far as is needed and is not
    /// verified, so a slice ends early and a stream without its trailer loads.
    pub fn checksum(mut self, verify: bool) -> Self {
        self.skips_checksum = !verify;
        self
    }

    /// The most bytes that the arrays may take. By default that is the host memory that is
    /// available, and no limit on a device.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// The most device memory that inflating may borrow, instead of 2 GiB. It takes less when less is free.
    pub fn scratch_limit(mut self, bytes: usize) -> Self {
        self.scratch_limit = Some(bytes);
        self
    }

    /// Calls `callback` often during the load, from any of its threads, the caller's included.
    /// `Break` cancels the load.
    pub fn on_progress(
        mut self,
        callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Calls `callback` with each warning of a load into buffers, which has no
    /// [`Variables`](crate::Variables) to hold them.
    pub fn on_warning(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_warning = Some(Arc::new(callback));
        self
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.on_warning.iter().for_each(|callback| callback(warning));
    }

    pub(crate) fn thread_count(&self) -> usize {
        threads::affordable(self.threads.unwrap_or_else(threads::available))
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions").field("selections", &self.selections).finish_non_exhaustive()
    }
}
