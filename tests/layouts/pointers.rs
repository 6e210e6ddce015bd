//! The layouts that kernels index by pointer arithmetic.

use matgpu::Order::{self, Column, Row};
use matgpu::Packing::{self, DriverPitch, Linear, Padded, Pitched};
use matgpu::Scalar::{F32, F64, I16, U8};
use matgpu::{Arrangement, DeviceArray, HostArray, LoadOptions, Pin, Space};

use crate::rig::{POISON, Rig, SOURCES, Shape, Source};
use crate::sample::{Sample, arranged};

fn samples() -> [Sample; 10] {
    [
        Sample::real(F32, &[3, 3]),
        Sample::real(F32, &[501, 67]),
        Sample::real(F64, &[61, 131, 5]),
        Sample::real(F64, &[3, 1009]),
        Sample::real(F32, &[1009, 3]),
        Sample::real(F64, &[1, 77]),
        Sample::real(U8, &[123, 37, 11]),
        Sample::real(I16, &[5, 7, 251]),
        Sample::complex(F32, &[63, 45]),
        Sample::complex(F64, &[31, 9, 4]),
    ]
}

fn read_every_element(packing: Packing, order: Order, check: impl Fn(&Rig, &Sample, &DeviceArray)) {
    let rig = Rig::new();
    for sample in &samples() {
        for source in SOURCES {
            let array = rig.place(sample, source, arranged(packing, order));
            assert_eq!((array.shape(), array.element()), (&sample.shape[..], sample.element));
            rig.expect_elements(format!("{source:?}"), &array, sample);
            check(&rig, sample, &array);
        }
    }
}

fn is_tight(_: &Rig, sample: &Sample, array: &DeviceArray) {
    assert_eq!(array.layout().size_bytes(), sample.bytes().len(), "{sample}");
}

fn wastes_at_most_a_quarter(_: &Rig, sample: &Sample, array: &DeviceArray) {
    assert!(array.layout().size_bytes() * 4 <= sample.bytes().len() * 5, "{:?}", array.layout());
}

#[test]
#[ignore = "needs a GPU"]
fn linear() {
    read_every_element(Linear, Column, is_tight);
}

#[test]
#[ignore = "needs a GPU"]
fn linear_row_major() {
    read_every_element(Linear, Row, is_tight);
}

#[test]
#[ignore = "needs a GPU"]
fn pitched() {
    read_every_element(Pitched, Column, wastes_at_most_a_quarter);
}

#[test]
#[ignore = "needs a GPU"]
fn pitched_row_major() {
    read_every_element(Pitched, Row, wastes_at_most_a_quarter);
}

#[test]
#[ignore = "needs a GPU"]
fn driver_pitch_is_that_of_a_pitched_allocation() {
    use matgpu::cudarc::driver::{result, sys};
    read_every_element(DriverPitch, Column, |_, sample, array| {
        let (mut address, mut pitch, width) = (0, 0, sample.shape[0] * sample.element.size());
        // SAFETY: cudarc has made the context current, and the allocation is freed at once.
        unsafe {
            sys::cuMemAllocPitch_v2(&mut address, &mut pitch, width, 2, 16).result().unwrap();
            result::free_sync(address).unwrap();
        }
        assert_eq!(array.pitch_bytes(), pitch, "{sample}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn padded() {
    for (multiple, order) in [(128, Column), (128, Row), (6, Column), (6, Row)] {
        read_every_element(Padded(multiple), order, |rig, sample, array| {
            let case = format!("the memory of {sample} in padded:{multiple}, {order:?}");
            rig.expect(case, &rig.memory_of(array), &sample.padded_image(multiple, order));
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn row_major_reverses_every_dimension() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[5, 7, 3, 4, 2]));
    let wanted = sample.image(sample.bytes().len(), 0, |[i, j, k]| {
        (((i * 7 + j) * 3 + k % 3) * 4 + k / 3 % 4) * 2 + k / 12
    });
    for source in SOURCES {
        let array = rig.place(&sample, source, arranged(Linear, Row));
        rig.expect(format!("{source:?}"), &rig.memory_of(&array), &wanted);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn split_complex_is_two_planes() {
    let rig = Rig::new();
    for sample in samples().iter().filter(|sample| sample.element.complex) {
        let shape = Shape { item_bytes: sample.element.scalar.size(), ..Shape::of(sample) };
        for (packing, order) in
            [(Linear, Column), (DriverPitch, Column), (Pitched, Row), (Padded(16), Row)]
        {
            for source in SOURCES {
                let array =
                    rig.place(sample, source, Arrangement { packing, order, split_complex: true });
                for (part, offset) in [0, array.layout().size_bytes() / 2].into_iter().enumerate() {
                    let case = format!("plane {part} of {source:?} {:?}", array.layout());
                    rig.expect(case, &rig.read_items(&array, offset, shape), &sample.plane(part));
                }
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn three_by_three_goes_up_padded_and_comes_back_tight() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[3, 3]));
    for (order, second_run) in [(Column, [4., 5., 6., 0.]), (Row, [2., 5., 8., 0.])] {
        let options = LoadOptions::new().layout(Padded(128)).order(order);
        let host = sample.file().load_pinned(&options).unwrap().take_array("A").unwrap();
        let padded = arranged(Padded(128), order);
        let (from_padded_host, _) = host.upload(padded, &rig.stream).unwrap().wait().unwrap();
        let [from_file, from_pinned] = SOURCES.map(|source| rig.place(&sample, source, padded));
        for array in [from_file, from_pinned, from_padded_host] {
            let memory: Vec<f32> = bytemuck::pod_collect_to_vec(&rig.memory_of(&array));
            assert_eq!((memory.len(), &memory[128..132]), (128 * 128, &second_run[..]));
            let back = array.download_as(Space::Pageable, Column).unwrap();
            assert_eq!(back.as_slice::<f32>().unwrap(), [1., 2., 3., 4., 5., 6., 7., 8., 9.]);
        }
    }
}

/// Leaves the pool with nothing but blocks of `len` bytes that `make` poisoned, and gives their addresses.
fn poison_pool<A>(make: impl Fn() -> (u64, A)) -> Vec<u64> {
    matgpu::release_cached_memory().unwrap();
    let (addresses, arrays): (Vec<_>, Vec<_>) = (0..6).map(|_| make()).unzip();
    drop(arrays);
    matgpu::settle_memory().unwrap();
    addresses
}

/// One that shares a slab, and one that has memory of its own.
fn small_and_large() -> [Sample; 2] {
    [Sample::real(F32, &[3, 3]), Sample::real(F32, &[701, 903])]
}

#[test]
#[ignore = "needs a GPU"]
fn padding_is_zero_in_reused_device_memory() {
    let rig = Rig::new();
    // Compiling the kernels could outlast the pool's cache.
    rig.gpu.load_kernels().unwrap();
    for sample in &small_and_large() {
        for (source, order) in [
            (Source::File, Column),
            (Source::File, Row),
            (Source::Pinned, Column),
            (Source::Pinned, Row),
        ] {
            let wanted = sample.padded_image(128, order);
            let poisoned = poison_pool(|| {
                let array = DeviceArray::new(rig.gpu, U8.into(), &[wanted.len(), 1], Linear.into());
                let array = array.inspect(|array| rig.poison(array)).unwrap();
                (array.address(), array)
            });
            let array = rig.place(sample, source, arranged(Padded(128), order));
            let case = format!("{sample}, {source:?}, {order:?}");
            rig.expect(&case, &rig.memory_of(&array), &wanted);
            rig.expect(format!("reuse by {case}"), &[poisoned.contains(&array.address())], &[true]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn padding_is_zero_in_reused_pinned_memory() {
    let rig = Rig::new();
    for sample in &small_and_large() {
        let wanted = sample.padded_image(128, Row);
        let poisoned = poison_pool(|| {
            let (space, bytes) = (Space::Pinned(rig.gpu, Pin::Auto), vec![POISON; wanted.len()]);
            let array = HostArray::from_slice(space, &[bytes.len(), 1], &bytes).unwrap();
            (array.as_ptr() as u64, array)
        });
        let options = LoadOptions::new().layout(Padded(128)).order(Row);
        let array = sample.file().load_pinned(&options).unwrap().take_array("A").unwrap();
        rig.expect(sample, array.as_bytes(), &wanted);
        let is_reused = poisoned.contains(&(array.as_ptr() as u64));
        rig.expect(format!("reuse by {sample}"), &[is_reused], &[true]);
    }
}
