//! Saving. The tests that need a GPU run with `cargo test --release --test save -- --ignored`.

#[path = "../common/mod.rs"]
mod common;
mod gpu;
mod host;
