//! Arranges the filled arrays of a walked variable as the value that a request asked for.

use matgpu_core::{Arrangement, Dims, Error, Layout, Result, Scalar, element_count, recurse};
use matgpu_cuda::Space;
use matgpu_format::objects::{Form, Native};
use matgpu_format::{ArrayId, Container, Kind, Node, Role};

use super::context::Load;
use super::plan::{Output, Walked, Warnings, fit_buffer};
use super::request::Task;
use super::sparse;
use crate::select::path;
use crate::select::subscripts::{Subset, children_within};
use crate::transfer::UnfilledArray;
use crate::value::Children;
use crate::{Array, Cell, Sparse, Struct, Text, Value};

/// The value for request `number` of the task.
pub(super) fn value<A: Array>(
    load: &Load,
    task: &Task,
    number: usize,
    walked: &mut Walked,
) -> Result<Value<A>> {
    let request = task.requests[number].1;
    let found = path::follow(Some(&walked.node), &request.steps)?;
    let mut assembler = Assembler {
        load,
        outputs: &mut walked.outputs,
        warnings: &mut walked.warnings,
        number,
        cast: request.cast,
    };
    let steps = &request.path[task.entry.name.len()..];
    if let (Some(node), Some(_)) = (found.node, &request.sparse_parts) {
        return Ok(Value::Sparse(Box::new(assembler.vectors(node, false)?)));
    }
    assembler.found(&found).map_err(|error| error.within(steps))
}

/// Checks that each request of the task did name an array for its buffer.
pub(super) fn check_buffers(task: &Task, walked: &Walked) -> Result<()> {
    task.requests
        .iter()
        .try_for_each(|(_, request)| {
            let (found, empty) = (path::follow(Some(&walked.node), &request.steps)?, Node::empty());
            let node = found.node.unwrap_or(&empty);
            let (role, element) = match node.kind {
                Kind::Dense { element, .. } => (Role::Dense, element.cast(request.cast)?),
                _ => (Role::Text, Scalar::U16.into()),
            };
            let shape = found.subset.as_ref().map_or(&node.shape, |subset| &subset.shape);
            request
                .buffer
                .iter()
                .try_for_each(|buffer| fit_buffer(&buffer.1, role, element, shape).map(drop))
        })
        .map_err(|error: Error| task.locate(error))
}

struct Assembler<'a> {
    load: &'a Load<'a>,
    outputs: &'a mut [Output],
    warnings: &'a mut Warnings,
    number: usize,
    cast: Option<Scalar>,
}

impl Assembler<'_> {
    fn found<A: Array>(&mut self, found: &path::Found) -> Result<Value<A>> {
        let (Some(node), Some(column)) = (found.node, &found.column) else {
            return self.value(found.node.unwrap_or(&Node::empty()), found.subset.as_ref());
        };
        let (cells, container) =
            (column.cells(node)?, Container { shape: &column.shape, fields: None });
        let children = self.gather(container, cells.into_iter(), |this, cell| this.found(&cell));
        children.map(|children| Value::Cell(Cell(children)))
    }

    fn value<A: Array>(&mut self, node: &Node, subset: Option<&Subset>) -> Result<Value<A>> {
        let shape = subset.map_or(&node.shape, |subset| &subset.shape);
        Ok(match &node.kind {
            Kind::Dense { id: Some(id), .. } => Value::Array(self.filled(*id, None)?),
            Kind::Dense { element, id: None } => {
                let layout = Layout::new(
                    element.cast(self.cast)?,
                    shape,
                    self.load.arrangement,
                    self.load.space.pitch_rules(),
                )?;
                Value::Array(self.empty(layout, self.load.space)?)
            }
            Kind::Text { id: Some(id) } => Value::Text(Text(self.filled(*id, None)?)),
            Kind::Text { id: None } => Value::Text(Text(self.empty(
                Layout::new(Scalar::U16.into(), shape, Arrangement::default(), Default::default())?,
                self.load.text_space(),
            )?)),
            Kind::Sparse { parts, .. } => {
                let matrix = self.vectors(node, true)?;
                let matrix = if self.load.discards {
                    let is_sorted = sparse::has_sorted_rows(&matrix)?;
                    self.warnings.extend(
                        (!is_sorted)
                            .then(|| (parts.as_ref().map(|parts| parts.values), sparse::UNSORTED)),
                    );
                    matrix
                } else {
                    sparse::canonical(matrix, self.load, self.cast)?
                };
                Value::Sparse(Box::new(matrix))
            }
            Kind::Container { fields: Some(fields), .. }
                if let Some(Form::Native(array)) = fields.form() =>
            {
                self.native(array, subset)?.into()
            }
            Kind::Container { fields, children } => {
                let container = Container { shape, fields: fields.as_ref() };
                let children = match subset.is_some() || container.form().is_some() {
                    true => self.children(container, children_within(node, subset).into_iter()),
                    false => self.children(container, children.iter().map(|(i, node)| (*i, node))),
                }?;
                match fields.clone() {
                    Some(fields) => Struct { fields, children }.into_value(),
                    None => Value::Cell(Cell(children)),
                }
            }
            Kind::Opaque { class, .. } => Value::Opaque { class: class.clone() },
        })
    }

    fn native(&self, array: &Native, subset: Option<&Subset>) -> Result<Native> {
        let count = |shape| element_count(shape).unwrap_or(usize::MAX);
        let Some(subset) = subset else {
            return self.load.budget.spend(array.bytes(), true).map(|()| array.clone());
        };
        let bytes_each = array.bytes() / count(array.shape()).max(1) + 3 * size_of::<usize>();
        self.load.budget.borrow(count(&subset.shape).saturating_mul(bytes_each))?;
        let part = array.take(&subset.shape, &subset.linear_indices());
        self.load.budget.spend(part.bytes(), true).map(|()| part)
    }

    /// The vectors of a sparse matrix, which unless they are `whole` are only the entries asked for.
    fn vectors<A: Array>(&mut self, node: &Node, whole: bool) -> Result<Sparse<A>> {
        let Kind::Sparse { nonzeros, parts: Some(parts), .. } = &node.kind else {
            return Err(crate::source::changed());
        };
        let nonzeros = nonzeros.filter(|_| whole);
        Ok(Sparse {
            shape: [node.shape[0], node.shape[1]],
            column_starts: self.filled(parts.column_starts, whole.then(|| node.shape[1] + 1))?,
            row_indices: self.filled(parts.row_indices, nonzeros)?,
            values: self.filled(parts.values, nonzeros.filter(|_| !self.load.discards))?,
        })
    }

    fn children<'n, A: Array>(
        &mut self,
        container: Container,
        nodes: impl ExactSizeIterator<Item = (usize, &'n Node)>,
    ) -> Result<Box<Children<A>>> {
        self.gather(container, nodes, |this, node| this.value(node, None))
    }

    fn gather<A: Array, N>(
        &mut self,
        container: Container,
        nodes: impl ExactSizeIterator<Item = (usize, N)>,
        value: impl Fn(&mut Self, N) -> Result<Value<A>>,
    ) -> Result<Box<Children<A>>> {
        // Growing would round a short list up.
        let mut assigned = Vec::with_capacity(if nodes.len() < 4 { nodes.len() } else { 0 });
        matgpu_core::pages::reserve(&mut assigned, nodes.len());
        for (index, node) in nodes {
            assigned.push((
                index,
                recurse(|| value(self, node))
                    .map_err(|error| error.within(&container.step(index)))?,
            ));
        }
        let len = container.child_count();
        let empty = (assigned.len() < len)
            .then(|| self.value(&Node::empty(), None).map(Box::new))
            .transpose()?;
        Ok(Box::new(Children { shape: Dims::from(container.shape), len, assigned, empty }))
    }

    /// This request's copy of an array, cut to `len` if it is a vector that may be longer.
    fn filled<A: Array>(&mut self, id: ArrayId, len: Option<usize>) -> Result<A> {
        let own = self.outputs[id..].iter_mut().find(|output| output.request == self.number);
        let array = own.and_then(|output| output.array.take());
        array.expect("the walk made an array for this request").finish_front(len)
    }

    fn empty<A: Array>(&self, layout: Layout, space: Space) -> Result<A> {
        assert!(layout.is_empty(), "only an empty array has no data");
        UnfilledArray::new(space, layout, self.load.options).map(UnfilledArray::finish)
    }
}
