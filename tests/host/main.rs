//! Tests of the library and the command line that need no GPU.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "cli")]
mod cli;
mod columns;
mod faults;
mod fixtures;
mod framing;
mod layouts;
mod long_streams;
mod numbers;
mod objects;
mod other_writers;
mod paths;
mod samples;
mod shared_walks;
mod slices;
mod sources;
mod structures;
mod support;
