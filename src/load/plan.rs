//! The visitor of a load: allocates each wanted array, and plans the copies that fill it.

use std::ops::Range;

use matgpu_core::{
    Arrangement, ElementType, Error, ErrorKind, Layout, Result, Scalar, ShapeText, Span, StoredBox,
    StridedCopy, Target, View,
};
use matgpu_cuda::{Inflater, RawArray, Space};
use matgpu_format::{ArrayId, Container, Feed, Filter, Input, Node, Piece, Role, Stored, Visitor};
use smallvec::SmallVec;

use super::jobs::Job;
use super::stage::Stage;
use super::{Load, Task};
use crate::IndexWidth;
use crate::select::Selector;
use crate::subscripts::Subscripts;

/// A copy, and the array that it writes to.
#[derive(Clone, Debug)]
pub(super) struct Routed {
    pub copy: StridedCopy,
    pub target: Target,
    pub space: Space,
}

pub(super) type Copies = SmallVec<[Routed; 1]>;

/// Takes the pieces that are stored in the file, or in the stream being walked.
pub(super) trait Mover {
    /// Who inflates the pieces, if they are in a stream.
    const INFLATER: Option<Inflater>;

    /// The sources of `copies` are offsets within the piece.
    fn take(&mut self, id: ArrayId, piece: Piece, copies: Copies, stage: &mut Stage) -> Result<()>;
}

/// One request's copy of one array. An array's outputs are consecutive, and its id is the index of the first.
pub(super) struct Output {
    pub id: ArrayId,
    /// The request's number within the task.
    pub request: usize,
    /// `None` for the caller's buffer, and once it is handed over.
    pub array: Option<RawArray>,
}

/// A variable after its walk.
pub(super) struct Walked {
    pub node: Node,
    pub outputs: Vec<Output>,
    pub jobs: Vec<Job>,
    pub warning: Option<&'static str>,
}

impl Walked {
    pub(super) fn new(node: Node, outputs: Vec<Output>) -> Self {
        Self { node, outputs, jobs: Vec::new(), warning: None }
    }
}

pub(super) fn set_inflater(outputs: &mut [Output], id: ArrayId, inflater: Inflater) {
    let own = outputs[id..].iter_mut().take_while(|output| output.id == id);
    own.filter_map(|output| output.array.as_mut())
        .for_each(|array| array.inflater = Some(inflater));
}

/// Where the pieces of an array go.
struct Route {
    id: ArrayId,
    view: View,
    target: Target,
    space: Space,
}

/// Copies may still be queued on its outputs, so after a failure they must outlive the stage's next flush.
pub(super) struct Planner<'a, M> {
    load: &'a Load<'a>,
    task: &'a Task<'a>,
    selector: Selector<'a>,
    stage: &'a mut Stage,
    /// For the arrays of the value at hand.
    routes: Vec<Route>,
    pub outputs: Vec<Output>,
    pub mover: M,
}

impl<'a, M: Mover> Planner<'a, M> {
    pub(super) fn new(
        load: &'a Load<'a>,
        task: &'a Task<'a>,
        stage: &'a mut Stage,
        mover: M,
    ) -> Self {
        let selector = Selector::new(task.requests.iter().map(|(_, request)| &request.steps[..]));
        Self { load, task, selector, stage, routes: Vec::new(), outputs: Vec::new(), mover }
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
            Role::SparseValues => (stored.cast(request.cast)?, Arrangement::default(), &load.arena),
            Role::SparseIndices { largest } => (
                index_type(load.options.index_width, largest)?.into(),
                Arrangement::default(),
                &load.arena,
            ),
        };
        let space = arena.space();
        let (array, fitted, target) = match request.buffer.as_deref() {
            Some((target, layout)) => {
                (None, Some(fit_buffer(layout, role, element, wanted_shape)?), *target)
            }
            None => {
                let layout = Layout::new(element, wanted_shape, arrangement, space.pitch_rules())?;
                load.budget.spend(layout.size_bytes(), !matches!(space, Space::Device(_)))?;
                let mut array = arena.allocate(layout)?;
                array.inflater = M::INFLATER;
                let target = array.target();
                (Some(array), None, target)
            }
        };
        if let Some(layout) =
            fitted.as_ref().or(array.as_ref().map(RawArray::layout)).filter(|_| !is_discarded)
        {
            let spans = subset.map_or_else(
                || shape.iter().map(|&extent| Span::all(extent)).collect(),
                |subset| subset.spans,
            );
            self.routes.push(Route {
                id,
                view: View::new(stored.scalar, shape, &spans, layout),
                target,
                space,
            });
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
        return Err(Error::invalid("only a numeric or logical array can be loaded into a buffer"));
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

impl<M: Mover> Visitor for Planner<'_, M> {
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

    fn wants_data(&self) -> bool {
        self.selector.takers().next().is_some()
    }

    fn array(&mut self, role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        let id = self.outputs.len();
        if id % 1024 == 1023 {
            self.load.monitor.advance(0)?;
        }
        for (request, slice) in self.selector.takers().collect::<SmallVec<[_; 2]>>() {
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
        let mut stored =
            StoredBox { origin: &piece.origin, extent: &piece.extent, encoding: piece.encoding };
        if let Stored::Repeated(_) = piece.stored {
            stored.encoding.stride = 0;
        }
        let mut copies = Copies::new();
        for &Route { ref view, target, space, .. } in
            self.routes.iter().filter(|route| route.id == id)
        {
            view.for_each_copy(stored, &mut |copy| copies.push(Routed { copy, target, space }));
        }
        match &piece.stored {
            Stored::Inline(bytes) | Stored::Repeated(bytes) => {
                // SAFETY: the targets are the caller's buffers or our outputs, which outlive the stage's work.
                copies
                    .into_iter()
                    .try_for_each(|routed| unsafe { self.stage.copy_from(bytes, routed) })
            }
            Stored::Filtered { filters, .. } if !copies.is_empty() || self.load.discards => {
                if filters.contains(&Filter::Deflate) {
                    set_inflater(&mut self.outputs, id, Inflater::Cpu);
                }
                self.mover.take(id, piece, copies, self.stage)
            }
            _ if copies.is_empty() => Ok(()),
            _ => self.mover.take(id, piece, copies, self.stage),
        }
    }
}

impl<M: Mover + Input> Feed for Planner<'_, M> {
    fn input(&mut self) -> &mut dyn Input {
        &mut self.mover
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self
    }
}

/// Cuts copies from a stream, which cannot go back, into parts in the order of their sources.
/// `cut` gives a copy's longest span and widest gap.
pub(super) fn in_stream_order(
    copies: Copies,
    offset: usize,
    cut: impl Fn(&Routed) -> (usize, usize),
    mut take: impl FnMut(Routed) -> Result<()>,
) -> Result<()> {
    let is_alone = copies.len() == 1;
    let mut parts = Vec::new();
    for routed in copies {
        let (longest, widest_gap) = cut(&routed);
        let Routed { copy, target, space } = routed;
        copy.shifted(offset).for_each_read(longest, widest_gap, &mut |copy| {
            if is_alone {
                return take(Routed { copy, target, space });
            }
            parts.push(Routed { copy, target, space });
            Ok(())
        })?;
    }
    parts.sort_by_key(|part| part.copy.from);
    parts.into_iter().try_for_each(take)
}
