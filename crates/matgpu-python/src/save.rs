//! Saving, for `matgpu.save` and `matgpu.create`.

mod convert;
mod memory;

use std::fs::File;
use std::ops::ControlFlow;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Arc, Mutex};

use matgpu::{Error, Gpu, MatWriter, Result, SaveOptions, Stream, Value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::convert::{Converter, name_of};
use crate::errors::{SignalCheck, Translated, locked, with_signal_check};

pub(crate) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save, module)?)?;
    module.add_class::<Writer>()
}

/// Mirrors `_native_save.SaveOptions`.
#[derive(FromPyObject)]
struct Options(String, String, Option<usize>, Option<usize>, bool);

impl Options {
    fn for_save(&self) -> Result<SaveOptions> {
        let Self(format, deflate, threads, stream, sync) = self;
        let options = SaveOptions::new().format(format.parse()?).deflate(deflate.parse()?);
        let options = options.sync(*sync).wait_for_device(stream.is_none());
        Ok(threads.iter().copied().fold(options, SaveOptions::threads))
    }

    fn wait_for_stream(&self, py: Python) -> PyResult<()> {
        let Some(handle) = self.3 else { return Ok(()) };
        let wait = || {
            // SAFETY: the caller names a stream that is alive during the call.
            unsafe { Stream::from_raw(Gpu::current()?, ptr::with_exposed_provenance_mut(handle)) }
                .synchronize()
        };
        py.detach(wait).translated()
    }
}

#[derive(FromPyObject)]
enum Target {
    Path(PathBuf),
    /// That of an empty file.
    Descriptor(RawFd),
}

#[pyfunction]
#[pyo3(signature = (target, variables, options, up_to_4_gib=false))]
fn save(
    py: Python,
    target: Target,
    variables: Bound<PyDict>,
    options: Options,
    up_to_4_gib: bool,
) -> PyResult<()> {
    let for_save = options.for_save().translated()?.up_to_4_gib(up_to_4_gib);
    options.wait_for_stream(py)?;
    let (mut converter, mut values) = (Converter::default(), Vec::new());
    for (key, object) in variables.iter() {
        let name = name_of(&key)?;
        let value = converter.variable(&name, &object)?;
        values.push((name, value));
    }
    let saved = with_signal_check(py, |check| {
        let options = for_save.on_progress(move |_| check.poll());
        let variables = values.iter().map(|(name, value)| (name.as_str(), value));
        match target {
            Target::Path(path) => matgpu::save_mat_with(path, variables, &options),
            Target::Descriptor(descriptor) => {
                // SAFETY: the caller holds the file object that has it open.
                let file =
                    File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
                matgpu::save_mat_into(&file, variables, &options)
            }
        }
    });
    converter.outcome(saved)
}

#[pyclass(frozen, module = "matgpu._native")]
struct Writer {
    /// `None` once it is closed.
    writer: Mutex<Option<MatWriter>>,
    options: Options,
    /// That of the call in progress.
    signals: Arc<Mutex<Option<Arc<SignalCheck>>>>,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python, path: PathBuf, options: Options) -> PyResult<Self> {
        let signals = Arc::<Mutex<Option<Arc<SignalCheck>>>>::default();
        let current = signals.clone();
        let for_save = options.for_save().translated()?.on_progress(move |_| {
            let check = locked(&current).clone();
            check.map_or(ControlFlow::Continue(()), |check| check.poll())
        });
        let writer = py.detach(|| MatWriter::create(path, &for_save)).translated()?;
        Ok(Self { writer: Mutex::new(Some(writer)), options, signals })
    }

    fn add(&self, py: Python, name: &str, value: Bound<PyAny>) -> PyResult<()> {
        self.options.wait_for_stream(py)?;
        let mut converter = Converter::default();
        let value = converter.variable(name, &value)?;
        converter.outcome(self.call(py, |writer| open(writer)?.add(name, &value)))
    }

    fn append(&self, py: Python, name: &str, frame: Bound<PyAny>) -> PyResult<()> {
        self.options.wait_for_stream(py)?;
        let Value::Array(frame) = Converter::default().variable(name, &frame)? else {
            let message = format!("a frame of \"{name}\" must be a numeric or logical array");
            return Err(PyTypeError::new_err(message));
        };
        self.call(py, |writer| open(writer)?.append(name, &frame))
    }

    fn close(&self, py: Python, keep: bool) -> PyResult<()> {
        self.call(py, |writer| writer.take().filter(|_| keep).map_or(Ok(()), MatWriter::finish))
    }
}

impl Writer {
    fn call(
        &self,
        py: Python,
        act: impl FnOnce(&mut Option<MatWriter>) -> Result<()> + Send,
    ) -> PyResult<()> {
        with_signal_check(py, |check| {
            let mut writer = locked(&self.writer);
            *locked(&self.signals) = Some(Arc::new(check));
            act(&mut writer)
        })
    }
}

fn open(writer: &mut Option<MatWriter>) -> Result<&mut MatWriter> {
    writer.as_mut().ok_or_else(|| Error::invalid("the writer is closed"))
}
