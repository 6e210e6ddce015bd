//! The GPU's deflate streams, inflated by zlib-rs.

use fastrand::Rng;
use matgpu::{ArrayView, Gpu};
use matgpu_cuda::{Download, Framing};
use zlib_rs::adler32::adler32;
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::common::{random_bytes, seeded};

/// Stretches of noise, runs, skewed bytes and repeats at any distance.
fn mixture(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![rng.u8(..)];
    while bytes.len() < len {
        let scale = rng.u32(1..17);
        let count = rng.usize(1..1 << scale);
        match rng.u8(..5) {
            0 => bytes.extend(random_bytes(rng, count)),
            1 => bytes.resize(bytes.len() + count, rng.u8(..)),
            // So skewed that the longest codes must be cut.
            2 => bytes
                .extend((0..count).flat_map(|_| [rng.u32(..).trailing_zeros() as u8, rng.u8(..)])),
            3 => bytes.extend((0..count / 8).flat_map(|_| f64::from(rng.u8(..10)).to_le_bytes())),
            _ => {
                let distance = rng.usize(1..=bytes.len().min(33_000));
                (0..count).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
        }
    }
    bytes.truncate(len);
    bytes
}

fn inflated(stream: &[u8], has_header: bool, len: usize) -> Vec<u8> {
    let (mut inflater, mut bytes) = (Inflate::new(has_header, 15), vec![0; len + 1]);
    assert_eq!(
        inflater.decompress(stream, &mut bytes, InflateFlush::Finish),
        Ok(Status::StreamEnd)
    );
    assert_eq!(inflater.total_in(), stream.len() as u64);
    bytes.truncate(inflater.total_out() as usize);
    bytes
}

#[test]
#[ignore = "needs a GPU"]
fn zlib_inflates_every_stream_to_its_input() -> matgpu::Result<()> {
    const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
    let (mut rng, mut download) = (seeded(16), Download::new(Gpu::open(0)?)?);
    let edges = [1, 2, 3, 31, 32, 33, 258, 259, 65_535, 65_536, 65_537];
    for round in 0..60 {
        let len = edges.get(round).copied().unwrap_or_else(|| rng.usize(1..400_000));
        let input = match round % 10 {
            8 => random_bytes(&mut rng, len),
            9 => vec![0; len],
            _ => mixture(&mut rng, len),
        };
        let view = ArrayView::from_slice(&input, &[len])?;
        let gather = view.gather(matgpu::Scalar::U8, &[len]).unwrap();
        for framing in [Framing::Part, Framing::Streams(rng.usize(4000..=65_536))] {
            let (units, bytes) = download.deflate(&gather, framing, 1 << rng.u32(..5))?;
            let mut output = Vec::new();
            bytes.read(|part| {
                output.extend(part);
                Ok(())
            })?;
            let (mut plain, mut deflated) = (&input[..], &output[..]);
            for unit in units {
                let wanted = plain.split_off(..unit.len).unwrap();
                let stream = deflated.split_off(..unit.deflated_len).unwrap();
                assert_eq!(unit.adler32, adler32(1, wanted), "round {round}");
                assert!(
                    framing == Framing::Part || inflated(stream, true, unit.len) == wanted,
                    "round {round}"
                );
            }
            assert!(plain.is_empty() && deflated.is_empty());
            output.extend(EMPTY_LAST_BLOCK);
            assert!(
                framing != Framing::Part || inflated(&output, false, len) == input,
                "round {round}"
            );
        }
    }
    Ok(())
}
