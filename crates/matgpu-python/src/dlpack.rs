//! Device arrays as DLPack capsules.

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::{ExportAbi, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use matgpu::{ElementType, Scalar};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::device::{DeviceArray, Foreign};

pub(crate) fn device(array: &DeviceArray) -> DLDevice {
    DLDevice::cuda(array.array.gpu().ordinal() as i32)
}

/// What `__dlpack__` returns for these arguments.
pub(crate) fn export<'py>(
    py: Python<'py>,
    array: &DeviceArray,
    max_version: Option<(u32, u32)>,
    dl_device: Option<(u32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    if dl_device == Some(DLDevice::CPU.into()) && copy != Some(false) {
        let arguments = [("max_version", max_version)].into_py_dict(py)?;
        return array.numpy(py)?.call_method("__dlpack__", (), Some(&arguments));
    }
    let request = ExportRequest::parse(None, max_version, dl_device, None)?;
    request.validate_zero_copy(device(array), DlpackFlags::empty())?;
    let copied = (copy == Some(true)).then(|| array.copy(py)).transpose()?;
    let flags = if copied.is_some() { DlpackFlags::IS_COPIED } else { DlpackFlags::empty() };
    let array = copied.as_ref().unwrap_or(array);
    match request.abi() {
        ExportAbi::Legacy => {
            tensor::<dlpark::ffi::DLManagedTensor>(array, flags)?.into_pyobject(py)
        }
        ExportAbi::Versioned => {
            tensor::<dlpark::ffi::DLManagedTensorVersioned>(array, flags)?.into_pyobject(py)
        }
    }
}

fn tensor<M: ManagedTensorBase>(array: &DeviceArray, flags: DlpackFlags) -> PyResult<Managed<M>> {
    let Foreign { element, shape, strides, address } = array.foreign();
    let strides: Vec<_> = strides.into_iter().map(|bytes| bytes / element.size()).collect();
    let tensor = Dynamic::new(shape, strides).initialize_as::<M>(array.array.clone());
    let mut tensor = tensor.map_err(|error| PyBufferError::new_err(error.to_string()))?;
    tensor
        .set_data(std::ptr::without_provenance_mut(address as usize))
        .set_device(device(array))
        .set_dtype(data_type(element));
    // SAFETY: the tensor describes the array, whose memory its context keeps alive. One that is
    // flagged as a copy has no other owner once the export returns.
    unsafe {
        tensor.set_flags_unchecked(flags);
        Ok(tensor.finish())
    }
}

fn data_type(element: ElementType) -> DLDataType {
    let code = match element.scalar {
        _ if element.complex => DLDataTypeCode::COMPLEX,
        Scalar::Bool => DLDataTypeCode::BOOL,
        Scalar::BF16 => DLDataTypeCode::BFLOAT,
        scalar if scalar.is_float() => DLDataTypeCode::FLOAT,
        scalar if scalar.is_signed() => DLDataTypeCode::INT,
        _ => DLDataTypeCode::UINT,
    };
    DLDataType::scalar(code, 8 * element.size() as u8)
}
