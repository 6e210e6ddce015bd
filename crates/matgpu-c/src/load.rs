//! Loading into memory that matgpu allocates.

use std::ffi::{c_char, c_int};

use matgpu::{Error, Gpu, MatFile, Result, Space};

use crate::boundary::{answer, items, or_defaults, required, utf8};
use crate::file::matgpu_file;
use crate::options::{matgpu_options, natural};
use crate::owner::{Owner, Values};
use crate::status::{guard, matgpu_status};
use crate::value::matgpu_value;

fn load(file: &MatFile, paths: &[&str], options: &matgpu_options) -> Result<Owner> {
    if paths.is_empty() && options.cast()?.is_some() {
        return Err(Error::invalid(
            "a cast needs paths: casting every variable would corrupt labels",
        ));
    }
    let mut selected = options.for_load()?;
    for path in paths {
        selected = selected.select(options.selection(path)?);
    }
    Ok(match options.space()? {
        space @ Space::Device(_) => Owner::of(file.load(space, &selected)?, Values::Device),
        space => Owner::of(file.load(space, &selected)?, Values::Host),
    })
}

/// Loads what is at `path`, such as `A`, `trials(2).x`, `c{3}` or `A(1:100,:,5)`, with all that is
/// inside it. It blocks; the data is then ready on every stream. Free it with `matgpu_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_load(
    file: *const matgpu_file,
    path: *const c_char,
    options: *const matgpu_options,
    value: *mut matgpu_value,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(value, || {
            let (file, path) = (&required(file, "file")?.file, utf8(path, "path")?);
            Ok(load(file, &[path], &or_defaults(options))?.into_value(Some(0)))
        })
    }
}

/// Loads `count` paths, or every variable if `count` is 0, as a 1x1 struct whose field names are
/// the paths. That is quicker than a load for each: a compressed variable is inflated once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_load_many(
    file: *const matgpu_file,
    paths: *const *const c_char,
    count: usize,
    options: *const matgpu_options,
    values: *mut matgpu_value,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(values, || {
            let paths = items(paths, count, "paths")?.iter().map(|&path| utf8(path, "a path"));
            let paths = paths.collect::<Result<Vec<_>>>()?;
            Ok(load(&required(file, "file")?.file, &paths, &or_defaults(options))?.into_value(None))
        })
    }
}

/// Starts CUDA on a device and loads matgpu's kernels, which the first load would otherwise do.
#[unsafe(no_mangle)]
pub extern "C" fn matgpu_prepare_device(device: c_int) -> matgpu_status {
    guard(|| Gpu::open(natural(device, "device")?)?.load_kernels())
}

/// Blocks until all memory that has been freed can be reused. That otherwise happens in the background.
#[unsafe(no_mangle)]
pub extern "C" fn matgpu_settle_memory() -> matgpu_status {
    guard(matgpu::settle_memory)
}

/// Waits for the devices, and gives back the memory that matgpu keeps for reuse.
/// Pinned and device memory also goes back by itself, two seconds after the last free.
#[unsafe(no_mangle)]
pub extern "C" fn matgpu_release_cached_memory() -> matgpu_status {
    guard(matgpu::release_cached_memory)
}
