//! `Dataset` and `Loader`, on files that the tests write.

#[path = "../common/mod.rs"]
mod common;

mod axis;
mod files;
mod groups;
mod schedule;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use matgpu::{Batch, HostArray, Loader, Result, Source};

/// A file in memory, and how many bytes have been read of it.
struct Counted(Vec<u8>, AtomicU64);

impl Source for Counted {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.1.fetch_add(buffer.len() as u64, Relaxed);
        self.0.read_at(offset, buffer)
    }
}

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
