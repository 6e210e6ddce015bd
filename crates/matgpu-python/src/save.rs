//! Saving, for `matgpu.save` and `matgpu.create`.

use pyo3::prelude::*;

pub(crate) fn register(_module: &Bound<PyModule>) -> PyResult<()> {
    Ok(())
}
