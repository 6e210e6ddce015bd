//! A stream with blocks, sound or damaged, across two cuts: what threads make of it is what zlib-rs does.
#![no_main]

use libfuzzer_sys::fuzz_target;
use matgpu_core::Result;
use matgpu_format::zlib::{SegmentReader, SegmentScheduler};
use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

/// Where a short stream is cut.
const CUT: usize = 48 << 10;
const LONGEST: usize = 4 << 20;

/// Blocks that end on a byte, each holding all of `data`, so that the later refer to the earlier.
fn blocks(data: &[u8]) -> Vec<u8> {
    let (mut deflate, mut blocks) = (Deflate::new(6, false, 15), vec![0; 8 * data.len() + 256]);
    let reversed: Vec<_> = data.iter().rev().copied().collect();
    let flushes = [DeflateFlush::Block, DeflateFlush::Block, DeflateFlush::SyncFlush];
    for (part, flush) in [data, &reversed, &[data, &reversed].concat()].into_iter().zip(flushes) {
        let written = deflate.total_out() as usize;
        let _ = deflate.compress(part, &mut blocks[written..], flush);
    }
    blocks.truncate(deflate.total_out() as usize);
    blocks
}

/// Stored blocks cost little to inflate.
fn fill(stream: &mut Vec<u8>, until: usize) {
    while let Some(room) = until.checked_sub(stream.len() + 5) {
        let len = room.min(60_000) as u16;
        stream.extend([&[0][..], &len.to_le_bytes(), &(!len).to_le_bytes()].concat());
        stream.resize(stream.len() + usize::from(len), 0xff);
    }
}

fn by_segments(stream: &[u8], len: usize) -> Result<Vec<u8>> {
    let (bytes, spacing) = (0..stream.len() as u64, Some(CUT));
    let scheduler = SegmentScheduler::<()>::new(&stream, bytes, len as u64, 64, spacing);
    let (mut inflated, run_job) = (Vec::<u8>::new(), &mut |_: &_, ()| Ok(()));
    let mut reader = SegmentReader::new(&scheduler, run_job, None);
    while inflated.len() < len {
        let done = inflated.len();
        inflated.extend(reader.reach(done + 1)?.bytes_from(done));
    }
    reader.finish(LONGEST as u64).map(|_| inflated)
}

fuzz_target!(|case: (u8, Vec<(u16, u8)>, &[u8])| {
    let (early, changes, data) = case;
    let mut blocks = blocks(data);
    for (at, bits) in changes {
        blocks.get_mut(usize::from(at)).into_iter().for_each(|byte| *byte ^= bits);
    }
    let mut stream = vec![0x78, 0x01];
    for cut in [CUT, 2 * CUT] {
        fill(&mut stream, cut - usize::from(early));
        stream.extend(&blocks);
    }
    fill(&mut stream, 2 * CUT + blocks.len() + 1000);
    stream.extend([1, 0, 0, 0xff, 0xff, 0, 0, 0, 0]);

    let (mut inflate, mut expected) = (Inflate::new(false, 15), vec![0; LONGEST]);
    let status = inflate.decompress(&stream[2..], &mut expected, InflateFlush::Finish);
    expected.truncate(inflate.total_out() as usize);
    let inflated = by_segments(&stream, expected.len());
    match status {
        Ok(Status::StreamEnd) if inflate.total_in() as usize + 6 <= stream.len() => {
            assert!(inflated.unwrap() == expected);
        }
        Err(_) if expected.len() < LONGEST => assert!(inflated.is_err()),
        _ => {}
    }
});
