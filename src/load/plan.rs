//! The visitor of a load: allocates each wanted array, and plans the copies that fill it.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use matgpu_core::{
    Arrangement, ElementType, Error, ErrorKind, Layout, Result, Scalar, ShapeText, StoredBox, View,
};
use matgpu_cuda::{Arena, Inflater, RawArray, Space};
use matgpu_format::{
    ArrayId, Container, Filters, Input, Node, Piece, Role, Stored, Visitor, WalkContext,
};
use smallvec::SmallVec;

use super::chunks::{Chunk, Grid};
use super::reads::Read;
use super::route::{Copies, Route};
use super::stage::Stage;
use super::{Load, Task};
use crate::IndexWidth;
use crate::budget::Reservation;
use crate::select::Selector;
use crate::subscripts::Subscripts;

/// Its output, the copies that fill it and its alignment.
const BOOKKEEPING_PER_ARRAY: usize = 384;

/// Takes the pieces that lie as they are in the file, or in the stream being walked.
pub(super) trait PieceSink {
    /// Who inflates the pieces, if they are in a stream.
    const INFLATER: Option<Inflater>;

    /// The sources of `copies` count from `offset`.
    fn take(&mut self, id: ArrayId, offset: usize, copies: Copies, stage: &mut Stage)
    -> Result<()>;
}

/// One request's copy of one array. An array's outputs are consecutive, and its id is the index of the first.
pub(super) struct Output {
    pub id: ArrayId,
    /// The request's number within the task.
    pub request: usize,
    /// `None` for the caller's buffer, and once it is handed over.
    pub array: Option<RawArray>,
}

/// The first array, if any, that each oddity was found in.
pub(super) type Warnings = Vec<(Option<ArrayId>, &'static str)>;

/// A variable after its walk.
pub(super) struct Walked {
    pub node: Node,
    pub outputs: Vec<Output>,
    pub reads: Vec<Read>,
    pub chunks: Vec<Chunk>,
    pub warnings: Warnings,
}

impl Walked {
    pub(super) fn new(node: Node, outputs: Vec<Output>, warnings: Warnings) -> Self {
        Self { node, outputs, reads: Vec::new(), chunks: Vec::new(), warnings }
    }
}

pub(super) fn set_inflater(outputs: &mut [Output], id: ArrayId, inflater: Inflater) {
    let own = outputs[id..].iter_mut().take_while(|output| output.id == id);
    own.filter_map(|output| output.array.as_mut())
        .for_each(|array| array.inflater = Some(inflater));
}

/// Copies may still be queued on its outputs, so after a failure they must outlive the stage's next flush.
pub(super) struct Planner<'a, 's, M> {
    load: &'a Load<'a>,
    task: &'a Task<'a>,
    selector: Selector<'a>,
    pub tab: Reservation<'a>,
    stage: &'s mut Stage,
    /// For the arrays of the value at hand.
    routes: SmallVec<Route, 1>,
    /// The requests whose buffers have an array.
    fitted: BTreeSet<usize>,
    pub outputs: Vec<Output>,
    pub chunks: Vec<Chunk>,
    pub warnings: Warnings,
    pub mover: M,
    arenas: [Arena; 2],
}

impl<'a, 's, M: PieceSink> Planner<'a, 's, M> {
    pub(super) fn new(
        load: &'a Load<'a>,
        task: &'a Task<'a>,
        stage: &'s mut Stage,
        mover: M,
    ) -> Self {
        let selector = Selector::new(task.requests.iter().map(|(_, request)| &request.steps[..]));
        Self {
            load,
            task,
            selector,
            tab: Reservation::new(&load.budget),
            stage,
            routes: SmallVec::new(),
            fitted: BTreeSet::new(),
            outputs: Vec::with_capacity(task.requests.len()),
            chunks: Vec::new(),
            warnings: Vec::new(),
            mover,
            arenas: [load.arena.space(), Space::Pageable]
                .map(|space| Arena::new(space, load.threads)),
        }
    }

    /// The grid of the chunk before, if this one is like it.
    fn grid(&self, id: ArrayId, piece: &Piece, filters: &Filters) -> Arc<Grid> {
        let Piece { ref extent, encoding, .. } = *piece;
        let is_alike = |grid: &&Arc<Grid>| {
            (grid.id, &grid.extent, grid.encoding, &grid.filters) == (id, extent, encoding, filters)
        };
        self.chunks.last().map(|chunk| &chunk.grid).filter(is_alike).cloned().unwrap_or_else(|| {
            let routes = self.routes.iter().filter(|route| route.id == id).cloned().collect();
            Arc::new(Grid {
                id,
                routes,
                extent: extent.clone(),
                encoding,
                filters: filters.clone(),
                decoded_len: piece.decoded_len(),
            })
        })
    }

    fn add_output(
        &mut self,
        id: ArrayId,
        number: usize,
        slice: Option<&Subscripts>,
        array: (Role, ElementType, &[usize]),
    ) -> Result<()> {
        let (role, stored, shape) = array;
        let (load, request) = (self.load, self.task.requests[number].1);
        let subset = slice
            .filter(|_| matches!(role, Role::Dense | Role::Text))
            .map(|slice| slice.resolve(shape))
            .transpose()?;
        let mut wanted_shape = subset.as_ref().map_or(shape, |subset| &subset.shape);
        let is_discarded = load.discards && !matches!(role, Role::SparseIndices { .. });
        if is_discarded {
            wanted_shape = &[0, 1];
        }
        let (element, arrangement, arena) = match role {
            Role::Dense => (stored.cast(request.cast)?, load.arrangement, &load.arena),
            Role::Text => {
                (stored, Arrangement::default(), load.text_arena.as_ref().unwrap_or(&load.arena))
            }
            // They are cast once repeated ones have been added.
            Role::SparseValues => (stored, Arrangement::default(), &load.arena),
            Role::SparseIndices { largest } => (
                index_type(load.options.index_width, largest)?.into(),
                Arrangement::default(),
                &load.arena,
            ),
        };
        let space = arena.space();
        let arena = &mut self.arenas[usize::from(space != load.arena.space())];
        self.tab.keep(BOOKKEEPING_PER_ARRAY)?;
        let (array, fitted, target) = match request.buffer.as_deref() {
            // A container's arrays would all be written there, by several threads at once.
            Some(_) if !self.fitted.insert(number) => return Err(not_dense()),
            Some((target, layout)) => {
                (None, Some(fit_buffer(layout, role, element, wanted_shape)?), *target)
            }
            None => {
                let layout = Layout::new(element, wanted_shape, arrangement, space.pitch_rules())?;
                self.tab.spend(layout.size_bytes(), !matches!(space, Space::Device(_)))?;
                let mut array = arena.allocate(layout)?;
                array.inflater = M::INFLATER;
                let target = array.target();
                (Some(array), None, target)
            }
        };
        if let Some(layout) =
            fitted.as_ref().or(array.as_ref().map(RawArray::layout)).filter(|_| !is_discarded)
        {
            let view = match &subset {
                Some(subset) => View::new(stored.scalar, shape, &subset.spans, layout),
                None => View::whole(stored.scalar, layout),
            };
            self.routes.push(Route { id, view, target, space });
        }
        self.outputs.push(Output { id, request: number, array });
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
pub(super) fn fit_buffer(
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

impl<M: PieceSink> Visitor for Planner<'_, '_, M> {
    fn enter(&mut self, parent: Container<'_>, index: usize) -> bool {
        self.selector.enter(parent, index, usize::MAX)
    }

    fn leave(&mut self) {
        self.routes.clear();
        self.selector.leave();
    }

    fn is_finished(&self) -> bool {
        self.selector.is_finished()
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        // Each path that wants a node gets a value for it, which is about twice its size, and
        // growing or converting a tree holds it twice.
        let values = self.selector.takers().count().max(1);
        self.tab.keep(bytes * (2 + 4 * values))
    }

    fn borrow(&mut self, bytes: usize) -> Result<()> {
        self.load.budget.borrow(bytes)
    }

    fn warn(&mut self, id: Option<ArrayId>, warning: &'static str) {
        if self.warnings.iter().all(|&(_, earlier)| earlier != warning) {
            self.warnings.push((id, warning));
        }
    }

    fn wants_data(&self) -> bool {
        self.selector.takers().next().is_some()
    }

    fn array(&mut self, role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        let id = self.outputs.len();
        if id % 1024 == 1023 {
            self.load.monitor.advance(0)?;
        }
        for (request, slice) in self.selector.takers().collect::<SmallVec<_, 2>>() {
            self.add_output(id, request, slice, (role, element, shape))?;
        }
        Ok(id)
    }

    fn bounds(&self, id: ArrayId) -> Option<Vec<Range<usize>>> {
        let each =
            self.routes.iter().filter(|route| route.id == id).map(|route| route.view.bounds());
        each.reduce(|all, one| {
            all.iter()
                .zip(one)
                .map(|(all, one)| all.start.min(one.start)..all.end.max(one.end))
                .collect()
        })
    }

    fn piece(&mut self, id: ArrayId, piece: Piece) -> Result<()> {
        let (Piece { origin, extent, stored, .. }, mut encoding) = (&piece, piece.encoding);
        if let Stored::Repeated(_) = stored {
            encoding.stride = 0;
        }
        let copies = || {
            Route::copies(
                self.routes.iter().filter(|route| route.id == id),
                StoredBox { origin, extent, encoding },
            )
        };
        match *stored {
            Stored::Plain { offset } => self.mover.take(id, offset as usize, copies(), self.stage),
            Stored::Inline(ref bytes) | Stored::Repeated(ref bytes) => {
                // SAFETY: the targets are the caller's buffers or our outputs, which outlive the stage's work.
                copies()
                    .into_iter()
                    .try_for_each(|routed| unsafe { self.stage.copy_from(bytes, routed) })
            }
            Stored::Filtered { offset, len, ref filters } => {
                let takes_all =
                    self.routes.iter().any(|route| route.id == id && route.view.is_whole());
                if takes_all || self.load.discards || !copies().is_empty() {
                    let grid = self.grid(id, &piece, filters);
                    self.chunks.push(Chunk { grid, origin: origin.clone(), offset, len });
                }
                Ok(())
            }
        }
    }
}

impl<M: PieceSink + Input> WalkContext for Planner<'_, '_, M> {
    fn input(&mut self) -> &mut dyn Input {
        &mut self.mover
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self
    }
}
