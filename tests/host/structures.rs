//! Level 5 as real writers bend it: text, structs and objects.

use matgpu::{ErrorKind, InfoKind, MatFile, Scalar, Value};

use crate::common::level5::*;
use crate::support::*;

fn text_file(w: Writer, shape: [usize; 2], data_type: u32, payload: &[u8]) -> Vec<u8> {
    w.file(&[w.matrix(CHAR, "t", &shape, &[w.element(data_type, payload)])])
}

#[test]
fn text_in_every_encoding_is_kept_as_utf16_units() {
    let text = "aé温😀";
    let units: Vec<u16> = text.encode_utf16().collect();
    let points: Vec<u32> = text.chars().map(u32::from).collect();
    for w in Writer::ALL {
        let utf16 = w.ordered(bytemuck::cast_slice(&units), 2);
        let encodings = [
            (MI_UINT16, utf16.clone()),
            (MI_UTF16, utf16),
            (MI_UTF8, text.into()),
            (MI_UTF32, w.words(&points)),
        ];
        for (data_type, payload) in encodings {
            let loaded = load_one(&text_file(w, [1, 5], data_type, &payload), "t");
            let Value::Text(loaded) = loaded else { panic!() };
            assert_eq!(loaded.units().as_slice::<u16>().unwrap(), units, "type {data_type}");
            assert_eq!((loaded.units().shape(), loaded.rows()), (&[1, 5][..], vec![text.into()]));
        }
        for data_type in [MI_INT8, MI_UINT8] {
            let file = text_file(w, [2, 3], data_type, b"adbec\xe9");
            assert_eq!(rows(&file, "t"), ["abc", "deé"]);
        }
    }
}

#[test]
fn invalid_utf8_is_replaced_and_missing_text_is_spaces() {
    for w in Writer::ALL {
        assert_eq!(rows(&text_file(w, [1, 3], MI_UTF8, b"a\x80b"), "t"), ["a\u{fffd}b"]);
        assert_eq!(rows(&text_file(w, [2, 3], MI_UINT16, &[]), "t"), ["   ", "   "]);
    }
}

#[test]
fn one_byte_for_each_character_may_hide_under_a_16_bit_tag() {
    for w in Writer::ALL {
        assert_eq!(rows(&text_file(w, [1, 6], MI_UINT16, b"Octave"), "t"), ["Octave"]);
    }
}

#[test]
fn field_names_have_any_width_and_may_be_absent() {
    for w in Writer::ALL {
        for width in [1, 2, 32, 64] {
            let names = ["a", "b"].map(|letter| letter.repeat(width));
            let table = w.field_table(&[&names[0], &names[1]], width);
            let body = [table, w.text("", "first"), w.text("", "second")];
            let file = w.file(&[w.matrix(STRUCT, "s", &[1, 1], &body)]);
            assert_eq!(rows(&file, &format!("s.{}", names[1])), ["second"]);
        }
        let Value::Struct(bare) = load_one(&w.file(&[w.structure("s", &[2, 3], &[], &[])]), "s")
        else {
            panic!()
        };
        assert_eq!((bare.shape(), bare.field_names().len()), (&[2, 3][..], 0));
    }
}

#[test]
fn repeated_field_names_lose_nothing() {
    let w = Writer::V7;
    let children = ["1", "2", "3", "4"].map(|text| w.text("", text));
    let file = w.file(&[w.structure("s", &[1, 1], &["a", "b", "a", "a"], &children)]);
    let Value::Struct(whole) = load_one(&file, "s") else { panic!() };
    assert_eq!(whole.field_names(), ["a", "b", "a#2", "a#3"]);
    assert_eq!(["s.a", "s.a#2", "s.a#3"].map(|path| rows(&file, path).concat()), ["1", "3", "4"]);
}

#[test]
fn an_old_object_is_a_struct_with_a_class_and_a_function_handle_is_opaque() {
    for w in Writer::ALL {
        let body = [w.element(MI_INT8, b"inline"), w.field_table(&["expr"], 5), w.text("", "x")];
        let inside = w.structure("", &[1, 1], &["function"], &[w.text("", "sin")]);
        let handle = w.matrix(FUNCTION, "f", &[1, 1], &[inside]);
        let file = w.file(&[handle, w.matrix(OBJECT, "o", &[1, 1], &body)]);
        assert!(matches!(load_one(&file, "o"), Value::Struct(o) if o.class() == "inline"));
        assert_eq!(rows(&file, "o.expr"), ["x"]);
        assert!(
            matches!(load_one(&file, "f"), Value::Opaque { class } if class == "function_handle")
        );
    }
}

#[test]
fn a_classdef_object_has_no_dimensions_and_its_handle_is_never_data() {
    for w in Writer::ALL {
        let object = |name: &str, class: &str| {
            let [flags, _, name] = w.head(OPAQUE, name, &[]);
            let handle = w.element(MI_UINT32, &w.words(&[0xdd00_0000, 2, 1, 1, 1, 1]));
            let [system, class] = ["MCOS", class].map(|text| w.element(MI_INT8, text.as_bytes()));
            let handle = w.dense(Scalar::U32, "", &[6, 1], &[handle]);
            w.element(MI_MATRIX, &[flags, name, system, class, handle].concat())
        };
        let cell = w.cell("c", &[1, 2], &[object("", "string"), w.doubles("", &[1, 1], &[7.0])]);
        let bytes = w.file(&[object("t", "table"), cell]);
        assert!(matches!(load_one(&bytes, "c{1}"), Value::Opaque { class } if class == "string"));
        assert_eq!(doubles(&bytes, "c{2}"), [7.0]);
        let file = MatFile::from_bytes(bytes.clone()).unwrap();
        let info = file.info("t", 1).unwrap();
        assert_eq!((info.kind, &info.class[..]), (InfoKind::Opaque, "table"));
        let error = file.load_host(&selecting(&["t(1,1)"])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert_says(error, &["table object", "lacks the subsystem"]);
    }
}
