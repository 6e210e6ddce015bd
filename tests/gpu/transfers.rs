//! Uploads from host arrays and downloads, with the kernels held to the host's results bit for bit.

use fastrand::Rng;
use matgpu::cudarc::driver::sys;
use matgpu::{
    Arrangement, DeviceArray, ElementType, HostArray, Memory, Order, Packing, Pin, Scalar, Space,
    Stream, UploadOptions,
};

use crate::gpu;
use crate::readback::{POISON, assert_holds, poison, separate};

fn pinned() -> Space {
    Space::Pinned(gpu(), Pin::Auto)
}

fn random_array(rng: &mut Rng, element: ElementType, shape: &[usize]) -> HostArray {
    let mut array = HostArray::zeros(pinned(), element, shape, Arrangement::default()).unwrap();
    rng.fill(array.as_bytes_mut());
    if element.scalar == Scalar::Bool {
        array.as_bytes_mut().iter_mut().for_each(|byte| *byte &= 1);
    }
    array
}

pub(crate) fn random_arrangement(rng: &mut Rng) -> Arrangement {
    let packing = rng.choice([
        Packing::Linear,
        Packing::Pitched,
        Packing::DriverPitch,
        Packing::Padded(rng.clone().usize(1..40)),
    ]);
    Arrangement {
        packing: packing.unwrap(),
        order: if rng.bool() { Order::Row } else { Order::Column },
        split_complex: rng.bool(),
    }
}

#[test]
#[ignore = "needs a GPU"]
fn any_shape_goes_up_into_any_layout_and_comes_back() {
    let (rng, stream) = (&mut Rng::with_seed(1), Stream::new(gpu()).unwrap());
    for _ in 0..400 {
        let mut shape: Vec<_> = (0..rng.usize(2..6)).map(|_| rng.usize(1..7)).collect();
        for longest in [300, 40] {
            let axis = rng.usize(..shape.len());
            shape[axis] = rng.usize(1..longest);
        }
        if rng.u8(..20) == 0 {
            shape = vec![2; 11];
        }
        let scalar = rng.choice(Scalar::all().collect::<Vec<_>>()).unwrap();
        let element = ElementType { scalar, complex: scalar != Scalar::Bool && rng.bool() };
        let (from, to) = (random_arrangement(rng), random_arrangement(rng));
        let what = format!("{shape:?} {element} from {from:?} to {to:?}");
        let space = if rng.bool() { pinned() } else { Space::Pageable };
        let host = random_array(rng, element, &shape).rearranged(space, from, None).unwrap();

        let mut device = DeviceArray::new(gpu(), element, &shape, to).unwrap();
        poison(&mut device);
        let (device, host) = host.upload_into(device, &stream).unwrap().wait().unwrap();
        assert_holds(&device, &host, POISON, &what);

        let back = device.download_as(space, from.order).unwrap();
        assert_eq!(back.as_bytes().len(), host.layout().data_bytes(), "{what}");
        assert!(
            separate(back.layout(), back.as_bytes()).0
                == separate(host.layout(), host.as_bytes()).0,
            "{what}"
        );
    }
}

/// Uploads over poison, which must stay in the padding and nowhere else.
fn check_upload(host: HostArray, to: Arrangement, stream: &Stream) {
    let what = format!("{host:?} to {to:?}");
    let mut device = DeviceArray::new(gpu(), host.element(), host.shape(), to).unwrap();
    poison(&mut device);
    let (device, host) = host.upload_into(device, stream).unwrap().wait().unwrap();
    assert_holds(&device, &host, POISON, &what);
}

#[test]
#[ignore = "needs a GPU"]
fn narrow_items_reach_columns_of_any_alignment() {
    let (rng, stream) = (&mut Rng::with_seed(2), Stream::new(gpu()).unwrap());
    let shapes: [&[usize]; 6] =
        [&[40, 129], &[300, 35], &[67, 50, 3], &[3, 30_000], &[30_000, 3], &[33, 5, 33, 2]];
    for round in 0..240 {
        let grown = |&extent: &usize| extent + if extent > 9 { rng.usize(..4) } else { 0 };
        let shape: Vec<_> = shapes[round % shapes.len()].iter().map(grown).collect();
        let element = if rng.bool() { Scalar::U8 } else { Scalar::I16 }.into();
        let to = Arrangement { order: Order::Row, ..random_arrangement(rng) };
        check_upload(random_array(rng, element, &shape), to, &stream);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn many_odd_columns_of_narrow_items_go_up_in_words() {
    let (rng, stream) = (&mut Rng::with_seed(3), Stream::new(gpu()).unwrap());
    for (scalar, shape) in [(Scalar::U8, [1001, 9000]), (Scalar::U16, [255, 34_000])] {
        check_upload(random_array(rng, scalar.into(), &shape), Packing::Pitched.into(), &stream);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_larger_than_the_staging_buffer_go_up_and_come_back() {
    let host = random_array(&mut Rng::with_seed(2), Scalar::F64.into(), &[3, 1_500_001]);
    let rows = Arrangement { order: Order::Row, ..Packing::Pitched.into() };
    let (device, host) = host.upload(rows, gpu().stream().unwrap()).unwrap().wait().unwrap();
    assert_eq!(host.memory(), Memory::Register);
    assert_holds(&device, &host, 0, "row order");
    assert!(
        device.download_as(Space::Pageable, Order::Column).unwrap().as_bytes() == host.as_bytes()
    );
}

/// Numbers at and beside every boundary and tie of every type.
fn awkward_doubles() -> HostArray {
    let powers = (-160..70).chain([127, 128, 1023]).map(|power| 2_f64.powi(power));
    let ties = powers.flat_map(|power| {
        [8, 11, 24].map(|bits| power + power * 2_f64.powi(-bits)).into_iter().chain([
            power,
            power - 0.5,
            power * 1.5,
        ])
    });
    let all = ties
        .chain([0.0, 65520.0, f64::INFINITY, f64::NAN])
        .flat_map(|x| [x.next_down(), x, x.next_up()])
        .flat_map(|x| [x, -x]);
    let all: Vec<_> = all.collect();
    HostArray::from_slice(Space::Pageable, &[all.len(), 1], &all).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn every_cast_matches_the_host_bit_for_bit() {
    let (rng, stream) = (&mut Rng::with_seed(3), gpu().stream().unwrap());
    let linear = Arrangement::default();
    for from in Scalar::all() {
        let awkward = awkward_doubles().rearranged(pinned(), linear, Some(from)).unwrap();
        for mut source in [awkward, random_array(rng, from.into(), &[301, 333])] {
            for to in Scalar::all() {
                let expected = source.rearranged(Space::Pageable, linear, Some(to)).unwrap();
                let device;
                (device, source) = source
                    .upload(UploadOptions { arrangement: linear, cast: Some(to) }, stream)
                    .unwrap()
                    .wait()
                    .unwrap();
                assert_holds(&device, &expected, 0, &format!("{from} to {to}"));
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_default_pitch_costs_at_most_a_quarter() {
    let rules = gpu().properties().pitch_rules;
    let pitch = |shape: &[usize], packing: Packing| {
        DeviceArray::new(gpu(), Scalar::F64.into(), shape, packing.into()).unwrap().pitch_bytes()
    };
    assert_eq!(pitch(&[5001, 9], Packing::Pitched), 40_008_usize.next_multiple_of(rules.driver));
    assert_eq!(pitch(&[67, 9], Packing::Pitched), 536_usize.next_multiple_of(rules.texture));
    assert_eq!([pitch(&[1, 999], Packing::Pitched), pitch(&[3, 999], Packing::Pitched)], [8, 24]);
    assert_eq!(pitch(&[1, 999], Packing::DriverPitch), rules.driver);
}

#[test]
#[ignore = "needs a GPU"]
fn pinned_memory_is_of_the_kind_asked_for_and_not_write_combined() {
    for (pin, len, memory) in [
        (Pin::Auto, 1000, Memory::HostAlloc),
        (Pin::Auto, 9 << 20, Memory::Register),
        (Pin::HostAlloc, 9 << 20, Memory::HostAlloc),
        (Pin::Register, 1000, Memory::Register),
    ] {
        let array = HostArray::zeros(
            Space::Pinned(gpu(), pin),
            Scalar::U8.into(),
            &[len, 1],
            Arrangement::default(),
        )
        .unwrap();
        let mut flags = 0;
        gpu().context().bind_to_thread().unwrap();
        // SAFETY: the driver looks the address up and writes one integer.
        unsafe { sys::cuMemHostGetFlags(&mut flags, array.as_ptr().cast()) }
            .result()
            .expect("CUDA knows the memory");
        assert_eq!((array.memory(), flags & sys::CU_MEMHOSTALLOC_WRITECOMBINED), (memory, 0));
    }
}
