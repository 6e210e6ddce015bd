//! The one element of an array as a number of Python's.

use matgpu::{HostArray, Scalar, bf16, f16};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyComplex;

/// `None` for a complex 64-bit integer, which `complex` would round.
pub(super) fn number<'py>(
    py: Python<'py>,
    array: &HostArray,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (element, bytes) = (array.element(), array.as_bytes());
    match (element.scalar, element.complex) {
        (Scalar::I64 | Scalar::U64, true) => return Ok(None),
        (scalar, true) => {
            let imaginary = &bytes[array.layout().imaginary_offset()..];
            PyComplex::from_doubles(py, double(scalar, bytes), double(scalar, imaginary))
                .into_bound_py_any(py)
        }
        (Scalar::Bool, _) => (bytes[0] != 0).into_bound_py_any(py),
        (Scalar::I64, _) => i64::from_ne_bytes(front(bytes)).into_bound_py_any(py),
        (Scalar::U64, _) => u64::from_ne_bytes(front(bytes)).into_bound_py_any(py),
        (scalar, _) if scalar.is_float() => double(scalar, bytes).into_bound_py_any(py),
        (scalar, _) => (double(scalar, bytes) as i64).into_bound_py_any(py),
    }
    .map(Some)
}

fn front<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the array has an element")
}

fn double(scalar: Scalar, bytes: &[u8]) -> f64 {
    match scalar {
        Scalar::Bool | Scalar::U8 => bytes[0].into(),
        Scalar::I8 => bytes[0].cast_signed().into(),
        Scalar::U16 => u16::from_ne_bytes(front(bytes)).into(),
        Scalar::I16 => i16::from_ne_bytes(front(bytes)).into(),
        Scalar::U32 => u32::from_ne_bytes(front(bytes)).into(),
        Scalar::I32 => i32::from_ne_bytes(front(bytes)).into(),
        Scalar::U64 => u64::from_ne_bytes(front(bytes)) as f64,
        Scalar::I64 => i64::from_ne_bytes(front(bytes)) as f64,
        Scalar::F16 => f16::from_ne_bytes(front(bytes)).into(),
        Scalar::BF16 => bf16::from_ne_bytes(front(bytes)).into(),
        Scalar::F32 => f32::from_ne_bytes(front(bytes)).into(),
        Scalar::F64 => f64::from_ne_bytes(front(bytes)),
    }
}
