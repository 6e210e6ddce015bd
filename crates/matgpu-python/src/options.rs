//! The arguments that `matgpu._options` has simplified, as the library's types.

use matgpu::{
    Array, Error, ErrorKind, Gpu, LoadOptions, Order, Pin, Result, Selection, Space, Value,
    Variables,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::values::Style;

/// Mirrors `matgpu._options.Options`.
#[derive(FromPyObject)]
pub(crate) struct Options(
    Place,
    PyBackedStr,
    bool,
    Option<usize>,
    PyBackedStr,
    bool,
    Option<String>,
    bool,
);

/// `cpu`, `pinned` or `cuda`, and a device other than the current one.
#[derive(FromPyObject)]
struct Place(PyBackedStr, Option<usize>);

/// A path, NumPy's name for the scalar to cast to, and whether the type asked for is complex.
#[derive(FromPyObject)]
pub(crate) struct Wanted(String, Option<PyBackedStr>, bool);

impl Wanted {
    /// A cast keeps a real array real, so one to a complex type would give another than was asked for.
    pub(crate) fn check<A: Array>(&self, variables: &Variables<A>) -> Result<()> {
        if !self.2 {
            return Ok(());
        }
        variables.get(&self.0)?.try_for_each_leaf(&self.0, &mut |path, leaf| {
            let array = if let Value::Sparse(matrix) = leaf {
                Some(&matrix.values)
            } else {
                leaf.as_array()
            };
            match array.map(Array::layout) {
                Some(layout) if !layout.element().complex && !layout.is_empty() => {
                    Err(Error::invalid("it is real, so its dtype cannot be a complex one")
                        .within(path))
                }
                _ => Ok(()),
            }
        })
    }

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
            _ => self.gpu().map(Space::Device).map_err(|error| match error.kind() {
                ErrorKind::NoDevice => error.noting(
                    "device=\"cpu\" loads to the host, and device=\"auto\" does where there is no GPU",
                ),
                _ => error,
            }),
        }
    }

    pub(crate) fn gpu(&self) -> Result<Gpu> {
        Gpu::open_or_current(self.0.1)
    }

    pub(crate) fn style(&self) -> Style {
        Style { textures: self.wants_textures(), framework: self.6.clone(), simplifies: self.7 }
    }

    fn wants_textures(&self) -> bool {
        self.1 == "texture"
    }

    pub(crate) fn for_load(&self, wanted: &[Wanted]) -> Result<LoadOptions> {
        let Self(Place(kind, ordinal), layout, is_row_major, threads, inflate, checksum, ..) = self;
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
