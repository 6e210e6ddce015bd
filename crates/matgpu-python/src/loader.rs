//! The batch pipeline, for `matgpu.Loader`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use matgpu::{Batch, BatchOptions, DeviceArray, HostArray, Space};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{SIGNAL_INTERVAL, Translated, interruptibly};
use crate::file::File;
use crate::options::{Options, Wanted};
use crate::values::{self, Exported};

/// Mirrors `matgpu._loader.Schedule`.
#[derive(FromPyObject)]
struct Schedule {
    batch_size: usize,
    seed: Option<u64>,
    drop_last: bool,
    rank: usize,
    world_size: usize,
    prefetch: usize,
    keep_in_memory: usize,
}

impl Schedule {
    fn options(&self) -> BatchOptions {
        let options = BatchOptions::new(self.batch_size)
            .drop_last(self.drop_last)
            .shard(self.rank, self.world_size)
            .prefetch(self.prefetch)
            .keep_in_memory(self.keep_in_memory);
        self.seed.map_or(options, |seed| options.shuffle(seed))
    }
}

#[derive(FromPyObject)]
enum Samples<'py> {
    Slices(Bound<'py, File>, Vec<usize>),
    Files(Vec<PathBuf>),
}

#[pyclass(frozen, module = "matgpu._native")]
pub(crate) struct Loader(matgpu::Loader, Arc<[Wanted]>);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python,
        samples: Samples,
        wanted: Vec<Wanted>,
        options: Options,
        schedule: Schedule,
    ) -> PyResult<Self> {
        let (for_load, batches) = (options.for_load(&wanted).translated()?, schedule.options());
        let loader = match samples {
            Samples::Files(paths) => py
                .detach(|| matgpu::Loader::over_files(paths, options.space()?, &for_load, batches))
                .translated(),
            Samples::Slices(file, axes) => {
                let File { file, raised } = file.get();
                raised.or(interruptibly(py, for_load, |for_load| {
                    matgpu::Loader::along_axes(file, &axes, options.space()?, for_load, batches)
                }))
            }
        };
        Ok(Self(loader?, wanted.into()))
    }

    #[getter]
    fn sample_count(&self) -> usize {
        self.0.sample_count()
    }

    fn __len__(&self) -> usize {
        self.0.batch_count()
    }

    fn epoch(
        &self,
        py: Python,
        number: u64,
        worker: (usize, usize, Option<u64>),
    ) -> PyResult<Epoch> {
        let loader = self.0.for_worker(worker.0, worker.1, worker.2).translated()?;
        let start = || match loader.space() {
            Space::Device(_) => loader.epoch(number).map(Batches::Device),
            _ => loader.epoch(number).map(Batches::Host),
        };
        Ok(Epoch(Mutex::new(Some(py.detach(start).translated()?)), self.1.clone()))
    }
}

enum Batches {
    Host(matgpu::Epoch<HostArray>),
    Device(matgpu::Epoch<DeviceArray>),
}

/// The mutex only makes it `Sync`: PyO3 refuses a second thread before that could lock it.
#[pyclass(module = "matgpu._native")]
pub(crate) struct Epoch(Mutex<Option<Batches>>, Arc<[Wanted]>);

type Next<'py> = PyResult<Option<(Vec<usize>, Bound<'py, PyDict>)>>;

#[pymethods]
impl Epoch {
    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        match self.0.get_mut() {
            Ok(Some(Batches::Host(epoch))) => next(py, epoch, &self.1),
            Ok(Some(Batches::Device(epoch))) => next(py, epoch, &self.1),
            _ => Ok(None),
        }
    }
}

fn next<'py, A: Exported>(
    py: Python<'py>,
    epoch: &mut matgpu::Epoch<A>,
    wanted: &[Wanted],
) -> Next<'py> {
    while epoch.len() > 0 {
        if let Some(batch) = py.detach(|| epoch.next_within(SIGNAL_INTERVAL)) {
            let Batch { indices, variables, .. } = batch.translated()?;
            return Ok(Some((indices, values::dict(py, variables, wanted, false)?)));
        }
        py.check_signals()?;
    }
    Ok(None)
}

/// A thread that reads a file object needs the GIL before it can stop.
impl Drop for Epoch {
    fn drop(&mut self) {
        let batches = self.0.get_mut().ok().and_then(Option::take);
        Python::try_attach(|py| py.detach(|| drop(batches)));
    }
}
