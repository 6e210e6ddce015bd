//! The arguments that `matgpu._options` has simplified, as the library's types.

use matgpu::{Error, Gpu, LoadOptions, Order, Pin, Result, Selection, Space};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

/// Mirrors `matgpu._options.Options`.
#[derive(FromPyObject)]
pub(crate) struct Options(Place, PyBackedStr, bool, Option<usize>, PyBackedStr, bool);

/// `cpu`, `pinned` or `cuda`, and a device other than the current one.
#[derive(FromPyObject)]
struct Place(PyBackedStr, Option<usize>);

/// A path, and NumPy's name for the type to cast to.
#[derive(FromPyObject)]
pub(crate) struct Wanted(String, Option<PyBackedStr>);

impl Wanted {
    pub(crate) fn selection(&self) -> Result<Selection> {
        Ok(Selection { path: self.0.clone(), cast: self.1.as_deref().map(str::parse).transpose()? })
    }
}

impl Options {
    /// It may start CUDA, so call it without the GIL.
    pub(crate) fn space(&self) -> Result<Space> {
        let Place(kind, ordinal) = &self.0;
        match &**kind {
            "cpu" => Ok(Space::Pageable),
            "pinned" => Space::pinned(Pin::Auto, *ordinal),
            _ => Gpu::open_or_current(*ordinal).map(Space::Device),
        }
    }

    pub(crate) fn wants_textures(&self) -> bool {
        self.1 == "texture"
    }

    pub(crate) fn for_load(&self, wanted: &[Wanted]) -> Result<LoadOptions> {
        let Self(Place(kind, ordinal), layout, is_row_major, threads, inflate, checksum) = self;
        if self.wants_textures() && kind != "cuda" {
            return Err(Error::invalid("textures are on the GPU, so they need device=\"cuda\""));
        }
        let mut options = LoadOptions::new()
            .layout(if self.wants_textures() { "linear" } else { layout }.parse()?)
            .order(if *is_row_major { Order::Row } else { Order::Column })
            .inflate(inflate.parse()?)
            .checksum(*checksum);
        options = threads.iter().copied().fold(options, LoadOptions::threads);
        options = ordinal.iter().copied().fold(options, LoadOptions::device);
        wanted.iter().try_fold(options, |options, wanted| Ok(options.select(wanted.selection()?)))
    }
}
