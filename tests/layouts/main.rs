//! Reads every element through each layout, with kernels that know only docs/layouts.md.
//!
//! The tests that need a GPU are ignored: `cargo test --test layouts -- --ignored`.

mod caller_memory;
mod cuda_arrays;
mod host;
mod pitched_array;
mod pointers;
mod rig;
mod sample;
mod sampling;
mod texels;
