//! Which parts of a variable are wanted: paths, their subscripts, and following them during a walk.

pub(crate) mod column;
mod loaded;
pub(crate) mod path;
pub(crate) mod pattern;
mod selector;
pub(crate) mod subscripts;

pub(crate) use self::selector::Selector;
