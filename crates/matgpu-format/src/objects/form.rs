//! What the description of an object has beyond that of a struct.

use matgpu_core::{Error, ErrorKind};

use super::{Categorical, Enumeration, Key, Strings, TableHeader, Times};
use crate::{Kind, Node};

/// The index of the child that [`Form::alias`] names. Only a path that names it enters it, so it is
/// no part of the object's value.
pub const ALIAS: usize = usize::MAX;

/// How a container stands for an object.
#[derive(Debug, PartialEq)]
pub enum Form {
    /// One object, whose fields are its properties.
    Object,
    /// The same for a `gpuArray` or a `dlarray`, which wraps one array.
    Wrapper,
    /// An array of objects, each of which is one child without a name.
    Array,
    /// A table or timetable, whose fields are its columns.
    Table(TableHeader),
    /// A map or dictionary, with the key of each field.
    Map(Vec<Key>),
    /// An array that is decoded already. It has the array's shape, and no fields.
    Native(Native),
}

impl Form {
    /// The name of a further child that paths can take.
    pub fn alias(&self) -> Option<&'static str> {
        match self {
            Self::Wrapper => Some("data"),
            Self::Table(_) => Some("Properties"),
            Self::Native(Native::Datetime(_) | Native::Duration(_)) => Some("milliseconds"),
            Self::Native(Native::Categorical(_) | Native::Enumeration(_)) => Some("codes"),
            _ => None,
        }
    }
}

/// An array of text, times or categories. It is on the host, and cheap to clone.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Native {
    Strings(Strings),
    Datetime(Times),
    Duration(Times),
    Categorical(Categorical),
    Enumeration(Enumeration),
}

impl Native {
    /// What MATLAB's `class` would say.
    pub fn class(&self) -> &str {
        match self {
            Self::Strings(_) => "string",
            Self::Datetime(_) => "datetime",
            Self::Duration(_) => "duration",
            Self::Categorical(_) => "categorical",
            Self::Enumeration(members) => members.class(),
        }
    }

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Strings(strings) => strings.shape(),
            Self::Datetime(times) | Self::Duration(times) => times.shape(),
            Self::Categorical(array) => array.shape(),
            Self::Enumeration(array) => array.members().shape(),
        }
    }

    /// The bytes of its elements: UTF-16 units, microseconds or codes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Strings(strings) => 2 * strings.unit_count(),
            Self::Datetime(times) | Self::Duration(times) => size_of_val(times.microseconds()),
            Self::Categorical(array) => size_of_val(array.codes()),
            Self::Enumeration(array) => size_of_val(array.members().codes()),
        }
    }

    /// The elements with these column-major indices, of which `shape` must have as many.
    #[must_use]
    pub fn take(&self, shape: &[usize], indices: &[usize]) -> Self {
        match self {
            Self::Strings(strings) => Self::Strings(strings.take(shape, indices)),
            Self::Datetime(times) => Self::Datetime(times.take(shape, indices)),
            Self::Duration(times) => Self::Duration(times.take(shape, indices)),
            Self::Categorical(array) => Self::Categorical(array.take(shape, indices)),
            Self::Enumeration(array) => Self::Enumeration(array.take(shape, indices)),
        }
    }
}

/// Why an object is not decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// Whether the file is damaged, and not only beyond what is known or allowed.
    pub is_damage: bool,
    /// The cause.
    pub reason: String,
}

impl Fault {
    /// The node of an object that has this error. One that is no fault of the file's is passed on.
    pub(super) fn node(class: &str, error: Error) -> Result<Node, Error> {
        if !Self::is_of_file(&error) {
            return Err(error);
        }
        let (is_damage, reason) = (error.kind() == ErrorKind::Corrupt, error.message().to_owned());
        let fault = Some(Box::new(Self { is_damage, reason }));
        Ok(Node { shape: [].into(), kind: Kind::Opaque { class: class.to_owned(), fault } })
    }

    /// Whether the same file would give this error again.
    pub fn is_of_file(error: &Error) -> bool {
        matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported | ErrorKind::Limit)
    }
}
