//! What writers other than MATLAB leave in a file, and the one thing that it can mean.

use matgpu::{ErrorKind, LoadOptions, MatFile, Scalar, Selection, Value};

use crate::common::fixture;
use crate::common::level5::{CHAR, MI_MATRIX, MI_UINT16, MI_UTF8, SPARSE, Writer};
use crate::support::{assert_says, doubles, load, load_one, rows, selecting, try_load};

fn wide(w: Writer, text: &str) -> Vec<u8> {
    let units: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    w.element(MI_UINT16, &w.ordered(&units, 2))
}

#[test]
fn text_whose_length_libmatio_understated_loads_with_what_follows_it() {
    let w = Writer::V7;
    let understated = |array: Vec<u8>, by: usize| {
        [w.words(&[MI_MATRIX, (array.len() - 8 - by) as u32]), array[8..].to_vec()].concat()
    };
    let text =
        |name| understated(w.matrix(CHAR, name, &[1, 15], &[wide(w, "a tested string")]), 16);
    let number = w.doubles("", &[1, 1], &[4.0]);
    let cell = understated(w.cell("c", &[1, 4], &[number.clone(), text(""), text(""), number]), 32);
    let bytes = w.file(&[text("s"), cell]);
    assert_eq!([rows(&bytes, "s"), rows(&bytes, "c{3}")], [["a tested string"]; 2]);
    assert_eq!([doubles(&bytes, "c{1}"), doubles(&bytes, "c{4}")], [[4.0]; 2]);
    assert!(load(&bytes).warnings().is_empty());
}

#[test]
fn a_checksum_with_its_bytes_reversed_is_verified_as_such() {
    let mut bytes = Writer::V7.file(&[Writer::V7.doubles("A", &[1, 2], &[1.0, 2.0])]);
    bytes.last_chunk_mut::<4>().unwrap().reverse();
    assert_eq!(doubles(&bytes, "A"), [1.0, 2.0]);
    assert_says(load(&bytes).warnings().concat(), &["CSMatIO"]);
}

#[test]
fn a_row_of_text_may_be_shorter_than_declared_but_a_matrix_may_not() {
    for w in Writer::ALL {
        for (width, data) in [
            (14, wide(w, "eyes closed")),
            (22, wide(w, "eyes closed")),
            (14, w.element(MI_UTF8, b"eyes closed")),
        ] {
            let file = |shape: &[usize]| {
                w.file(&[w.cell(
                    "c",
                    &[1, 1],
                    &[w.matrix(CHAR, "", shape, std::slice::from_ref(&data))],
                )])
            };
            assert_eq!(rows(&file(&[1, width]), "c{1}"), ["eyes closed"]);
            assert_says(
                load(&file(&[1, width])).warnings().concat(),
                &["c{1}", "fewer characters"],
            );
            assert!(try_load(&file(&[2, width / 2]), &LoadOptions::new()).is_err());
        }
    }
}

#[test]
fn half_a_surrogate_pair_is_kept_and_invalid_text_is_reported() {
    let w = Writer::V6;
    let file = |bytes: &[u8]| w.file(&[w.matrix(CHAR, "t", &[1, 2], &[w.element(MI_UTF8, bytes)])]);
    let Value::Text(text) = load_one(&file(b"a\xed\xa0\xbd"), "t") else { panic!() };
    assert_eq!(text.code_points(0).collect::<Vec<_>>(), [0x61, 0xd83d]);
    assert!(load(&file(b"a\xed\xa0\xbd")).warnings().is_empty());
    assert_says(load(&file(b"a\xff")).warnings().concat(), &["\"t\"", "U+FFFD"]);
}

#[test]
fn a_variable_that_is_stored_twice_is_reported() {
    let w = Writer::V6;
    let bytes = w.file(&[1.0, 2.0].map(|value| w.doubles("A", &[1, 1], &[value])));
    assert_says(load(&bytes).warnings().concat(), &["more than once: A"]);
}

#[test]
fn sparse_rows_are_sorted_and_their_repeats_added_before_a_cast() {
    for w in Writer::ALL {
        let parts = [
            w.numbers(Scalar::I32, &[2.0, 0.0, 2.0, 1.0]),
            w.numbers(Scalar::I32, &[0.0, 3.0, 3.0, 4.0]),
            w.numbers(Scalar::F64, &[1.4, 5.0, 1.4, 7.0]),
        ];
        let bytes = w.file(&[w.matrix(SPARSE, "S", &[3, 3], &parts)]);
        let options = LoadOptions::new().select(Selection::cast("S", Scalar::I16));
        let Ok(Value::Sparse(matrix)) = try_load(&bytes, &options).unwrap().take("S") else {
            panic!()
        };
        assert_eq!(matrix.column_starts.as_slice::<i32>().unwrap(), [0, 2, 2, 3]);
        assert_eq!(matrix.row_indices.as_slice::<i32>().unwrap(), [0, 2, 1]);
        assert_eq!(matrix.values.as_slice::<i16>().unwrap(), [5, 3, 7]);
        let warnings = MatFile::from_bytes(bytes).unwrap().check(&LoadOptions::new()).unwrap();
        assert_says(warnings.concat(), &["out of order"]);
    }
}

#[test]
fn every_listed_name_selects_its_own_value() {
    let w = Writer::V6;
    let number = |name, value| w.doubles(name, &[1, 1], &[value]);
    let inner = |name, value| w.structure(name, &[1, 1], &["b"], &[number("", value)]);
    let fields = ["a", "a.b", "c(1)", "d\"{", "e.f"];
    let children =
        [inner("", 1.0), number("", 2.0), number("", 3.0), number("", 4.0), number("", 5.0)];
    let bytes = w.file(&[
        w.structure("g", &[1, 1], &fields, &children),
        inner("a", 6.0),
        number("a.b", 7.0),
    ]);
    let file = MatFile::from_bytes(bytes.clone()).unwrap();

    fn leaves(path: String, info: &matgpu::Info) -> Vec<String> {
        let below =
            info.children.iter().flat_map(|(step, child)| leaves(path.clone() + step, child));
        if info.children.is_empty() { vec![path] } else { below.collect() }
    }
    let paths: Vec<_> = file
        .names()
        .flat_map(|name| leaves(name.to_owned(), &file.info(name, 9).unwrap()))
        .collect();
    let values: Vec<_> = paths.iter().flat_map(|path| doubles(&bytes, path)).collect();
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], "{paths:?}");
    assert_eq!(paths[4], "g.e.f");
    assert_eq!(doubles(&bytes, &file.field_path("g", "a.b")), [2.0]);
    assert_eq!(doubles(&bytes, &file.field_path("a", "b")), [6.0]);
}

#[test]
fn hdf5_loads_with_its_user_block_cut_off() {
    let bytes = std::fs::read(fixture("classes_v73.mat")).unwrap();
    assert_eq!(load(&bytes[512..]).iter().len(), load(&bytes).iter().len());
}

#[test]
fn a_table_with_words_in_it_is_called_text() {
    let error = MatFile::from_bytes("frame,joint\r\n0,head\r\n1,head\r\n").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotMat);
    assert_says(error, &["it is text", "frame,joint"]);
}

#[test]
fn a_name_that_a_truncated_file_lacks_is_blamed_on_the_truncation() {
    let w = Writer::V6;
    let bytes = w.file(&["A", "B"].map(|name| w.doubles(name, &[1, 1], &[1.0])));
    let error = try_load(&bytes[..bytes.len() - 40], &selecting(&["B"])).unwrap_err();
    assert!(error.message().starts_with("the file is truncated"), "{error}");
}
