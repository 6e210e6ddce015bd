//! Saving: values are checked (`check`), laid out by `matgpu_format::write`, and cut into jobs
//! (`pipeline`) that threads gather, deflate and write side by side (`runner`, `worker`, `output`).

#![forbid(unsafe_code)]

mod append;
mod check;
mod encoder;
mod job;
mod lazy;
mod options;
mod output;
mod pipeline;
mod runner;
mod source;
mod tiles;
mod worker;
mod writer;

use std::fs::File;
use std::path::Path;

pub use matgpu_cuda::ArrayView;

use self::check::Checked;
pub(crate) use self::check::check_sparse;
use self::encoder::Encoder;
pub use self::lazy::AnySavable;
pub use self::options::{Deflate, Format, SaveOptions};
pub use self::source::{Elements, LazyArray, Savable};
pub use self::writer::MatWriter;
use crate::{Error, Replacement, Result, Value};

/// Saves variables as v7, or as v7.3 if one is too large for that.
///
/// The file is written beside `path`, synced and renamed, so a failure leaves what was there.
/// Anything that MATLAB would reject is refused before that starts.
///
/// ```
/// use matgpu::{ArrayView, Struct, Text, Value, Variables};
///
/// let samples = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let meta = Struct::single([("unit", Value::Text(Text::new("mV")?))])?;
/// let variables = Variables::from_iter([
///     ("x", Value::Array(ArrayView::from_slice(&samples, &[2, 3])?)),
///     ("meta", Value::Struct(meta)),
/// ]);
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("out.mat");
/// matgpu::save_mat(&path, &variables)?;
/// assert_eq!(matgpu::MatFile::open(&path)?.info("x", 0)?.shape, [2, 3]);
/// # Ok::<(), matgpu::Error>(())
/// ```
pub fn save_mat<'a, A: Savable + 'a>(
    path: impl AsRef<Path>,
    variables: impl IntoIterator<Item = (&'a str, &'a Value<A>)>,
) -> Result<()> {
    save_mat_with(path, variables, &SaveOptions::new())
}

/// As [`save_mat`], with options.
pub fn save_mat_with<'a, A: Savable + 'a>(
    path: impl AsRef<Path>,
    variables: impl IntoIterator<Item = (&'a str, &'a Value<A>)>,
    options: &SaveOptions,
) -> Result<()> {
    let save = || {
        let checked = Checked::new(variables, options.settled_format()?, options)?;
        let replacement = Replacement::new(&path)?;
        Encoder::write_all(replacement.file(), &checked, options)?;
        options.commit(replacement)
    };
    save().map_err(|error: Error| error.in_file(&path.as_ref().to_string_lossy()))
}

/// As [`save_mat_with`], straight into a regular file that is open and empty. It is not synced.
pub fn save_mat_into<'a, A: Savable + 'a>(
    file: &File,
    variables: impl IntoIterator<Item = (&'a str, &'a Value<A>)>,
    options: &SaveOptions,
) -> Result<()> {
    Encoder::write_all(file, &Checked::new(variables, options.settled_format()?, options)?, options)
}
