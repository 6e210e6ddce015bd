//! Loading into device memory of the caller's: an allocation, or a `__constant__` symbol.

use matgpu::Scalar::{F32, F64};
use matgpu::cudarc::driver::{DevicePtr, PushKernelArg};
use matgpu::{DeviceArray, ErrorKind, Layout, LoadOptions, Selection};

use crate::rig::{POISON, Rig, SOURCES, Shape, Source, assert_refused};
use crate::sample::{Sample, encode};

/// Fills `array`, casting if its type differs.
fn deliver(rig: &Rig, sample: &Sample, source: Source, mut array: DeviceArray) {
    let selection = Selection::cast("A", array.element().scalar);
    match source {
        Source::File => sample.file().load_into(selection, &mut array, &LoadOptions::new()),
        Source::Pinned => sample.pinned().upload_into(array, &rig.stream).map(drop),
    }
    .unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn strided_memory_gets_its_elements_and_nothing_else() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[301, 7, 3]));
    for strides in [[1, 320, 320 * 9], [1, 303, 303 * 7], [40, 4, 1], [2, 700, 5000]] {
        for source in SOURCES {
            let layout =
                Layout::strided(F32.into(), &sample.shape, &strides.map(|n| n * 4)).unwrap();
            let memory = rig.poisoned(layout.size_bytes() + 24);
            let address = memory.device_ptr(&rig.cudarc).0 + 12;
            // SAFETY: `memory` outlives the array and the work on it.
            let array =
                unsafe { DeviceArray::from_raw_parts(address, layout.size_bytes(), layout) };
            deliver(&rig, &sample, source, array.unwrap());
            let wanted = sample.image(memory.len(), POISON, |[i, j, k]| {
                3 + i * strides[0] + j * strides[1] + k * strides[2]
            });
            rig.expect(format!("{strides:?}, {source:?}"), &rig.fetch(&memory), &wanted);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn memory_that_is_short_unaligned_or_on_the_host_is_refused() {
    let rig = Rig::new();
    let (memory, on_host) = (rig.poisoned(4096), vec![0_f32; 1024]);
    let address = memory.device_ptr(&rig.cudarc).0;
    let layout = Layout::strided(F32.into(), &[5, 7], &[4, 64]).unwrap();
    // SAFETY: nothing is queued on any of these arrays.
    let over = |address, len| unsafe { DeviceArray::from_raw_parts(address, len, layout.clone()) };
    assert_refused(over(address, 403), ErrorKind::InvalidArgument, &["404", "403"]);
    assert_refused(over(address + 2, 404), ErrorKind::InvalidArgument, &["aligned"]);
    assert_refused(
        over(on_host.as_ptr() as u64, 404),
        ErrorKind::InvalidArgument,
        &["device memory"],
    );
    let mut array = over(address, 404).unwrap();
    let transposed =
        Sample::real(F32, &[7, 5]).file().load_into("A", &mut array, &LoadOptions::new());
    assert_refused(transposed, ErrorKind::InvalidArgument, &["7x5", "5x7"]);
    rig.expect("the refused memory", &rig.fetch(&memory), &[POISON; 4096]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_reads_the_constant_symbol() {
    let rig = Rig::new();
    let kernel = rig.kernel("read_coefficients");
    for sample in [Sample::real(F32, &[3, 5, 7]), Sample::real(F64, &[3, 5, 7])] {
        for source in SOURCES {
            let layout = Layout::tight(F32.into(), &sample.shape).unwrap();
            let symbol =
                DeviceArray::in_symbol(&rig.module, "coefficients", layout, rig.gpu).unwrap();
            rig.poison(&symbol);
            deliver(&rig, &sample, source, symbol);
            let (mut out, shape) = (rig.poisoned(105 * 4), Shape::of(&sample));
            rig.launch(rig.cudarc.launch_builder(&kernel).arg(&mut out).arg(&shape), 105);
            let case = format!("{sample}, {source:?}");
            rig.expect(case, &rig.fetch(&out), &encode(F32, sample.values()));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_table_too_large_for_its_symbol_is_pointed_to_textures() {
    let rig = Rig::new();
    let layout = Layout::tight(F32.into(), &[512, 512]).unwrap();
    let symbol = |name| DeviceArray::in_symbol(&rig.module, name, layout.clone(), rig.gpu);
    let words = ["1048576", "420", "coefficients", "texture"];
    assert_refused(symbol("coefficients"), ErrorKind::InvalidArgument, &words);
    assert_refused(symbol("absent"), ErrorKind::Cuda, &["absent"]);
}
