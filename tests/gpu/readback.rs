//! Reads and poisons device memory by plain driver calls, without matgpu's transfers or kernels.

use matgpu::cudarc::driver::result;
use matgpu::{DeviceArray, HostArray, Layout};

use crate::gpu;

pub(crate) const POISON: u8 = 0xa5;

/// All of an array's memory, padding included.
pub(crate) fn memory(array: &DeviceArray) -> Vec<u8> {
    let mut bytes = vec![POISON; array.layout().size_bytes()];
    gpu().context().bind_to_thread().unwrap();
    // SAFETY: the array has that many bytes.
    unsafe { result::memcpy_dtoh_sync(&mut bytes, array.address()) }.unwrap();
    bytes
}

pub(crate) fn poison(array: &mut DeviceArray) {
    gpu().context().bind_to_thread().unwrap();
    // SAFETY: the array has that many bytes.
    unsafe { result::memset_d8_sync(array.address(), POISON, array.layout().size_bytes()) }
        .unwrap();
    gpu().synchronize().unwrap();
}

/// The elements in column-major order, found one by one from the strides, and the bytes between them.
pub(crate) fn separate(layout: &Layout, memory: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (shape, size) = (layout.shape(), layout.element().scalar.size());
    let parts = [0, layout.imaginary_offset()];
    let mut elements = Vec::with_capacity(layout.data_bytes());
    let mut is_padding = vec![true; memory.len()];
    for linear in 0..layout.len() {
        let (_, offset) = shape
            .iter()
            .zip(layout.strides())
            .fold((linear, 0), |(rest, offset), (extent, stride)| {
                (rest / extent, offset + rest % extent * stride)
            });
        for part in &parts[..layout.element().size() / size] {
            elements.extend_from_slice(&memory[offset + part..][..size]);
            is_padding[offset + part..][..size].fill(false);
        }
    }
    (
        elements,
        memory
            .iter()
            .zip(is_padding)
            .filter_map(|(&byte, is_padding)| is_padding.then_some(byte))
            .collect(),
    )
}

/// Asserts that `found` has the elements of `expected`, and `padding` everywhere else.
#[track_caller]
pub(crate) fn assert_holds(found: &DeviceArray, expected: &HostArray, padding: u8, what: &str) {
    assert_eq!((found.shape(), found.element()), (expected.shape(), expected.element()), "{what}");
    let (elements, between) = separate(found.layout(), &memory(found));
    let expected = separate(expected.layout(), expected.as_bytes()).0;
    if let Some(at) = elements.iter().zip(&expected).position(|(found, expected)| found != expected)
    {
        let size = found.element().size();
        let element = |bytes: &[u8]| bytes[at / size * size..][..size].to_vec();
        panic!(
            "{what}: element {} is {:02x?}, not {:02x?}",
            at / size,
            element(&elements),
            element(&expected)
        );
    }
    assert!(
        between.iter().all(|&byte| byte == padding),
        "{what}: the padding is not all {padding}"
    );
}
