//! Char arrays whose rows change length on the way to UTF-16.

use matgpu_core::Dims;

pub(crate) const SPACE: u16 = b' ' as u16;

/// Decodes each row alone, and pads the rows with spaces to the longest.
pub(crate) fn rebuild_rows<T: Copy>(
    items: &[T],
    shape: &mut Dims,
    decode: impl Fn(Vec<T>) -> String,
) -> Vec<u16> {
    let (height, width) = (shape[0], shape[1]);
    let index = |row: usize, column: usize, width: usize| {
        (row / height * width + column) * height + row % height
    };
    let row_text =
        |row| decode((0..width).map(|column| items[index(row, column, width)]).collect());
    let rows = 0..items.len() / width;
    shape[1] = rows.clone().map(|row| row_text(row).encode_utf16().count()).max().unwrap_or(0);
    let mut units = vec![SPACE; rows.len() * shape[1]];
    for row in rows {
        for (column, unit) in row_text(row).encode_utf16().enumerate() {
            units[index(row, column, shape[1])] = unit;
        }
    }
    units
}
