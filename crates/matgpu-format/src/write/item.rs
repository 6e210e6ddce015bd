//! A value to be written, in MATLAB's own classes.

use matgpu_core::{Dims, ElementType, Error, Result, element_count};

use crate::{Container, Fields};

/// Anything that a variable, cell or field can hold.
#[derive(Debug)]
pub enum Item<D> {
    /// A numeric or logical array.
    Dense(Array<D>),
    /// A char array.
    Text {
        /// Its UTF-16 units.
        units: Array<D>,
        /// Whether all are below 128.
        is_ascii: bool,
    },
    /// A sparse matrix.
    Sparse(Box<SparseMatrix<D>>),
    /// A cell or struct array.
    Container(Box<Children<D>>),
}

/// The description of some elements, and a handle by which a [`Sink`](super::Sink) finds them.
#[derive(Debug)]
pub struct Array<D> {
    /// The type in the file, which is one that MATLAB has.
    pub element: ElementType,
    /// Two extents or more, but one for the parts of a sparse matrix.
    pub shape: Dims,
    /// The handle.
    pub data: D,
}

impl<D> Array<D> {
    /// The number of elements, saturating.
    pub fn count(&self) -> usize {
        element_count(&self.shape).unwrap_or(usize::MAX)
    }

    /// The bytes of the elements, saturating.
    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.element.size())
    }
}

/// A valid matrix in CSC form.
#[derive(Debug)]
pub struct SparseMatrix<D> {
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// Where each column starts, and then the number of nonzeros.
    pub column_starts: Array<D>,
    /// The row of each nonzero.
    pub row_indices: Array<D>,
    /// Double, complex double or logical.
    pub values: Array<D>,
}

/// What a cell or struct array holds.
#[derive(Debug)]
pub struct Children<D> {
    /// The MATLAB shape.
    pub shape: Dims,
    /// `None` for a cell array.
    pub fields: Option<Fields>,
    /// By rising number. The others are `[]`.
    pub assigned: Vec<(usize, Item<D>)>,
}

impl<D> Children<D> {
    /// How they are numbered.
    pub fn container(&self) -> Container<'_> {
        Container { shape: &self.shape, fields: self.fields.as_ref() }
    }

    /// Every child, with `None` for `[]`.
    pub(super) fn iter(&self) -> impl Iterator<Item = Option<&Item<D>>> {
        let mut assigned = self.assigned.iter().peekable();
        (0..self.container().child_count())
            .map(move |index| assigned.next_if(|(own, _)| *own == index).map(|(_, child)| child))
    }
}

impl<D> Item<D> {
    pub(super) fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(array) | Self::Text { units: array, .. } => &array.shape,
            Self::Sparse(matrix) => &matrix.shape,
            Self::Container(children) => &children.shape,
        }
    }
}

const KEYWORDS: [&str; 20] = [
    "break",
    "case",
    "catch",
    "classdef",
    "continue",
    "else",
    "elseif",
    "end",
    "for",
    "function",
    "global",
    "if",
    "otherwise",
    "parfor",
    "persistent",
    "return",
    "spmd",
    "switch",
    "try",
    "while",
];

/// Fails unless MATLAB takes `name` for a variable or a field. Only a field may be a keyword.
pub fn check_name(name: &str, is_variable: bool) -> Result<()> {
    const LONGEST: usize = 63;
    let fault = if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        "it must start with a letter from A to Z"
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        "it may hold only the letters A to Z, digits and underscores"
    } else if name.len() > LONGEST {
        "it may have 63 characters at most"
    } else if is_variable && KEYWORDS.contains(&name) {
        "it is a keyword"
    } else {
        return Ok(());
    };
    let what = if is_variable { "variable" } else { "field" };
    Err(Error::invalid(format!("MATLAB rejects the {what} name \"{name}\", as {fault}; rename it")))
}
