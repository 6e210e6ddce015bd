//! Every layout, order and cast on the host, against formulas written out the slow way.

use matgpu::{
    Buffer, ErrorKind, HostArray, Layout, LoadOptions, MatFile, Order, Packing, PitchRules, Scalar,
    Selection, Space, bf16, f16,
};

use crate::common::level5::{Writer, encode};
use crate::common::{CLASSES, expected, ramp, seeded, subscripts};
use crate::support::*;

/// The position of an element in memory, and the length of the whole, both in items.
fn position(
    packing: Packing,
    order: Order,
    item: usize,
    shape: &[usize],
    index: &[usize],
) -> [usize; 2] {
    let (rows, columns, i, j) = (shape[0], shape[1], index[0], index[1]);
    let mut axes: Vec<_> = shape.iter().copied().zip(index.iter().copied()).collect();
    let flatten = |axes: &[(usize, usize)]| {
        axes.iter().rfold([0, 1], |[at, len], &(extent, i)| [at * extent + i, len * extent])
    };
    if let Packing::Padded(multiple) = packing {
        let [rows, columns] = [rows, columns].map(|extent| extent.next_multiple_of(multiple));
        let within = if order == Order::Row { i * columns + j } else { i + j * rows };
        let [page, pages] = flatten(&axes[2..]);
        return [within + page * rows * columns, pages * rows * columns];
    }
    if order == Order::Row {
        axes.reverse();
    }
    let ([run, runs], bytes) = (flatten(&axes[1..]), axes[0].0 * item);
    let mut choices = [512, 32].map(|multiple| bytes.next_multiple_of(multiple)).into_iter();
    let pitch = match packing {
        Packing::DriverPitch => choices.next(),
        Packing::Pitched if runs > 1 => choices.find(|pitch| pitch * 4 <= bytes * 5),
        _ => None,
    };
    let pitch = pitch.unwrap_or(bytes) / item;
    [axes[0].1 + run * pitch, runs * pitch]
}

#[test]
fn every_element_is_where_its_formula_says_and_the_padding_is_zero() {
    let packings = [
        Packing::Linear,
        Packing::Pitched,
        Packing::DriverPitch,
        Packing::Padded(128),
        Packing::Padded(3),
    ];
    let shapes =
        [&[3, 3][..], &[1, 77], &[77, 1], &[121, 35], &[3, 501], &[37, 5, 3], &[5, 1, 7, 2]];
    for (shape, w) in shapes.into_iter().zip(Writer::ALL.into_iter().cycle()) {
        let real = ramp(shape.iter().product());
        let imaginary: Vec<_> = real.iter().map(|value| -value).collect();
        let parts = [w.numbers(Scalar::U16, &real), w.numbers(Scalar::F64, &imaginary)];
        let arrays =
            [("x", 1), ("z", 2)].map(|(name, n)| w.dense(Scalar::F64, name, shape, &parts[..n]));
        let file = w.file(&arrays);
        for (packing, order) in
            packings.into_iter().flat_map(|p| [(p, Order::Column), (p, Order::Row)])
        {
            for (name, is_split) in [("x", false), ("x", true), ("z", false), ("z", true)] {
                let options = LoadOptions::new().select(Selection::cast(name, Scalar::F32));
                let options = options.layout(packing).order(order).split_complex(is_split);
                let (parts, step) =
                    if name == "x" { (1, 1) } else { (2, 2 - usize::from(is_split)) };
                let mut wanted = Vec::new();
                for (index, &value) in subscripts(shape).zip(&real) {
                    let [at, len] = position(packing, order, 4 * step, shape, &index);
                    wanted.resize(len * parts, 0.0);
                    wanted[at * step] = value;
                    if parts == 2 {
                        wanted[at * step + if is_split { len } else { 1 }] = -value;
                    }
                }
                let loaded = try_load(&file, &options).unwrap();
                let (array, case) =
                    (loaded.array(name).unwrap(), (name, shape, packing, order, is_split));
                assert_eq!(array.shape(), shape);
                assert!(array.as_bytes() == encode(Scalar::F32, &wanted), "{case:?}");
            }
        }
    }
}

#[test]
fn every_fixture_keeps_its_values_in_other_layouts() {
    for name in expected::files() {
        for options in [
            LoadOptions::new().layout(Packing::Pitched).split_complex(true),
            LoadOptions::new().order(Order::Row),
            LoadOptions::new().layout(Packing::Padded(8)).order(Order::Row).split_complex(true),
        ] {
            expected::check(name, &open_fixture(name).load_host(&options).unwrap());
        }
    }
}

/// `value` rounded once to a binary format with this many digits and this range of exponents.
fn round_to(value: f64, digits: i32, largest_exponent: i32) -> f64 {
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - largest_exponent);
    let unit = 2_f64.powi(exponent.min(largest_exponent) + 1 - digits);
    let rounded = (value / unit).round_ties_even() * unit;
    if rounded.abs() >= 2_f64.powi(largest_exponent + 1) { value * f64::INFINITY } else { rounded }
}

fn cast_by_hand(value: f64, to: Scalar) -> Vec<u8> {
    let bits = 8 * to.size() as u32;
    match to {
        Scalar::Bool => vec![u8::from(value != 0.0)],
        Scalar::F16 => f16::from_f64(round_to(value, 11, 15)).to_le_bytes().into(),
        Scalar::BF16 => bf16::from_f64(round_to(value, 8, 127)).to_le_bytes().into(),
        Scalar::F32 | Scalar::F64 => encode(to, &[value]),
        _ => {
            let lowest = if to.is_signed() { -1_i128 << (bits - 1) } else { 0 };
            let whole = (value.round() as i128).clamp(lowest, lowest + (1 << bits) - 1);
            whole.to_le_bytes()[..to.size()].into()
        }
    }
}

fn cast(w: Writer, class: Scalar, bytes: &[u8], to: Scalar) -> HostArray {
    let array = w.dense(class, "A", &[bytes.len() / class.size(), 1], &[w.raw(class, bytes)]);
    let options = LoadOptions::new().select(Selection::cast("A", to));
    try_load(&w.file(&[array]), &options).unwrap().take_array("A").unwrap()
}

#[test]
fn every_class_casts_to_every_type_by_matlabs_rules() {
    // The last two lie just above a tie in 16 bits, which a detour through float32 would lose.
    let mut values = vec![0.0, 0.49999999999999994, 0.5, 1.5, 2.5, 127.5, 255.5, 65519.9, 65520.0];
    values.extend([3e-8, 1e-40, 1e19, 1e300, f64::INFINITY]);
    values.extend([11, 8].map(|digits| 1.0 + 0.5_f64.powi(digits) + 0.5_f64.powi(40)));
    let mut rng = seeded(9);
    values.extend((0..300).map(|_| rng.f64() * 2_f64.powi(rng.i32(-30..70))));
    values.extend(values.clone().iter().map(|value| -value));
    for (class, w) in CLASSES.into_iter().zip(Writer::ALL.into_iter().cycle()) {
        let limit = 2_f64.powi(8 * class.size().min(6) as i32 - i32::from(class.is_signed()));
        let held = values.iter().map(|&value| match class {
            Scalar::F64 => value,
            Scalar::F32 => f64::from(value as f32),
            _ => {
                value.trunc().clamp(if class.is_signed() { -limit } else { 0.0 }, limit - 1.0) + 0.0
            }
        });
        let held: Vec<_> = held.collect();
        for to in Scalar::all() {
            let array = cast(w, class, &encode(class, &held), to);
            assert_eq!(array.element(), to.into());
            for (got, &value) in array.as_bytes().chunks(to.size()).zip(&held) {
                assert_eq!(got, cast_by_hand(value, to), "{value:e} from {class} to {to}");
            }
        }
    }
}

#[test]
fn nan_becomes_zero_in_integers_and_stays_nan_in_floats() {
    let nan = |to| cast(Writer::V6, Scalar::F64, &f64::NAN.to_le_bytes(), to);
    for to in CLASSES.into_iter().filter(|to| !to.is_float()) {
        assert_eq!(nan(to).as_bytes(), vec![0; to.size()]);
    }
    assert!(nan(Scalar::F16).as_slice::<f16>().unwrap()[0].is_nan());
    assert!(nan(Scalar::BF16).as_slice::<bf16>().unwrap()[0].is_nan());
}

#[test]
fn long_integers_take_no_detour_through_doubles() {
    let odd = (1_u64 << 60) + (1 << 36) + 1;
    let from = |to| cast(Writer::V6, Scalar::U64, bytemuck::cast_slice(&[odd, u64::MAX]), to);
    assert_eq!(from(Scalar::I64).as_slice::<i64>().unwrap(), [odd as i64, i64::MAX]);
    assert_eq!(from(Scalar::F32).as_slice::<f32>().unwrap(), [odd as f32, u64::MAX as f32]);
}

#[test]
fn a_cast_touches_only_the_numbers_that_it_names() {
    let options = selecting(&["volume"]).select(Selection::cast("scan", Scalar::F16));
    let got = expected::describe(open_fixture("example.mat").load_host(&options).unwrap().iter());
    let wanted = expected::leaves("example.mat");
    assert_eq!([&got["volume"], &got["scan.note"]], [&wanted["volume"], &wanted["scan.note"]]);
    assert_eq!([&got["scan.data"]["dtype"], &got["scan.trials{2}"]["dtype"]], ["float16"; 2]);
}

fn three_by_four(w: Writer) -> MatFile {
    let arrays = [w.doubles("A", &[3, 4], &ramp(12)), w.text("t", "text")];
    MatFile::from_bytes(w.file(&arrays)).unwrap()
}

#[test]
fn a_buffer_is_filled_through_its_strides_and_its_gaps_are_left_alone() {
    for w in Writer::ALL {
        let mut memory = [-1.0_f32; 12];
        let layout = Layout::strided(Scalar::F32.into(), &[2, 4], &[24, 4]).unwrap();
        let buffer = Buffer::from_bytes(bytemuck::cast_slice_mut(&mut memory), layout).unwrap();
        let selection = Selection::cast("A(3:-2:1,:)", Scalar::F32);
        three_by_four(w).load_into(selection, buffer, &LoadOptions::new()).unwrap();
        assert_eq!(memory, [3., 6., 9., 12., -1., -1., 1., 4., 7., 10., -1., -1.]);
    }
}

#[test]
fn many_buffers_fill_in_one_load_and_a_host_array_is_a_buffer() {
    let files = Writer::ALL.map(three_by_four);
    let mut batch = [0.0; 12];
    let items = files.iter().zip(batch.chunks_mut(3)).zip(1..).map(|((file, part), column)| {
        (file, format!("A(:,{column})").into(), Buffer::from_slice(part, &[3, 1]).unwrap())
    });
    matgpu::load_into_many(items, &LoadOptions::new()).unwrap();
    assert_eq!(batch[..], ramp(12));

    let mut array = HostArray::from_slice(Space::Pageable, &[3, 4], &[0.0; 12]).unwrap();
    files[1].load_into("A", &mut array, &LoadOptions::new()).unwrap();
    assert_eq!(array.as_slice::<f64>().unwrap(), ramp(12));
}

#[test]
fn a_buffer_of_the_wrong_size_shape_or_type_is_refused_untouched() {
    assert_says(Buffer::from_slice(&mut [0.0; 11], &[3, 4]).unwrap_err(), &["96 bytes", "has 88"]);
    let cases = [
        (Selection::from("A"), [3, 4], "cast"),
        (Selection::cast("A", Scalar::U16), [4, 3], "the buffer is for 4x3"),
        (Selection::from("t"), [1, 4], "numeric"),
    ];
    for (selection, shape, reason) in cases {
        let mut memory = [9_u16; 12];
        let buffer = Buffer::from_slice(&mut memory, &shape).unwrap();
        let error = three_by_four(Writer::V7).load_into(selection, buffer, &LoadOptions::new());
        assert_eq!(error.as_ref().unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_says(error.unwrap_err(), &[reason]);
        assert_eq!(memory, [9; 12]);
    }
}

#[test]
fn the_arrays_of_a_cell_do_not_share_one_buffer() {
    for w in Writer::ALL {
        let children = [1.0, 2.0].map(|value| w.doubles("", &[1, 1], &[value]));
        let file = MatFile::from_bytes(w.file(&[w.cell("c", &[1, 2], &children)])).unwrap();
        let mut memory = [0.0];
        let buffer = Buffer::from_slice(&mut memory, &[1, 1]).unwrap();
        assert_says(file.load_into("c", buffer, &LoadOptions::new()).unwrap_err(), &["numeric"]);
        assert_ne!(memory, [2.0]);
    }
}

#[test]
fn a_pitch_that_would_misalign_elements_is_refused() {
    for driver in [0, 12] {
        let rules = PitchRules { driver, ..PitchRules::default() };
        let layout = Layout::new(Scalar::F64.into(), &[4, 4], Packing::DriverPitch.into(), rules);
        assert_says(layout.unwrap_err(), &["powers of two"]);
    }
}

#[test]
fn memory_that_is_used_again_has_zeros_where_zeros_are_promised() {
    let (w, side) = (Writer::V6, 2047);
    let ones = w.raw(Scalar::U8, &vec![1; side * side]);
    let file = w.file(&[w.dense(Scalar::U8, "A", &[side, side], &[ones])]);
    let zeros =
        || HostArray::zeros(Space::Pageable, Scalar::U8.into(), &[2048, 2048], Default::default());
    let sum =
        |array: &HostArray| array.as_bytes().iter().map(|&byte| usize::from(byte)).sum::<usize>();
    zeros().unwrap().as_mut_slice::<u8>().unwrap().fill(9);
    let padded = try_load(&file, &LoadOptions::new().layout(Packing::Padded(128))).unwrap();
    assert_eq!(sum(padded.array("A").unwrap()), side * side);
    drop(padded);
    assert_eq!(sum(&zeros().unwrap()), 0);
}
