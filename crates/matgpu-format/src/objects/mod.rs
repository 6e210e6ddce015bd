//! MATLAB's classdef objects: strings, times, tables and all the rest.
//!
//! A variable holds only a reference to an object, whose properties are in the file's [`Subsystem`].
//! A reader hands the reference to its visitor as a [`Payload`], and an [`ObjectWalk`] goes on with
//! the same visitor through what the object holds. So the arrays in objects are selected and loaded
//! as any others are, and nothing here knows which version a file has.
//!
//! An object is described as a container whose fields have a [`Form`]. One that cannot be decoded is
//! opaque, with a [`Fault`].

mod classes;
mod decoder;
mod form;
mod item;
mod numbers;
mod record;
mod subsystem;
mod tables;
mod walk;

pub use self::classes::{Categorical, Enumeration, Key, Strings, TableHeader, Times};
pub use self::form::{ALIAS, Fault, Form, Native};
pub(crate) use self::item::Item;
pub use self::record::Payload;
pub(crate) use self::record::Recorder;
pub use self::subsystem::Subsystem;
pub use self::walk::{Access, ObjectWalk};
