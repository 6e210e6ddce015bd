//! Fields of many elements, patterns in names, and paths into what was loaded.

use matgpu::ErrorKind::{InvalidArgument, NotFound};
use matgpu::{
    Cell, Complex, Format, HostArray, InfoKind, LoadOptions, MatFile, SaveOptions, Scalar,
    Selection, Space, Struct, Text, Value, Variables,
};

use crate::support::*;

fn number<T: matgpu::Element>(value: T) -> Value<HostArray> {
    Value::Array(HostArray::from_slice(Space::Pageable, &[1, 1], &[value]).unwrap())
}

/// `s.e` is 2x3, and element `n` has `x = n` and `inner(1:2).y = [10n, 10n + 1]`.
fn files() -> impl Iterator<Item = MatFile> {
    let element = |n: f64| {
        let inner = Struct::new(&[1, 2], ["y"], [number(10. * n), number(10. * n + 1.)]);
        [number(n), Value::Struct(inner.unwrap())]
    };
    let elements = Struct::new(&[2, 3], ["x", "inner"], (1..=6).map(f64::from).flat_map(element));
    let name = Value::Text(Text::new("run 7").unwrap());
    let s = Struct::single([("e", Value::Struct(elements.unwrap())), ("name", name)]);
    let z = number(Complex { re: 1.5_f32, im: -2. });
    let cells = Cell::new(&[1, 4], [number(0.1), number(u64::MAX), number(2_f64.powi(31)), z]);
    let variables = Variables::from_iter([
        ("s", Value::Struct(s.unwrap())),
        ("c", Value::Cell(cells.unwrap())),
        ("a_time", number(1_u8)),
        ("b_time", number(2_u8)),
    ]);
    [Format::V6, Format::V7, Format::V73].into_iter().map(move |format| {
        let file = tempfile::tempfile().unwrap();
        matgpu::save_mat_into(&file, &variables, &SaveOptions::new().format(format)).unwrap();
        MatFile::from_file("test", file, &Default::default()).unwrap()
    })
}

#[test]
fn a_field_of_many_elements_is_a_cell_array() {
    let cases: [(_, &[usize], &[f64]); 8] = [
        ("s.e.x", &[2, 3], &[1., 2., 3., 4., 5., 6.]),
        ("s.e(:).x", &[6, 1], &[1., 2., 3., 4., 5., 6.]),
        ("s.e(2,[3 1]).x", &[1, 2], &[6., 2.]),
        ("s.e(2:1).x", &[1, 0], &[]),
        ("s.e.x(1,:)", &[1, 3], &[1., 3., 5.]),
        ("s.e(2:5).x(2)", &[1, 1], &[3.]),
        ("s.e(1:2).inner.y", &[1, 2], &[10., 11., 20., 21.]),
        ("s(:).e(3).x", &[], &[]),
    ];
    for file in files() {
        let (refused, cases) = cases.split_last().unwrap();
        assert_eq!(file.load_host(&selecting(&[refused.0])).unwrap_err().kind(), InvalidArgument);
        for &(path, shape, want) in cases {
            // The load must not end at the first element, nor before a later path.
            for paths in [&[path][..], &[path, "s.name"], &["s.e(1).x", path]] {
                let loaded = file.load_host(&selecting(paths).checksum(false)).unwrap();
                let (column, mut found) = (loaded.get(path).unwrap(), Vec::new());
                let mut collect = |path: &str, _| loaded.scalar::<f64>(path).map(|x| found.push(x));
                column.try_for_each_leaf(path, &mut collect).unwrap();
                assert_eq!(
                    (column.container().unwrap().shape, &found[..]),
                    (shape, want),
                    "{path}"
                );
            }
            let info = file.info(path, 1).unwrap();
            assert_eq!((info.kind, &info.shape[..]), (InfoKind::Cell, shape));
            assert_eq!(info.children.len(), shape.iter().product::<usize>());
        }
        for (path, want) in [("s.e.x{4}", 4), ("s.e.inner.y{4}{2}(1)", 41)] {
            let loaded = file.load_host(&selecting(&[path])).unwrap();
            assert_eq!(loaded.scalar::<u8>(path).unwrap(), want);
        }
        let error = file.load_host(&selecting(&["s.e.inner.z"])).unwrap_err();
        assert_says(&error, &["element 1", "no field \"z\""]);
    }
}

#[test]
fn a_pattern_selects_every_match() {
    for file in files() {
        let options = LoadOptions::new().select(Selection::cast("*_t?me", Scalar::F32));
        let loaded = file.load_host(&options.select("b_time")).unwrap();
        let scalar = |value: &Value<HostArray>| value.as_array().unwrap().element().scalar;
        let found: Vec<_> = loaded.iter().map(|(key, value)| (key, scalar(value))).collect();
        assert_eq!(found, [("a_time", Scalar::F32), ("b_time", Scalar::U8)]);
        assert_eq!(file.info("b*", 0).unwrap().class, "uint8");
        assert_says(file.info("*_time", 0).unwrap_err(), &["matches 2"]);
        assert_eq!(file.expand("*_rate").unwrap_err().kind(), NotFound);
    }
}

#[test]
fn paths_lead_into_loaded_values() {
    let loaded = files().next().unwrap().load_host(&LoadOptions::new()).unwrap();
    assert_eq!(loaded.scalar::<f64>("s.e(2,3).inner(end).y").unwrap(), 61.);
    assert_eq!(loaded.scalar::<i32>("s.e(2).x").unwrap(), 2);
    assert_eq!(loaded.scalar::<u64>("c{2}").unwrap(), u64::MAX);
    assert_eq!(loaded.scalar::<Complex<f64>>("c{4}").unwrap(), Complex { re: 1.5, im: -2. });
    assert_eq!(loaded.text("s.name").unwrap(), "run 7");
    assert_eq!(loaded.array("c{1}").unwrap().shape(), [1, 1]);
    let inexact = [
        loaded.scalar::<f32>("c{1}").map(drop),
        loaded.scalar::<i64>("c{1}").map(drop),
        loaded.scalar::<i64>("c{2}").map(drop),
        loaded.scalar::<f64>("c{2}").map(drop),
        loaded.scalar::<i32>("c{3}").map(drop),
        loaded.scalar::<f64>("c{4}").map(drop),
    ];
    inexact.into_iter().for_each(|result| assert_says(result.unwrap_err(), &["exactly"]));
    assert_says(loaded.scalar::<f64>("s.name").unwrap_err(), &["s.name", "not a number"]);
    assert_says(loaded.text("s.nmae").unwrap_err(), &["name"]);
    assert_says(loaded.get("s.e.x").unwrap_err(), &["select its path"]);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_follow_any_layout() {
    use matgpu::{Order, Packing};
    let file = open_fixture("example.mat");
    let plain = file.load_host(&selecting(&["volume"])).unwrap();
    for (order, packing) in [(Order::Column, Packing::Pitched), (Order::Row, Packing::Linear)] {
        let options = selecting(&["volume", "volume(1:0,:,:)"]).order(order).layout(packing);
        let mut loaded = file.load_host(&options).unwrap();
        assert_eq!(loaded.array("volume(1:0,:,:)").unwrap().view::<u16>().unwrap().len(), 0);
        let mut volume = loaded.take_array("volume").unwrap();
        let view = volume.view::<u16>().unwrap();
        assert!(view.t().iter().eq(plain.array("volume").unwrap().as_slice::<u16>().unwrap()));
        assert_eq!(view[[3, 2, 1]], plain.scalar::<u16>("volume(4,3,2)").unwrap());
        volume.view_mut::<u16>().unwrap()[[0, 0, 0]] = 9;
        assert_eq!(volume.as_slice::<u16>().unwrap()[0], 9);
        assert!(volume.view::<f32>().is_err());
    }
}
