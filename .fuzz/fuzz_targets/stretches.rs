//! A stream with blocks, sound or damaged, across two cuts: stretches change no byte and no message.
#![no_main]

use libfuzzer_sys::fuzz_target;
use matgpu_format::Input;
use matgpu_format::zlib::{STRETCH_LEN, StreamInput, Stretch, StretchInflater};
use zlib_rs::{Deflate, DeflateFlush};

const CUT: usize = STRETCH_LEN as usize;
const LONGEST: u64 = 8 << 20;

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

fn inflate(mut input: StreamInput) -> Result<(u64, u32), String> {
    let ending = input.bytes(0, 1).map(drop).and_then(|()| input.finish(LONGEST));
    ending.map(|ending| (ending.len, ending.computed)).map_err(|error| error.to_string())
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
    stream.extend([1, 0, 0, 0xff, 0xff]);

    let len = stream.len() as u64;
    let (mut inflater, mut cuts) = (StretchInflater::default(), (1..3).map(|n| n * STRETCH_LEN));
    let ahead = |mut stretch: Stretch| {
        inflater.inflate(&stream, cuts.next()?, len, &mut stretch);
        Some(stretch)
    };
    let open = || StreamInput::new(&stream, 0, len).unwrap();
    let results = [open().helped_by(Box::new(ahead)), open()].map(inflate);
    // Of a stream that is too long and also damaged just after, either fault may be found first.
    let faults: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    if faults.len() < 2 || !faults.iter().any(|fault| fault.contains("more than the expected")) {
        assert_eq!(results[0], results[1]);
    }
});
