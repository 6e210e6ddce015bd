//! The Huffman codes of a deflate block: reading their description, and tables to decode them by.

/// An entry has the length of its code and extra bits in its low byte, that of the code alone in the
/// next four bits, these flags, and its value in the high half.
pub(super) const LITERAL: u32 = 1 << 15;
pub(super) const SUBTABLE: u32 = 1 << 14;
pub(super) const END_OF_BLOCK: u32 = 1 << 13;
pub(super) const INVALID: u32 = 1 << 12;

pub(super) const LITERAL_BITS: u32 = 11;
pub(super) const DISTANCE_BITS: u32 = 9;
/// Room for the first level and for subtables of any code. Few codes touch much of it.
const TABLE_LEN: usize = 8 << 10;

pub(super) type Table = [u32; TABLE_LEN];

/// At least 56 bits of `input` from `bit` on, unless it ends within 8 bytes.
#[inline(always)]
pub(super) fn peek(input: &[u8], bit: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*input.get(bit / 8..bit / 8 + 8)?.as_array()?) >> (bit % 8))
}

/// The entry for the code at the start of `bits`.
#[inline(always)]
pub(super) fn look_up(table: &Table, first_bits: u32, bits: u64) -> u32 {
    let entry = table[bits as usize % (1 << first_bits)];
    if entry & SUBTABLE == 0 { entry } else { table[value(entry, bits) % TABLE_LEN] }
}

/// An entry's value, plus the extra bits that follow its code at the start of `bits`.
#[inline(always)]
pub(super) fn value(entry: u32, bits: u64) -> usize {
    let own_bits = bits & !u64::MAX.wrapping_shl(entry);
    (entry >> 16) as usize + (own_bits >> (entry >> 8 & 15)) as usize
}

/// The lengths of the literal and length code, and then those of the distance code.
pub(super) struct CodeLengths {
    lengths: [u8; 320],
    literals: usize,
    len: usize,
}

impl CodeLengths {
    pub(super) fn fixed() -> Self {
        let length = |symbol| match symbol {
            144..256 => 9,
            256..280 => 7,
            288.. => 5,
            _ => 8,
        };
        Self { lengths: std::array::from_fn(length), literals: 288, len: 320 }
    }

    /// Reads a dynamic block's header from after its type, if that is valid.
    pub(super) fn read(input: &[u8], bit: &mut usize) -> Option<Self> {
        const ORDER: [usize; 19] =
            [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        let mut take = |count: u32| {
            let bits = peek(input, *bit)? as usize & ((1 << count) - 1);
            *bit += count as usize;
            Some(bits)
        };
        let (literals, distances, count) = (257 + take(5)?, 1 + take(5)?, 4 + take(4)?);
        let mut own_lengths = [0; 19];
        for &symbol in &ORDER[..count] {
            own_lengths[symbol] = take(3)? as u8;
        }
        let mut table = [INVALID; 128];
        (literals <= 286 && distances <= 30 && is_complete(&own_lengths)).then_some(())?;
        fill(&mut table, 7, &own_lengths, |symbol| (symbol as u32) << 16);

        let mut code = Self { lengths: [0; 320], literals, len: 0 };
        while code.len < literals + distances {
            let bits = peek(input, *bit)?;
            let entry = table[bits as usize % table.len()];
            let (length, least, extra) = match entry >> 16 {
                16 => (code.lengths[code.len.checked_sub(1)?], 3, 2),
                17 => (0, 3, 3),
                18 => (0, 11, 7),
                length => (length as u8, 1, 0),
            };
            let repeats = least + (bits >> (entry as u8)) as usize % (1 << extra);
            code.lengths[..literals + distances]
                .get_mut(code.len..code.len + repeats)?
                .fill(length);
            (code.len, *bit) = (code.len + repeats, *bit + usize::from(entry as u8) + extra);
        }
        // As in zlib, only a code of at most one symbol may leave part of its space unused.
        let is_valid = |lengths: &[u8]| {
            is_complete(lengths)
                || lengths.iter().map(|&length| u32::from(length)).sum::<u32>() <= 1
        };
        (code.lengths[256] > 0 && code.parts().into_iter().all(is_valid)).then_some(code)
    }

    fn parts(&self) -> [&[u8]; 2] {
        self.lengths[..self.len].split_at(self.literals).into()
    }

    pub(super) fn fill_tables(&self, [literal_table, distance_table]: &mut [Table; 2]) {
        let entry = |value: usize, extra: usize| (value << 16 | extra) as u32;
        let [literals, distances] = self.parts();
        fill(literal_table, LITERAL_BITS, literals, |symbol| match symbol {
            ..256 => entry(symbol, 0) | LITERAL,
            256 => END_OF_BLOCK,
            257..265 => entry(symbol - 254, 0),
            265..285 => {
                entry(3 + ((4 + (symbol - 261) % 4) << ((symbol - 261) / 4)), (symbol - 261) / 4)
            }
            285 => entry(258, 0),
            _ => INVALID,
        });
        fill(distance_table, DISTANCE_BITS, distances, |symbol| match symbol {
            ..4 => entry(1 + symbol, 0),
            4..30 => entry(1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1),
            _ => INVALID,
        });
    }
}

fn is_complete(lengths: &[u8]) -> bool {
    lengths.iter().map(|&length| 1 << 15 >> length & 0x7fff).sum::<u32>() == 1 << 15
}

/// Codes that are longer than `first_bits` go into subtables after the first level.
fn fill(table: &mut [u32], first_bits: u32, lengths: &[u8], entry: impl Fn(usize) -> u32) {
    let mut ends = [0; 17];
    lengths.iter().for_each(|&length| ends[usize::from(length) + 1] += 1);
    (1..ends.len()).for_each(|length| ends[length] += ends[length - 1]);
    let mut by_length = [0_u16; 288];
    for (symbol, &length) in lengths.iter().enumerate() {
        by_length[ends[usize::from(length)]] = symbol as u16;
        ends[usize::from(length)] += 1;
    }
    let longest = lengths.iter().max().map_or(0, |&length| u32::from(length));
    let (first_len, more_bits) = (1 << first_bits, longest.saturating_sub(first_bits));
    let (mut code, mut used) = (0_u32, first_len);
    table[0] = INVALID;
    for length in 1..=longest.max(first_bits) {
        // Codes start at the lowest bit, so each further bit doubles the table.
        if length <= first_bits {
            table.copy_within(..1 << (length - 1), 1 << (length - 1));
        }
        for &symbol in &by_length[ends[length as usize - 1]..ends[length as usize]] {
            let (bits, entry) = (
                (code.reverse_bits() >> (32 - length)) as usize,
                entry(symbol.into()) + (length << 8 | length),
            );
            code += 1;
            if length <= first_bits {
                table[bits] = entry;
                continue;
            }
            if table[bits % first_len] == INVALID {
                table[bits % first_len] =
                    (used as u32) << 16 | SUBTABLE | first_bits << 8 | longest;
                used += 1 << more_bits;
            }
            let subtable = &mut table[used - (1 << more_bits)..used];
            subtable[bits / first_len..]
                .iter_mut()
                .step_by(1 << (length - first_bits))
                .for_each(|place| *place = entry);
        }
        code <<= 1;
    }
}

/// The first bit before `end` at which a dynamic block, not the last, has a valid header.
pub(super) fn find_block(input: &[u8], end: usize) -> Option<usize> {
    for byte in (0..end.div_ceil(8)).step_by(4) {
        let bits = u128::from_le_bytes(*input.get(byte..)?.first_chunk()?);
        // Such a header starts with the bits 0, 0 and 1.
        let mut starts = (!bits & !(bits >> 1) & bits >> 2) as u32;
        while starts != 0 {
            let bit = starts.trailing_zeros() as usize;
            starts &= starts - 1;
            if is_plausible_header(bits >> bit)
                && CodeLengths::read(input, &mut (byte * 8 + bit + 3)).is_some()
            {
                return Some(byte * 8 + bit).filter(|&found| found < end);
            }
        }
    }
    None
}

/// Whether a dynamic block's header has counts in range, and code lengths that fill their code
/// space exactly.
fn is_plausible_header(header: u128) -> bool {
    /// The space, out of 128, that four lengths of 3 bits take.
    static SPACES: [u16; 1 << 12] = {
        let (mut spaces, mut four) = ([0; 1 << 12], 1);
        while four < spaces.len() {
            spaces[four] = spaces[four >> 3] + (128 >> (four & 7) & 127);
            four += 1;
        }
        spaces
    };
    let (literals, distances) = (header >> 3 & 31, header >> 8 & 31);
    let count = 4 + (header >> 13 & 15) as u32;
    let lengths = (header >> 17) as u64 & ((1 << (3 * count)) - 1);
    let space: u16 = (0..5).map(|group| SPACES[(lengths >> (12 * group) & 0xfff) as usize]).sum();
    space == 128 && literals < 30 && distances < 30
}
