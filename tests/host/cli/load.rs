//! `matgpu load`.

use std::fs::File;

use serde_json::json;

use super::{Folder, finish};
use crate::common::level5::Writer;
use crate::common::{expected, fixture, ramp};
use crate::support::assert_says;

#[test]
fn json_lists_every_array_and_a_time_for_each_repeat() {
    let report = Folder::with(&["example.mat"])
        .run(0, "load example.mat --to host --json --repeat 3")
        .json();
    let (arrays, seconds) =
        (report["arrays"].as_array().unwrap(), report["seconds"].as_array().unwrap());
    assert_eq!(arrays.len(), expected::leaves("example.mat").len());
    assert!(seconds.len() == 3 && seconds.iter().all(|time| time.as_f64() > Some(0.0)));
    assert_eq!(report["startup_seconds"], 0.0);
    assert_eq!(report["bytes"], arrays.iter().map(|a| a["bytes"].as_u64().unwrap()).sum::<u64>());
    let kspace = json!({
        "file": "example.mat", "path": "kspace", "kind": "dense", "class": "single",
        "dtype": "complex64", "shape": [63, 45], "bytes": 63 * 45 * 8, "memory": "pageable",
        "inflate": "cpu",
    });
    assert_eq!(arrays[2], kspace);
}

#[test]
fn each_variable_takes_its_own_type_and_padding_is_not_counted() {
    let line = "load classes_v6.mat --to host --json --verify --layout padded:128 --order row \
                --var cube(:,:,2) --var int8 --var double --dtype half --dtype int8=u32";
    let report = Folder::with(&["classes_v6.mat"]).run(0, line).json();
    let column = |key: &str| json!([0, 1, 2].map(|index| &report["arrays"][index][key]));
    assert_eq!(column("dtype"), json!(["float16", "uint32", "float16"]));
    assert_eq!(column("pitch_bytes"), json!([256, 512, 256]));
    assert_eq!(column("inflate"), json!([null, null, null]));
    assert_eq!((&report["bytes"], &report["verified"]), (&json!(15 * 8), &json!(true)));
}

#[test]
fn every_fixture_verifies_in_a_layout_far_from_the_plain_one() {
    let mut command = Folder::with(&[])
        .command("load --to host --verify --layout pitched --order row --complex split");
    let printed = finish(0, command.current_dir(fixture("")).args(expected::files()));
    assert_says(printed.out, &[".mat: ", "--json lists all", "Verified"]);
}

#[test]
fn the_table_summarises_a_long_cell_array() {
    let w = Writer::V7;
    let cell = w.cell("c", &[1, 5000], &vec![w.doubles("", &[2, 1], &ramp(2)); 5000]);
    let printed =
        Folder::holding(w.file(&[cell, w.text("t", "last")])).run(0, "load in.mat --to host");
    let lines =
        ["c{1} double 2x1 16 B pageable cpu", "4990 more in c", "t char 1x4", "5001 arrays"];
    assert_says(printed.squeezed(), &lines);
    assert!(printed.out.lines().count() < 20);
}

#[test]
fn auto_says_where_it_went_and_why_but_a_named_place_is_obeyed_or_fails() {
    let folder = Folder::with(&["example.mat"]);
    let run = |status, options: &str, limit| {
        let line = format!("load example.mat --json {options}");
        folder.run_limited(status, &line, libc::RLIMIT_MEMLOCK, limit)
    };
    let locked = run(0, "", 4 << 20);
    assert_eq!(locked.json()["arrays"][0]["memory"], "mlock");
    assert_says(locked.err, &["no GPU"]);

    let pageable = run(0, "", 16 << 10);
    assert_eq!(pageable.json()["arrays"][0]["memory"], "pageable");
    assert_says(pageable.err, &["pageable host memory instead", "16.0 KiB"]);

    for options in ["--to pinned", "--pin mlock"] {
        let refused = run(1, options, 16 << 10).err;
        assert_says(refused, &["example.mat", "could not page-lock", "16.0 KiB", "ulimit -l"]);
    }
    for options in ["--to gpu", "--layout texture", "--pin register", "--device 0", "--inflate gpu"]
    {
        assert_eq!(run(1, options, 4 << 20).out, "", "{options}");
    }
}

#[test]
fn more_files_than_descriptors_load_in_order() {
    let (w, folder) = (Writer::V6, Folder::with(&[]));
    let names: Vec<_> = (0..60).map(|number| format!("{number}.mat")).collect();
    for (len, name) in (9000..).zip(&names) {
        folder.write(name, w.file(&[w.doubles("A", &[len, 1], &ramp(len))]));
    }
    let line = format!("load --to host --json --verify {}", names.join(" "));
    let report = folder.run_limited(0, &line, libc::RLIMIT_NOFILE, 32).json();
    for (index, name) in names.iter().enumerate() {
        let array = &report["arrays"][index];
        assert_eq!((&array["file"], &array["shape"]), (&json!(name), &json!([9000 + index, 1])));
    }
}

#[test]
fn a_file_may_come_through_standard_input() {
    let folder = Folder::with(&[]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::copy(&mut File::open(fixture("octave/v7.mat")).unwrap(), &mut writer).unwrap();
    drop(writer);
    let printed = finish(0, folder.command("load /dev/stdin --verify --repeat 2").stdin(reader));
    assert_says(printed.out, &["Verified"]);
}
