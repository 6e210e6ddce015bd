//! Reads MAT-files of every version into one description of their arrays.
//!
//! A [`Catalog`] lists the variables of a [`Source`]. Walking a variable gives its tree of
//! [`Node`]s and tells a [`Visitor`] about each array and the stored [`Piece`]s that fill it.
//! Moving those bytes is the visitor's job, so nothing here knows of threads or CUDA, and nothing
//! past the visitor knows which version a file has.

#![forbid(unsafe_code)]

mod catalog;
pub mod filters;
mod identify;
mod limits;
mod lookups;
mod node;
mod number;
pub mod objects;
mod piece;
mod share;
mod source;
mod tail;
mod unicode;
mod v4;
mod v5;
mod v73;
mod visitor;
pub mod write;
pub mod zlib;

pub use catalog::{Catalog, Entry, Version};
pub use limits::Limits;
pub use lookups::Lookups;
pub use node::{ArrayId, Container, Fields, Kind, Node, SparseParts, quoted_field};
pub use piece::{Filter, Filters, Piece, SharedBytes, Stored};
pub use share::Share;
pub use source::{Input, ReadAhead, Source, SourceInput, check_range};
pub use v5::spec::HEADER_TEXT_LEN;
pub use v5::{CompressedVariable, Expected, Landmarks, Navigation};
pub use visitor::{Role, Separate, Visitor, WalkContext};
