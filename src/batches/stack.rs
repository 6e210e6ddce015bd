//! The layouts of samples that lie one after another.

use matgpu_core::{Arrangement, Dims, ElementType, Layout, Order, Result};

/// That of `count` samples of this shape, whose index is the first and the slowest.
pub(super) fn stacked(
    element: ElementType,
    sample: &[usize],
    count: usize,
    order: Order,
) -> Result<Layout> {
    let mut shape = Dims::from(sample);
    let slowest = if order == Order::Row { 0 } else { shape.len() };
    shape.insert(slowest, count);
    move_axis(&contiguous(element, &shape, order)?, slowest, 0)
}

/// That of one array without gaps. A vector becomes a column.
pub(super) fn contiguous(element: ElementType, shape: &[usize], order: Order) -> Result<Layout> {
    let mut shape = Dims::from(shape);
    shape.resize(shape.len().max(2), 1);
    Layout::new(
        element,
        &shape,
        Arrangement { order, ..Arrangement::default() },
        Default::default(),
    )
}

/// The first `count` samples of a stack, cut down to `sample`, which may lack trailing dimensions.
pub(super) fn corner(stack: &Layout, count: usize, sample: &[usize]) -> Result<Layout> {
    let mut shape: Dims = [count].into_iter().chain(sample.iter().copied()).collect();
    shape.resize(stack.shape().len(), 1);
    Layout::strided(stack.element(), &shape, stack.strides())
}

pub(super) fn move_axis(layout: &Layout, from: usize, to: usize) -> Result<Layout> {
    let [shape, strides] = [layout.shape(), layout.strides()].map(|numbers| {
        let mut numbers = Dims::from(numbers);
        let moved = numbers.remove(from);
        numbers.insert(to, moved);
        numbers
    });
    Layout::strided(layout.element(), &shape, &strides)
}
