//! `export` to another MAT-file.

use matgpu::{MatFile, Version};

use super::Folder;

#[test]
fn a_file_holds_the_same_after_every_version() {
    let folder = Folder::with(&["example.mat"]);
    folder.run(0, "export example.mat -o wanted.npz");
    let mut input = "example.mat".to_owned();
    let names: Vec<_> = MatFile::open(folder.path(&input))
        .unwrap()
        .names()
        .map(|name| format!("--var {name}"))
        .collect();
    for (step, options) in ["--format 7.3", "--format 6", "--deflate none", ""].iter().enumerate() {
        let output = format!("{step}.mat");
        folder.run(0, &format!("export {input} {} {options} -o {output}", names.join(" ")));
        let version = MatFile::open(folder.path(&output)).unwrap().version();
        assert_eq!(version, [Version::V73, Version::V5][step % 2]);
        folder.run(0, &format!("export {output} {} -o got.npz", names.join(" ")));
        assert!(folder.read("got.npz") == folder.read("wanted.npz"), "{options}");
        input = output;
    }
}

#[test]
fn a_path_gets_a_name_that_is_reported() {
    let folder = Folder::with(&["example.mat"]);
    let printed = folder
        .run(0, "export example.mat --var scan.data --var volume(:,:,5) --dtype single -o out.mat");
    assert!(printed.err.contains("wrote \"volume(:,:,5)\" as \"volume_5\""), "{}", printed.err);
    let file = MatFile::open(folder.path("out.mat")).unwrap();
    assert_eq!(Vec::from_iter(file.names()), ["scan_data", "volume_5"]);
    assert_eq!(file.info("scan_data", 0).unwrap().class, "single");
}

#[test]
fn a_refusal_leaves_the_old_file() {
    let folder = Folder::with(&["example.mat"]);
    folder.write("out.mat", "old");
    for (status, options, words) in [
        (1, "--var scan --format 4 -o out.mat", "variable \"scan\": v4 has no cells or structs"),
        (1, "--var volume(:,5) --var volume(5,:) -o out.mat", "\"volume_5\" already"),
        (2, "--order row -o out.mat", "a layout of its own"),
        (2, "--format 7 -o out.npz", "ends in .mat"),
    ] {
        let printed = folder.run(status, &format!("export example.mat {options}"));
        assert!(printed.err.contains(words), "{}", printed.err);
    }
    assert_eq!((folder.read("out.mat"), folder.names().len()), (b"old".to_vec(), 2));
}
