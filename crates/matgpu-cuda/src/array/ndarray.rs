//! Host arrays as views of the `ndarray` crate.

use matgpu_core::{Element, Error, Layout, Result};
use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, ShapeError, StrideShape};

use super::HostArray;

impl HostArray {
    /// A view in MATLAB's shape, of any layout and order. It fails if `T` is not the elements' type.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(shape_of::<T>(self.layout())?, self.as_slice()?).map_err(refused)
    }

    /// As [`view`](Self::view), for writing.
    pub fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = shape_of::<T>(self.layout())?;
        ArrayViewMutD::from_shape(shape, self.as_mut_slice()?).map_err(refused)
    }
}

fn shape_of<T: Element>(layout: &Layout) -> Result<StrideShape<IxDyn>> {
    if layout.element().complex && layout.arrangement().split_complex {
        return Err(Error::invalid("a view needs the parts of complex numbers interleaved"));
    }
    // The strides of an empty array must not reach past its memory, of which it has none.
    let step = |bytes: &usize| if layout.is_empty() { 0 } else { bytes / size_of::<T>() };
    let strides: Vec<_> = layout.strides().iter().map(step).collect();
    Ok(IxDyn(layout.shape()).strides(IxDyn(&strides)))
}

fn refused(error: ShapeError) -> Error {
    Error::unsupported(format!("ndarray cannot view the array: {error}"))
}
