//! The Rust interface. Python's tests cover every class and layout, and other readers.

use std::cell::Cell as Counter;
use std::fs;
use std::ops::{ControlFlow, Range};

use matgpu::{
    ArrayView, Cell, ElementType, Elements, ErrorKind, Format, HostArray, LazyArray, LoadOptions,
    MatFile, MatWriter, Result, Savable, SaveOptions, Scalar, Space, Sparse, Struct, Text, Value,
    Variables, save_mat, save_mat_with,
};

use crate::common::{column_major_bytes, fixture};

const FORMATS: [Format; 3] = [Format::V6, Format::V7, Format::V73];

fn view<'a, T: matgpu::Element>(elements: &'a [T]) -> ArrayView<'a> {
    ArrayView::from_slice(elements, &[elements.len()]).unwrap()
}

#[test]
fn values_that_are_built_by_hand_load_by_their_paths() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("out.mat");
    let numbers = [&[1_i16], &[2], &[3], &[4]].map(|number| Value::Array(view(number)));
    let sparse = Sparse::new([3, 2], view(&[0, 1, 2]), view(&[2, 0]), view(&[5.0, 6.0]))?;
    let cells = [Value::Text(Text::from_rows(&["a", "bcé"])?), Value::Sparse(Box::new(sparse))];
    let variables = Variables::from_iter([
        ("s", Value::Struct(Struct::new(&[1, 2], ["x", "y"], numbers)?)),
        ("c", Value::Cell(Cell::new(&[2, 1], cells)?)),
    ]);
    for format in FORMATS {
        save_mat_with(&path, &variables, &SaveOptions::new().format(format))?;
        let options = LoadOptions::new().select("s(2).x").select("c{1}").select("c{2}");
        let loaded = MatFile::open(&path)?.load_host(&options)?;
        assert_eq!(loaded.array("s(2).x")?.as_slice::<i16>()?, [3]);
        let (Value::Text(text), Value::Sparse(matrix)) = (loaded.get("c{1}")?, loaded.get("c{2}")?)
        else {
            panic!("{loaded:?}")
        };
        assert_eq!(text.rows(), ["a  ", "bcé"]);
        assert_eq!(matrix.row_indices.as_slice::<i32>()?, [2, 0]);
    }
    Ok(())
}

#[test]
fn constructors_refuse_what_does_not_add_up() {
    let one = || Value::Array(view(&[1.0]));
    let errors = [
        (Cell::new(&[2, 1], [one()]).unwrap_err(), "needs 2 values, not 1"),
        (Struct::single([("x", one()), ("x", one())]).unwrap_err(), "named twice"),
        (
            Sparse::new([3, 1], view(&[0, 2]), view(&[1, 1]), view(&[1, 2])).unwrap_err(),
            "must rise",
        ),
        (Sparse::new([3, 2], view(&[0, 9, 1]), view(&[1]), view(&[1])).unwrap_err(), "a start"),
        (ArrayView::from_slice(&[1], &[2, 1]).unwrap_err(), "do not make a 2x1 array"),
    ];
    for (error, words) in errors {
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn padded_row_major_and_split_arrays_are_saved_as_their_elements() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("out.mat");
    let options = LoadOptions::new().order(matgpu::Order::Row).split_complex(true);
    let file = MatFile::open(fixture("example.mat"))?;
    let odd = file.load_host(&options.layout(matgpu::Packing::Padded(16)))?;
    save_mat(&path, &odd)?;
    let again = MatFile::open(&path)?.load_host(&LoadOptions::new())?;
    let arrays = odd.iter().filter_map(|(name, value)| Some((name, value.as_array()?)));
    assert!(
        arrays
            .map(|(name, array)| {
                assert!(
                    again.array(name).unwrap().as_bytes() == column_major_bytes(array),
                    "{name}"
                );
                array.element().complex
            })
            .filter(|&is_complex| is_complex)
            .count()
            > 0
    );
    Ok(())
}

/// Each column holds its own number.
#[derive(Default)]
struct Columns {
    largest_read: Counter<usize>,
}

impl Savable for Columns {
    fn elements(&self) -> Elements<'_> {
        Elements::Lazy(self)
    }
}

impl LazyArray for Columns {
    fn element(&self) -> ElementType {
        Scalar::U8.into()
    }

    fn shape(&self) -> &[usize] {
        &[1_000_000, 150]
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<Box<dyn Savable + '_>> {
        let columns: Vec<_> =
            ranges[1].clone().map(|column| vec![column as u8; ranges[0].len()]).collect();
        let shape = [ranges[0].len(), ranges[1].len()];
        self.largest_read.update(|largest| largest.max(shape[0] * shape[1]));
        Ok(Box::new(HostArray::from_slice(Space::Pageable, &shape, &columns.concat())?))
    }
}

#[test]
fn a_lazy_array_is_read_in_bounded_slabs() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, columns) = (folder.path().join("out.mat"), Columns::default());
    for format in FORMATS {
        let options = SaveOptions::new().format(format).sync(false);
        save_mat_with(&path, [("x", &Value::Array(&columns))], &options)?;
        let last_row = MatFile::open(&path)?.load_host(&LoadOptions::new().select("x(end,:)"))?;
        assert_eq!(last_row.array("x(end,:)")?.as_bytes(), Vec::from_iter(0..150));
    }
    assert!(columns.largest_read.get() <= 64 << 20);
    Ok(())
}

#[test]
fn a_writer_that_was_cancelled_never_replaces_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("out.mat");
    fs::write(&path, "old")?;
    let options = SaveOptions::new().threads(4).on_progress(|progress| match progress.done {
        ..3_000_000 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    });
    let mut writer = MatWriter::create(&path, &options)?;
    let error = writer.add("x", &Value::Array(Columns::default())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(writer.finish().unwrap_err().message().contains("an earlier write failed"));
    assert_eq!((fs::read(&path)?, fs::read_dir(&folder)?.count()), (b"old".to_vec(), 1));
    Ok(())
}
