//! The data of numeric, logical and sparse arrays.

use matgpu_core::{
    ByteOrder, Dims, ElementType, Encoding, Error, Result, Scalar, ShapeText, element_count,
};

use super::cursor::{Cursor, Header};
use super::spec::Tag;
use crate::number::unsigned;
use crate::{ArrayId, Kind, Node, Piece, Role, SparseParts, Stored, WalkContext};

pub(super) fn dense(
    context: &mut dyn WalkContext,
    cursor: &mut Cursor,
    header: &Header,
) -> Result<Node> {
    let (mut element, shape) = (header.element(), &header.shape[..]);
    let mut id = None;
    for imaginary in parts(header) {
        let tag = cursor.element(context.input())?;
        let scalar = tag.scalar()?;
        let needed = element_count(shape).map(|count| count as u128 * scalar.size() as u128);
        if needed != Some(tag.len.into()) {
            let needed = needed.map_or("more than 2^64".to_owned(), |bytes| bytes.to_string());
            let (shape, found) = (ShapeText(shape), tag.len);
            return Err(Error::corrupt(format!(
                "{shape} {scalar} values need {needed} bytes, found {found}"
            )));
        }
        if !imaginary && context.visitor().wants_data() {
            element = wanted_type(context, element, scalar);
            if !(*shape == [0, 0] && element == Scalar::F64.into()) {
                id = Some(context.visitor().array(Role::Dense, element, shape)?);
            }
        }
        deliver(context, id, shape, encoding(scalar, cursor.order, imaginary), tag)?;
    }
    Ok(Node { shape: Dims::from(shape), kind: Kind::Dense { element, id } })
}

/// The two parts of a complex array may be stored in different types, so it keeps its class.
fn wanted_type(context: &mut dyn WalkContext, class: ElementType, stored: Scalar) -> ElementType {
    let differs = class.scalar != stored && !class.complex;
    if differs && context.visitor().wants_stored_types() { stored.into() } else { class }
}

pub(super) fn sparse(
    context: &mut dyn WalkContext,
    cursor: &mut Cursor,
    header: &Header,
) -> Result<Node> {
    let [rows, columns] = header.shape[..] else {
        return Err(Error::corrupt(format!(
            "a sparse matrix cannot be {}",
            ShapeText(&header.shape)
        )));
    };
    let (mut element, order) = (header.element(), cursor.order);
    let wanted = context.visitor().wants_data();
    let begin = |context: &mut dyn WalkContext, role, element, len| {
        wanted.then(|| context.visitor().array(role, element, &[len, 1])).transpose()
    };

    let (tag, scalar, capacity) = indices(context, cursor)?;
    let role = |are_starts| Role::SparseIndices { are_starts, largest: rows.max(capacity) };
    let row_indices = begin(context, role(false), Scalar::I64.into(), capacity)?;
    deliver(context, row_indices, &[capacity, 1], encoding(scalar, order, false), tag)?;

    let (tag, scalar, count) = indices(context, cursor)?;
    if count <= columns {
        return Err(Error::corrupt(format!(
            "{columns} columns need {} column starts, found {count}",
            columns + 1
        )));
    }
    let column_starts = begin(context, role(true), Scalar::I64.into(), columns + 1)?;
    deliver(context, column_starts, &[columns + 1, 1], encoding(scalar, order, false), tag)?;
    let last =
        context.input().bytes(tag.offset + (columns * scalar.size()) as u64, scalar.size())?;
    let nonzeros = unsigned(last, order) as usize;
    if nonzeros > capacity {
        return Err(Error::corrupt(format!(
            "{nonzeros} nonzeros need as many row indices, found {capacity}"
        )));
    }

    let mut values = None;
    for imaginary in parts(header) {
        let tag = cursor.element(context.input())?;
        let mut scalar = tag.scalar()?;
        // MATLAB writes logical values as one byte each, whatever the tag says.
        let (len, declared) = (tag.len as usize, scalar);
        if element.scalar == Scalar::Bool && (len < nonzeros * scalar.size() || len == capacity) {
            scalar = Scalar::U8;
        }
        if scalar == declared {
            element = wanted_type(context, element, scalar);
        }
        if len < nonzeros * scalar.size() {
            let found = len / scalar.size();
            return Err(Error::corrupt(format!(
                "{nonzeros} nonzeros need as many values, found {found}"
            )));
        }
        if !imaginary {
            values = begin(context, Role::SparseValues, element, nonzeros)?;
        }
        deliver(context, values, &[nonzeros, 1], encoding(scalar, order, imaginary), tag)?;
    }
    let parts = (|| {
        Some(Box::new(SparseParts {
            column_starts: column_starts?,
            row_indices: row_indices?,
            values: values?,
        }))
    })();
    Ok(Node {
        shape: header.shape.clone(),
        kind: Kind::Sparse { element, nonzeros: Some(nonzeros), parts },
    })
}

fn indices(context: &mut dyn WalkContext, cursor: &mut Cursor) -> Result<(Tag, Scalar, usize)> {
    let tag = cursor.element(context.input())?;
    match tag.scalar()? {
        scalar if scalar.is_float() && tag.len > 0 => {
            Err(Error::corrupt(format!("sparse indices cannot be {scalar}")))
        }
        scalar => Ok((tag, scalar, tag.len as usize / scalar.size())),
    }
}

/// Whether each stored part is the imaginary one. The parts have their own tags and types.
fn parts(header: &Header) -> impl Iterator<Item = bool> + use<> {
    [false, true].into_iter().take(1 + usize::from(header.flags.complex))
}

fn encoding(scalar: Scalar, order: ByteOrder, imaginary: bool) -> Encoding {
    if imaginary {
        Encoding::imaginary(scalar, order)
    } else {
        Encoding::packed(scalar.into(), order)
    }
}

fn deliver(
    context: &mut dyn WalkContext,
    id: Option<ArrayId>,
    shape: &[usize],
    encoding: Encoding,
    tag: Tag,
) -> Result<()> {
    let Some(id) = id else { return Ok(()) };
    context.visitor().piece(id, Piece::whole(shape, encoding, Stored::Plain { offset: tag.offset }))
}
