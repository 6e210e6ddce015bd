//! Arranges the filled arrays of a walked variable as the value that a request asked for.

use matgpu_core::{Arrangement, Dims, Error, Layout, Result, Scalar, recurse};
use matgpu_cuda::{DeviceArray, HostArray, RawArray, Space, UploadOptions};
use matgpu_format::{ArrayId, Container, Kind, Node, Role};

use super::plan::{Output, Walked, Warnings, fit_buffer};
use super::{Load, Task, sparse};
use crate::subscripts::Subset;
use crate::value::Children;
use crate::{Cell, Sparse, Struct, Text, Value, path};

/// The arrays that a load can give: [`HostArray`] and [`DeviceArray`].
pub trait Array: sealed::Sealed + Send + Sync + Sized {
    /// Its type, shape and strides.
    fn layout(&self) -> &Layout;
}

pub(super) mod sealed {
    use super::{HostArray, RawArray, Result, Scalar, Space};

    pub trait Sealed {
        const IS_ON_DEVICE: bool;

        /// # Safety
        ///
        /// Every write to it must have finished.
        unsafe fn from_filled(raw: RawArray) -> Self;

        /// Shows all its bytes on the host, in aligned parts.
        fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

        /// A vector as one of this type in `space`.
        fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self>
        where
            Self: Sized;

        /// A vector in another type.
        fn cast(self, space: Space, scalar: Scalar) -> Result<Self>
        where
            Self: Sized;
    }
}

impl Array for HostArray {
    fn layout(&self) -> &Layout {
        self.layout()
    }
}

impl sealed::Sealed for HostArray {
    const IS_ON_DEVICE: bool = false;

    unsafe fn from_filled(raw: RawArray) -> Self {
        // SAFETY: the caller vouches that it is filled.
        unsafe { Self::from_filled(raw) }
    }

    fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        look(self.as_bytes())
    }

    fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self> {
        vector.rearranged(space, Arrangement::default(), cast)
    }

    fn cast(self, space: Space, scalar: Scalar) -> Result<Self> {
        Self::from_host(self, space, Some(scalar))
    }
}

impl Array for DeviceArray {
    fn layout(&self) -> &Layout {
        self.layout()
    }
}

impl sealed::Sealed for DeviceArray {
    const IS_ON_DEVICE: bool = true;

    unsafe fn from_filled(raw: RawArray) -> Self {
        Self::from_filled(raw)
    }

    fn inspect(&self, look: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.inspect(look)
    }

    fn from_host(vector: HostArray, space: Space, cast: Option<Scalar>) -> Result<Self> {
        let Space::Device(gpu) = space else { unreachable!("device arrays are on a device") };
        let options = UploadOptions { arrangement: Arrangement::default(), cast };
        Ok(vector.upload(options, gpu.stream()?)?.wait()?.0)
    }

    fn cast(self, _space: Space, scalar: Scalar) -> Result<Self> {
        let cast = self.rearranged(Arrangement::default(), Some(scalar), self.gpu().stream()?)?;
        cast.synchronize().map(|()| cast)
    }
}

/// The value for request `number` of the task.
///
/// # Safety
///
/// Every write to the variable's arrays must have finished.
pub(super) unsafe fn value<A: Array>(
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
    assembler
        .value(found.node.unwrap_or(&Node::empty()), found.subset.as_ref())
        .map_err(|error| error.within(steps))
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

/// Exists only once its outputs are filled.
struct Assembler<'a> {
    load: &'a Load<'a>,
    outputs: &'a mut [Output],
    warnings: &'a mut Warnings,
    number: usize,
    cast: Option<Scalar>,
}

impl Assembler<'_> {
    fn value<A: Array>(&mut self, node: &Node, subset: Option<&Subset>) -> Result<Value<A>> {
        let shape = subset.map_or(&node.shape, |subset| &subset.shape);
        Ok(match &node.kind {
            Kind::Dense { id: Some(id), .. } => Value::Array(self.filled(*id, None)?),
            Kind::Dense { element, id: None } => {
                let layout = Layout::new(
                    element.cast(self.cast)?,
                    shape,
                    self.load.arrangement,
                    self.load.arena.space().pitch_rules(),
                )?;
                Value::Array(self.empty(layout, false)?)
            }
            Kind::Text { id: Some(id) } => Value::Text(Text(self.filled(*id, None)?)),
            Kind::Text { id: None } => Value::Text(Text(self.empty(
                Layout::new(Scalar::U16.into(), shape, Arrangement::default(), Default::default())?,
                true,
            )?)),
            Kind::Sparse { nonzeros, parts, .. } => {
                let parts = parts.as_ref().expect("the data of a wanted matrix was asked for");
                let matrix = Sparse {
                    shape: [shape[0], shape[1]],
                    column_starts: self.filled(parts.column_starts, Some(shape[1] + 1))?,
                    row_indices: self.filled(parts.row_indices, *nonzeros)?,
                    values: self.filled(parts.values, nonzeros.filter(|_| !self.load.discards))?,
                };
                let space = self.load.arena.space();
                let matrix = match sparse::has_sorted_rows(&matrix)? {
                    true => sparse::cast(matrix, space, self.cast)?,
                    false if self.load.discards => {
                        self.warnings.push((Some(parts.values), sparse::UNSORTED));
                        matrix
                    }
                    false => sparse::sorted(&matrix, space, self.cast, &self.load.budget)?,
                };
                Value::Sparse(Box::new(matrix))
            }
            Kind::Container { fields, children } => {
                let container = Container { shape, fields: fields.as_ref() };
                let children = match subset {
                    Some(_) => self.children(container, children_within(node, subset).into_iter()),
                    None => self.children(container, children.iter().map(|(i, node)| (*i, node))),
                }?;
                match fields.clone() {
                    Some(fields) => Value::Struct(Struct { fields, children }),
                    None => Value::Cell(Cell(children)),
                }
            }
            Kind::Opaque { class } => Value::Opaque { class: class.clone() },
        })
    }

    fn children<'n, A: Array>(
        &mut self,
        container: Container,
        nodes: impl ExactSizeIterator<Item = (usize, &'n Node)>,
    ) -> Result<Box<Children<A>>> {
        let mut assigned = Vec::with_capacity(nodes.len());
        for (index, node) in nodes {
            assigned.push((
                index,
                recurse(|| self.value(node, None))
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
        let mut array = own
            .and_then(|output| output.array.take())
            .expect("the walk made an array for this request");
        len.map_or(Ok(()), |len| array.truncate(len))?;
        // SAFETY: an assembler's outputs are filled.
        Ok(unsafe { A::from_filled(array) })
    }

    fn empty<A: Array>(&self, layout: Layout, is_text: bool) -> Result<A> {
        assert!(layout.is_empty(), "only an empty array has no data");
        let arena = self.load.text_arena.as_ref().filter(|_| is_text).unwrap_or(&self.load.arena);
        // SAFETY: there is nothing to write.
        Ok(unsafe { A::from_filled(arena.allocate_alone(layout)?) })
    }
}

/// The described children of a container, or of a subset of it, in order and with their indices there.
pub(crate) fn children_within<'a>(
    node: &'a Node,
    subset: Option<&Subset>,
) -> Vec<(usize, &'a Node)> {
    let (Kind::Container { children, .. }, Some(container)) = (&node.kind, node.container()) else {
        return Vec::new();
    };
    let per_element = container.children_per_element();
    let renumber = |index: usize| {
        subset.map_or(Some(index), |subset| {
            Some(subset.position(index / per_element)? * per_element + index % per_element)
        })
    };
    let mut children: Vec<_> =
        children.iter().filter_map(|(index, child)| Some((renumber(*index)?, child))).collect();
    children.sort_by_key(|&(index, _)| index);
    children
}

/// The steps from `node` down to an array.
pub(super) fn path_to(node: &Node, id: ArrayId) -> String {
    fn search(node: &Node, wanted: ArrayId) -> Option<String> {
        let is_here = match node.kind {
            Kind::Dense { id, .. } | Kind::Text { id } => id == Some(wanted),
            Kind::Sparse { parts: Some(ref parts), .. } => {
                [parts.column_starts, parts.row_indices, parts.values].contains(&wanted)
            }
            _ => false,
        };
        let below = |(index, child)| {
            Some(node.container()?.step(index) + &recurse(|| search(child, wanted))?)
        };
        is_here
            .then(String::new)
            .or_else(|| children_within(node, None).into_iter().find_map(below))
    }
    search(node, id).unwrap_or_default()
}
