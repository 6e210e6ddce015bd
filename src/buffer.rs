//! Loading into memory that the caller owns.

use std::marker::PhantomData;

use matgpu_core::{AddressRange, Element, Error, Layout, Result, ShapeText};
use matgpu_cuda::{DeviceArray, HostArray, PitchedArray, Space};

use crate::load::{self, Request};
use crate::{LoadOptions, MatFile, Selection};

/// Memory of the caller's, on the host or on a device, with its type, shape and strides.
///
/// Your own kernels must have finished with device memory before a load writes to it.
#[derive(Debug)]
pub struct Buffer<'a> {
    target: AddressRange,
    layout: Layout,
    space: Space,
    device_array: Option<&'a DeviceArray>,
    exclusive: PhantomData<&'a mut [u8]>,
}

impl<'a> Buffer<'a> {
    /// A column-major array of this shape over `elements`.
    pub fn from_slice<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        // A load writes only valid values of the layout's type.
        Self::on_host(
            elements.as_mut_ptr().cast(),
            size_of_val(elements),
            Layout::tight(T::TYPE, shape)?,
        )
    }

    /// An array of any layout over `bytes`. What lies between its elements is left alone.
    pub fn from_bytes(bytes: &'a mut [u8], layout: Layout) -> Result<Self> {
        Self::on_host(bytes.as_mut_ptr(), bytes.len(), layout)
    }

    fn on_host(start: *mut u8, len: usize, layout: Layout) -> Result<Self> {
        if len < layout.size_bytes() {
            let (shape, element, needed) =
                (ShapeText(layout.shape()), layout.element(), layout.size_bytes());
            return Err(Error::invalid(format!(
                "a {shape} {element} array needs {needed} bytes, but the buffer has {len}"
            )));
        }
        let target = AddressRange { address: start.expose_provenance(), len };
        Ok(Self {
            target,
            layout,
            space: Space::Pageable,
            device_array: None,
            exclusive: PhantomData,
        })
    }
}

impl<'a> From<&'a mut HostArray> for Buffer<'a> {
    fn from(array: &'a mut HostArray) -> Self {
        let (layout, space) = (array.layout().clone(), array.space());
        Self {
            space,
            ..Self::from_bytes(array.as_bytes_mut(), layout).expect("an array holds its layout")
        }
    }
}

impl<'a> From<&'a mut DeviceArray> for Buffer<'a> {
    fn from(array: &'a mut DeviceArray) -> Self {
        let (target, layout, space) =
            (array.target(), array.layout().clone(), Space::Device(array.gpu()));
        Self { target, layout, space, device_array: Some(array), exclusive: PhantomData }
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
    let mut common = None;
    let mut requests = Vec::new();
    for (file, selection, Buffer { target, layout, space, device_array, .. }) in items {
        common = Some(match (common.unwrap_or(space), space) {
            (one, other) if one == other => one,
            (Space::Device(_), _) | (_, Space::Device(_)) => {
                return Err(Error::invalid(
                    "the buffers of one load must all be on the host, or all on one device",
                ));
            }
            _ => Space::Pageable,
        });
        device_array.map(DeviceArray::synchronize).transpose()?;
        requests.push(Request {
            buffer: Some(Box::new((target, layout))),
            ..Request::new(file, &selection)?
        });
    }
    // SAFETY: each target is borrowed exclusively for `'b`, holds its layout, and is in that space.
    unsafe { load::fill(requests, common.unwrap_or(Space::Pageable), options) }
}
