//! Undoes the [`Filter`]s of a stored piece.

use std::mem;

use matgpu_core::{Error, Result};

use crate::Filter;
use crate::zlib::ChunkInflater;

const CHECKSUM_LEN: usize = 4;
const FLETCHER_MODULUS: u64 = 65535;

/// Turns stored bytes back into elements. Keep one for each thread: it reuses its buffers.
#[derive(Default)]
pub struct Unfilter {
    inflater: ChunkInflater,
    /// Each step but the last reads the first of these and writes the second.
    scratch: [Vec<u8>; 2],
}

impl Unfilter {
    /// Undoes `filters`, listed as the writer applied them, and fills exactly all of `output`.
    pub fn decode(&mut self, stored: &[u8], filters: &[Filter], output: &mut [u8]) -> Result<()> {
        let Self { inflater, scratch: [front, back] } = self;
        let (mut len, mut is_in_scratch) = (stored.len(), false);
        for (index, &filter) in filters.iter().enumerate().rev() {
            let input = if is_in_scratch { &front[..len] } else { &stored[..len] };
            let room = match filter {
                Filter::Fletcher32 => {
                    len = strip_fletcher32(input)?.len();
                    continue;
                }
                Filter::Deflate if index == 0 => {
                    return check_len(inflater.inflate(input, output)?, output.len());
                }
                Filter::Shuffle(size) if index == 0 => {
                    check_len(len, output.len())?;
                    unshuffle(input, size as usize, output);
                    return Ok(());
                }
                Filter::Deflate => longest_after(&filters[..index], output.len()),
                Filter::Shuffle(_) => len,
            };
            if back.len() < room {
                back.resize(room, 0);
            }
            match filter {
                Filter::Shuffle(size) => unshuffle(input, size as usize, &mut back[..room]),
                _ => len = inflater.inflate(input, &mut back[..room])?,
            }
            mem::swap(front, back);
            is_in_scratch = true;
        }
        check_len(len, output.len())?;
        output.copy_from_slice(if is_in_scratch { &front[..len] } else { &stored[..len] });
        Ok(())
    }
}

/// The most that `filters` can make of `len` bytes.
fn longest_after(filters: &[Filter], len: usize) -> usize {
    filters.iter().fold(len, |len, filter| match filter {
        Filter::Shuffle(_) => len,
        Filter::Fletcher32 => len + CHECKSUM_LEN,
        // At worst a fixed code spends nine bits on a byte.
        Filter::Deflate => len + len / 8 + 64,
    })
}

fn check_len(found: usize, expected: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(Error::corrupt(format!("a chunk decodes to {found} bytes, but its shape needs {expected}")))
}

/// Interleaves `size` planes. Bytes past the last whole element were never shuffled.
fn unshuffle(input: &[u8], size: usize, output: &mut [u8]) {
    let whole = input.len().checked_div(size).unwrap_or(0) * size;
    let (planes, tail) = input.split_at(whole);
    let (elements, output_tail) = output.split_at_mut(whole);
    output_tail.copy_from_slice(tail);
    match size {
        _ if whole == 0 => {}
        1 => elements.copy_from_slice(planes),
        2 => interleave::<2>(planes, elements),
        4 => interleave::<4>(planes, elements),
        8 => interleave::<8>(planes, elements),
        _ => {
            for (byte, plane) in planes.chunks_exact(whole / size).enumerate() {
                let targets = elements[byte..].iter_mut().step_by(size);
                targets.zip(plane).for_each(|(target, &source)| *target = source);
            }
        }
    }
}

/// A constant `SIZE` lets the compiler use vector shuffles.
fn interleave<const SIZE: usize>(planes: &[u8], output: &mut [u8]) {
    let elements = output.as_chunks_mut::<SIZE>().0;
    let count = elements.len();
    let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
    for (index, element) in elements.iter_mut().enumerate() {
        *element = std::array::from_fn(|byte| planes[byte][index]);
    }
}

/// Verifies the Fletcher-32 checksum at the end of `stored` and gives the bytes before it.
pub fn strip_fletcher32(stored: &[u8]) -> Result<&[u8]> {
    let Some((data, &[a, b, c, d])) = stored.split_last_chunk::<CHECKSUM_LEN>() else {
        return Err(Error::corrupt("a chunk is too short to hold its Fletcher-32 checksum"));
    };
    let sums = fletcher_sums(data);
    let matches = |read: fn([u8; 2]) -> u16| {
        sums == [[a, b], [c, d]].map(|half| u64::from(read(half)) % FLETCHER_MODULUS)
    };
    // HDF5 sums big-endian words, which swaps the bytes of each sum. Before 1.6.3 it did not.
    if matches(u16::from_be_bytes) || matches(u16::from_le_bytes) {
        return Ok(data);
    }
    Err(Error::corrupt("a chunk fails its Fletcher-32 checksum"))
}

/// The sum of the little-endian words and the sum of its running totals.
fn fletcher_sums(data: &[u8]) -> [u64; 2] {
    const LANES: usize = 16;
    /// Few enough that a lane's totals fit in 32 bits.
    const ROWS: usize = 256;
    let (mut sum, mut totals) = (0, 0);
    let (rows, rest) = data.as_chunks::<{ 2 * LANES }>();
    for block in rows.chunks(ROWS) {
        let (mut lane_sums, mut lane_totals) = ([0_u32; LANES], [0_u32; LANES]);
        for row in block {
            for (lane, &word) in row.as_chunks::<2>().0.iter().enumerate() {
                lane_totals[lane] = lane_totals[lane].wrapping_add(lane_sums[lane]);
                lane_sums[lane] = lane_sums[lane].wrapping_add(u16::from_le_bytes(word).into());
            }
        }
        totals += sum * (block.len() * LANES) as u64;
        for lane in 0..LANES {
            let lane_sum = u64::from(lane_sums[lane]);
            sum += lane_sum;
            totals +=
                LANES as u64 * u64::from(lane_totals[lane]) + (LANES - lane) as u64 * lane_sum;
        }
        (sum, totals) = (sum % FLETCHER_MODULUS, totals % FLETCHER_MODULUS);
    }
    for word in rest.chunks(2) {
        sum += u64::from(u16::from_le_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        totals += sum;
    }
    [sum % FLETCHER_MODULUS, totals % FLETCHER_MODULUS]
}
