//! Arrays on the host and on the device, and the transfers between them.

mod cudarc;
mod device;
mod download;
mod host;
#[cfg(feature = "ndarray")]
mod ndarray;
mod transfer;
mod typed;
mod upload;
mod view;

use std::{fmt, sync::Arc};

use matgpu_core::{AddressRange, Arrangement, Element, Error, Layout, Order, Result, ShapeText};

pub use self::device::DeviceArray;
pub use self::download::{DeviceBytes, Download};
pub use self::host::HostArray;
pub use self::typed::PitchedArray;
pub use self::upload::{Upload, UploadOptions};
pub use self::view::{ArrayView, Gather};
use crate::Memory;
use crate::memory::Block;

/// Which processor inflated an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inflater {
    /// The host.
    Cpu,
    /// The device.
    Gpu,
}

impl fmt::Display for Inflater {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Cpu { "cpu" } else { "gpu" })
    }
}

/// An array in any memory that is still being filled, by address, through its [`target`](Self::target).
pub struct RawArray {
    block: Arc<Block>,
    address: usize,
    // A load moves each of up to millions of arrays several times, and most have one of a few.
    layout: Arc<Layout>,
    /// Who inflated its data, if that was compressed.
    pub inflater: Option<Inflater>,
}

impl RawArray {
    pub(crate) fn new(block: Arc<Block>, offset: usize, layout: impl Into<Arc<Layout>>) -> Self {
        let layout = layout.into();
        assert!(offset + layout.size_bytes() <= block.len());
        Self { address: block.address() + offset, block, layout, inflater: None }
    }

    /// Its memory.
    pub fn target(&self) -> AddressRange {
        AddressRange { address: self.address, len: self.layout.size_bytes() }
    }

    /// Its type, shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Shortens a contiguous column vector to its first `len` elements.
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        assert!(len * self.layout.element().size() <= self.layout.size_bytes());
        self.layout = Layout::tight(self.layout.element(), &[len, 1])?.into();
        Ok(())
    }

    /// Where it is.
    pub fn memory(&self) -> Memory {
        self.block.memory()
    }
}

impl fmt::Debug for RawArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = &self.layout;
        write!(f, "{} {} in {} memory", ShapeText(layout.shape()), layout.element(), self.memory())
    }
}

/// The same array without gaps.
fn tight(layout: &Layout, order: Order) -> Result<Layout> {
    let arrangement = Arrangement { order, ..Default::default() };
    Layout::new(layout.element(), layout.shape(), arrangement, Default::default())
}

/// Where an array goes in a caller's buffer.
fn tight_in(buffer: &mut [u8], layout: &Layout, order: Order) -> Result<(AddressRange, Layout)> {
    let tight = tight(layout, order)?;
    let (needed, len) = (tight.size_bytes(), buffer.len());
    if len < needed {
        return Err(Error::invalid(format!(
            "the array has {needed} bytes, but the buffer has {len}"
        )));
    }
    Ok((AddressRange { address: buffer.as_mut_ptr().expose_provenance(), len }, tight))
}

/// Fails unless `T` is the type of the items in memory: the scalar if the parts are split.
fn check_item_type<T: Element>(layout: &Layout) -> Result<()> {
    let element = layout.element();
    let item = if layout.arrangement().split_complex { element.scalar.into() } else { element };
    if T::TYPE == item {
        Ok(())
    } else {
        Err(Error::invalid(format!("the array holds {item}, not {}", T::TYPE)))
    }
}
