//! The readers, through `Catalog`, on the fixtures and on files made here.

mod fixtures;
mod leaves;
mod loader;

use std::path::Path;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)).unwrap()
}
