//! An open file: describing what it holds, and loading it.

use std::path::PathBuf;
use std::{ptr, slice, sync::Arc};

use matgpu::{
    Buffer, DeviceArray, ElementType, HostArray, Info, InfoKind, Layout, Limits, MatFile, Result,
    Space, Stream,
};
use numpy::{PyArray1, PyArrayDescr};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use crate::errors::{Raised, Translated, interruptibly};
use crate::options::{Options, Wanted};
use crate::sources::{Borrowed, Reader};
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
        open: impl FnOnce() -> Result<MatFile> + Send,
    ) -> PyResult<Self> {
        Ok(Self { file: raised.or(py.detach(open).translated())?, raised })
    }
}

#[pymethods]
impl File {
    #[staticmethod]
    fn from_path(py: Python, path: PathBuf) -> PyResult<Self> {
        Self::open(py, Raised::default(), || MatFile::open(path))
    }

    #[staticmethod]
    fn from_buffer(py: Python, name: &str, bytes: Bound<PyArray1<u8>>) -> PyResult<Self> {
        let source = Arc::new(Borrowed::new(bytes)?);
        Self::open(py, Raised::default(), || MatFile::from_source(name, source, Limits::default()))
    }

    #[staticmethod]
    fn from_reader(py: Python, name: &str, read: Py<PyAny>, size: u64) -> PyResult<Self> {
        let raised = Raised::default();
        let source = Arc::new(Reader { read, size, raised: raised.clone() });
        Self::open(py, raised, || MatFile::from_source(name, source, Limits::default()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.file.name()
    }

    #[getter]
    fn version(&self) -> String {
        self.file.version().to_string()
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

    /// Loads every variable if none is wanted.
    fn load<'py>(
        &self,
        py: Python<'py>,
        wanted: Vec<Wanted>,
        options: Options,
    ) -> PyResult<Bound<'py, PyDict>> {
        let loaded = interruptibly(py, options.for_load(&wanted).translated()?, |for_load| {
            Ok(match options.space()? {
                space @ Space::Device(_) => Loaded::Device(self.file.load(space, for_load)?),
                space => Loaded::Host(self.file.load(space, for_load)?),
            })
        });
        match self.raised.or(loaded)? {
            Loaded::Host(variables) => values::dict(py, variables, false),
            Loaded::Device(variables) => values::dict(py, variables, options.wants_textures()),
        }
    }

    /// Writes to the addresses that it is given, so the caller must hold the arrays that have them.
    /// On a device it first waits for `stream`, or for all streams.
    fn load_into(
        &self,
        py: Python,
        items: Vec<(Wanted, Out)>,
        options: Options,
        stream: Option<usize>,
    ) -> PyResult<()> {
        let loaded = interruptibly(py, options.for_load(&[]).translated()?, |options| {
            let mut memories =
                items.iter().map(|(_, out)| out.memory()).collect::<Result<Vec<_>>>()?;
            if let Some(Memory::Device(array)) = memories.first() {
                match stream.map(ptr::with_exposed_provenance_mut) {
                    // SAFETY: the caller names a stream that is alive during the call.
                    Some(raw) => unsafe { Stream::from_raw(array.gpu(), raw) }.synchronize(),
                    None => array.gpu().synchronize(),
                }?;
            }
            let mut requests = Vec::new();
            for ((wanted, _), memory) in items.iter().zip(&mut memories) {
                let buffer = match memory {
                    Memory::Host(bytes, layout) => Buffer::from_bytes(bytes, layout.clone())?,
                    Memory::Device(array) => array.into(),
                };
                requests.push((&self.file, wanted.selection()?, buffer));
            }
            matgpu::load_into_many(requests, options)
        });
        self.raised.or(loaded)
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
            InfoKind::Opaque => "opaque",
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
            _ => Ok(PyArrayDescr::object(py)),
        }
    }

    #[getter]
    fn fields(&self) -> &[String] {
        if let InfoKind::Struct { fields } = &self.0.kind { fields } else { &[] }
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
