//! Python's buffers and file objects as sources of bytes.

use std::{io, slice};

use matgpu::{Error, Result, Source};
use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::Raised;

/// The bytes of a NumPy array, which are read without the GIL.
pub(crate) struct Borrowed {
    _array: Py<PyArray1<u8>>,
    address: usize,
    len: usize,
}

impl Borrowed {
    pub(crate) fn new(array: Bound<PyArray1<u8>>) -> PyResult<Self> {
        if !array.is_contiguous() {
            return Err(PyValueError::new_err("the buffer has gaps"));
        }
        Ok(Self {
            address: array.data().expose_provenance(),
            len: array.len(),
            _array: array.unbind(),
        })
    }
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array is contiguous, and holds its buffer, which cannot be resized meanwhile.
        unsafe { slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len) }
    }
}

/// A Python function that gives the bytes at an offset.
pub(crate) struct Reader {
    pub read: Py<PyAny>,
    pub size: u64,
    pub raised: Raised,
    /// Then it also reads ahead, and such a failure must not be raised by some later call.
    pub is_remote: bool,
}

impl Source for Reader {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let read = |py: Python| {
            let bytes = self.read.bind(py).call1((offset, buffer.len()))?.cast_into::<PyBytes>()?;
            Ok(bytes.as_bytes().read_at(0, buffer))
        };
        match Python::try_attach(read) {
            Some(Ok(copied)) => copied.map_err(|_| {
                let (expected, present) = (offset + buffer.len() as u64, self.size);
                let message = format!("the file is truncated: {expected} bytes are expected, and it had {present} when it was opened");
                Error::corrupt(message).at(offset)
            }),
            Some(Err(exception)) if self.is_remote && is_os_error(&exception) => {
                let message = Python::attach(|py| exception.value(py).to_string());
                Err(io::Error::new(io::Error::from(exception).kind(), message).into())
            }
            Some(Err(exception)) => {
                let error = io::Error::other(PyErr::to_string(&exception));
                self.raised.keep(exception);
                Err(error.into())
            }
            None => Err(io::Error::other("Python is shutting down").into()),
        }
    }
}

fn is_os_error(exception: &PyErr) -> bool {
    Python::try_attach(|py| exception.is_instance_of::<PyOSError>(py)).unwrap_or(false)
}
