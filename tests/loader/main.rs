//! `Loader`, on files that the tests write.

mod axis;
mod files;
mod schedule;

use std::path::{Path, PathBuf};

use matgpu::{Batch, HostArray, Loader};

/// A v4 file of real double matrices, each with its name, its number of rows and its elements.
fn save(path: &Path, matrices: &[(&str, usize, &[f64])]) -> PathBuf {
    let mut bytes = Vec::new();
    for &(name, rows, elements) in matrices {
        let header = [0, rows, elements.len() / rows, 0, name.len() + 1];
        bytes.extend(header.iter().flat_map(|&number| (number as u32).to_le_bytes()));
        bytes.extend(name.bytes().chain([0]));
        bytes.extend(elements.iter().flat_map(|element| element.to_le_bytes()));
    }
    std::fs::write(path, bytes).unwrap();
    path.to_owned()
}

fn ramp(start: usize, len: usize) -> Vec<f64> {
    (start..start + len).map(|number| number as f64).collect()
}

fn epoch(loader: &Loader, number: u64) -> Vec<Batch<HostArray>> {
    loader.epoch(number).unwrap().map(Result::unwrap).collect()
}

fn elements<'a>(batch: &'a Batch<HostArray>, name: &str) -> &'a [f64] {
    batch.variables.array(name).unwrap().as_slice().unwrap()
}
