//! An open file: describing what it holds, and loading it.

use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::mpsc;
use std::{ptr, slice, sync::Arc};

use matgpu::{
    Buffer, DeviceArray, ElementType, Gpu, HostArray, Info, InfoKind, Layout, Limits, LoadOptions,
    MatFile, OpenOptions, RemoteSource, Result, Source, Space, Stream,
};
use numpy::{PyArray1, PyArrayDescr};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;

use crate::errors::{Raised, Translated, interruptibly, with_signal_check};
use crate::options::{Options, Wanted};
use crate::sources::{Borrowed, Reader};
use crate::values::objects::time_dtype;
use crate::values::scipy;
use crate::{arrays, values};

#[pyclass(frozen, module = "matgpu._native")]
pub(crate) struct File {
    pub file: MatFile,
    /// What a file object raised while it was read.
    pub raised: Raised,
}

impl File {
    fn open(
        py: Python,
        raised: Raised,
        open: impl FnOnce(&OpenOptions) -> Result<MatFile> + Send,
    ) -> PyResult<Self> {
        let file =
            with_signal_check(py, |check| open(&OpenOptions::new().on_wait(move || check.poll())));
        Ok(Self { file: raised.or(file)?, raised })
    }
}

#[pymethods]
impl File {
    #[staticmethod]
    fn from_path(py: Python, path: PathBuf) -> PyResult<Self> {
        Self::open(py, Raised::default(), |options| MatFile::open_with(path, options))
    }

    /// It reads at offsets from a duplicate of the descriptor.
    #[staticmethod]
    fn from_descriptor(py: Python, name: &str, descriptor: RawFd) -> PyResult<Self> {
        // SAFETY: the caller holds the file object that has it open.
        let file = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into();
        Self::open(py, Raised::default(), |options| MatFile::from_file(name, file, options))
    }

    #[staticmethod]
    fn from_buffer(py: Python, name: &str, bytes: Bound<PyArray1<u8>>) -> PyResult<Self> {
        let source = Arc::new(Borrowed::new(bytes)?);
        Self::open(py, Raised::default(), |_| MatFile::from_source(name, source, Limits::default()))
    }

    /// With `concurrency`, each read is a slow request, of which threads make that many at once.
    /// `known` has bytes that came already, each with its offset.
    #[staticmethod]
    #[pyo3(signature = (name, read, size, concurrency=None, known=Vec::new()))]
    fn from_reader(
        py: Python,
        name: &str,
        read: Py<PyAny>,
        size: u64,
        concurrency: Option<usize>,
        known: Vec<(u64, PyBackedBytes)>,
    ) -> PyResult<Self> {
        let (raised, is_remote) = (Raised::default(), concurrency.is_some());
        let mut source: Arc<dyn Source> =
            Arc::new(Reader { read, size, raised: raised.clone(), is_remote });
        if let Some(concurrency) = concurrency {
            let remote = RemoteSource::new(source, concurrency);
            known.iter().for_each(|(offset, bytes)| remote.prefill(*offset, bytes.to_vec()));
            source = Arc::new(remote);
        }
        Self::open(py, raised, |_| MatFile::from_source(name, source, Limits::default()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.file.name()
    }

    #[getter]
    fn version(&self) -> String {
        self.file.version().to_string()
    }

    #[getter]
    fn fingerprint(&self) -> u64 {
        self.file.fingerprint()
    }

    fn field_path(&self, path: &str, field: &str) -> String {
        self.file.field_path(path, field)
    }

    fn names(&self) -> Vec<&str> {
        self.file.names().collect()
    }

    /// Fails if `names` leaves out a variable that is too damaged to have one.
    fn check_all_named(&self) -> PyResult<()> {
        self.file.all_names().map(drop).translated()
    }

    fn describe(&self, py: Python, path: &str) -> PyResult<Description> {
        let describe = || match self.file.info(path, 0)? {
            Info { kind: InfoKind::Struct { fields }, .. } if fields.is_empty() => {
                self.file.info(path, 1)
            }
            info => Ok(info),
        };
        self.raised.or(py.detach(describe).translated()).map(Description)
    }

    /// With `depth` levels of what is inside, or by default all.
    fn describe_deeply(
        &self,
        py: Python,
        path: &str,
        depth: Option<usize>,
    ) -> PyResult<Description> {
        let info = py.detach(|| self.file.info(path, depth.unwrap_or(usize::MAX)));
        self.raised.or(info.translated()).map(Description)
    }

    fn expand(&self, path: &str) -> PyResult<Vec<String>> {
        self.file.expand(path).translated()
    }

    /// What `matgpu info` prints, and its errors.
    fn tree(&self, py: Python, depth: Option<usize>) -> PyResult<(String, Vec<String>)> {
        self.raised.or(py.detach(|| matgpu::cli::tree(&self.file, depth)).translated())
    }

    /// What `scipy.io.loadmat` gives for these variables, which must be there, or else for all.
    fn loadmat<'py>(
        &self,
        py: Python<'py>,
        names: Option<Vec<String>>,
        stored_types: bool,
        checksum: bool,
        forms: scipy::Forms,
    ) -> PyResult<Bound<'py, PyDict>> {
        let wants_none = names.as_ref().is_some_and(Vec::is_empty);
        let options = LoadOptions::new().stored_types(stored_types).empty_children(true);
        let options = names.into_iter().flatten().fold(options, LoadOptions::select);
        let loaded = interruptibly(py, options.checksum(checksum), |options| match wants_none {
            true => Ok(std::iter::empty::<(String, _)>().collect()),
            false => self.file.load_host(options),
        });
        scipy::dict(py, &self.file, self.raised.or(loaded)?, forms)
    }

    /// Loads every variable if none is wanted. `shape` is that of the one slice that is wanted.
    #[pyo3(signature = (wanted, options, shape=None))]
    fn load<'py>(
        &self,
        py: Python<'py>,
        wanted: Vec<Wanted>,
        options: Options,
        shape: Option<Vec<usize>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (style, shape) = (&options.style(), shape.as_deref());
        let loaded = interruptibly(py, options.for_load(&wanted).translated()?, |for_load| {
            Ok(match options.space()? {
                space @ Space::Device(_) => Loaded::Device(self.file.load(space, for_load)?),
                space => Loaded::Host(self.file.load(space, for_load)?),
            })
        });
        match self.raised.or(loaded)? {
            Loaded::Host(variables) => values::dict(py, variables, &wanted, style, shape),
            Loaded::Device(variables) => values::dict(py, variables, &wanted, style, shape),
        }
    }

    /// Writes to the addresses that it is given, so the caller must hold the arrays that have them.
    /// It first waits for `stream`, or without one for all that a GPU may be doing with them.
    fn load_into(
        &self,
        py: Python,
        items: Vec<(Wanted, Out)>,
        options: Options,
        stream: Option<usize>,
    ) -> PyResult<()> {
        let (sender, warnings) = mpsc::channel();
        let for_load = options.for_load(&[]).translated()?;
        let for_load = for_load.on_warning(move |text| _ = sender.send(text.to_owned()));
        let loaded = interruptibly(py, for_load, |for_load| {
            let mut memories =
                items.iter().map(|(_, out)| out.memory()).collect::<Result<Vec<_>>>()?;
            match (memories.iter().find_map(Memory::gpu), stream) {
                (gpu, Some(handle)) => {
                    let gpu = gpu.map_or_else(|| options.gpu(), Ok)?;
                    // SAFETY: the caller names a stream that is alive during the call.
                    unsafe { Stream::from_raw(gpu, ptr::with_exposed_provenance_mut(handle)) }
                        .synchronize()?
                }
                (Some(gpu), None) => gpu.synchronize()?,
                (None, None) => {}
            }
            let mut requests = Vec::new();
            for ((wanted, _), memory) in items.iter().zip(&mut memories) {
                let buffer = match memory {
                    Memory::Host(bytes, layout) => Buffer::from_bytes(bytes, layout.clone())?,
                    Memory::Device(array) => array.into(),
                };
                requests.push((&self.file, wanted.selection()?, buffer));
            }
            matgpu::load_into_many(requests, for_load)
        });
        self.raised.or(loaded)?;
        values::warn(py, &warnings.try_iter().collect::<Vec<_>>())
    }
}

enum Loaded {
    Host(matgpu::Variables<HostArray>),
    Device(matgpu::Variables<DeviceArray>),
}

/// Mirrors `matgpu._out.Out`.
#[derive(FromPyObject)]
struct Out {
    address: usize,
    on_device: bool,
    scalar: PyBackedStr,
    is_complex: bool,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

enum Memory<'a> {
    Host(&'a mut [u8], Layout),
    Device(DeviceArray),
}

impl Memory<'_> {
    /// The GPU that may have work queued on it.
    fn gpu(&self) -> Option<Gpu> {
        match self {
            Self::Host(bytes, _) => Gpu::pinning(bytes.as_ptr()),
            Self::Device(array) => Some(array.gpu()),
        }
    }
}

impl Out {
    fn memory(&self) -> Result<Memory<'_>> {
        let element = ElementType { scalar: self.scalar.parse()?, complex: self.is_complex };
        let layout = Layout::strided(element, &self.shape, &self.strides)?;
        let (start, len) = (ptr::with_exposed_provenance_mut(self.address), layout.size_bytes());
        // SAFETY: the address and the layout are those of a writeable array that the caller holds.
        unsafe {
            Ok(match (self.on_device, len) {
                (true, _) => {
                    Memory::Device(DeviceArray::from_raw_parts(self.address as u64, len, layout)?)
                }
                (false, 0) => Memory::Host(&mut [], layout),
                (false, _) => Memory::Host(slice::from_raw_parts_mut(start, len), layout),
            })
        }
    }
}

#[pyclass(frozen, module = "matgpu._native")]
pub(crate) struct Description(Info);

#[pymethods]
impl Description {
    #[getter]
    fn kind(&self) -> &str {
        match self.0.kind {
            InfoKind::Array(_) => "array",
            InfoKind::Text => "text",
            InfoKind::Sparse { .. } => "sparse",
            InfoKind::Cell => "cell",
            InfoKind::Struct { .. } => "struct",
            InfoKind::Strings { .. } => "string",
            InfoKind::Datetime { .. } => "datetime",
            InfoKind::Duration => "duration",
            InfoKind::Categorical => "categorical",
            InfoKind::Enumeration => "enumeration",
            InfoKind::Table { .. } => "table",
            InfoKind::Map { .. } => "map",
            InfoKind::Object { .. } => "object",
            InfoKind::ObjectArray => "object_array",
            _ => "opaque",
        }
    }

    #[getter]
    fn matlab_class(&self) -> &str {
        &self.0.class
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        match self.0.kind {
            InfoKind::Array(element) | InfoKind::Sparse { element, .. } => {
                arrays::dtype(py, element)
            }
            InfoKind::Text => PyArrayDescr::new(py, "U1"),
            InfoKind::Datetime { ref time_zone } => time_dtype(py, true, time_zone.as_deref()),
            InfoKind::Duration => time_dtype(py, false, None),
            _ => Ok(PyArrayDescr::object(py)),
        }
    }

    #[getter]
    fn fields(&self) -> &[String] {
        self.0.kind.names()
    }

    /// The bytes of the data that was described.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.described_bytes()
    }

    #[getter]
    fn children(&self) -> Vec<(&str, Self)> {
        self.0.children.iter().map(|(step, child)| (step.as_str(), Self(child.clone()))).collect()
    }

    #[getter]
    fn compressed(&self) -> bool {
        self.0.compressed
    }

    #[getter]
    fn chunk_shape(&self) -> Option<&[usize]> {
        self.0.chunk_shape.as_deref()
    }
}
