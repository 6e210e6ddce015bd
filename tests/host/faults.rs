//! Damaged files, limits, and what can go wrong while a load runs.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::{fs, thread};

use matgpu::{ErrorKind, Limits, LoadOptions, MatFile, Scalar, Value};

use crate::common::level5::*;
use crate::common::{expected, fixture, ramp, random_bytes, seeded};
use crate::support::*;

/// Loads all that can be loaded by name, and asserts that it is right if it must be.
fn load_damaged(name: &str, bytes: &[u8], must_be_right: bool, damage: &str) -> bool {
    let Ok(file) = MatFile::from_bytes(bytes.to_vec()) else { return false };
    // A changed dimension of a chunked array is valid, and may be huge.
    let load = |options: LoadOptions| file.load_host(&options.threads(1).memory_limit(4 << 20));
    let whole = load(LoadOptions::new());
    let is_whole = whole.is_ok();
    let parts = whole.map_or_else(
        |_| file.names().filter_map(|name| load(selecting(&[name])).ok()).collect(),
        |whole| vec![whole],
    );
    for variables in parts.iter().filter(|_| must_be_right) {
        for (path, leaf) in expected::describe(variables.iter()) {
            assert_eq!(Some(&leaf), expected::leaves(name).get(&path), "{name}, {damage}: {path}");
        }
    }
    is_whole
}

#[test]
fn every_truncation_gives_an_error_or_right_values() {
    let names = ["octave/v4.mat", "octave/v6.mat", "octave/v7.mat", "v73/filter_mask.mat"];
    let sampled = ["classes_v4.mat", "classes_v6.mat", "classes_v7.mat", "classes_v73.mat"];
    for (name, cuts) in names.map(|n| (n, usize::MAX)).into_iter().chain(sampled.map(|n| (n, 150)))
    {
        let bytes = fs::read(fixture(name)).unwrap();
        let lens: Vec<_> = (0..bytes.len()).step_by(bytes.len().div_ceil(cuts)).collect();
        let loads =
            |&&len: &&usize| load_damaged(name, &bytes[..len], true, &format!("cut to {len}"));
        // Only a cut between two variables, or in padding, goes unnoticed.
        assert!(lens.iter().filter(loads).count() * 10 < lens.len(), "{name}");
    }
}

#[test]
fn random_changes_never_panic_and_never_alter_checksummed_values() {
    let cases = [
        ("octave/v4.mat", 600, false),
        ("octave/v6.mat", 1500, false),
        ("octave/v7.mat", 1500, true),
        ("classes_v7.mat", 200, true),
        ("classes_v73.mat", 150, false),
        ("v73/filters.mat", 300, false),
        ("v73/latest.mat", 500, true),
    ];
    let mut rng = seeded(11);
    for (name, rounds, is_checksummed) in cases {
        let (sound, mut refused) = (fs::read(fixture(name)).unwrap(), 0);
        for round in 0..rounds {
            let mut bytes = sound.clone();
            for _ in 0..rng.usize(1..=3) {
                bytes[rng.usize(..sound.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            }
            refused +=
                usize::from(!load_damaged(name, &bytes, is_checksummed, &format!("round {round}")));
        }
        assert!(refused > 0, "{name}");
    }
}

#[test]
fn a_truncated_download_is_told_its_size_and_what_survives() {
    let bytes = fs::read(fixture("example.mat")).unwrap();
    let cut = &bytes[..bytes.len() - 100];
    let sizes = format!("{} bytes are expected and {} are present", bytes.len(), cut.len());
    assert_says(refusal(cut), &["truncated", &sizes, "still readable: image, volume"]);
    assert_eq!(doubles(cut, "scan.rate"), [250.0]);
}

/// Cells within cells, written from the outside in.
fn nested(w: Writer, depth: usize) -> Vec<u8> {
    let (head, core) = (w.head(CELL, "c", &[1, 1]).concat(), w.doubles("", &[1, 1], &[7.0]));
    let len = |inside: usize| (head.len() + inside * (8 + head.len()) + core.len()) as u32;
    let levels = (0..depth).rev().map(|inside| [w.words(&[MI_MATRIX, len(inside)]), head.clone()]);
    w.file(&[levels.flatten().flatten().chain(core.clone()).collect()])
}

#[test]
fn nesting_is_refused_past_its_limit_and_the_limit_can_be_set() {
    for w in [Writer::V6, Writer::V7] {
        let depth = Limits::default().depth;
        assert_eq!(doubles(&nested(w, depth), &format!("c{}", "{1}".repeat(depth))), [7.0]);
        assert_eq!(expected::describe(load(&nested(w, depth)).iter()).len(), 1);
        let error = refusal(&nested(w, 100_000));
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert_says(error, &["256 levels"]);
    }
    let mut limits = Limits::default();
    limits.depth = 2;
    let file = MatFile::from_source("deep", Arc::new(nested(Writer::V7, 3)), limits).unwrap();
    assert_says(file.load_host(&LoadOptions::new()).unwrap_err(), &["deep", "limit of 2 levels"]);
}

#[test]
fn too_many_variables_are_refused_in_every_version() {
    for name in ["classes_v4.mat", "classes_v7.mat", "classes_v73.mat"] {
        let mut limits = Limits::default();
        limits.variables = MatFile::open(fixture(name)).unwrap().names().len();
        MatFile::open_with_limits(fixture(name), limits).unwrap();
        limits.variables -= 1;
        let error = MatFile::open_with_limits(fixture(name), limits).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert_says(error, &[name, &format!("limit of {} variables", limits.variables)]);
    }
}

#[test]
fn a_tiny_file_that_declares_terabytes_is_refused() {
    let huge = [1 << 20, 1 << 20, 8];
    for w in Writer::ALL {
        for array in [
            w.doubles("A", &huge, &[]),
            w.cell("A", &huge, &[]),
            w.structure("A", &huge, &["x"], &[]),
            w.matrix(CHAR, "A", &huge, &[w.element(MI_UINT16, &[])]),
            w.sparse("A", [1, i32::MAX as usize], &[], &[0], &[w.numbers(Scalar::F64, &[])]),
        ] {
            assert_says(refusal(&w.file(&[array])), &["variable \"A\""]);
        }
    }
}

#[test]
fn headers_that_inflate_far_past_the_files_size_are_refused() {
    let w = Writer::V7;
    let variable = w.variable(&w.doubles("A", &[1; 4000], &[7.0]));
    let error = refusal(&[w.file_header(), variable.repeat(2000)].concat());
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_says(error, &["names and shapes"]);
}

#[test]
fn a_load_past_the_memory_limit_is_refused_before_its_data_is_read() {
    let w = Writer::V6;
    let (file, log) = Logged::open(w.file(&[w.doubles("A", &[1024, 128], &ramp(1 << 17))]));
    let error = file.load_host(&LoadOptions::new().memory_limit(1 << 19)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert_says(error, &["1.0 MiB", "512.0 KiB"]);
    assert!(log.take_total() < 16 << 10);
    file.load_host(&selecting(&["A(:,1:64)"]).memory_limit(1 << 19)).unwrap();
}

#[test]
fn millions_of_empty_cells_take_no_memory() {
    let (w, count) = (Writer::V7, 1_000_000);
    let pair = [w.unassigned(), w.doubles("", &[0, 0], &[])].concat();
    let file = w.file(&[w.cell("c", &[2, count], &[pair.repeat(count)])]);
    let loaded = try_load(&file, &LoadOptions::new().memory_limit(1024)).unwrap();
    let Value::Cell(cell) = loaded.get("c").unwrap() else { panic!() };
    assert_eq!(cell.iter().len(), 2 * count);
    assert!(std::ptr::eq(cell.get(0).unwrap(), cell.get(2 * count - 1).unwrap()));
}

fn long_file(w: Writer) -> Vec<u8> {
    let data = w.raw(Scalar::U8, &random_bytes(&mut seeded(12), 12 << 20));
    w.file(&[w.dense(Scalar::U8, "A", &[12, 1 << 20], &[data])])
}

const STORED: Writer = Writer { level: Some(0), ..Writer::V7 };

#[test]
fn a_file_cut_during_a_load_is_an_error_and_one_that_is_replaced_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("long.mat");
    for w in [Writer::V6, STORED] {
        let bytes = long_file(w);
        fs::write(&path, &bytes).unwrap();
        let writer = fs::OpenOptions::new().write(true).open(&path).unwrap();
        let cutting = LoadOptions::new().on_progress(move |progress| {
            if progress.done > 0 {
                writer.set_len(1 << 20).unwrap();
            }
            ControlFlow::Continue(())
        });
        let error = MatFile::open(&path).unwrap().load_host(&cutting).unwrap_err();
        assert_says(error, &["long.mat", "cut or rewritten"]);

        fs::write(&path, &bytes).unwrap();
        let file = MatFile::open(&path).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, b"something else").unwrap();
        let loaded = file.load_host(&LoadOptions::new()).unwrap();
        assert!(loaded.array("A").unwrap().as_bytes() == random_bytes(&mut seeded(12), 12 << 20));
    }
}

#[test]
fn a_cancelled_load_stops_early_and_the_next_reports_all_its_progress() {
    for w in [Writer::V6, STORED] {
        let (file, log) = Logged::open(long_file(w));
        let cancelling =
            LoadOptions::new().threads(2).on_progress(|progress| match progress.done {
                0 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            });
        assert_eq!(file.load_host(&cancelling).unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(log.take_total() < file.size() / 2);

        let furthest = Arc::new(AtomicU64::new(0));
        let seen = furthest.clone();
        let watching = LoadOptions::new().on_progress(move |progress| {
            assert!(progress.done <= progress.total);
            seen.fetch_max(progress.done, Relaxed);
            ControlFlow::Continue(())
        });
        file.load_host(&watching).unwrap();
        assert!((12 << 20..=file.size()).contains(&furthest.load(Relaxed)));
    }
}

#[test]
fn thirty_two_threads_load_shared_files_at_once() {
    let names = ["example.mat", "classes_v4.mat", "classes_v6.mat", "classes_v73.mat"];
    let (files, start) = (names.map(open_fixture), Barrier::new(32));
    let bad = open_fixture("bad/fletcher32.mat");
    thread::scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| {
                start.wait();
                for (name, file) in names.iter().zip(&files) {
                    bad.load_host(&LoadOptions::new()).unwrap_err();
                    expected::check(name, &file.load_host(&LoadOptions::new()).unwrap());
                }
            });
        }
    });
}
