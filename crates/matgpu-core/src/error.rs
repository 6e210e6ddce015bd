//! The one error type, which gathers the file, the variable and the offset as it travels up.

use std::{fmt, io};

use crate::Printable;

/// A result whose error is matgpu's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`], for callers that act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system could not open or read the file.
    Io(io::ErrorKind),
    /// The file is something other than a MAT-file.
    NotMat,
    /// The file is cut short, contradicts itself or fails a checksum.
    Corrupt,
    /// The file or the request is valid, but beyond what matgpu or the device can do.
    Unsupported,
    /// No variable or field has the name that was asked for.
    NotFound,
    /// A path, slice, option or buffer given by the caller is wrong.
    InvalidArgument,
    /// The data passes one of the stated limits.
    Limit,
    /// Host or device memory ran out.
    OutOfMemory,
    /// Host memory could not be page-locked.
    LockRefused,
    /// There is no usable CUDA driver or device.
    NoDevice,
    /// A CUDA call failed.
    Cuda,
    /// The caller cancelled the load.
    Cancelled,
}

/// What went wrong, and where.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    path: String,
    offset: Option<u64>,
    is_truncation: bool,
}

impl Error {
    /// An error that does not yet say where it happened.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, path) = (message.into(), String::new());
        Self(Box::new(Details {
            kind,
            message,
            file: None,
            path,
            offset: None,
            is_truncation: false,
        }))
    }

    /// An error of kind [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An error of kind [`ErrorKind::Corrupt`] for a file that ends too early.
    pub fn truncated(detail: impl fmt::Display) -> Self {
        let mut error = Self::corrupt(format!("the file is truncated: {detail}"));
        error.0.is_truncation = true;
        error
    }

    /// Whether the file ends before what was to be read.
    pub fn is_truncation(&self) -> bool {
        self.0.is_truncation
    }

    /// Adds a remedy or a consequence to the cause.
    #[must_use]
    pub fn noting(mut self, note: &str) -> Self {
        self.0.message = format!("{}; {note}", self.0.message);
        self
    }

    /// An error of kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of kind [`ErrorKind::InvalidArgument`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone, without the file, the variable or the offset.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file in which it happened, if one was involved.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// Names the file, unless one is named already.
    #[must_use]
    pub fn in_file(mut self, file: &str) -> Self {
        self.0.file.get_or_insert_with(|| file.to_owned());
        self
    }

    /// Puts a variable's name, or a step such as `{3}` or `.x`, in front of the path so far.
    #[must_use]
    pub fn within(mut self, step: &str) -> Self {
        self.0.path.insert_str(0, step);
        self
    }

    /// Gives the offset in the file, unless a more exact one is given already.
    #[must_use]
    pub fn at(mut self, file_offset: u64) -> Self {
        self.0.offset.get_or_insert(file_offset);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_PATH: usize = 200;
        let Details { message, file, path, offset, .. } = &*self.0;
        if let Some(file) = file {
            write!(f, "{}: ", Printable(file))?;
        }
        if !path.is_empty() {
            let shown: String = path.chars().take(LONGEST_PATH).collect();
            let cut = if shown.len() < path.len() { "..." } else { "" };
            let separator = if offset.is_some() { " " } else { ": " };
            write!(f, "variable \"{}{cut}\"{separator}", Printable(&shown))?;
        }
        if let Some(offset) = offset {
            write!(f, "at byte {offset}: ")?;
        }
        Printable(message).fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error.to_string())
    }
}
