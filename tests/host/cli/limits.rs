//! Small files that ask for much memory, under a cap. An abort would have no exit status.

use super::{Folder, Printed};
use crate::common::level5::*;
use crate::support::assert_says;

const CAP: u64 = 192 << 20;

#[track_caller]
fn capped(folder: &Folder, status: i32, line: &str) -> Printed {
    folder.run_limited(status, line, libc::RLIMIT_DATA, CAP)
}

fn cells_of(name: &str, count: usize, child: &[u8]) -> Vec<u8> {
    Writer::V7.cell(name, &[count, 1], &[child.repeat(count)])
}

#[test]
fn files_that_ask_for_too_much_are_refused_within_a_gibibyte() {
    let names = ["terabytes.mat", "reference_cycle.mat", "reference_fanout.mat"];
    for name in names {
        let folder = Folder::with(&[&format!("bad/{name}")]);
        for command in ["load", "export -o out.npz"] {
            let line = format!("{command} {name} --to host --threads 2");
            let printed = folder.run_limited(1, &line, libc::RLIMIT_DATA, 1 << 30);
            assert_says(printed.err, &[name, "variable \"bad"]);
        }
        assert_eq!(folder.names(), [name]);
    }
}

#[test]
fn many_small_values_of_any_kind_are_refused_when_they_do_not_fit() {
    let w = Writer { level: Some(1), ..Writer::V7 };
    let children = [
        w.doubles("", &[1, 1], &[7.0]),
        w.cell("", &[0, 0], &[]),
        w.structure("", &[0, 0], &["a"], &[]),
        w.matrix(FUNCTION, "", &[1, 1], &[]),
    ];
    for child in children {
        let folder = Folder::holding(w.file(&[cells_of("c", 400_000, &child)]));
        for line in ["info in.mat", "load in.mat --to host", "export in.mat -o out.npz"] {
            assert_says(
                capped(&folder, 1, line).err,
                &["variable \"c", "memory that is available"],
            );
        }
        assert_says(capped(&folder, 1, "check in.mat").out, &["memory that is available"]);
        capped(&folder, 0, "load in.mat --to host --var c{399999}");
    }
}

#[test]
fn variables_that_fit_only_one_at_a_time_are_refused_together_but_found_sound() {
    let w = Writer { level: Some(1), ..Writer::V7 };
    let child = w.cell("", &[0, 0], &[]);
    let variables: Vec<_> = (0..40).map(|n| cells_of(&format!("c{n}"), 25_000, &child)).collect();
    let folder = Folder::holding(w.file(&variables));
    for line in ["info in.mat", "load in.mat --to host --threads 2"] {
        assert_says(capped(&folder, 1, line).err, &["memory that is available"]);
    }
    capped(&folder, 0, "check in.mat --threads 1");
}

#[test]
fn millions_of_empty_cells_are_listed_and_loaded_but_are_too_many_to_export() {
    let w = Writer::V7;
    for empty in [w.unassigned(), w.doubles("", &[0, 0], &[])] {
        let folder = Folder::holding(w.file(&[cells_of("c", 1_000_000, &empty)]));
        capped(&folder, 0, "info in.mat");
        capped(&folder, 0, "load in.mat --to host");
        assert_says(capped(&folder, 1, "export in.mat -o out.npz").err, &["archive's index"]);
        assert_eq!(folder.names(), ["in.mat"]);
    }
}

#[test]
fn text_that_is_too_long_to_transcode_is_refused() {
    let (w, len) = (Writer::V7, 40 << 20);
    let text = w.matrix(CHAR, "t", &[1, len], &[w.element(MI_UTF8, &vec![b'a'; len])]);
    let printed = capped(&Folder::holding(w.file(&[text])), 1, "load in.mat --to host");
    assert_says(printed.err, &["memory that is available"]);
}

#[test]
fn threads_leave_a_limited_address_space_to_the_data() {
    // Threads share the cells, and each would take 64 MiB that the zeros need.
    let (w, len) = (Writer::V6, 200 << 20);
    let zeros = w.dense(
        matgpu::Scalar::F64,
        "z",
        &[len / 8, 1],
        &[w.raw(matgpu::Scalar::U8, &vec![0; len / 8])],
    );
    let cells = cells_of("c", 100_000, &w.doubles("", &[1, 1], &[7.0]));
    let folder = Folder::holding(w.file(&[cells, zeros]));
    folder.run_limited(
        0,
        "load in.mat --to host --threads 16 --repeat 2",
        libc::RLIMIT_AS,
        400 << 20,
    );
}
