//! `PitchedArray` on its own: allocating, filling, copying and downloading.

use std::fmt::Debug;

use matgpu::Order::{Column, Row};
use matgpu::Packing::{DriverPitch, Linear, Padded, Pitched};
use matgpu::Scalar::{F32, F64, I16};
use matgpu::{Arrangement, Complex, DeviceArray, Element, ErrorKind, PitchedArray, Stream};

use crate::rig::{POISON, Rig, Shape, Source, assert_refused};
use crate::sample::{Sample, arranged};

fn arrangements() -> impl Iterator<Item = Arrangement> {
    let both_orders = |packing| [arranged(packing, Column), arranged(packing, Row)];
    [Linear, Pitched, DriverPitch, Padded(16)].into_iter().flat_map(both_orders)
}

#[test]
#[ignore = "needs a GPU"]
fn like_has_the_same_geometry_in_other_memory() {
    let rig = Rig::new();
    let array = PitchedArray::<f32>::new(rig.gpu, &[501, 7, 3]).unwrap();
    assert_eq!((array.pitch_bytes(), array.leading_dimension()), (2048, 512));
    assert_eq!(array.strides(), [1, 512, 512 * 7]);
    let other = PitchedArray::like(&array).unwrap();
    assert_eq!(other.layout(), array.layout());
    assert!(other.address().abs_diff(array.address()) >= array.layout().size_bytes() as u64);
    assert_eq!(other.as_device_ptr() as u64, other.address());
    let as_doubles = PitchedArray::<f64>::try_from(DeviceArray::from(other));
    assert_refused(as_doubles, ErrorKind::InvalidArgument, &["float32", "float64"]);
}

fn fill_with<T: Element + Debug>(rig: &Rig, value: T) {
    let shape = Shape { extent: [123, 5, 3], item_bytes: size_of::<T>() };
    let wanted = bytemuck::bytes_of(&value).repeat(shape.count());
    for arrangement in arrangements() {
        for blocking in [true, false] {
            let mut array =
                PitchedArray::<T>::arranged(rig.gpu, &shape.extent, arrangement).unwrap();
            rig.poison(&array);
            if blocking { array.fill(value) } else { array.fill_async(value, &rig.stream) }
                .unwrap();
            let case = format!("{value:?}, blocking {blocking}, {:?}", array.layout());
            rig.expect(&case, &rig.read_items(&array, 0, shape), &wanted);
            let untouched = rig.memory_of(&array).iter().filter(|&&byte| byte == POISON).count();
            let padding = array.layout().size_bytes() - wanted.len();
            rig.expect(format!("the padding of {case}"), &[untouched], &[padding]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn fills_with_any_value_and_leaves_the_padding() {
    let rig = Rig::new();
    fill_with(&rig, 7_u8);
    fill_with(&rig, -300_i16);
    fill_with(&rig, 1.5_f32);
    fill_with(&rig, std::f64::consts::PI);
    fill_with(&rig, Complex::new(1.25_f32, -3.0));
    fill_with(&rig, Complex::new(0.1_f64, -0.7));
}

#[test]
#[ignore = "needs a GPU"]
fn copies_between_any_two_layouts() {
    let rig = Rig::new();
    for sample in [Sample::real(I16, &[235, 41]), Sample::complex(F64, &[29, 13, 6])] {
        for from in arrangements() {
            let source = rig.place(&sample, Source::Pinned, from);
            for to in arrangements() {
                let mut copy =
                    DeviceArray::new(rig.gpu, sample.element, &sample.shape, to).unwrap();
                rig.poison(&copy);
                copy.copy_from(&source, &rig.stream).unwrap();
                rig.expect_elements(format!("from {from:?}"), &copy, &sample);
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn copies_a_sub_box_and_nothing_else() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[37, 11, 5]));
    let (bytes, shape) = (sample.bytes(), Shape { extent: [50, 9, 4], item_bytes: 4 });
    let mut wanted = vec![POISON; shape.count() * 4];
    for [i, j, k] in Sample::real(F32, &[20, 6, 3]).indices() {
        let (from, to) =
            (i + 3 + (j + 4) * 37 + (k + 2) * 37 * 11, i + 25 + (j + 1) * 50 + k * 450);
        wanted[to * 4..][..4].copy_from_slice(&bytes[from * 4..][..4]);
    }
    for (from, to) in arrangements().zip(arrangements().skip(3).chain(arrangements())) {
        let source = rig.place(&sample, Source::File, from).sub_box(&[3..23, 4..10, 2..5]).unwrap();
        let whole = PitchedArray::<f32>::arranged(rig.gpu, &shape.extent, to).unwrap();
        rig.poison(&whole);
        whole.sub_box(&[25..45, 1..7, 0..3]).unwrap().copy_from(&source, &rig.stream).unwrap();
        rig.expect(format!("{from:?} to {to:?}"), &rig.read_items(&whole, 0, shape), &wanted);
        assert_refused(
            whole.sub_box(&[0..51, 0..1, 0..1]),
            ErrorKind::InvalidArgument,
            &["50x9x4"],
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn downloads_tight_in_either_order() {
    let rig = Rig::new();
    for sample in [Sample::real(F32, &[501, 7, 3]), Sample::real(F32, &[3, 301])] {
        let ([_, cols, pages], len) = (sample.extent(), sample.bytes().len());
        let by_rows = sample.image(len, 0, |[i, j, k]| (i * cols + j) * pages + k);
        for arrangement in arrangements() {
            let array = rig.place(&sample, Source::Pinned, arrangement);
            for (order, elements) in [(Column, sample.bytes()), (Row, by_rows.clone())] {
                let mut buffer = vec![POISON; len + 64];
                array.download_into(&mut buffer, order).unwrap();
                let case = format!("{sample} from {arrangement:?} to {order:?}");
                rig.expect(case, &buffer, &[elements, vec![POISON; 64]].concat());
            }
            let elements = PitchedArray::<f32>::try_from(array).unwrap().to_vec().unwrap();
            rig.expect(&sample, bytemuck::cast_slice(&elements), &sample.bytes());
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn work_on_two_streams_stays_in_order() {
    let rig = Rig::new();
    let other = Stream::new(rig.gpu).unwrap();
    let mut source = PitchedArray::<f32>::new(rig.gpu, &[501, 7]).unwrap();
    let mut copy = PitchedArray::like(&source).unwrap();
    source.fill(1.0_f32).unwrap();
    rig.dawdle();
    source.fill_async(2.5_f32, &rig.stream).unwrap();
    copy.copy_from(&source, &other).unwrap();
    copy.wait_on(&rig.stream).unwrap();
    let found = rig.read_items(&copy, 0, Shape { extent: [501, 7, 1], item_bytes: 4 });
    rig.expect("a copy after a late fill", &found, &2.5_f32.to_le_bytes().repeat(501 * 7));
}
