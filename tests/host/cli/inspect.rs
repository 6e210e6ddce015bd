//! `matgpu info`, `check`, `show` and `doctor`.

use std::io::Cursor;
use std::os::unix::fs::symlink;

use matgpu::Scalar;
use serde_json::json;

use super::Folder;
use crate::common::level5::Writer;
use crate::common::ramp;
use crate::support::assert_says;

#[test]
fn info_prints_the_tree_to_the_depth_asked() {
    let folder = Folder::with(&["example.mat", "classes_v73.mat"]);
    let rows = ["kspace complex single 63x45 22.1 KiB compressed", "scan.trials{3} double 17x5"];
    assert_says(folder.run(0, "info example.mat").squeezed(), &rows);
    let shallow = folder.run(0, "info example.mat --depth 1").out;
    assert!(shallow.contains("scan.trials") && !shallow.contains("scan.trials{"));
    assert_says(folder.run(0, "info classes_v73.mat").out, &["v7.3", "chunks of 66x34"]);

    let listing = folder.run(0, "info example.mat --json").json();
    assert_eq!(listing["format"], "5");
    let data = json!({
        "path": "scan.data", "kind": "dense", "class": "double", "dtype": "float64",
        "shape": [501, 7], "bytes": 501 * 7 * 8, "compressed": true,
    });
    assert_eq!(listing["variables"][4]["children"][2], data);
}

#[test]
fn info_lists_several_files_around_a_missing_one() {
    let folder = Folder::with(&["example.mat", "classes_v4.mat"]);
    let printed = folder.run(1, "info example.mat none.mat classes_v4.mat --depth 0");
    assert_says(printed.out, &["example.mat: Level 5", "\n\nclasses_v4.mat: v4"]);
    assert_says(printed.err, &["none.mat"]);
    let lines = folder.run(0, "info example.mat classes_v4.mat --json").out;
    let format = |line| serde_json::from_str::<super::Json>(line).unwrap()["format"].clone();
    assert_eq!(lines.lines().map(format).collect::<Vec<_>>(), ["5", "4"]);
}

#[test]
fn info_lists_the_variables_around_a_bad_one() {
    let w = Writer::V6;
    let bad = w.cell("bad", &[1, 1], &[w.doubles("", &[2, 2], &[1.0])]);
    let folder = Folder::holding(w.file(&[w.text("before", "a"), bad, w.text("after", "b")]));
    let printed = folder.run(1, "info in.mat");
    assert_says(printed.squeezed(), &["before char", "\nbad ", "after char"]);
    assert_says(printed.err, &["variable \"bad{1}\""]);
    assert_says(&folder.run(1, "info in.mat --json").json()["errors"][0], &["bad{1}"]);
}

#[test]
fn check_searches_by_name_and_by_content_and_names_only_the_bad() {
    let folder = Folder::with(&["example.mat", "classes_v4.mat", "classes_v73.mat"]);
    let mut damaged = folder.read("example.mat");
    folder.write("deep/er/sound.set", &damaged);
    folder.write("deep/notes.txt", "MATLAB wrote these.");
    symlink("..", folder.path("deep/loop")).unwrap();
    assert_eq!(folder.run(0, "check .").out, "Checked 4 files: no faults.\n");

    damaged[5000] ^= 1;
    folder.write("deep/er/damaged.fig", damaged);
    folder.write("deep/pointer.MAT", "version https://git-lfs.github.com/spec/v1\nsize 12\n");
    symlink("nowhere", folder.path("link.mat")).unwrap();
    let printed = folder.run(1, "check . --threads 3");
    let named: Vec<_> = printed.out.lines().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(named, ["./deep/er/damaged.fig", "./deep/pointer.MAT", "./link.mat"]);
    assert_says(printed.out + &printed.err, &["\"image\"", "git lfs pull", "3 of 7 files"]);
    assert_says(Folder::with(&[]).run(1, "check .").err, &["no MAT-files"]);
}

const DARKEST: [u8; 3] = [68, 1, 84];
const BRIGHTEST: [u8; 3] = [253, 231, 37];

/// The colour in the middle of each element of a matrix of this shape, column-major.
fn show(array: Vec<u8>, path: &str, [rows, columns]: [usize; 2]) -> Vec<[u8; 3]> {
    let folder = Folder::holding(Writer::V7.file(&[array]));
    folder.run(0, &format!("show in.mat --var {path} -o out.png"));
    let mut reader = png::Decoder::new(Cursor::new(folder.read("out.png"))).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    let (height, width) = (frame.height as usize, frame.width as usize);
    assert_eq!(height * columns, width * rows);
    let middle = |index: usize| (2 * index + 1) * height / rows / 2;
    let pixels = bytes.as_chunks().0;
    (0..rows * columns).map(|n| pixels[middle(n % rows) * width + middle(n / rows)]).collect()
}

#[test]
fn show_draws_a_slice_the_right_way_up_and_an_outlier_does_not_flatten_it() {
    let mut values = ramp(2 * 20 * 30);
    (values[201], values[203]) = (1e300, f64::NAN);
    let colours = show(Writer::V7.doubles("A", &[2, 20, 30], &values), "A(2,:,:)", [20, 30]);
    assert_eq!([colours[0], colours[599], colours[100]], [DARKEST, BRIGHTEST, BRIGHTEST]);
    assert_eq!(colours[101], [160; 3]);
    assert!(colours[102..].iter().step_by(20).is_sorted_by(|one, next| one[1] < next[1]));
}

#[test]
fn show_draws_magnitudes_and_the_pattern_of_a_sparse_matrix() {
    let w = Writer::V7;
    let parts =
        [[3.0, 0.0, -5.0, 1.0], [4.0, -5.0, 0.0, 0.0]].map(|part| w.numbers(Scalar::I8, &part));
    let colours = show(w.dense(Scalar::I16, "z", &[2, 2], &parts), "z", [2, 2]);
    assert_eq!(colours, [BRIGHTEST, BRIGHTEST, BRIGHTEST, DARKEST]);

    let matrix = w.sparse("S", [2, 3], &[1, 0], &[0, 1, 1, 2], &[w.numbers(Scalar::F64, &ramp(2))]);
    let inked = show(matrix, "S", [2, 3]).into_iter().map(|colour| colour != [255; 3]);
    assert!(inked.eq([false, true, false, false, true, false]));
}

#[test]
fn show_says_what_it_cannot_draw() {
    let folder = Folder::with(&["classes_v7.mat"]);
    for (path, reason) in
        [("cube", "'cube(:,:,4)'"), ("text", "not a numeric"), ("empty", "is empty")]
    {
        assert_says(
            folder.run(1, &format!("show classes_v7.mat --var {path} -o o.png")).err,
            &[reason],
        );
    }
    assert_eq!(folder.names(), ["classes_v7.mat"]);
}

#[test]
fn doctor_works_without_a_gpu_and_gives_remedies() {
    let printed = Folder::with(&[]).run_limited(0, "doctor", libc::RLIMIT_MEMLOCK, 64 << 10);
    let parts = ["Driver", "no usable GPU", "Lock limit 64.0 KiB", "ulimit -l", "Huge pages"];
    assert_says(printed.squeezed(), &parts);
}
