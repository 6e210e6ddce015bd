//! Validates the indices of a sparse matrix, and sorts those that are out of order. Kernels and
//! libraries would read out of bounds, or give wrong values, with any others.

use bytemuck::Pod;
use matgpu_core::{Arrangement, ElementType, Error, Result, Scalar, with_newer_instructions};
use matgpu_cuda::{HostArray, Space};

use super::context::Load;
use crate::{Array, MemoryBudget, Sparse};

pub(super) const UNSORTED: &str = "the rows of the sparse matrix are out of order or repeated; a load sorts them and adds the repeats";

/// Whether the rows rise within each column. It fails if an index is out of range.
pub(super) fn has_sorted_rows<A: Array>(matrix: &Sparse<A>) -> Result<bool> {
    match matrix.row_indices.layout().element().scalar {
        Scalar::I32 => validate::<A, i32>(matrix),
        _ => validate::<A, i64>(matrix),
    }
}

fn validate<A: Array, I: Pod + Ord + Into<i64> + TryFrom<i64>>(matrix: &Sparse<A>) -> Result<bool> {
    let (rows, nonzeros) = (matrix.shape[0], matrix.row_indices.layout().len());
    let starts = distinct_starts::<A, I>(&matrix.column_starts)?;
    if starts.last().map(|&last| last.into()) != Some(nonzeros as i64) {
        return Err(Error::corrupt(format!(
            "the sparse matrix's column starts do not end at its {nonzeros} nonzeros"
        )));
    }
    let limit = I::try_from(rows as i64)
        .map_err(|_| Error::corrupt(format!("a sparse matrix cannot have {rows} rows")))?;
    let mut starts = starts.into_iter().map(|start| start.into() as usize).peekable();
    // The rows are sorted if they fall only where a column starts.
    let (mut offset, mut previous, mut falls_within_columns) = (0, limit, 0);
    matrix.row_indices.inspect(&mut |bytes| {
        let indices: &[I] = bytemuck::cast_slice(bytes);
        let Some(&last) = indices.last() else { return Ok(()) };
        let is_outside = |&row: &I| row < I::zeroed() || row >= limit;
        // Without an early exit, and with a narrow count, this runs on vector instructions.
        let scan = |part: &[I], next: &[I]| {
            part.iter().zip(next).fold((false, 0_u32), |(any, falls), (row, next)| {
                (any | is_outside(row), falls + u32::from(next <= row))
            })
        };
        let (mut has_outside, mut falls) = (is_outside(&last), 0);
        for (part, next) in indices.chunks(1 << 16).zip(indices[1..].chunks(1 << 16)) {
            let (any, more) = with_newer_instructions(|| scan(part, next));
            (has_outside, falls) = (has_outside | any, falls + more as usize);
        }
        if has_outside {
            let row = indices.iter().copied().find(is_outside).map_or(0, Into::into);
            return Err(Error::corrupt(format!(
                "the sparse matrix has {rows} rows, but a 0-based row index is {row}"
            )));
        }
        let falls_at = |at: usize| {
            usize::from(indices[at] <= if at == 0 { previous } else { indices[at - 1] })
        };
        falls_within_columns += falls + falls_at(0);
        while let Some(start) = starts.next_if(|&start| start < offset + indices.len()) {
            falls_within_columns -= falls_at(start - offset);
        }
        (offset, previous) = (offset + indices.len(), last);
        Ok(())
    })?;
    Ok(falls_within_columns == 0)
}

/// Empty columns repeat a start, and a file can declare billions of them.
fn distinct_starts<A: Array, I: Pod + Ord>(column_starts: &A) -> Result<Vec<I>> {
    let mut distinct: Vec<I> = Vec::new();
    column_starts.inspect(&mut |bytes| {
        let starts: &[I] = bytemuck::cast_slice(bytes);
        let follows = distinct.last().map_or(starts[0] == I::zeroed(), |&last| starts[0] >= last);
        if !follows || !starts.is_sorted() {
            return Err(Error::corrupt("the sparse matrix's column starts do not rise from 0"));
        }
        let repeats = usize::from(distinct.last() == starts.first());
        distinct.extend(starts.chunk_by(I::eq).skip(repeats).map(|same| same[0]));
        Ok(())
    })?;
    Ok(distinct)
}

/// The matrix as it is delivered: valid, sorted and cast.
pub(super) fn canonical<A: Array>(
    matrix: Sparse<A>,
    load: &Load,
    cast: Option<Scalar>,
) -> Result<Sparse<A>> {
    if !has_sorted_rows(&matrix)? {
        return sorted(&matrix, load.space, cast, &load.budget);
    }
    match cast.filter(|&scalar| scalar != matrix.values.layout().element().scalar) {
        Some(scalar) => Ok(Sparse { values: matrix.values.cast(load.space, scalar)?, ..matrix }),
        None => Ok(matrix),
    }
}

/// A valid matrix with its rows sorted and their repeats added, as MATLAB's `sparse` would make it.
fn sorted<A: Array>(
    matrix: &Sparse<A>,
    space: Space,
    cast: Option<Scalar>,
    budget: &MemoryBudget,
) -> Result<Sparse<A>> {
    let Sparse { shape, column_starts, row_indices, values } = matrix;
    budget.borrow(96 * values.layout().len() + 32 * column_starts.layout().len())?;
    let [starts, rows] = [column_starts, row_indices].map(|indices| copy_as(indices, Scalar::I64));
    let (starts, rows) = (starts?, rows?);
    let rows: &[i64] = rows.as_slice()?;
    let element = values.layout().element();
    let (stored, numbers) = (copy_as(values, element.scalar)?, copy_as(values, Scalar::F64)?);
    let numbers: &[f64] = bytemuck::cast_slice(numbers.as_bytes());
    let parts = 1 + usize::from(element.complex);

    // For each nonzero of the result, its row, its sum and, if it has no repeat, where it was.
    let (mut new_starts, mut new_rows, mut sums, mut origins) = (vec![0], vec![], vec![], vec![]);
    for &[start, end] in starts.as_slice::<i64>()?.array_windows() {
        let mut order: Vec<_> = (start as usize..end as usize).collect();
        order.sort_by_key(|&index| rows[index]);
        for same in order.chunk_by(|&one, &next| rows[one] == rows[next]) {
            let sum = |part| same.iter().map(|index| numbers[index * parts + part]).sum::<f64>();
            new_rows.push(rows[same[0]]);
            sums.extend((0..parts).map(sum));
            origins.push((same.len() == 1).then_some(same[0]));
        }
        new_starts.push(new_rows.len() as i64);
    }
    let sums = vector(ElementType { scalar: Scalar::F64, ..element }, bytemuck::cast_slice(&sums))?;
    let mut new_values = copy_as(&sums, element.scalar)?;
    // A double does not hold every 64-bit integer.
    for (value, origin) in new_values.as_bytes_mut().chunks_exact_mut(element.size()).zip(origins) {
        origin.inspect(|index| {
            value.copy_from_slice(&stored.as_bytes()[index * value.len()..][..value.len()])
        });
    }
    let index_type = Some(row_indices.layout().element().scalar);
    let indices = |indices: &[i64]| {
        A::from_host(vector(Scalar::I64.into(), bytemuck::cast_slice(indices))?, space, index_type)
    };
    Ok(Sparse {
        shape: *shape,
        column_starts: indices(&new_starts)?,
        row_indices: indices(&new_rows)?,
        values: A::from_host(new_values, space, cast)?,
    })
}

fn copy_as(array: &impl Array, scalar: Scalar) -> Result<HostArray> {
    let mut bytes = Vec::with_capacity(array.layout().size_bytes());
    array.inspect(&mut |part| {
        bytes.extend_from_slice(part);
        Ok(())
    })?;
    let copy = vector(array.layout().element(), &bytes)?;
    copy.rearranged(Space::Pageable, Arrangement::default(), Some(scalar))
}

fn vector(element: ElementType, bytes: &[u8]) -> Result<HostArray> {
    let shape = [bytes.len() / element.size(), 1];
    let mut vector = HostArray::zeros(Space::Pageable, element, &shape, Arrangement::default())?;
    vector.as_bytes_mut().copy_from_slice(bytes);
    Ok(vector)
}
