//! MATLAB's paths, and what a wrong one is told.

use matgpu::ErrorKind::{InvalidArgument, NotFound, Unsupported};
use matgpu::{InfoKind, MatFile, Scalar};

use crate::common::level5::Writer;
use crate::common::{expected, seeded};
use crate::support::*;

const VERSIONS: [&str; 3] = ["classes_v6.mat", "classes_v7.mat", "classes_v73.mat"];

#[test]
fn other_spellings_reach_the_same_leaf() {
    let spellings = [
        ("cells{2,1}", "cells{2}"),
        ("cells{end}", "cells{6}"),
        ("cells{2, 2}{end}{1}", "cells{4}{2}{1}"),
        ("records(1,3).x", "records(5).x"),
        ("records(end-1).name", "records(5).name"),
        ("record(1).nested(1,1).only.deep", "record.nested.only.deep"),
        ("cube(:,:,:)", "cube"),
    ];
    for name in VERSIONS {
        let loaded =
            open_fixture(name).load_host(&selecting(&spellings.map(|pair| pair.0))).unwrap();
        assert!(loaded.iter().map(|(key, _)| key).eq(spellings.map(|pair| pair.0)));
        let got = expected::describe(loaded.iter());
        for (spelling, path) in spellings {
            assert_eq!(got[spelling], expected::leaves(name)[path], "{name}: {spelling}");
        }
    }
}

#[test]
fn a_wrong_path_is_told_what_is_there() {
    let mistakes = [
        ("Cubee", NotFound, "no variable \"Cubee\"; the nearest of 49 are cube,"),
        ("record.alhpa", NotFound, "no field \"alhpa\"; the nearest are alpha,"),
        ("cells{7}", InvalidArgument, "is 7, but it runs from 1 to 6"),
        ("cube(0,1,1)", InvalidArgument, "is 0, but it runs from 1 to 3"),
        ("cube(:,:,8)", InvalidArgument, "subscript 3 is 8"),
        ("cube(1,2", InvalidArgument, "\")\" is missing"),
        ("cube(a)", InvalidArgument, "not a subscript"),
        ("cube.x", InvalidArgument, "3x5x7 double array"),
        ("cells.x", InvalidArgument, "braces"),
        ("cells{:}", InvalidArgument, "one element"),
        ("records.x(1).y", InvalidArgument, "name its element"),
        ("sparse(1,:)", Unsupported, "whole"),
    ];
    for (name, (path, kind, reason)) in VERSIONS.into_iter().flat_map(|v| mistakes.map(|m| (v, m)))
    {
        let file = open_fixture(name);
        for error in
            [file.load_host(&selecting(&[path])).unwrap_err(), file.info(path, 0).unwrap_err()]
        {
            assert_eq!(error.kind(), kind, "{error}");
            assert_says(error, &[name, reason]);
        }
    }
}

#[test]
fn a_name_that_looks_like_a_path_is_still_a_name() {
    let w = Writer::V7;
    let file =
        w.file(&[w.doubles("a", &[1, 1], &[1.0]), w.doubles("a.b(2)", &[1, 2], &[2.0, 3.0])]);
    assert_eq!(doubles(&file, "a.b(2)"), [2.0, 3.0]);
    assert_eq!(doubles(&file, "a.b(2)(2)"), [3.0]);
}

#[test]
fn info_goes_as_deep_as_it_is_asked_to() {
    for name in VERSIONS {
        let file = open_fixture(name);
        assert!(file.info("record", 0).unwrap().children.is_empty());
        let record = file.info("record", 1).unwrap();
        let steps: Vec<_> = record.children.iter().map(|(step, _)| &step[..]).collect();
        assert_eq!(steps, [".zeta", ".alpha", ".nested", ".list"]);
        assert!(record.children.iter().all(|(_, child)| child.children.is_empty()));
        assert_eq!(record.children[0].1.kind, InfoKind::Array(Scalar::U16.into()));
        assert_eq!(file.info("cube(:,2,1:2:end)", 0).unwrap().shape, [3, 1, 4]);
        assert_eq!(file.info("large", 0).unwrap().compressed, name != "classes_v6.mat");
    }
}

#[test]
fn info_and_a_load_agree_on_random_paths() {
    let starts = ["cube", "cells", "records", "record", "text", "sparse", "empty", "no_fields"];
    let words: Vec<_> =
        "( ) { } (1) {1} {4} (:) (2:end) .x .list . , : end - 0 9223372036854775807 é"
            .split(' ')
            .collect();
    let (mut rng, mut valid) = (seeded(10), 0);
    for file in VERSIONS.map(open_fixture).iter().cycle().take(6000) {
        let tail: String = (0..rng.usize(1..4)).map(|_| words[rng.usize(..words.len())]).collect();
        let path = starts[rng.usize(..starts.len())].to_owned() + &tail;
        let loaded = MatFile::load_host(file, &selecting(&[&path]));
        assert_eq!(loaded.is_ok(), file.info(&path, 1).is_ok(), "{path} in {file:?}");
        valid += usize::from(loaded.is_ok());
    }
    assert!(valid > 100);
}

#[test]
fn thousands_of_paths_keep_their_order_and_can_be_taken_in_any() {
    let (w, count) = (Writer::V7, 5000);
    let cells: Vec<_> = (0..count).map(|n| w.doubles("", &[1, 1], &[n as f64])).collect();
    let paths: Vec<_> = (1..=count).rev().map(|n| format!("c{{{n}}}")).collect();
    let twice: Vec<_> = paths.iter().chain(&paths).map(String::as_str).collect();
    let file = w.file(&[w.cell("c", &[count, 1], &cells)]);
    let mut loaded = try_load(&file, &selecting(&twice)).unwrap();
    for n in (0..count).step_by(2) {
        let array = loaded.take_array(&format!("c{{{}}}", n + 1)).unwrap();
        assert_eq!(array.as_slice::<f64>().unwrap(), [n as f64]);
    }
    assert!(loaded.iter().map(|(key, _)| key).eq(paths.iter().step_by(2)));
    assert!(loaded.get("c{1}").is_err() && loaded.get("c{2}").is_ok());
}

#[test]
fn a_field_with_a_dot_in_its_name_is_reached_by_the_path_that_is_printed() {
    let w = Writer::V7;
    let inner = w.cell("", &[1, 1], &[w.doubles("", &[1, 2], &[3.0, 4.0])]);
    let file = w.file(&[w.structure("s", &[1, 1], &["run.1.x"], &[inner])]);
    assert_eq!(doubles(&file, "s.run.1.x{1}(2)"), [4.0]);
}
