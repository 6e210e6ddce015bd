//! Allocates the arrays that the requests for one variable want, or fits their buffers to them.

use std::collections::BTreeSet;

use matgpu_core::{
    Arrangement, ElementType, Error, ErrorKind, Layout, Order, Packing, Result, Scalar, ShapeText,
    View,
};
use matgpu_cuda::{Inflater, Space};
use matgpu_format::{ArrayId, Role};

use super::route::Route;
use crate::IndexWidth;
use crate::budget::Reservation;
use crate::read::context::{Arenas, Load};
use crate::read::request::Task;
use crate::select::subscripts::{Subscripts, Subset};
use crate::transfer::UnfilledArray;

/// Its output, the copies that fill it and its alignment.
const BOOKKEEPING_PER_ARRAY: usize = 384;

/// One request's copy of one array. An array's outputs are consecutive, and its id is the index of the first.
pub(crate) struct Output {
    pub id: ArrayId,
    /// The request's number within the task.
    pub request: usize,
    /// `None` for the caller's buffer, and once it is handed over.
    pub array: Option<UnfilledArray>,
}

pub(crate) struct Outputs<'a> {
    load: &'a Load<'a>,
    task: &'a Task<'a>,
    inflater: Option<Inflater>,
    /// The requests whose buffers have an array.
    fitted: BTreeSet<usize>,
    pub list: Vec<Output>,
    pub reservation: Reservation<'a>,
}

impl<'a> Outputs<'a> {
    pub(super) fn new(load: &'a Load<'a>, task: &'a Task<'a>, inflater: Option<Inflater>) -> Self {
        let (list, reservation) =
            (Vec::with_capacity(task.requests.len()), Reservation::new(&load.budget));
        Self { load, task, inflater, fitted: BTreeSet::new(), list, reservation }
    }

    /// As [`add`](Self::add), if the array is one to fill in a single step. It then needs no route,
    /// which would take longer to plan than to follow.
    pub(super) fn add_short(
        &mut self,
        id: ArrayId,
        number: usize,
        (role, stored, shape): (Role, ElementType, &[usize]),
        arenas: &mut Arenas,
    ) -> Result<bool> {
        const MOST_ELEMENTS: usize = 256;
        let (load, request) = (self.load, self.task.requests[number].1);
        let (cast, arrangement, arena) = match role {
            Role::Dense => (request.cast, load.arrangement, &mut arenas.numbers),
            Role::Text => (None, Arrangement::default(), &mut arenas.text),
            _ => return Ok(false),
        };
        let &[rows, columns] = shape else { return Ok(false) };
        let is_short = rows.saturating_mul(columns) <= MOST_ELEMENTS
            && arrangement.packing == Packing::Linear
            && (arrangement.order == Order::Column || rows == 1 || columns == 1)
            && !(stored.complex || load.discards || request.buffer.is_some())
            && !matches!(arena.space(), Space::Device(_));
        if is_short {
            let layout = arena.layout(stored.cast(cast)?, shape, arrangement)?;
            self.reservation.keep(BOOKKEEPING_PER_ARRAY)?;
            self.reservation.spend(layout.size_bytes(), true)?;
            let mut array = UnfilledArray::short(arena, layout)?;
            array.inflater = self.inflater;
            matgpu_core::pages::reserve(&mut self.list, 1);
            self.list.push(Output { id, request: number, array: Some(array) });
        }
        Ok(is_short)
    }

    /// Adds request `number`'s output for an array, and its route unless the data is discarded.
    pub(super) fn add(
        &mut self,
        id: ArrayId,
        (number, slice): (usize, Option<&Subscripts>),
        (role, stored, shape): (Role, ElementType, &[usize]),
        arenas: &mut Arenas,
        routes: &mut Vec<Route<'a>>,
    ) -> Result<()> {
        let (load, request) = (self.load, self.task.requests[number].1);
        let is_sparse = !matches!(role, Role::Dense | Role::Text);
        let subset = match (&request.sparse_parts, role) {
            (Some(parts), Role::SparseIndices { are_starts: true, .. }) => {
                Some(Subset::of_vector(&parts.starts, shape[0])?)
            }
            (Some(parts), _) => Some(Subset::of_vector(&parts.nonzeros, shape[0])?),
            _ => slice.filter(|_| !is_sparse).map(|slice| slice.resolve(shape)).transpose()?,
        };
        // The columns of a sparse matrix are loaded afterwards, when its shape is known.
        let is_discarded = is_sparse && slice.is_some()
            || load.discards && !matches!(role, Role::SparseIndices { .. });
        let wanted_shape = if is_discarded {
            &[0, 1]
        } else {
            subset.as_ref().map_or(shape, |subset| &subset.shape)
        };
        let (element, arrangement, arena) = match role {
            Role::Dense => (stored.cast(request.cast)?, load.arrangement, &mut arenas.numbers),
            Role::Text => (stored, Arrangement::default(), &mut arenas.text),
            // They are cast once repeated ones have been added.
            Role::SparseValues => (stored, Arrangement::default(), &mut arenas.numbers),
            Role::SparseIndices { largest, .. } => (
                index_type(load.options.index_width, largest)?.into(),
                Arrangement::default(),
                &mut arenas.numbers,
            ),
        };
        let view_in = |layout: &Layout| match &subset {
            Some(subset) => View::new(stored.scalar, shape, &subset.spans, layout),
            None => View::whole(stored.scalar, layout),
        };
        self.reservation.keep(BOOKKEEPING_PER_ARRAY)?;
        let array = match request.buffer.as_deref() {
            // A container's arrays would all be written there, by several threads at once.
            Some(_) if !self.fitted.insert(number) => return Err(not_dense()),
            Some((target, layout)) => {
                let view = view_in(&fit_buffer(layout, role, element, wanted_shape)?);
                routes.push(Route { id, view, target: target.clone() });
                None
            }
            None => {
                let layout = arena.layout(element, wanted_shape, arrangement)?;
                self.reservation
                    .spend(layout.size_bytes(), !matches!(arena.space(), Space::Device(_)))?;
                let mut array = UnfilledArray::in_arena(arena, layout)?;
                array.inflater = self.inflater;
                if !is_discarded {
                    routes.push(Route {
                        id,
                        view: view_in(array.layout()),
                        target: array.target(),
                    });
                }
                Some(array)
            }
        };
        self.list.push(Output { id, request: number, array });
        Ok(())
    }
}

fn index_type(width: IndexWidth, largest: usize) -> Result<Scalar> {
    // Too large an index saturates, and must still be out of range then.
    match (width, largest <= i32::MAX as usize) {
        (IndexWidth::Auto | IndexWidth::I32, true) => Ok(Scalar::I32),
        (IndexWidth::I32, false) => Err(Error::new(
            ErrorKind::Limit,
            format!("its indices reach {largest}, which needs 64 bits"),
        )),
        _ => Ok(Scalar::I64),
    }
}

/// The buffer's layout in the array's shape, if it is for such an array.
pub(crate) fn fit_buffer(
    buffer: &Layout,
    role: Role,
    element: ElementType,
    shape: &[usize],
) -> Result<Layout> {
    if role != Role::Dense {
        return Err(not_dense());
    }
    buffer.with_singletons_of(shape).filter(|_| buffer.element() == element).ok_or_else(|| {
        let (shape, own_shape, own_element) =
            (ShapeText(shape), ShapeText(buffer.shape()), buffer.element());
        let remedy = if own_element.scalar == element.scalar {
            ""
        } else {
            "; ask for a cast to change the type"
        };
        Error::invalid(format!(
            "it is {shape} {element}, but the buffer is for {own_shape} {own_element}{remedy}"
        ))
    })
}

fn not_dense() -> Error {
    Error::invalid("only a numeric or logical array can be loaded into a buffer")
}
