//! The arrays that can be saved.

use std::ops::Range;
use std::sync::Arc;

use crate::{ArrayView, DeviceArray, ElementType, HostArray, PitchedArray, Result};

/// A numeric or logical array that can be saved. To mix kinds, box them as `dyn Savable`.
///
/// One without dimensions is saved as 1x1, and one with a single dimension as a row.
pub trait Savable {
    /// Where its elements are. The answer must not change during a save.
    fn elements(&self) -> Elements<'_>;
}

/// The elements of a [`Savable`].
pub enum Elements<'a> {
    /// In memory.
    View(ArrayView<'a>),
    /// Made when they are needed.
    Lazy(&'a dyn LazyArray),
}

impl Elements<'_> {
    /// Their type.
    pub fn element(&self) -> ElementType {
        match self {
            Self::View(view) => view.element(),
            Self::Lazy(array) => array.element(),
        }
    }

    /// Their extents.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::View(view) => view.shape(),
            Self::Lazy(array) => array.shape(),
        }
    }
}

/// An array that may be larger than memory. A save reads it in slabs, in column-major order, on
/// the caller's thread.
pub trait LazyArray {
    /// The type of its elements.
    fn element(&self) -> ElementType;

    /// Two extents or more.
    fn shape(&self) -> &[usize];

    /// The shape of the blocks that it is best read in, if it has any.
    fn block_shape(&self) -> Option<&[usize]> {
        None
    }

    /// The box with these 0-based ranges, in memory.
    fn read(&self, ranges: &[Range<usize>]) -> Result<Box<dyn Savable + '_>>;
}

impl Savable for ArrayView<'_> {
    fn elements(&self) -> Elements<'_> {
        Elements::View(self.clone())
    }
}

impl Savable for HostArray {
    fn elements(&self) -> Elements<'_> {
        Elements::View(self.into())
    }
}

impl Savable for DeviceArray {
    fn elements(&self) -> Elements<'_> {
        Elements::View(self.into())
    }
}

impl<T> Savable for PitchedArray<T> {
    fn elements(&self) -> Elements<'_> {
        DeviceArray::elements(self)
    }
}

impl<S: Savable + ?Sized> Savable for &S {
    fn elements(&self) -> Elements<'_> {
        S::elements(self)
    }
}

impl<S: Savable + ?Sized> Savable for Box<S> {
    fn elements(&self) -> Elements<'_> {
        S::elements(self)
    }
}

impl<S: Savable + ?Sized> Savable for Arc<S> {
    fn elements(&self) -> Elements<'_> {
        S::elements(self)
    }
}
