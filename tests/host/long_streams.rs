//! One long stream that several threads inflate gives what one thread gives, sound or damaged.

use matgpu::{LoadOptions, MatFile, Scalar};
use matgpu_format::zlib::{STRETCH_LEN, StreamInput, Stretch, StretchInflater};

use crate::common::level5::Writer;
use crate::common::{seeded, streams};

fn load(file: &[u8], threads: usize) -> Result<Vec<u8>, String> {
    let file = MatFile::from_bytes(file.to_vec()).map_err(|error| error.to_string())?;
    let loaded =
        file.load_host(&LoadOptions::new().threads(threads)).map_err(|error| error.to_string())?;
    Ok(loaded.array("A").unwrap().as_bytes().to_vec())
}

#[test]
fn helpers_change_neither_a_value_nor_a_message() {
    let writer = Writer::V7;
    for seed in 0..6 {
        let rng = &mut seeded(seed);
        // Repeated records keep unknown bytes alive through a whole stretch.
        let records = (0..200_000)
            .flat_map(|_| [*b"a record", rng.u64(..).to_le_bytes()])
            .flatten()
            .collect();
        let data = [records, streams::data(rng, 2 << 20), streams::data(rng, 2 << 20)].concat();
        let array =
            writer.dense(Scalar::U8, "A", &[data.len(), 1], &[writer.raw(Scalar::U8, &data)]);
        let mut stream = match seed % 2 {
            0 => streams::deflate(&array, zlib_rs::DeflateConfig::new(2), None),
            _ => streams::compress(rng, &array),
        };
        let file = |stream: &[u8]| [writer.file_header(), writer.stream(stream)].concat();
        for threads in [2, 3, 8] {
            assert!(
                load(&file(&stream), threads).unwrap() == data,
                "seed {seed}, {threads} threads"
            );
        }
        streams::damage(rng, &mut stream);
        let alone = load(&file(&stream), 1);
        assert!(
            [2, 8].iter().all(|&threads| load(&file(&stream), threads) == alone),
            "seed {seed}"
        );
    }
}

#[test]
fn stretches_that_are_resolved_ahead_of_the_walker_give_the_same_bytes() {
    let rng = &mut seeded(6);
    // Values from a short list are matches, so most bytes of a stretch come from before it.
    let values: Vec<_> = (0..500).map(|_| rng.u64(..).to_le_bytes()).collect();
    let data: Vec<u8> = (0..2 << 20).flat_map(|_| values[rng.usize(..500)]).collect();
    let stream = streams::deflate(&data, zlib_rs::DeflateConfig::new(4), None);
    let len = stream.len() as u64;

    let (mut inflater, mut cut) = (StretchInflater::default(), 0);
    let (mut seam, mut resolved) = (None, 0);
    let ahead = |mut stretch: Stretch| {
        let before = seam.take().or(stretch.seam());
        cut = Some(cut + STRETCH_LEN).filter(|&cut| cut < len)?;
        inflater.inflate(&stream, cut, len, &mut stretch);
        before.inspect(|before| stretch.join(before));
        seam = stretch.seam();
        resolved += usize::from(stretch.is_slow_to_resolve());
        stretch.resolve();
        Some(stretch)
    };
    let mut inflated = vec![0; data.len()];
    let input = StreamInput::new(&stream, 0, len).unwrap();
    input.helped_by(Box::new(ahead)).read_exact(0, &mut inflated).unwrap();
    assert!(inflated == data && resolved >= 3, "{resolved} resolved ahead");
}
