//! Validates the indices of a sparse matrix, so that no kernel or library reads out of bounds with them.

use bytemuck::Pod;
use matgpu_core::{Error, Result, Scalar};

use super::Array;
use crate::Sparse;

pub(super) fn validate<A: Array>(matrix: &Sparse<A>) -> Result<()> {
    match matrix.row_indices.layout().element().scalar {
        Scalar::I32 => validate_as::<A, i32>(matrix),
        _ => validate_as::<A, i64>(matrix),
    }
}

fn validate_as<A: Array, I: Pod + Ord + Into<i64>>(matrix: &Sparse<A>) -> Result<()> {
    let (rows, nonzeros) = (matrix.shape[0], matrix.row_indices.layout().len());
    let mut previous = None;
    matrix.column_starts.inspect(&mut |bytes| {
        let starts: &[I] = bytemuck::cast_slice(bytes);
        let first = starts[0].into();
        if previous.map_or(first != 0, |previous| first < previous) || !starts.is_sorted() {
            return Err(Error::corrupt("the sparse matrix's column starts do not rise from 0"));
        }
        previous = starts.last().map(|&last| last.into());
        Ok(())
    })?;
    if previous != Some(nonzeros as i64) {
        return Err(Error::corrupt(format!(
            "the sparse matrix's column starts do not end at its {nonzeros} nonzeros"
        )));
    }
    matrix.row_indices.inspect(&mut |bytes| {
        let indices: &[I] = bytemuck::cast_slice(bytes);
        let Some(&first) = indices.first() else { return Ok(()) };
        let (lowest, highest) = indices
            .iter()
            .fold((first, first), |(lowest, highest), &row| (lowest.min(row), highest.max(row)));
        match [lowest.into(), highest.into()].into_iter().find(|&row| row as usize >= rows) {
            Some(row) => Err(Error::corrupt(format!(
                "the sparse matrix has {rows} rows, but a 0-based row index is {row}"
            ))),
            None => Ok(()),
        }
    })
}
