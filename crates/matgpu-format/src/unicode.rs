//! Text on its way to UTF-16. A MATLAB char may be half of a surrogate pair, which Rust's cannot,
//! so code points are plain numbers here.

use matgpu_core::Dims;

pub(crate) const SPACE: u16 = b' ' as u16;

/// Gives code points, and notes whether it had to replace any.
#[derive(Default)]
pub(crate) struct Decoder {
    pub warning: Option<&'static str>,
}

impl Decoder {
    pub(crate) fn utf8(&mut self, mut bytes: &[u8]) -> Vec<u32> {
        let mut points = Vec::with_capacity(bytes.len());
        while let Some(chunk) = bytes.utf8_chunks().next() {
            points.extend(chunk.valid().chars().map(u32::from));
            bytes = match bytes[chunk.valid().len()..] {
                [] => break,
                [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, ref rest @ ..] => {
                    points.push(0xd000 | u32::from(high & 0x3f) << 6 | u32::from(low & 0x3f));
                    rest
                }
                ref invalid => {
                    points.push(self.replacement());
                    &invalid[chunk.invalid().len()..]
                }
            };
        }
        points
    }

    pub(crate) fn utf32(&mut self, numbers: impl Iterator<Item = u64>) -> Vec<u32> {
        numbers.map(|n| if n <= char::MAX.into() { n as u32 } else { self.replacement() }).collect()
    }

    fn replacement(&mut self) -> u32 {
        self.warning =
            Some("its text is not valid Unicode, so it has U+FFFD in place of some bytes");
        char::REPLACEMENT_CHARACTER.into()
    }
}

pub(crate) fn utf16(points: &[u32]) -> Vec<u16> {
    let mut units = Vec::with_capacity(points.len());
    for &point in points {
        match char::from_u32(point) {
            Some(character) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
            None => units.push(point as u16),
        }
    }
    units
}

/// Decodes each row alone, and pads the rows with spaces to the longest.
pub(crate) fn rebuild_rows<T: Copy>(
    items: &[T],
    shape: &mut Dims,
    mut decode: impl FnMut(&[T]) -> Vec<u16>,
) -> Vec<u16> {
    let (height, width) = (shape[0], shape[1]);
    let index = |row: usize, column: usize, width: usize| {
        (row / height * width + column) * height + row % height
    };
    let mut row_units = |row| {
        decode(&(0..width).map(|column| items[index(row, column, width)]).collect::<Vec<_>>())
    };
    let rows = 0..items.len() / width;
    shape[1] = rows.clone().map(|row| row_units(row).len()).max().unwrap_or(0);
    let mut units = vec![SPACE; rows.len() * shape[1]];
    for row in rows {
        for (column, unit) in row_units(row).into_iter().enumerate() {
            units[index(row, column, shape[1])] = unit;
        }
    }
    units
}
