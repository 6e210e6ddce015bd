//! Datatype messages.

use matgpu_core::{ElementType, Scalar};

use super::Record;

/// The address of an object.
pub(crate) const REFERENCE: &[u8] = &[0x17, 0, 0, 0, 8, 0, 0, 0];
/// A variable-length sequence of strings of one byte.
pub(crate) const CHARACTERS: &[u8] = &[0x19, 0, 0, 0, 16, 0, 0, 0, 0x13, 0, 0, 0, 1, 0, 0, 0];

/// ASCII of a fixed length.
pub(crate) fn string(len: usize) -> Vec<u8> {
    Record::new(&[0x13, 0, 0, 0]).u32(len).0
}

/// A number, or a compound of `real` and `imag`.
pub(crate) fn element(element: ElementType) -> Vec<u8> {
    let part = number(element.scalar);
    if !element.complex {
        return part;
    }
    let member = |record: Record, name: &[u8], offset| {
        record.padded(name).u32(offset).bytes(&[0; 28]).bytes(&part)
    };
    let record = member(Record::new(&[0x16, 2, 0, 0]).u32(element.size()), b"real\0", 0);
    member(record, b"imag\0", element.scalar.size()).0
}

pub(crate) fn number(scalar: Scalar) -> Vec<u8> {
    let (size, bits) = (scalar.size(), 8 * scalar.size());
    let (mantissa, exponent) = match scalar {
        Scalar::F32 => (23, 8),
        Scalar::F64 => (52, 11),
        _ => {
            let sign = u8::from(scalar.is_signed()) << 3;
            return Record::new(&[0x10, sign, 0, 0]).u32(size).u16(0).u16(bits).0;
        }
    };
    let record = Record::new(&[0x11, 0x20, bits as u8 - 1, 0]).u32(size).u16(0).u16(bits);
    record.bytes(&[mantissa, exponent, 0, mantissa]).u32((1 << (exponent - 1)) - 1).0
}
