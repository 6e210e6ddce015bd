//! Level 5 as real writers bend it: array headers, dense numbers and sparse matrices.

use matgpu::{
    Complex, ErrorKind, HostArray, IndexWidth, LoadOptions, Scalar, Selection, Sparse, Value,
};

use crate::common::expected::indices;
use crate::common::level5::*;
use crate::common::{CLASSES, ramp};
use crate::support::*;

/// A file of the 1x2 double `A`, with one of the three elements of its header replaced.
fn with_header_element(w: Writer, position: usize, element: Vec<u8>) -> Vec<u8> {
    let mut head = w.head(class_flags(Scalar::F64), "A", &[1, 2]);
    head[position] = element;
    w.file(&[w.element(MI_MATRIX, &[head.concat(), w.numbers(Scalar::F64, &ramp(2))].concat())])
}

#[test]
fn flags_may_be_tagged_as_signed() {
    for w in Writer::ALL {
        let flags = w.element(MI_INT32, &w.words(&[class_flags(Scalar::F64), 0]));
        assert_eq!(doubles(&with_header_element(w, 0, flags), "A"), ramp(2));
    }
}

#[test]
fn dimensions_may_be_tagged_as_unsigned_but_must_fit_a_signed_word() {
    for w in Writer::ALL {
        let file = |shape| with_header_element(w, 1, w.element(MI_UINT32, &w.words(shape)));
        assert_eq!(doubles(&file(&[1, 2]), "A"), ramp(2));
        assert_says(refusal(&file(&[1 << 31, 2])), &["dimension"]);
    }
}

#[test]
fn a_name_may_have_any_tag_and_a_cells_name_is_ignored() {
    for w in Writer::ALL {
        for data_type in [MI_UTF8, MI_UINT8, MI_UINT16] {
            let file = with_header_element(w, 2, w.element(data_type, "größe".as_bytes()));
            assert_eq!(doubles(&file, "größe"), ramp(2));
        }
        let file = w.file(&[w.cell("c", &[1, 1], &[w.doubles("inner", &[1, 1], &[3.0])])]);
        assert_eq!((load(&file).iter().len(), doubles(&file, "c{1}")), (1, vec![3.0]));
    }
}

#[test]
fn every_stored_type_is_delivered_as_its_class() {
    for w in Writer::ALL {
        for (class, stored) in CLASSES.into_iter().flat_map(|c| CLASSES.map(|stored| (c, stored))) {
            let lowest = if class.is_signed() && stored.is_signed() { -128.0 } else { 0.0 };
            let values = [lowest, 1.0, 127.0, 64.0, 5.0];
            let loaded =
                load(&w.file(&[w.dense(class, "A", &[5, 1], &[w.numbers(stored, &values)])]));
            let array = loaded.array("A").unwrap();
            assert_eq!(array.element(), class.into());
            assert_eq!(
                array.as_bytes(),
                encode(class, &values),
                "{class} stored as {stored}, {w:?}"
            );
        }
    }
}

#[test]
fn complex_parts_have_their_own_types_and_keep_their_own_nans() {
    for w in Writer::ALL {
        let parts = [w.numbers(Scalar::U8, &[1.0, 2.0]), w.numbers(Scalar::F64, &[f64::NAN, -0.5])];
        let file = w.file(&[w.dense(Scalar::F64, "z", &[1, 2], &parts)]);
        let wanted = [1.0, f64::NAN, 2.0, -0.5];
        assert_eq!(load(&file).array("z").unwrap().as_bytes(), encode(Scalar::F64, &wanted));
        let options = LoadOptions::new().select(Selection::cast("z", Scalar::F32));
        let cast = try_load(&file, &options).unwrap();
        let cast: &[Complex<f32>] = cast.array("z").unwrap().as_slice().unwrap();
        assert!(cast[0].re == 1.0 && cast[0].im.is_nan() && cast[1] == Complex::new(2.0, -0.5));
    }
}

#[test]
fn a_count_that_disagrees_with_the_dimensions_is_refused_before_allocating() {
    for w in Writer::ALL {
        for shape in [[2, 2], [1, 2], [1 << 30, 1 << 30]] {
            let file = w.file(&[w.doubles("A", &shape, &ramp(3)), w.doubles("B", &[1, 1], &[7.0])]);
            let error = refusal(&file);
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert_says(error, &["\"A\"", "found 24"]);
            assert_eq!(doubles(&file, "B"), [7.0]);
        }
    }
}

#[test]
fn logical_is_bool_and_no_shape_is_squeezed() {
    for w in Writer::ALL {
        let mask = w.dense(Scalar::Bool, "m", &[1, 1, 3], &[w.raw(Scalar::U8, &[0, 1, 200])]);
        let empties = [w.doubles("row", &[1, 0], &[]), w.doubles("wide", &[0, 10], &[])];
        let loaded = load(&w.file(&[&[mask][..], &empties].concat()));
        assert_eq!(loaded.array("m").unwrap().as_slice::<bool>().unwrap(), [false, true, true]);
        let shapes = ["m", "row", "wide"].map(|name| loaded.array(name).unwrap().shape());
        assert_eq!(shapes, [&[1, 1, 3][..], &[1, 0], &[0, 10]]);
    }
}

const ROWS: [u32; 3] = [0, 3, 1];
const STARTS: [u32; 4] = [0, 2, 2, 3];

#[track_caller]
fn sparse(w: Writer, matrix: Vec<u8>) -> Sparse<HostArray> {
    let Value::Sparse(matrix) = load_one(&w.file(&[matrix]), "S") else {
        panic!("it is not sparse")
    };
    *matrix
}

#[track_caller]
fn assert_pattern(matrix: &Sparse<HostArray>) {
    assert_eq!(matrix.shape, [4, 3]);
    assert_eq!(indices(&matrix.row_indices), ROWS.map(i64::from));
    assert_eq!(indices(&matrix.column_starts), STARTS.map(i64::from));
}

fn with_pattern(w: Writer, flags: u32, values: Vec<u8>) -> Vec<u8> {
    let [rows, starts] = [&ROWS[..], &STARTS].map(|list| w.element(MI_INT32, &w.words(list)));
    w.matrix(flags, "S", &[4, 3], &[rows, starts, values])
}

#[test]
fn sparse_arrays_with_spare_capacity_are_trimmed() {
    for w in Writer::ALL {
        let values = [w.numbers(Scalar::F64, &ramp(5))];
        let matrix = sparse(w, w.sparse("S", [4, 3], &[0, 3, 1, 999, 999], &STARTS, &values));
        assert_pattern(&matrix);
        assert_eq!(matrix.values.as_slice::<f64>().unwrap(), ramp(3));
    }
}

#[test]
fn an_all_zero_sparse_matrix_has_no_rows_or_values() {
    for w in Writer::ALL {
        let matrix = sparse(w, w.sparse("S", [4, 3], &[], &[0; 4], &[w.numbers(Scalar::F64, &[])]));
        assert_eq!((matrix.shape, indices(&matrix.column_starts)), ([4, 3], vec![0; 4]));
        assert!(matrix.values.layout().is_empty() && matrix.row_indices.layout().is_empty());
    }
}

#[test]
fn logical_sparse_values_are_single_bytes_whatever_their_tag() {
    for w in Writer::ALL {
        for data_type in [MI_DOUBLE, MI_UINT8] {
            let matrix =
                sparse(w, with_pattern(w, SPARSE | LOGICAL, w.element(data_type, &[1; 3])));
            assert_pattern(&matrix);
            assert_eq!(matrix.values.as_slice::<bool>().unwrap(), [true; 3]);
        }
    }
}

#[test]
fn octaves_logical_sparse_of_class_uint8_is_sparse() {
    for w in Writer::ALL {
        let values = w.numbers(Scalar::F64, &[1.0; 3]);
        let matrix = sparse(w, with_pattern(w, class_flags(Scalar::Bool), values));
        assert_pattern(&matrix);
        assert_eq!(matrix.values.as_slice::<bool>().unwrap(), [true; 3]);
    }
}

#[test]
fn sparse_values_are_converted_by_their_tags() {
    for w in Writer::ALL {
        let parts =
            [w.numbers(Scalar::I16, &[-300.0, 2.0, 3.0]), w.numbers(Scalar::F32, &[0.5; 3])];
        let matrix = sparse(w, w.sparse("S", [4, 3], &ROWS, &STARTS, &parts));
        assert_eq!(matrix.values.as_bytes(), encode(Scalar::F64, &[-300., 0.5, 2., 0.5, 3., 0.5]));
    }
}

#[test]
fn sparse_indices_that_would_lead_out_of_bounds_are_refused() {
    let cases = [
        ([0, 4, 1], STARTS, "row index is 4"),
        ([0, u32::MAX, 1], STARTS, "row index is -1"),
        (ROWS, [0, 3, 2, 3], "column starts"),
        (ROWS, [1, 2, 2, 3], "column starts"),
        (ROWS, [0, 2, 2, 9], "9 nonzeros"),
    ];
    for (w, (rows, starts, reason)) in Writer::ALL.into_iter().flat_map(|w| cases.map(|c| (w, c))) {
        let values = [w.numbers(Scalar::F64, &ramp(3))];
        let file = w.file(&[w.sparse("S", [4, 3], &rows, &starts, &values)]);
        assert_says(refusal(&file), &["\"S\"", reason]);
        let checked = matgpu::MatFile::from_bytes(file).unwrap().check(&LoadOptions::new());
        assert_says(&checked.unwrap_err()[0], &[reason]);
    }
}

#[test]
fn sparse_indices_have_the_width_that_is_asked_for() {
    let w = Writer::V7;
    let file = w.file(&[with_pattern(w, SPARSE, w.numbers(Scalar::F64, &ramp(3)))]);
    for (width, scalar) in [(IndexWidth::Auto, Scalar::I32), (IndexWidth::I64, Scalar::I64)] {
        let loaded = try_load(&file, &LoadOptions::new().index_width(width)).unwrap();
        let Value::Sparse(matrix) = loaded.get("S").unwrap() else { panic!() };
        assert_pattern(matrix);
        assert_eq!(
            [&matrix.row_indices, &matrix.column_starts].map(|a| a.element().scalar),
            [scalar; 2]
        );
    }
}
