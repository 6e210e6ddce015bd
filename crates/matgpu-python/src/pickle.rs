//! What a pickle of a `DeviceArray` holds: its elements, by way of the host.

use std::sync::Arc;

use matgpu::{Arrangement, ElementType, Error, Gpu, HostArray, Order, Packing, Space};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::Shape;
use crate::device::DeviceArray;
use crate::errors::Translated;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Pickled<'py> {
    bytes: Bound<'py, PyBytes>,
    scalar: String,
    complex: bool,
    /// MATLAB's, and the one that Python shows.
    shapes: (Vec<usize>, Vec<usize>),
    is_row_major: bool,
    packing: String,
    ordinal: usize,
}

impl<'py> Pickled<'py> {
    pub(crate) fn of(
        py: Python<'py>,
        array: &matgpu::DeviceArray,
        shape: &[usize],
    ) -> PyResult<Self> {
        let Arrangement { packing, order, .. } = array.layout().arrangement();
        let host = py.detach(|| array.download_as(Space::Pageable, order)).translated()?;
        Ok(Self {
            bytes: PyBytes::new(py, host.as_bytes()),
            scalar: array.element().scalar.numpy_name().to_owned(),
            complex: array.element().complex,
            shapes: (array.shape().to_vec(), shape.to_vec()),
            is_row_major: order == Order::Row,
            packing: packing.to_string(),
            ordinal: array.gpu().ordinal(),
        })
    }

    /// On the device of the same number, or if there is none, on the current one.
    pub(crate) fn restore(self) -> PyResult<DeviceArray> {
        let Self { bytes, scalar, complex, shapes, is_row_major, packing, ordinal } = self;
        let (py, bytes) = (bytes.py(), bytes.as_bytes());
        let upload = || {
            let gpu = Gpu::open_or_current((ordinal < Gpu::count()?).then_some(ordinal))?;
            let element = ElementType { scalar: scalar.parse()?, complex };
            let order = if is_row_major { Order::Row } else { Order::Column };
            let tight = Arrangement { packing: Packing::Linear, order, split_complex: false };
            let mut host = HostArray::zeros(Space::Pageable, element, &shapes.0, tight)?;
            if host.as_bytes().len() != bytes.len() {
                return Err(Error::invalid("the pickled array's bytes do not fit its shape"));
            }
            host.as_bytes_mut().copy_from_slice(bytes);
            let arrangement = Arrangement { packing: packing.parse()?, ..tight };
            Ok(host.upload(arrangement, gpu.stream()?)?.wait()?.0)
        };
        DeviceArray::new(Arc::new(py.detach(upload).translated()?), Shape::Like(&shapes.1))
    }
}
