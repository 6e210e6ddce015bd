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

fn validate_as<A: Array, I: Pod + Ord + Into<i64> + TryFrom<i64>>(
    matrix: &Sparse<A>,
) -> Result<()> {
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
    let limit = I::try_from(rows as i64)
        .map_err(|_| Error::corrupt(format!("a sparse matrix cannot have {rows} rows")))?;
    matrix.row_indices.inspect(&mut |bytes| {
        let indices: &[I] = bytemuck::cast_slice(bytes);
        let is_outside = |&row: &I| row < I::zeroed() || row >= limit;
        // Without an early exit, the usual case runs on vector instructions.
        if !indices.iter().fold(false, |any, row| any | is_outside(row)) {
            return Ok(());
        }
        let row = indices.iter().copied().find(is_outside).map_or(0, Into::into);
        Err(Error::corrupt(format!(
            "the sparse matrix has {rows} rows, but a 0-based row index is {row}"
        )))
    })
}
