//! Samples from many files, for `matgpu.Dataset`.

use std::path::PathBuf;
use std::{io, sync::Arc};

use matgpu::{Batch, DatasetFile, DatasetOptions, DeviceArray, ErrorKind, HostArray, Space};
use pyo3::exceptions::{PyException, PyOSError};
use pyo3::prelude::*;

use crate::errors::{Raised, Translated, interruptibly, with_signal_check};
use crate::file::File;
use crate::options::{Options, Wanted};
use crate::values::samples::{self, Loaded};
use crate::values::{Exported, Style};

#[derive(FromPyObject)]
enum Source<'py> {
    Open(Bound<'py, File>),
    Path(PathBuf),
    /// A URL that could not be opened, and the exception.
    Failed(String, Bound<'py, PyException>),
}

#[pyclass(frozen, module = "matgpu._native")]
pub(crate) struct Dataset {
    pub dataset: matgpu::Dataset,
    pub export: Arc<Export>,
}

/// What turns a data set's results into Python's.
pub(crate) struct Export {
    wanted: Vec<Wanted>,
    /// For each source that is not a path, what it raised while it was read.
    raised: Vec<Raised>,
}

impl Export {
    /// A file object's own exception in place of the error that it caused.
    pub(crate) fn result<T>(&self, result: PyResult<T>) -> PyResult<T> {
        result.or_else(|error| {
            let mut result = Err(error);
            for one in &self.raised {
                result = one.or(result);
            }
            result
        })
    }

    pub(crate) fn batch<'py, A: Exported>(
        &self,
        py: Python<'py>,
        batch: PyResult<Batch<A>>,
        style: &Style,
    ) -> PyResult<Loaded<'py>> {
        samples::batch(py, self.result(batch)?, &self.wanted, style)
    }
}

#[pymethods]
impl Dataset {
    #[new]
    fn new(
        py: Python,
        sources: Vec<Source>,
        wanted: Vec<Wanted>,
        axes: Vec<Option<isize>>,
        skip_bad_files: bool,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let options = DatasetOptions::new().skip_bad_files(skip_bad_files);
        let mut options = threads.into_iter().fold(options, DatasetOptions::threads);
        for (wanted, axis) in wanted.iter().zip(axes) {
            let selection = wanted.selection().translated()?;
            options = match axis {
                Some(axis) => options.along(selection, axis),
                None => options.whole(selection),
            };
        }
        let mut export = Export { wanted, raised: Vec::new() };
        let file = |source| match source {
            Source::Path(path) => DatasetFile::Path(path),
            Source::Failed(name, exception) => {
                let text = exception.to_string();
                let kind = match exception.is_instance_of::<PyOSError>() {
                    true => ErrorKind::Io(io::Error::from(PyErr::from(exception)).kind()),
                    false => ErrorKind::Corrupt,
                };
                let cause = text.strip_prefix(&format!("{name}: ")).unwrap_or(&text);
                DatasetFile::Unavailable(matgpu::Error::new(kind, cause).in_file(&name))
            }
            Source::Open(file) => {
                export.raised.push(file.get().raised.clone());
                DatasetFile::Open(file.get().file.clone())
            }
        };
        let files: Vec<_> = sources.into_iter().map(file).collect();
        let dataset = with_signal_check(py, |check| {
            matgpu::Dataset::open(files, &options.on_wait(move || check.poll()))
        });
        Ok(Self { dataset: export.result(dataset)?, export: Arc::new(export) })
    }

    fn __len__(&self) -> usize {
        self.dataset.len()
    }

    #[getter]
    fn fingerprint(&self) -> u64 {
        self.dataset.fingerprint()
    }

    fn locate(&self, sample: usize) -> PyResult<(usize, usize)> {
        self.dataset.locate(sample).translated()
    }

    fn skipped(&self) -> Vec<(usize, Option<PyErr>)> {
        let exception = |error: &matgpu::Error| Err::<(), _>(error.clone()).translated().err();
        self.dataset.skipped().iter().map(|(file, error)| (*file, exception(error))).collect()
    }

    fn load<'py>(
        &self,
        py: Python<'py>,
        samples: Vec<usize>,
        options: Options,
    ) -> PyResult<Loaded<'py>> {
        match py.detach(|| options.space()).translated()? {
            space @ Space::Device(_) => self.load_as::<DeviceArray>(py, &samples, space, &options),
            space => self.load_as::<HostArray>(py, &samples, space, &options),
        }
    }
}

impl Dataset {
    fn load_as<'py, A: Exported>(
        &self,
        py: Python<'py>,
        samples: &[usize],
        space: Space,
        options: &Options,
    ) -> PyResult<Loaded<'py>> {
        let batch = interruptibly(py, options.for_load(&[]).translated()?, |for_load| {
            self.dataset.load::<A>(samples, space, for_load)
        });
        self.export.batch(py, batch, &options.style())
    }
}
