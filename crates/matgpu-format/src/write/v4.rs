//! Level 4: matrices of numbers or text, and sparse ones as tables. All numbers load as doubles.

use std::iter::repeat_n;

use matgpu_core::{Error, ErrorKind, Result, Scalar, ShapeText};

use super::{Item, Part, Sink, SparseMatrix};

const LARGEST: usize = i32::MAX as usize;

/// Fails unless a v4 file can hold `item`.
pub fn check<D>(item: &Item<D>) -> Result<()> {
    let refuse = |what: &str| Err(Error::invalid(format!("v4 has no {what}; use format 7 or 7.3")));
    let bytes = match item {
        Item::Container(_) => return refuse("cells or structs"),
        _ if item.shape().len() > 2 => return refuse("arrays of more than two dimensions"),
        Item::Dense(array) if matches!(array.element.scalar, Scalar::I64 | Scalar::U64) => {
            return refuse("64-bit integers");
        }
        Item::Dense(array) => {
            let size = stored(array.element.scalar).0.size() << u32::from(array.element.complex);
            array.count().saturating_mul(size)
        }
        Item::Text { units, .. } => units.count().saturating_mul(8),
        Item::Sparse(matrix) => (matrix.values.count() + 1) * 8 * table_width(matrix),
    };
    if bytes > LARGEST || item.shape().iter().any(|&extent| extent > LARGEST) {
        let shape = ShapeText(item.shape());
        let message =
            format!("a {shape} array is too large for v4, which holds 2 GiB; use format 7.3");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// Writes a variable that has passed [`check`].
pub fn variable<D>(name: &str, item: &Item<D>, sink: &mut impl Sink<D>) -> Result<()> {
    const TEXT: usize = 1;
    let (array, (scalar, kind)) = match item {
        Item::Dense(array) => (array, stored(array.element.scalar)),
        Item::Text { units, .. } => (units, (Scalar::F64, TEXT)),
        Item::Sparse(matrix) => return sparse(name, matrix, sink),
        Item::Container(_) => return check(item),
    };
    let is_complex = array.element.complex;
    sink.bytes(&header(name, kind, [array.shape[0], array.shape[1]], is_complex))?;
    Part::planes(is_complex).iter().try_for_each(|&part| sink.elements(array, part, scalar))
}

/// The narrowest stored type that holds every value, and its digit in the header.
fn stored(scalar: Scalar) -> (Scalar, usize) {
    match scalar {
        Scalar::F32 => (scalar, 10),
        Scalar::I32 => (scalar, 20),
        Scalar::I8 | Scalar::I16 => (Scalar::I16, 30),
        Scalar::U16 => (scalar, 40),
        Scalar::U8 | Scalar::Bool => (scalar, 50),
        _ => (Scalar::F64, 0),
    }
}

fn header(name: &str, kind: usize, [rows, columns]: [usize; 2], is_complex: bool) -> Vec<u8> {
    let words = [kind, rows, columns, is_complex.into(), name.len() + 1];
    let words = words.into_iter().flat_map(|word| (word as u32).to_le_bytes());
    words.chain(name.bytes()).chain([0]).collect()
}

fn table_width<D>(matrix: &SparseMatrix<D>) -> usize {
    3 + usize::from(matrix.values.element.complex)
}

/// The table has the 1-based row and column and the value of each nonzero, and then the shape.
fn sparse<D>(name: &str, matrix: &SparseMatrix<D>, sink: &mut impl Sink<D>) -> Result<()> {
    const SPARSE: usize = 2;
    let SparseMatrix { shape, column_starts, row_indices, values } = matrix;
    sink.bytes(&header(name, SPARSE, [values.count() + 1, table_width(matrix)], false))?;
    let (rows, starts) = (sink.indices(row_indices)?, sink.indices(column_starts)?);
    let rows = rows.into_iter().map(|row| row as usize + 1).chain([shape[0]]);
    let columns = (1..).zip(starts.array_windows());
    let columns =
        columns.flat_map(|(column, [start, end])| repeat_n(column, (end - start) as usize));
    for index in rows.chain(columns).chain([shape[1]]) {
        sink.bytes(&(index as f64).to_le_bytes())?;
    }
    Part::planes(values.element.complex).iter().try_for_each(|&part| {
        sink.elements(values, part, Scalar::F64)?;
        sink.bytes(&0_f64.to_le_bytes())
    })
}
