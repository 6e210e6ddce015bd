//! libmatgpu, the C API. It translates arguments, results and errors, and holds no loading logic.
//!
//! The doc comments here become `matgpu.h`. The rules for pointers, which are every function's
//! safety contract, head that file and are kept in `cbindgen.toml`.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

pub mod status;

pub mod types;

pub mod options;

pub mod file;

pub mod value;

pub mod load;

pub mod walk;

pub mod objects;

pub mod transfer;

pub mod texture;

pub mod save;

mod boundary;
mod owner;
