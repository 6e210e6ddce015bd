//! Single stored numbers that a reader needs for itself.

use matgpu_core::{ByteOrder, Error, Result, Scalar, bf16, f16};

/// The unsigned integer in up to eight bytes.
pub(crate) fn unsigned(bytes: &[u8], order: ByteOrder) -> u64 {
    let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    match order {
        ByteOrder::Big => bytes.iter().fold(0, append),
        ByteOrder::Little => bytes.iter().rfold(0, append),
    }
}

/// The number at the start of `bytes`. Integers are exact up to 2^53, beyond any size or index.
pub(crate) fn read_number(scalar: Scalar, order: ByteOrder, bytes: &[u8]) -> f64 {
    let bits = unsigned(&bytes[..scalar.size()], order);
    let unused = 64 - 8 * scalar.size();
    match scalar {
        Scalar::F64 => f64::from_bits(bits),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F16 => f16::from_bits(bits as u16).into(),
        Scalar::BF16 => bf16::from_bits(bits as u16).into(),
        _ if scalar.is_signed() => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

/// A number that has to be a size or an index.
pub(crate) fn natural(number: f64) -> Result<usize> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if number < EXACT && number as usize as f64 == number {
        return Ok(number as usize);
    }
    Err(Error::corrupt(format!("{number:?} cannot be a size or an index")))
}
