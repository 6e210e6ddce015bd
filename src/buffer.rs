//! Loading into memory that the caller owns.

use matgpu_core::{Element, Error, Layout, Result, ShapeText};
use matgpu_cuda::{DeviceArray, HostArray, PitchedArray, Space};

use crate::read::{self, Request};
use crate::transfer::Target;
use crate::{LoadOptions, MatFile, Selection};

/// Memory of the caller's, on the host or on a device, with its type, shape and strides.
///
/// Your own kernels must have finished with device memory before a load writes to it.
#[derive(Debug)]
pub struct Buffer<'a> {
    target: Target<'a>,
    layout: Layout,
    device_array: Option<&'a DeviceArray>,
}

impl<'a> Buffer<'a> {
    /// A column-major array of this shape over `elements`.
    pub fn from_slice<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::on_host(elements, Layout::tight(T::TYPE, shape)?, Space::Pageable)
    }

    /// An array of any layout over `bytes`. What lies between its elements is left alone.
    pub fn from_bytes(bytes: &'a mut [u8], layout: Layout) -> Result<Self> {
        Self::on_host(bytes, layout, Space::Pageable)
    }

    fn on_host<T: Copy>(items: &'a mut [T], layout: Layout, space: Space) -> Result<Self> {
        let len = size_of_val(items);
        if len < layout.size_bytes() {
            let (shape, element, needed) =
                (ShapeText(layout.shape()), layout.element(), layout.size_bytes());
            return Err(Error::invalid(format!(
                "a {shape} {element} array needs {needed} bytes, but the buffer has {len}"
            )));
        }
        Ok(Self { target: Target::on_host(items, space), layout, device_array: None })
    }
}

impl<'a> From<&'a mut HostArray> for Buffer<'a> {
    fn from(array: &'a mut HostArray) -> Self {
        let (layout, space) = (array.layout().clone(), array.space());
        Self::on_host(array.as_bytes_mut(), layout, space).expect("an array holds its layout")
    }
}

impl<'a> From<&'a mut DeviceArray> for Buffer<'a> {
    fn from(array: &'a mut DeviceArray) -> Self {
        Self {
            target: Target::on_device(array),
            layout: array.layout().clone(),
            device_array: Some(array),
        }
    }
}

impl<'a, T> From<&'a mut PitchedArray<T>> for Buffer<'a> {
    fn from(array: &'a mut PitchedArray<T>) -> Self {
        Self::from(&mut **array)
    }
}

/// Does many [`MatFile::load_into`]s as one load. The buffers must all be on the host, or all on one
/// device.
pub fn load_into_many<'f, 'b>(
    items: impl IntoIterator<Item = (&'f MatFile, Selection, Buffer<'b>)>,
    options: &LoadOptions,
) -> Result<()> {
    let request = |(file, selection, buffer): (_, Selection, Buffer<'b>)| {
        buffer.device_array.map(DeviceArray::synchronize).transpose()?;
        Ok(Request::new(file, &selection)?.into_buffer(buffer.target, buffer.layout))
    };
    read::fill(items.into_iter().map(request).collect::<Result<_>>()?, options)
}
