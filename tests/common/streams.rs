//! Seeded zlib streams of every kind that a writer can make, and damage to them.

use fastrand::Rng;
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Strategy};

/// `len` bytes in stretches of different character.
pub(crate) fn data(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    let is_mixed = rng.bool();
    while bytes.len() < len {
        let wanted = if is_mixed { rng.usize(1..=len) } else { len };
        let (kind, end) = (rng.u8(..8), len.min(bytes.len() + wanted));
        while bytes.len() < end {
            match kind {
                0 => bytes.extend(rng.u64(..).to_le_bytes()),
                1 => bytes.extend((rng.f64() - rng.f64()).to_le_bytes()),
                2 => bytes.extend((2000 + rng.u16(..64)).to_le_bytes()),
                3 => bytes.extend(std::iter::repeat_n(rng.u8(..3), rng.usize(1..100_000))),
                4 => {
                    bytes.extend(["scan ", "trial ", "0.25, ", "channel\n"][rng.usize(..4)].bytes())
                }
                // Rare symbols get codes of up to 15 bits.
                5 => bytes.push((rng.u32(..).leading_zeros() * 8 + rng.u32(..8)) as u8),
                6 if bytes.len() > 32_768 => {
                    let start = bytes.len() - rng.usize(32_000..=32_768);
                    bytes.extend_from_within(start..start + rng.usize(3..300));
                }
                6 => bytes.push(rng.u8(..)),
                // Block headers that are data, and so are false starts.
                _ => {
                    let inner: Vec<_> = (0..rng.usize(100..60_000)).map(|_| rng.u8(..40)).collect();
                    bytes.extend(deflate(&inner, DeflateConfig::default(), None));
                }
            }
        }
        bytes.truncate(end);
    }
    bytes
}

/// `data` as one of many writers and settings would compress it.
pub(crate) fn compress(rng: &mut Rng, data: &[u8]) -> Vec<u8> {
    if rng.u8(..6) == 0 {
        let mut compressor =
            libdeflater::Compressor::new(libdeflater::CompressionLvl::new(rng.i32(0..=9)).unwrap());
        let mut stream = vec![0; compressor.zlib_compress_bound(data.len())];
        let len = compressor.zlib_compress(data, &mut stream).unwrap();
        stream.truncate(len);
        return stream;
    }
    let unusual = [Strategy::Filtered, Strategy::HuffmanOnly, Strategy::Rle, Strategy::Fixed];
    let config = DeflateConfig {
        level: rng.i32(0..=9),
        strategy: unusual.get(rng.usize(..10)).copied().unwrap_or(Strategy::Default),
        mem_level: if rng.bool() { 8 } else { rng.i32(1..=9) },
        ..DeflateConfig::default()
    };
    let flush = [DeflateFlush::PartialFlush, DeflateFlush::SyncFlush, DeflateFlush::FullFlush]
        .get(rng.usize(..12));
    deflate(data, config, flush.map(|&flush| (flush, rng.usize(50..50_000))))
}

/// With `flush`, it flushes in that way after every so many bytes.
pub(crate) fn deflate(
    data: &[u8],
    config: DeflateConfig,
    flush: Option<(DeflateFlush, usize)>,
) -> Vec<u8> {
    let (flush, step) = flush.unwrap_or((DeflateFlush::NoFlush, usize::MAX));
    let mut deflate = Deflate::new_with_config(config);
    let mut stream = vec![0; data.len() * 2 + 1024];
    for (part, flush) in
        data.chunks(step).map(|part| (part, flush)).chain([(&[][..], DeflateFlush::Finish)])
    {
        let written = deflate.total_out() as usize;
        deflate.compress(part, &mut stream[written..], flush).unwrap();
    }
    assert_eq!(deflate.total_in(), data.len() as u64);
    stream.truncate(deflate.total_out() as usize);
    stream
}

pub(crate) fn damage(rng: &mut Rng, stream: &mut Vec<u8>) {
    // The first block's header is at the front, where a change is most likely to be caught early.
    let len = stream.len();
    let at = rng.usize(..if rng.clone().bool() { len.min(80) } else { len });
    match rng.u8(..5) {
        0 => stream.truncate(at),
        1 => stream.truncate(len - rng.usize(1..=5)),
        2 => rng.fill(&mut stream[at..len.min(at + 2000)]),
        3 => drop(stream.remove(at)),
        _ => stream[at] ^= 1 << rng.u8(..8),
    }
}
