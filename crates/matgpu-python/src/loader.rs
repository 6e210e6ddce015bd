//! The batch pipeline, for `matgpu.Loader`.

use std::sync::{Arc, Mutex};

use matgpu::{BatchOptions, DeviceArray, HostArray, Padding, Space};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::dataset::{Dataset, Export};
use crate::errors::{SIGNAL_INTERVAL, Translated, interruptibly};
use crate::options::Options;
use crate::values::samples::Loaded;
use crate::values::{Exported, Style};

/// Mirrors `matgpu._loader.Schedule`.
#[derive(FromPyObject)]
struct Schedule {
    batch_size: usize,
    seed: Option<u64>,
    drop_last: bool,
    rank: usize,
    world_size: usize,
    prefetch: usize,
    keep_in_memory: Option<usize>,
    shuffle_buffer: usize,
    workers: usize,
}

impl Schedule {
    fn options(&self) -> BatchOptions {
        let options = BatchOptions::new(self.batch_size)
            .drop_last(self.drop_last)
            .shard(self.rank, self.world_size)
            .prefetch(self.prefetch)
            .shuffle_buffer(self.shuffle_buffer)
            .memory_shared_by(self.world_size.saturating_mul(self.workers));
        let options = self.keep_in_memory.into_iter().fold(options, BatchOptions::keep_in_memory);
        self.seed.into_iter().fold(options, BatchOptions::shuffle)
    }
}

#[pyclass(frozen, module = "matgpu._native")]
pub(crate) struct Loader(matgpu::Loader, Arc<Export>, Style);

#[pymethods]
impl Loader {
    /// A variable in `pads` is padded with its number, or is a list if it has none.
    #[new]
    fn new(
        py: Python,
        dataset: &Dataset,
        indices: Option<PyReadonlyArray1<usize>>,
        pads: Vec<(String, Option<f64>)>,
        options: Options,
        schedule: Schedule,
    ) -> PyResult<Self> {
        let (Dataset { dataset, export }, batches) = (dataset, schedule.options());
        let indices = indices.as_ref().map(|indices| indices.as_slice()).transpose()?;
        let loader = interruptibly(py, options.for_load(&[]).translated()?, |for_load| {
            let space = options.space()?;
            let loader = match indices {
                Some(indices) => {
                    matgpu::Loader::over_indices(dataset, indices, space, for_load, batches)
                }
                None => matgpu::Loader::new(dataset, space, for_load, batches),
            };
            pads.iter().try_fold(loader?, |loader, (path, pad)| {
                loader.pad_variable(path, pad.map_or(Padding::List, Padding::With))
            })
        });
        Ok(Self(export.result(loader)?, export.clone(), options.style()))
    }

    #[getter]
    fn sample_count(&self) -> usize {
        self.0.sample_count()
    }

    #[getter]
    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    fn __len__(&self) -> usize {
        self.0.batch_count()
    }

    fn epoch(
        &self,
        py: Python,
        number: u64,
        taken: usize,
        worker: (usize, usize, Option<u64>),
    ) -> PyResult<Epoch> {
        let loader = self.0.for_worker(worker.0, worker.1, worker.2).translated()?;
        let start = || match loader.space() {
            Space::Device(_) => loader.resume(number, taken).map(Batches::Device),
            _ => loader.resume(number, taken).map(Batches::Host),
        };
        Ok(Epoch(Mutex::new(Some(py.detach(start).translated()?)), self.1.clone(), self.2.clone()))
    }
}

enum Batches {
    Host(matgpu::Epoch<HostArray>),
    Device(matgpu::Epoch<DeviceArray>),
}

/// The mutex only makes it `Sync`: PyO3 refuses a second thread before that could lock it.
#[pyclass(module = "matgpu._native")]
pub(crate) struct Epoch(Mutex<Option<Batches>>, Arc<Export>, Style);

type Next<'py> = PyResult<Option<Loaded<'py>>>;

#[pymethods]
impl Epoch {
    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    /// The batches that are left.
    fn __len__(&mut self) -> usize {
        match self.0.get_mut() {
            Ok(Some(Batches::Host(epoch))) => epoch.len(),
            Ok(Some(Batches::Device(epoch))) => epoch.len(),
            _ => 0,
        }
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        match self.0.get_mut() {
            Ok(Some(Batches::Host(epoch))) => next(py, epoch, &self.1, &self.2),
            Ok(Some(Batches::Device(epoch))) => next(py, epoch, &self.1, &self.2),
            _ => Ok(None),
        }
    }
}

fn next<'py, A: Exported>(
    py: Python<'py>,
    epoch: &mut matgpu::Epoch<A>,
    export: &Export,
    style: &Style,
) -> Next<'py> {
    while epoch.len() > 0 {
        if let Some(batch) = py.detach(|| epoch.next_within(SIGNAL_INTERVAL)) {
            return export.batch(py, batch.translated(), style).map(Some);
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
