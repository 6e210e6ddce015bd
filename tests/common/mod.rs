//! What the host tests and the GPU tests share.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub(crate) mod expected;
pub(crate) mod level5;
pub(crate) mod recordings;
pub(crate) mod streams;
pub(crate) mod trees;

use std::env;
use std::path::PathBuf;

use fastrand::Rng;
use matgpu::{HostArray, Scalar};

/// The numeric classes of MATLAB, which are also the types that Level 5 can store.
pub(crate) const CLASSES: [Scalar; 10] = {
    use Scalar::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [F64, F32, I8, U8, I16, U16, I32, U32, I64, U64]
};

/// A path in the fixture folder, which `MATGPU_FIXTURES` can move.
pub(crate) fn fixture(name: &str) -> PathBuf {
    let built = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
    PathBuf::from(env::var_os("MATGPU_FIXTURES").unwrap_or(built.into())).join(name)
}

/// The real executable, which `MATGPU_BIN` can move.
#[cfg(feature = "cli")]
pub(crate) fn matgpu() -> std::process::Command {
    std::process::Command::new(
        env::var_os("MATGPU_BIN").unwrap_or(env!("CARGO_BIN_EXE_matgpu").into()),
    )
}

/// The same numbers on every run.
pub(crate) fn seeded(seed: u64) -> Rng {
    Rng::with_seed(seed)
}

pub(crate) fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// 1, 2, 3 and so on.
pub(crate) fn ramp(len: usize) -> Vec<f64> {
    (1..=len).map(|number| number as f64).collect()
}

/// The 0-based subscripts of every element, in column-major order.
pub(crate) fn subscripts(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(|mut linear: usize| {
        let digit = |&extent: &usize| {
            let digit = linear % extent;
            linear /= extent;
            digit
        };
        shape.iter().map(digit).collect()
    })
}

/// The elements of an array in any layout, column-major and interleaved, fetched one at a time.
pub(crate) fn column_major_bytes(array: &HostArray) -> Vec<u8> {
    let (layout, element) = (array.layout(), array.element());
    let mut bytes = Vec::with_capacity(layout.data_bytes());
    for index in subscripts(array.shape()) {
        let real = layout.offset(&index).unwrap();
        for part in 0..=usize::from(element.complex) {
            let start = real + part * layout.imaginary_offset();
            bytes.extend(&array.as_bytes()[start..][..element.scalar.size()]);
        }
    }
    bytes
}
