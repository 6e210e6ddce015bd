//! Starts and stops an ordinary inflater at any block of a stream, by splicing blocks of our own
//! before and after it.

use sirocco::{Format, inflate};

/// How far back a match can reach.
pub(super) const HISTORY: usize = 32 << 10;

/// What the closing blocks inflate to.
const MARK: [u8; 8] = *b"\x89matgpu\n";

/// Leaves `decoder` in the dynamic block that starts at bit `bit` of `first_byte`, with `history` at
/// the front of `output`. Its next input is the byte after.
pub(super) fn start(
    decoder: &mut inflate::Decoder,
    history: &[u8; HISTORY],
    first_byte: u8,
    bit: u32,
    output: &mut [u8],
) {
    // Fields of empty blocks, as values and widths. The fixed one has 10 bits and the dynamic one 93.
    const FIXED: [(u128, u32); 1] = [(0b010, 10)];
    const DYNAMIC: [(u128, u32); 5] = [
        (0b100 | 15 << 13, 17),
        (1 << 6 | 1 << 51, 57),
        (1 | 127 << 1, 8),
        (1 | 107 << 1, 8),
        (0, 3),
    ];
    let (mut bits, mut len) = (0, 0);
    let mut append = |fields: &[(u128, u32)]| {
        fields.iter().for_each(|&(value, width)| (bits, len) = (bits | value << len, len + width));
        len % 8
    };
    let mut reached = if bit % 2 == 1 { append(&DYNAMIC) } else { 0 };
    while reached != bit {
        reached = append(&FIXED);
    }
    // The type is known, whatever a file that has since changed may say.
    bits |= u128::from(first_byte >> bit & !0b111 | 0b100) << len;

    decoder.reset();
    let parts = [
        &stored_header(HISTORY as u16, false),
        &history[..],
        &bits.to_le_bytes()[..=len as usize / 8],
    ];
    for part in parts {
        let _ = decoder
            .decompress(part, output, false)
            .expect("our blocks are valid, and the rest is too short to be wrong");
    }
}

/// Ends the stream of a decoder that has been given all bytes before `last_byte`, at bit `bit` of
/// that. If a block does end there, it gives the number of bytes that this added to `output`.
pub(super) fn stop(
    decoder: &mut inflate::Decoder,
    last_byte: u8,
    bit: u32,
    output: &mut [u8],
) -> Option<usize> {
    let before = last_byte & !(0xff << bit);
    // A stored block that runs on would copy the closing blocks as data. No such block also ends the
    // stream with an empty fixed one.
    let fixed = (u32::from(before) | 0b011 << bit).to_le_bytes();
    let added = end_with(&mut decoder.clone(), &fixed[..(bit as usize + 10).div_ceil(8)], output)?;
    let added = added.len();

    // Three zero bits start a stored block, which goes on at the next byte.
    let mut closing = vec![before];
    closing.extend(&stored_header(MARK.len() as u16, false)[usize::from(bit <= 5)..]);
    closing.extend(MARK.into_iter().chain(stored_header(0, true)));
    (end_with(decoder, &closing, output)?.get(added..)? == MARK).then_some(added)
}

/// What `input` adds to `output`, if the stream ends in its last byte.
fn end_with<'a>(
    decoder: &mut inflate::Decoder,
    input: &[u8],
    output: &'a mut [u8],
) -> Option<&'a [u8]> {
    let progress = decoder.decompress(input, output, true).ok()?;
    (progress.done && progress.consumed == input.len()).then_some(progress.output)
}

pub(super) fn new_decoder() -> Box<inflate::Decoder> {
    Box::new(inflate::Decoder::new(Format::Deflate))
}

fn stored_header(len: u16, is_final: bool) -> [u8; 5] {
    let [low, high] = len.to_le_bytes();
    [is_final.into(), low, high, !low, !high]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_can_start_a_block() {
        let (mut decoder, mut output) = (new_decoder(), vec![0; 2 * HISTORY]);
        for (byte, bit) in (0..=u8::MAX).flat_map(|byte| (0..8).map(move |bit| (byte, bit))) {
            start(&mut decoder, &[byte; HISTORY], byte, bit, &mut output);
            assert_eq!((decoder.total_out(), output[HISTORY - 1]), (HISTORY as u64, byte));
        }
    }

    #[test]
    fn a_stream_stops_only_where_a_block_ends() {
        let mut output = [0; 512];
        for (left, bit) in (0..32).flat_map(|left| (0..8).map(move |bit| (left, bit))) {
            let mut decoder = new_decoder();
            let _ = decoder.decompress(&stored_header(left, false), &mut output, false).unwrap();
            let stopped = stop(&mut decoder, 0x7f, bit, &mut output);
            assert_eq!(stopped, ((left, bit) == (0, 0)).then_some(0), "{left} left, bit {bit}");
        }
    }

    #[test]
    fn a_stream_stops_at_every_bit_of_a_byte() {
        // A fixed block has 3 bits of header, 9 for each byte 255 and 7 at its end.
        for count in 0..8 {
            let (bits, len) = (0b010 | ((1_u128 << (9 * count)) - 1) << 3, 10 + 9 * count);
            let (bytes, mut decoder, mut output) = (bits.to_le_bytes(), new_decoder(), [0; 512]);
            let early = decoder.decompress(&bytes[..len / 8], &mut output, false).unwrap();
            let early = early.output.len();
            let added = stop(&mut decoder, bytes[len / 8], len as u32 % 8, &mut output);
            assert_eq!(added, Some(count - early));
        }
    }
}
