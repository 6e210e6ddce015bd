//! How far a walk may go before a file is refused.

use matgpu_core::{Error, ErrorKind, Result};

/// How much structure a file and each of its variables may have. A file past a limit is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How many variables a file may have. An open file takes about 300 bytes for each.
    pub variables: usize,
    /// How deep cells and structs may nest.
    pub depth: usize,
    /// How many cells and field values a variable may have, counting `[]`.
    pub children: usize,
    /// How many of those may be something other than `[]`.
    pub values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { variables: 1 << 20, depth: 256, children: 1 << 29, values: 1 << 24 }
    }
}

impl Limits {
    /// Those of one of `parts` walks through a variable.
    pub(crate) fn divided(self, parts: usize) -> Self {
        Self { children: self.children / parts, values: self.values / parts, ..self }
    }

    /// For a container at nesting `depth`, which is 0 for a variable.
    pub(crate) fn check_depth(&self, depth: usize) -> Result<()> {
        check(depth + 1, self.depth, "levels of nested cells and structs")
    }

    pub(crate) fn check_variables(&self, count: usize) -> Result<()> {
        check(count, self.variables, "variables")
    }
}

/// What one walk has left of its [`Limits`].
#[derive(Debug)]
pub(crate) struct Allowance {
    limits: Limits,
    children: usize,
    values: usize,
}

impl Allowance {
    /// Nothing is spent yet.
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, children: 0, values: 0 }
    }

    /// Counts a container at nesting `depth` (0 for a variable) that has `children`.
    pub(crate) fn open(&mut self, depth: usize, children: usize) -> Result<()> {
        self.children = self.children.saturating_add(children);
        self.limits.check_depth(depth)?;
        check(self.children, self.limits.children, "cells and field values")
    }

    /// The limits less what is spent.
    pub(crate) fn left(&self) -> Limits {
        let Limits { children, values, .. } = self.limits;
        Limits { children: children - self.children, values: values - self.values, ..self.limits }
    }

    pub(crate) fn values(&self) -> usize {
        self.values
    }

    /// Counts values that are not `[]`.
    pub(crate) fn keep(&mut self, values: usize) -> Result<()> {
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
