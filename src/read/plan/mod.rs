//! Turns what a walk finds into `work`: it follows the paths, has `outputs` allocate each wanted
//! array, and cuts each stored piece into the copies that its `route`s need.

mod chunk;
mod outputs;
mod route;
mod work;

use std::ops::Range;

use matgpu_core::{Conversion, ElementType, Result, Scalar, StoredBox};
use matgpu_cuda::Inflater;
use matgpu_format::objects::Payload;
use matgpu_format::{
    ArrayId, Container, Input, Node, Piece, Role, Stored, Version, Visitor, WalkContext,
};

pub(super) use self::chunk::Chunk;
pub(super) use self::outputs::{Output, Outputs, fit_buffer};
use self::route::Route;
pub(super) use self::work::{Read, Walked, Warnings, Work};
use super::context::{Load, Worker};
use super::request::Task;
use crate::objects::{Decoding, Objects};
use crate::select::Selector;
use crate::transfer::{Copies, Stage};

/// Gives a walk its bytes, and takes the copies from the pieces that lie among those.
pub(super) trait PieceSink<'a>: Input {
    /// Whether [`short_data`](Self::short_data) is as quick as reading a header.
    const HAS_SHORT_DATA: bool = false;

    /// Who inflates the bytes, if they are those of a stream.
    fn inflater(&self) -> Option<Inflater> {
        Some(Inflater::Cpu)
    }

    /// The walk has ended.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// The bytes of a short array, which lie between the headers.
    fn short_data(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.bytes(offset, len)
    }

    /// Runs the copies, or leaves them as `work`.
    fn take(
        &mut self,
        id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        work: &mut Work<'a>,
    ) -> Result<()>;
}

/// The visitor of a load.
pub(super) struct Planner<'a, 'w, S> {
    load: &'a Load<'a>,
    worker: &'w mut Worker<'a>,
    selector: Selector<'a>,
    decoding: Decoding<'a>,
    objects: Objects,
    outputs: Outputs<'a>,
    /// For the arrays of the value at hand.
    routes: Vec<Route<'a>>,
    /// Only Level 5 has each real array in one piece.
    has_short_arrays: bool,
    /// The class of the array at hand, if that is short and has no route.
    short: Option<Scalar>,
    work: Work<'a>,
    warnings: Warnings,
    sink: S,
}

impl<'a, 'w, S: PieceSink<'a>> Planner<'a, 'w, S> {
    pub(super) fn new(
        load: &'a Load<'a>,
        task: &'a Task<'a>,
        worker: &'w mut Worker<'a>,
        sink: S,
    ) -> Self {
        Self {
            load,
            worker,
            selector: Selector::new(task.requests.iter().map(|(_, request)| &request.steps[..])),
            decoding: Decoding { file: task.file, options: load.options, budget: &load.budget },
            objects: None,
            outputs: Outputs::new(load, task, sink.inflater()),
            routes: Vec::new(),
            has_short_arrays: S::HAS_SHORT_DATA && task.file.version() == Version::V5,
            short: None,
            work: Work::default(),
            warnings: Vec::new(),
            sink,
        }
    }

    /// Ends a walk that found `node`.
    pub(super) fn finish(self, node: Node) -> Result<(Walked<'a>, S)> {
        let Self {
            outputs: Outputs { list, reservation, .. },
            work,
            warnings,
            objects,
            mut sink,
            ..
        } = self;
        sink.flush()?;
        let (inflater, has_objects) = (sink.inflater(), objects.is_some());
        Ok((
            Walked { node, outputs: list, work, warnings, has_objects, inflater, reservation },
            sink,
        ))
    }
}

impl<'a, S: PieceSink<'a>> Visitor for Planner<'a, '_, S> {
    fn enter(&mut self, parent: Container<'_>, index: usize) -> bool {
        self.selector.enter(parent, index, usize::MAX)
    }

    fn next_child(&mut self, parent: Container<'_>, index: usize) -> usize {
        self.selector.next_child(parent, index, usize::MAX)
    }

    fn enter_if_named(&mut self, parent: Container<'_>, index: usize) -> bool {
        self.selector.enter(parent, index, 0)
    }

    fn takes_value(&self) -> bool {
        self.wants_data()
    }

    fn wants_objects(&self) -> bool {
        true
    }

    fn object(&mut self, payload: Payload) -> Result<Node> {
        self.decoding.describe(payload, self, |planner| &mut planner.objects)
    }

    fn is_selective(&self) -> bool {
        self.selector.is_selective()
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
        self.outputs.reservation.keep(bytes * (2 + 4 * values))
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

    fn wants_stored_types(&self) -> bool {
        self.load.options.stored_types
    }

    fn wants_empty_children(&self) -> bool {
        self.load.options.empty_children
    }

    fn array(&mut self, role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        let id = self.outputs.list.len();
        if id % 1024 == 1023 {
            self.load.monitor.advance(0)?;
        }
        self.short = None;
        if self.has_short_arrays
            && let Some(number) = self.selector.only_taker()
            && self.outputs.add_short(
                id,
                number,
                (role, element, shape),
                &mut self.worker.arenas,
            )?
        {
            self.short = Some(element.scalar);
            return Ok(id);
        }
        for taker in self.selector.takers() {
            self.outputs.add(
                id,
                taker,
                (role, element, shape),
                &mut self.worker.arenas,
                &mut self.routes,
            )?;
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

    fn next_wanted(&self, id: ArrayId, axis: usize, from: usize) -> usize {
        let routes = self.routes.iter().filter(|route| route.id == id);
        let each = routes.filter_map(|route| route.view.next_wanted(axis, from));
        if self.load.discards { from } else { each.min().unwrap_or(usize::MAX) }
    }

    fn piece(&mut self, id: ArrayId, piece: Piece) -> Result<()> {
        let (Piece { origin, extent, stored, .. }, mut encoding) = (&piece, piece.encoding);
        if let Stored::Repeated(_) = stored {
            encoding.stride = 0;
        }
        if let Some(class) = self.short {
            let array = self.outputs.list[id].array.as_mut().expect("it was just allocated");
            assert!(extent.iter().eq(array.layout().shape()), "the piece is the whole array");
            let bytes = match *stored {
                Stored::Plain { offset } => self.sink.short_data(offset, piece.decoded_len())?,
                Stored::Inline(ref bytes) | Stored::Repeated(ref bytes) => bytes,
                Stored::Shared { ref bytes, offset } => &bytes[offset..],
                Stored::Filtered { .. } => unreachable!("Level 5 has no filters"),
            };
            let to = array.layout().element().scalar;
            let conversion = Conversion::new(encoding.scalar, encoding.order, class, to);
            array.fill(bytes, encoding.stride, conversion);
            return Ok(());
        }
        let routes = self.routes.iter().filter(|route| route.id == id);
        let copies =
            |offset| Route::copies(routes.clone(), StoredBox { origin, extent, encoding }, offset);
        let stage = &mut self.worker.stage;
        match *stored {
            Stored::Plain { offset } => {
                self.sink.take(id, copies(offset as usize), stage, &mut self.work)
            }
            Stored::Inline(ref bytes) | Stored::Repeated(ref bytes) => {
                copies(0).into_iter().try_for_each(|copy| stage.copy_from_memory(bytes, copy))
            }
            Stored::Shared { ref bytes, offset } => {
                copies(offset).into_iter().try_for_each(|copy| stage.copy_from_memory(bytes, copy))
            }
            Stored::Filtered { .. } => {
                if routes.clone().any(|route| route.view.is_whole())
                    || self.load.discards
                    || !copies(0).is_empty()
                {
                    self.work.add_chunk(id, piece, routes);
                }
                Ok(())
            }
        }
    }
}

impl<'a, S: PieceSink<'a>> WalkContext for Planner<'a, '_, S> {
    fn input(&mut self) -> &mut dyn Input {
        &mut self.sink
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self
    }
}
