//! What a reader tells its caller while it walks a variable, and how far it may go.

use std::ops::Range;

use matgpu_core::{ElementType, Error, ErrorKind, Result};

use crate::{ArrayId, Container, Piece};

/// What an array is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A numeric or logical array.
    Dense,
    /// The UTF-16 units of a char array.
    Text,
    /// The row indices or column starts of a sparse matrix, as a column vector.
    SparseIndices {
        /// No valid entry of either vector exceeds this.
        largest: usize,
    },
    /// The nonzeros of a sparse matrix, as a column vector.
    SparseValues,
}

/// Chooses what a reader walks, and receives the pieces of the arrays that it wants.
///
/// The provided methods describe everything and want no data.
pub trait Visitor {
    /// Whether to describe child `index` of `parent`. If so, [`leave`](Self::leave) follows it.
    fn enter(&mut self, _parent: Container<'_>, _index: usize) -> bool {
        true
    }

    /// The child last entered is complete.
    fn leave(&mut self) {}

    /// Whether nothing more of this variable is wanted, so that the walk may end early.
    fn is_finished(&self) -> bool {
        false
    }

    /// Whether the data of the current value is wanted. The methods below are called only if so.
    fn wants_data(&self) -> bool {
        false
    }

    /// An array begins, in the type of its MATLAB class. The visitor may allocate for it, so the
    /// reader first checks the shape against what is stored.
    fn array(&mut self, _role: Role, _element: ElementType, _shape: &[usize]) -> Result<ArrayId> {
        Ok(0)
    }

    /// For each axis, a range that holds every wanted index. Pieces outside may be left out.
    fn bounds(&self, _id: ArrayId) -> Option<Vec<Range<usize>>> {
        None
    }

    /// One stored piece of an array.
    fn piece(&mut self, _id: ArrayId, _piece: Piece) -> Result<()> {
        Ok(())
    }
}

/// How much structure one variable may have. A file past a limit is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How deep cells and structs may nest.
    pub depth: usize,
    /// How many cells and field values a variable may have, counting `[]`.
    pub children: usize,
    /// How many of those may be something other than `[]`.
    pub values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 256, children: 1 << 29, values: 1 << 24 }
    }
}

/// What one walk has left of its [`Limits`].
#[derive(Debug)]
pub struct Allowance {
    limits: Limits,
    children: usize,
    values: usize,
}

impl Allowance {
    /// Nothing is spent yet.
    pub fn new(limits: Limits) -> Self {
        Self { limits, children: 0, values: 0 }
    }

    /// Counts a container at nesting `depth` (0 for a variable) that has `children`.
    pub fn open(&mut self, depth: usize, children: usize) -> Result<()> {
        self.children = self.children.saturating_add(children);
        check(depth + 1, self.limits.depth, "levels of nested cells and structs")?;
        check(self.children, self.limits.children, "cells and field values")
    }

    /// Counts values that are not `[]`.
    pub fn keep(&mut self, values: usize) -> Result<()> {
        self.values = self.values.saturating_add(values);
        check(self.values, self.limits.values, "values other than []")
    }
}

fn check(used: usize, limit: usize, what: &str) -> Result<()> {
    if used <= limit {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format!("it has more than the limit of {limit} {what}")))
}
