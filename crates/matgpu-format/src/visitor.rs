//! What a reader tells its caller while it walks a variable.

use std::ops::Range;

use matgpu_core::{ElementType, Result};

use crate::objects::Payload;
use crate::{ArrayId, Container, Input, Node, Piece};

/// What an array is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A numeric or logical array.
    Dense,
    /// The UTF-16 units of a char array.
    Text,
    /// The row indices or column starts of a sparse matrix, as a column vector.
    SparseIndices {
        /// Whether they are the column starts.
        are_starts: bool,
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

    /// As [`enter`](Self::enter), for a child that is no part of its parent's value.
    fn enter_if_named(&mut self, _parent: Container<'_>, _index: usize) -> bool {
        false
    }

    /// Whether the current value is wanted, and is not only on the way to another.
    fn takes_value(&self) -> bool {
        true
    }

    /// Whether [`object`](Self::object) is to describe classdef objects. Otherwise they are opaque.
    fn wants_objects(&self) -> bool {
        false
    }

    /// Describes the current value, which is a classdef object.
    fn object(&mut self, payload: Payload) -> Result<Node> {
        Ok(Node::opaque(&payload.class, &[]))
    }

    /// The first child of `parent` from `index` on that it may want, or any number past the last.
    fn next_child(&mut self, _parent: Container<'_>, index: usize) -> usize {
        index
    }

    /// Whether it wants only a part of the variable, so that more lookups are likely to follow.
    fn is_selective(&self) -> bool {
        false
    }

    /// The child last entered is complete.
    fn leave(&mut self) {}

    /// Whether nothing more of this variable is wanted, so that the walk may end early.
    fn is_finished(&self) -> bool {
        false
    }

    /// The tree of nodes grows by about this many bytes. A small file can hold millions of nodes,
    /// so the visitor may refuse.
    fn keep(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// The reader needs about this many bytes while it rebuilds one array. The visitor may refuse.
    fn borrow(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// An oddity of the variable, or of one of its arrays, that the reader has worked around.
    fn warn(&mut self, _id: Option<ArrayId>, _warning: &'static str) {}

    /// Whether the data of the current value is wanted. The methods below are called only if so.
    fn wants_data(&self) -> bool {
        false
    }

    /// Whether the real arrays of a v4, v6 or v7 file are wanted in the type that they are stored in.
    fn wants_stored_types(&self) -> bool {
        false
    }

    /// Whether a `[]` that a v6 or v7 file spells out gets a node, unlike a child that has no bytes.
    fn wants_empty_children(&self) -> bool {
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

    /// The lowest index on this axis, at least `from`, that may be wanted.
    fn next_wanted(&self, _id: ArrayId, _axis: usize, from: usize) -> usize {
        from
    }

    /// One stored piece of an array.
    fn piece(&mut self, _id: ArrayId, _piece: Piece) -> Result<()> {
        Ok(())
    }
}

/// The two sides of a walk through a stream. They may be one object, because taking a piece's data
/// moves the same stream that the headers come from.
pub trait WalkContext {
    /// The bytes being walked.
    fn input(&mut self) -> &mut dyn Input;

    /// Who is told about them.
    fn visitor(&mut self) -> &mut dyn Visitor;
}

/// A [`WalkContext`] whose visitor takes nothing from the input.
pub struct Separate<'a> {
    /// The bytes being walked.
    pub input: &'a mut dyn Input,
    /// Who is told about them.
    pub visitor: &'a mut dyn Visitor,
}

impl WalkContext for Separate<'_> {
    fn input(&mut self) -> &mut dyn Input {
        self.input
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self.visitor
    }
}

/// Describes a variable but none of its children.
pub(crate) struct TopOnly;

impl Visitor for TopOnly {
    fn enter(&mut self, _parent: Container<'_>, _index: usize) -> bool {
        false
    }
}
