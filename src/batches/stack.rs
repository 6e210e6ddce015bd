//! Arrays of samples that lie one after another, and the loads that fill them.

use std::ops::Range;

use matgpu_core::{Arrangement, Dims, ElementType, Error, Layout, Order, Result, ShapeText};
use matgpu_cuda::Space;

use crate::read::Request;
use crate::transfer::UnfilledArray;
use crate::{Info, InfoKind, LoadOptions, MatFile, Selection};

/// The type and shape of one sample of one array.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sample {
    pub element: ElementType,
    pub shape: Dims,
}

impl Sample {
    /// The whole of what `selection` gives, and its description.
    pub(super) fn of(file: &MatFile, selection: &Selection) -> Result<(Self, Info)> {
        let info = file.info(&selection.path, 0)?;
        let element = match info.kind {
            InfoKind::Array(element) => element.cast(selection.cast),
            InfoKind::Sparse { .. } => Err(Error::invalid("a sparse matrix cannot be batched")),
            _ => Err(Error::invalid(format!(
                "it is a {} {}, and only numeric and logical arrays can be batched",
                ShapeText(&info.shape),
                info.class
            ))),
        };
        let element =
            element.map_err(|error| error.within(&selection.path).in_file(file.name()))?;
        Ok((Self { element, shape: info.shape[..].into() }, info))
    }

    /// The layout of `count` samples, whose index is the first and the slowest.
    pub(super) fn stacked(&self, count: usize, order: Order) -> Result<Layout> {
        let mut shape = self.shape.clone();
        let slowest = if order == Order::Row { 0 } else { shape.len() };
        shape.insert(slowest, count);
        let arrangement = Arrangement { order, ..Arrangement::default() };
        move_axis(&Layout::new(self.element, &shape, arrangement, Default::default())?, slowest, 0)
    }

    /// An unfilled array for `count` samples.
    pub(super) fn allocate(
        &self,
        count: usize,
        space: Space,
        options: &LoadOptions,
    ) -> Result<UnfilledArray> {
        UnfilledArray::new(space, self.stacked(count, options.order)?, options)
    }
}

/// A request that fills these positions of `stack` from an array that has its samples along `axis`.
pub(super) fn request<'a>(
    file: &'a MatFile,
    selection: &Selection,
    (stack, positions): (&UnfilledArray, Range<usize>),
    axis: usize,
) -> Result<Request<'a>> {
    let rest = stack.layout().shape()[1..].iter().map(|&extent| 0..extent);
    let (offset, part) =
        stack.layout().sub_box(&[positions].into_iter().chain(rest).collect::<Vec<_>>())?;
    let layout = move_axis(&part, 0, axis)?;
    Ok(Request::new(file, selection)?
        .into_buffer(stack.target().part(offset, layout.size_bytes()), layout))
}

fn move_axis(layout: &Layout, from: usize, to: usize) -> Result<Layout> {
    let [shape, strides] = [layout.shape(), layout.strides()].map(|numbers| {
        let mut numbers = Dims::from(numbers);
        let moved = numbers.remove(from);
        numbers.insert(to, moved);
        numbers
    });
    Layout::strided(layout.element(), &shape, &strides)
}
