//! A slice equals the same slice of a full load, and reads little else.

use fastrand::Rng;
use matgpu::{HostArray, LoadOptions, MatFile, Order, Packing, Scalar, Value};

use crate::common::level5::Writer;
use crate::common::{
    CLASSES, column_major_bytes, expected, fixture, random_bytes, seeded, subscripts,
};
use crate::support::*;

/// A subscript as it is typed, and the 0-based indices that it stands for.
fn random_subscript(rng: &mut Rng, extent: usize) -> (String, Vec<usize>) {
    if extent == 0 || rng.u8(..4) == 0 {
        return (":".to_owned(), (0..extent).collect());
    }
    let [first, last] = [0; 2].map(|_| rng.usize(1..=extent));
    let [first_text, last_text] = [first, last].map(|index| match (rng.bool(), extent - index) {
        (true, 0) => "end".to_owned(),
        (true, back) => format!("end-{back}"),
        (false, _) => index.to_string(),
    });
    if rng.u8(..5) == 0 {
        return (first_text, vec![first - 1]);
    }
    // Now and then the step leads away from the end, and the range is empty.
    let step = [1, 1, 2, 3, rng.usize(1..=extent)][rng.usize(..5)];
    if (first <= last) != (rng.u8(..12) == 0) {
        (format!("{first_text}:{step}:{last_text}"), (first - 1..last).step_by(step).collect())
    } else {
        let indices = (last - 1..first).rev().step_by(step).collect();
        (format!("{first_text}:-{step}:{last_text}"), indices)
    }
}

/// Subscripts, the shape that MATLAB gives their result, and the linear index of each element.
fn random_slice(rng: &mut Rng, shape: &[usize]) -> (String, Vec<usize>, Vec<usize>) {
    let count = if rng.bool() { shape.len() } else { rng.usize(1..=shape.len() + 1) };
    let mut extents: Vec<_> = shape.iter().copied().chain([1]).take(count - 1).collect();
    extents.push(shape[count - 1..].iter().product());
    let (texts, lists): (Vec<_>, Vec<_>) =
        extents.iter().map(|&n| random_subscript(rng, n)).unzip();
    let mut result: Vec<_> = lists.iter().map(Vec::len).collect();
    let linear = |index: Vec<usize>| {
        (0..count).rfold(0, |sum, axis| sum * extents[axis] + lists[axis][index[axis]])
    };
    let picked = subscripts(&result).map(linear).collect();
    if count == 1 {
        let long: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
        result = match long[..] {
            _ if texts[0] == ":" => vec![result[0], 1],
            // A vector keeps its direction.
            [axis] => {
                (0..=axis.max(1)).map(|own| if own == axis { result[0] } else { 1 }).collect()
            }
            _ => vec![1, result[0]],
        };
    }
    while result.len() > 2 && result.last() == Some(&1) {
        result.pop();
    }
    (format!("({})", texts.join(",")), result, picked)
}

/// As [`random_slice`], now and then sliced again.
fn random_chain(rng: &mut Rng, shape: &[usize]) -> (String, Vec<usize>, Vec<usize>) {
    let (mut text, mut shape, mut picked) = random_slice(rng, shape);
    while rng.u8(..3) == 0 {
        let (next, result, within) = random_slice(rng, &shape);
        let merged = shape.iter().skip(next.matches(',').count());
        if merged.filter(|&&extent| extent != 1).count() <= 1 {
            picked = within.iter().map(|&index| picked[index]).collect();
            (text, shape) = (text + &next, result);
        }
    }
    (text, shape, picked)
}

fn array_of(value: &Value<HostArray>) -> Option<&HostArray> {
    if let Value::Text(text) = value { Some(text.units()) } else { value.as_array() }
}

/// Loads a few overlapping slices at once, in a random layout.
fn check_slices(rng: &mut Rng, file: &MatFile, path: &str, whole: &HostArray) {
    let slices: Vec<_> = (0..rng.usize(1..=3)).map(|_| random_chain(rng, whole.shape())).collect();
    let paths: Vec<_> = slices.iter().map(|slice| format!("{path}{}", slice.0)).collect();
    let options = paths
        .iter()
        .fold(LoadOptions::new(), LoadOptions::select)
        .layout([Packing::Linear, Packing::Pitched, Packing::Padded(4)][rng.usize(..3)])
        .order(if rng.bool() { Order::Column } else { Order::Row })
        .split_complex(rng.bool())
        .threads(rng.usize(1..=3));
    let loaded = file.load_host(&options).unwrap();
    let elements: Vec<_> = whole.as_bytes().chunks(whole.element().size()).collect();
    for (path, (_, shape, picked)) in paths.iter().zip(slices) {
        let slice = array_of(loaded.get(path).unwrap()).unwrap();
        let context = format!("{path} of {:?} in {file:?}, among {paths:?}", whole.shape());
        assert_eq!((slice.shape(), slice.element()), (&shape[..], whole.element()), "{context}");
        let wanted: Vec<_> = picked.iter().flat_map(|&index| elements[index]).copied().collect();
        assert!(column_major_bytes(slice) == wanted, "{context}");
    }
}

#[test]
fn slices_of_every_array_in_every_fixture_equal_those_of_a_full_load() {
    let mut rng = seeded(5);
    for name in expected::files() {
        let file = open_fixture(name);
        for (name, value) in file.load_host(&LoadOptions::new()).unwrap().iter() {
            let mut check = |path: &str, leaf| {
                if let Some(whole) = array_of(leaf) {
                    (0..8).for_each(|_| check_slices(&mut rng, &file, path, whole));
                }
                Ok::<_, ()>(())
            };
            value.try_for_each_leaf(name, &mut check).unwrap();
        }
    }
}

fn check_random_array(rng: &mut Rng, w: Writer, shape: &[usize], rounds: usize) {
    let class = CLASSES[rng.usize(..10)];
    let part = |rng: &mut Rng| {
        let stored = Some(CLASSES[rng.usize(..10)]).filter(|stored| stored.fits_in(class));
        let stored = stored.unwrap_or(class);
        w.raw(stored, &random_bytes(rng, shape.iter().product::<usize>() * stored.size()))
    };
    let parts: Vec<_> = (0..rng.usize(1..=2)).map(|_| part(rng)).collect();
    let array = w.dense(class, "", shape, &parts);
    let cell = w.cell("c", &[1, 3], &[w.text("", "before"), array, w.text("", "after")]);
    let file = MatFile::from_bytes(w.file(&[cell])).unwrap();
    let whole = file.load_host(&selecting(&["c{2}"])).unwrap();
    (0..rounds).for_each(|_| check_slices(rng, &file, "c{2}", whole.array("c{2}").unwrap()));
}

#[test]
fn slices_of_random_classes_and_ranks_equal_those_of_a_full_load() {
    let mut rng = seeded(6);
    for w in Writer::ALL.repeat(100) {
        let shape: Vec<_> = (0..rng.usize(2..=5)).map(|_| rng.usize(1..=7)).collect();
        check_random_array(&mut rng, w, &shape, 5);
    }
}

#[test]
fn slices_of_arrays_longer_than_any_buffer_equal_those_of_a_full_load() {
    let mut rng = seeded(7);
    for w in [Writer::V6, Writer { level: Some(0), big_endian: true, ..Writer::V7 }] {
        for shape in [&[601, 997][..], &[3, 200_003], &[200_003, 3], &[83, 79, 89]] {
            check_random_array(&mut rng, w, shape, 3);
        }
    }
}

#[test]
fn slices_of_cells_and_struct_arrays_keep_their_elements_in_order() {
    for name in ["classes_v6.mat", "classes_v7.mat", "classes_v73.mat"] {
        let loaded =
            open_fixture(name).load_host(&selecting(&["records(2,end:-2:1)", "cells(1,:)"]));
        let got = expected::describe(loaded.unwrap().iter());
        for (path, source) in [
            ("records(2,end:-2:1)(1).x", "records(6).x"),
            ("records(2,end:-2:1)(2).name", "records(2).name"),
            ("cells(1,:){2}", "cells{3}"),
            ("cells(1,:){3}.inner", "cells{5}.inner"),
        ] {
            assert_eq!(got[path], expected::leaves(name)[source], "{name}: {path}");
        }
    }
}

#[test]
fn a_slice_of_a_slice_cannot_merge_its_dimensions() {
    let w = Writer::V6;
    let file = MatFile::from_bytes(w.file(&[w.doubles("A", &[3, 3], &[0.0; 9])])).unwrap();
    let error = file.load_host(&selecting(&["A(1:2,:)(2:3)"])).unwrap_err();
    assert_eq!(error.message(), "a slice of a 2x3 slice needs a subscript for each dimension");
}

const STACK: [usize; 3] = [256, 64, 200];

fn stack_and_scalar(w: Writer) -> Vec<u8> {
    let data = w.raw(Scalar::U8, &random_bytes(&mut seeded(8), STACK.iter().product()));
    w.file(&[w.dense(Scalar::U8, "stack", &STACK, &[data]), w.doubles("small", &[1, 1], &[7.0])])
}

#[test]
fn an_unwanted_variable_is_not_read_past_its_header() {
    for w in [Writer::V6, Writer { level: Some(1), ..Writer::V7 }] {
        let (file, log) = Logged::open(stack_and_scalar(w));
        assert_eq!(file.info("stack", 9).unwrap().shape, STACK);
        file.load_host(&selecting(&["small"])).unwrap();
        assert!(log.take_total() < 16 << 10);
    }
}

#[test]
fn a_frame_of_an_uncompressed_stack_reads_only_its_range() {
    let (file, log) = Logged::open(stack_and_scalar(Writer::V6));
    log.take_total();
    file.load_host(&selecting(&["stack(:,:,77)"])).unwrap();
    assert!((16 << 10..20 << 10).contains(&log.take_total()));
    file.load_host(&selecting(&["stack(:,:,1:100:end)"])).unwrap();
    assert!((32 << 10..36 << 10).contains(&log.take_total()));
}

#[test]
fn a_stream_is_read_once_for_all_its_slices_and_only_in_part_without_its_checksum() {
    let (file, log) = Logged::open(stack_and_scalar(Writer { level: Some(1), ..Writer::V7 }));
    log.take_total();
    file.load_host(&selecting(&["stack(:,:,end)", "stack(:,:,1)", "stack"])).unwrap();
    assert!((file.size() * 9 / 10..file.size() * 11 / 10).contains(&log.take_total()));
    file.load_host(&selecting(&["stack(:,:,1)"]).checksum(false)).unwrap();
    assert!(log.take_total() < file.size() / 4);
}

#[test]
fn a_slice_of_a_chunked_array_reads_only_its_chunks() {
    let (file, log) = Logged::open(std::fs::read(fixture("v73/many_chunks.mat")).unwrap());
    log.take_total();
    file.load_host(&selecting(&["A(1:3,65:66)"])).unwrap();
    let of_slice = log.take_total();
    file.load_host(&selecting(&["A"])).unwrap();
    let of_whole = log.take_total();
    assert!(of_slice * 8 < of_whole, "{of_slice} and {of_whole} bytes");
}
