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
    // Three zero bits start a stored block, which goes on at the next byte.
    let mut closing = vec![last_byte & !(0xff << bit)];
    closing.extend(&stored_header(MARK.len() as u16, false)[usize::from(bit <= 5)..]);
    closing.extend(MARK.into_iter().chain(stored_header(0, true)));
    let progress = decoder.decompress(&closing, output, true).ok()?;
    let added = progress.output.strip_suffix(&MARK)?.len();
    (progress.done && progress.consumed == closing.len()).then_some(added)
}

pub(super) fn new_decoder() -> Box<inflate::Decoder> {
    Box::new(inflate::Decoder::new(Format::Deflate))
}

fn stored_header(len: u16, is_final: bool) -> [u8; 5] {
    let [low, high] = len.to_le_bytes();
    [is_final.into(), low, high, !low, !high]
}
