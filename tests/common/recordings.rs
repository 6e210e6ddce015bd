//! Long compressed variables that are read a sample at a time.

use matgpu::Scalar;

use super::level5::Writer;
use super::{seeded, streams};

pub(crate) const SAMPLE_LEN: usize = 6000;
pub(crate) const SAMPLES: usize = 2000;

/// A v7 file whose samples are the columns of `X` and the cells of `C`, and their bytes.
pub(crate) fn recording(seed: u64) -> (Vec<u8>, Vec<u8>) {
    let (writer, rng) = (Writer::V7, &mut seeded(seed));
    let values: Vec<_> = (0..3000).map(|_| rng.u32(..).to_le_bytes()).collect();
    let data: Vec<u8> =
        (0..SAMPLE_LEN * SAMPLES / 4).flat_map(|_| values[rng.usize(..values.len())]).collect();
    let array = |name, bytes: &[u8]| {
        let shape = [SAMPLE_LEN, bytes.len() / SAMPLE_LEN];
        writer.dense(Scalar::U8, name, &shape, &[writer.raw(Scalar::U8, bytes)])
    };
    let cells: Vec<_> = data.chunks(SAMPLE_LEN).map(|sample| array("", sample)).collect();
    let variables = [array("X", &data), writer.cell("C", &[1, SAMPLES], &cells)].map(|variable| {
        writer.stream(&streams::deflate(&variable, zlib_rs::DeflateConfig::new(3), None))
    });
    ([writer.file_header(), variables.concat()].concat(), data)
}

/// The two paths to the sample that is `number`, from 0.
pub(crate) fn paths_to(number: usize) -> [String; 2] {
    [format!("X(:,{})", number + 1), format!("C{{{}}}", number + 1)]
}
