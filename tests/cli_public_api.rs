//! Compiles the command line outside the library, where it can reach only the public API.

#![cfg(feature = "cli")]
#![allow(dead_code, unreachable_pub, unused_imports)]

use matgpu::*;

#[path = "../src/cli/mod.rs"]
mod cli;
