//! Rebuilds a sparse matrix from Level 4's table of 1-based row, column, real and imaginary part,
//! whose last row is the shape.

use matgpu_core::{ByteOrder, Dims, ElementType, Encoding, Error, Result, Scalar, ShapeText};

use super::Matrix;
use crate::number::{natural, read_number};
use crate::{
    ArrayId, Input, Kind, Node, Piece, Role, Source, SourceInput, SparseParts, Stored, Visitor,
};

/// A 0-based column and row, in the order that sorts them for CSC, and the value there.
type Nonzero = ([usize; 2], [f64; 2]);

struct Table<'a> {
    matrix: &'a Matrix,
    /// One for each of the table's columns, so that each is read straight through.
    inputs: Vec<SourceInput<'a>>,
}

pub(super) fn describe(
    matrix: &Matrix,
    source: &dyn Source,
    visitor: &mut dyn Visitor,
) -> Result<Node> {
    let [height @ (1..), width @ (3 | 4)] = matrix.shape else {
        let shape = ShapeText(&matrix.shape);
        return Err(Error::corrupt(format!("a sparse matrix cannot be stored as a {shape} table")));
    };
    let table = || Table { matrix, inputs: (0..width).map(|_| SourceInput::new(source)).collect() };
    let ([columns, rows], last_value) = table().row(height - 1)?;
    // As in MATLAB's `spconvert`, a last row with a value is a nonzero as well.
    let mut count = height - usize::from(last_value == [0.0; 2]);
    let element = ElementType { scalar: Scalar::F64, complex: width == 4 };
    let mut parts = None;
    if visitor.wants_data() {
        // Sorting them, and then delivering them, takes as much again.
        visitor.borrow(count.saturating_mul(2 * size_of::<Nonzero>()))?;
        let nonzeros = table().nonzeros(count, rows, columns)?;
        count = nonzeros.len();
        let role = |are_starts| Role::SparseIndices { are_starts, largest: rows.max(count) };
        let column_starts = visitor.array(role(true), Scalar::I64.into(), &[columns + 1, 1])?;
        deliver_starts(&nonzeros, columns, column_starts, visitor)?;

        let row_indices = visitor.array(role(false), Scalar::I64.into(), &[count, 1])?;
        let bytes = nonzeros.iter().flat_map(|&([_, row], _)| (row as u64).to_le_bytes());
        deliver(
            visitor,
            row_indices,
            Scalar::I64.into(),
            0,
            count,
            Stored::Inline(bytes.collect()),
        )?;

        let values = visitor.array(Role::SparseValues, element, &[count, 1])?;
        let numbers = nonzeros.iter().flat_map(|(_, value)| &value[..width - 2]);
        let bytes = numbers.flat_map(|number| number.to_le_bytes());
        deliver(visitor, values, element, 0, count, Stored::Inline(bytes.collect()))?;
        parts = Some(Box::new(SparseParts { column_starts, row_indices, values }));
    }
    let kind = Kind::Sparse { element, nonzeros: Some(count), parts };
    Ok(Node { shape: Dims::from([rows, columns]), kind })
}

impl Table<'_> {
    /// A row of the table, still 1-based.
    fn row(&mut self, index: usize) -> Result<Nonzero> {
        let &Matrix { scalar, order, shape: [height, _], offset, .. } = self.matrix;
        let mut numbers = [0.0; 4];
        for (column, (number, input)) in numbers.iter_mut().zip(&mut self.inputs).enumerate() {
            let at = offset + ((column * height + index) * scalar.size()) as u64;
            *number = read_number(scalar, order, input.bytes(at, scalar.size())?);
        }
        let [row, column, real, imaginary] = numbers;
        Ok(([natural(column)?, natural(row)?], [real, imaginary]))
    }

    /// The first `count` rows, sorted, with repeats added up as MATLAB's `sparse` does.
    fn nonzeros(&mut self, count: usize, rows: usize, columns: usize) -> Result<Vec<Nonzero>> {
        let mut nonzeros = Vec::with_capacity(count);
        for index in 0..count {
            let ([column, row], value) = self.row(index)?;
            if !(1..=rows).contains(&row) || !(1..=columns).contains(&column) {
                return Err(Error::corrupt(format!(
                    "the nonzero at ({row},{column}) lies outside the {rows}x{columns} matrix"
                )));
            }
            nonzeros.push(([column - 1, row - 1], value));
        }
        nonzeros.sort_by_key(|&(position, _)| position);
        nonzeros.dedup_by(|(position, value), (kept_position, sum)| {
            let is_repeat = position == kept_position;
            if is_repeat {
                *sum = [sum[0] + value[0], sum[1] + value[1]];
            }
            is_repeat
        });
        Ok(nonzeros)
    }
}

/// A long run of empty columns takes no room in the file, so it takes none here either.
fn deliver_starts(
    nonzeros: &[Nonzero],
    columns: usize,
    id: ArrayId,
    visitor: &mut dyn Visitor,
) -> Result<()> {
    const LONG_RUN: usize = 64;
    let index = Scalar::I64.into();
    let (mut pending, mut done) = (Vec::new(), 0);
    let positions = nonzeros.iter().map(|&([column, _], _)| column).chain([columns]);
    for (start, column) in positions.enumerate() {
        // Every column up to this one that has no start yet starts here.
        let (start, run) = ((start as u64).to_le_bytes(), column + 1 - done - pending.len() / 8);
        if run < LONG_RUN {
            (0..run).for_each(|_| pending.extend(start));
            continue;
        }
        deliver(
            visitor,
            id,
            index,
            done,
            pending.len() / 8,
            Stored::Inline(std::mem::take(&mut pending)),
        )?;
        done = column + 1;
        deliver(visitor, id, index, done - run, run, Stored::Repeated(start.to_vec()))?;
    }
    deliver(visitor, id, index, done, pending.len() / 8, Stored::Inline(pending))
}

/// Fills `len` elements of a column vector from `start`.
fn deliver(
    visitor: &mut dyn Visitor,
    id: ArrayId,
    element: ElementType,
    start: usize,
    len: usize,
    stored: Stored,
) -> Result<()> {
    if len == 0 {
        return Ok(());
    }
    let mut piece = Piece::whole(&[len, 1], Encoding::packed(element, ByteOrder::Little), stored);
    piece.origin[0] = start;
    visitor.piece(id, piece)
}
