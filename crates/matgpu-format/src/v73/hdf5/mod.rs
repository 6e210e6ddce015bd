//! The HDF5 structures that we need. This is the only module that knows which library parses them.
//!
//! We drive `hdf5-reader`'s low-level parsers, because its `File` opens no object by address,
//! decodes every attribute and follows links to other files. Shapes leave here in MATLAB's order.

mod btree;
mod chunks;
mod dataset;
mod datatype;
mod group;
mod heap;
mod metadata;
mod object;

use std::panic::{self, AssertUnwindSafe};

use matgpu_core::{Error, ErrorKind};

pub(super) use chunks::Chunk;
pub(super) use dataset::{Chunking, Dataset, Layout};
pub(super) use datatype::Datatype;
pub(super) use group::{Link, Referent};
pub(super) use metadata::{MetadataReader, Superblock};
pub(super) use object::{Attribute, AttributeValue, Object};

type LibraryError = hdf5_reader::error::Error;
type Result<T> = std::result::Result<T, Fault>;

/// Our error in a form that `?` can make from the library's.
pub(super) struct Fault(Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<LibraryError> for Fault {
    fn from(error: LibraryError) -> Self {
        match error {
            // `MetadataReader` passes our own errors through the library in this form.
            LibraryError::Io(error) => Self(error.downcast::<Error>().unwrap_or_else(Error::from)),
            error => damaged(&error.to_string()),
        }
    }
}

fn damaged(detail: &str) -> Fault {
    Fault(Error::corrupt(format!("the HDF5 structure is damaged: {detail}")))
}

fn unsupported(feature: &str) -> Fault {
    let message = format!("it uses {feature}, which matgpu cannot read; rewrite it with h5repack");
    Fault(Error::new(ErrorKind::Unsupported, message))
}

/// Runs one of the library's larger traversals, whose arithmetic on file values is not all checked.
fn contained<T>(traverse: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(traverse))
        .unwrap_or_else(|_| Err(damaged("an index holds impossible values")))
}

fn to_usize(value: u64) -> Result<usize> {
    usize::try_from(value).map_err(|_| damaged("a size is beyond this machine's address space"))
}
