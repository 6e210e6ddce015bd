//! One long stream that several threads inflate gives what one thread gives, sound or damaged.

use matgpu::{LoadOptions, MatFile, Scalar};
use matgpu_format::zlib::{SegmentReader, SegmentScheduler};

use crate::common::level5::Writer;
use crate::common::{seeded, streams};

fn load(file: &[u8], threads: usize) -> Result<Vec<u8>, String> {
    let file = MatFile::from_bytes(file.to_vec()).map_err(|error| error.to_string())?;
    let loaded =
        file.load_host(&LoadOptions::new().threads(threads)).map_err(|error| error.to_string())?;
    Ok(loaded.array("A").unwrap().as_bytes().to_vec())
}

#[test]
fn threads_change_neither_a_value_nor_a_message() {
    let writer = Writer::V7;
    for seed in 0..6 {
        let rng = &mut seeded(seed);
        // Repeated records keep unknown bytes alive through a whole segment.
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

/// A load falls back to one thread, which would hide a fault here.
#[test]
fn segments_give_every_byte_and_the_checksum_by_themselves() {
    for seed in 0..24 {
        let rng = &mut seeded(seed);
        // Values from a short list are matches, so most bytes of a segment come from before it.
        let values: Vec<_> = (0..500).map(|_| rng.u64(..).to_le_bytes()).collect();
        let mut data: Vec<u8> = (0..100_000).flat_map(|_| values[rng.usize(..500)]).collect();
        data.extend(streams::data(rng, 1 << 20));
        let stream = streams::compress(rng, &data);
        let (len, threads) = (data.len() as u64, rng.usize(1..5));
        let scheduler =
            SegmentScheduler::<()>::new(&stream, 0..stream.len() as u64, len, threads, None);
        std::thread::scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|| scheduler.help(&mut |_, ()| Ok(())));
            }
            let (mut inflated, run_job) = (Vec::<u8>::new(), &mut |_: &_, ()| Ok(()));
            let mut reader = SegmentReader::new(&scheduler, run_job, None);
            while inflated.len() < data.len() {
                let done = inflated.len();
                inflated.extend(reader.reach(done + 1).unwrap().bytes_from(done));
            }
            let trailer = reader.finish(len).unwrap();
            assert!(inflated == data, "seed {seed}");
            assert_eq!((trailer.stored, trailer.len), (Some(trailer.computed), len));
        });
    }
}
