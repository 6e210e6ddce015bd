//! Cuts arrays into boxes that follow each other in column-major order: all of the first
//! dimensions, a run of the next, and one index of each of the rest.

use std::ops::Range;

use matgpu_core::Dims;
use matgpu_format::write::v73::LARGEST_CHUNK;

pub(super) fn ones(rank: usize) -> Dims {
    (0..rank).map(|_| 1).collect()
}

/// The largest such box of at most `most` elements that is made of whole `unit`s, which are such
/// boxes too. It has at least one, and no extent of `shape` may be 0.
pub(super) fn tile(shape: &[usize], unit: &[usize], most: usize) -> Dims {
    let mut tile = Dims::from(unit);
    for (axis, &extent) in shape.iter().enumerate() {
        let steps = (most / tile.iter().product::<usize>()).max(1);
        tile[axis] *= steps.min(extent.div_ceil(unit[axis]));
        if tile[axis] < extent {
            break;
        }
    }
    tile
}

/// The ranges of each tile, cut short at the array's edges.
pub(super) fn boxes(shape: &[usize], tile: Dims) -> impl Iterator<Item = Vec<Range<usize>>> {
    (0..count(shape, &tile)).map(move |mut number| {
        let range = |(&extent, &side): (&usize, &usize)| {
            let start = number % extent.div_ceil(side) * side;
            number /= extent.div_ceil(side);
            start..extent.min(start + side)
        };
        shape.iter().zip(&tile).map(range).collect()
    })
}

pub(super) fn count(shape: &[usize], tile: &[usize]) -> usize {
    shape.iter().zip(tile).map(|(extent, side)| extent.div_ceil(*side)).product()
}

/// Each v7.3 chunk is a run of the array, so a slice along the last axis reads little else.
pub(super) fn chunk_shape(shape: &[usize], element_size: usize) -> Dims {
    let largest = tile(shape, &ones(shape.len()), LARGEST_CHUNK / element_size);
    // Even chunks leave the least padding in the last.
    shape
        .iter()
        .zip(&largest)
        .map(|(extent, side)| extent.div_ceil(extent.div_ceil(*side)))
        .collect()
}

/// The elements in the shortest box that holds `steps` whole steps along `axis`.
pub(super) fn span(shape: &[usize], axis: usize, steps: usize) -> usize {
    shape[..axis].iter().fold(steps.min(shape[axis]), |span, &extent| span.saturating_mul(extent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_keep_frames_apart_and_pad_little() {
        assert_eq!(*chunk_shape(&[1000, 1000, 50], 2), [1000, 32, 1]);
        assert_eq!(*chunk_shape(&[8193, 7], 8), [4097, 1]);
        assert_eq!(*chunk_shape(&[3, 4, 1000], 8), [3, 4, 500]);
    }

    #[test]
    fn boxes_are_whole_units_in_column_major_order() {
        let tile = tile(&[4, 7, 2], &[4, 2, 1], 20);
        let boxes: Vec<_> = boxes(&[4, 7, 2], tile).collect();
        assert_eq!(boxes[..3], [[0..4, 0..4, 0..1], [0..4, 4..7, 0..1], [0..4, 0..4, 1..2]]);
        assert_eq!(boxes.len(), 4);
    }
}
