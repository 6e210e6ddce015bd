//! What holds for every command: help, wrong usage, pipes and the terminal's safety.

use super::{Folder, finish};
use crate::common::level5::Writer;
use crate::support::assert_says;

#[test]
fn every_command_has_help_with_examples_and_completions() {
    let folder = Folder::with(&[]);
    let script = folder.run(0, "completions bash").out;
    for command in ["", "info", "load", "export", "check", "show", "doctor"] {
        let example = format!("Examples:\n  matgpu {command}");
        assert_says(folder.run(0, &format!("{command} --help")).out, &[&example]);
        assert_says(&script, &[command, "--no-checksum", "host-alloc"]);
    }
    assert_says(folder.run(0, "--version").out, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn wrong_usage_exits_with_2_before_any_file_is_opened() {
    let folder = Folder::with(&[]);
    for (line, reason) in [
        ("", "Usage"),
        ("load", "<FILE>"),
        ("load x --to disk", "pinned"),
        ("load x --threads 0", "--threads"),
        ("load x --repeat 0", "--repeat"),
        ("load x --layout padded:0", "N above 0"),
        ("load x --dtype single", "--dtype needs --var"),
        ("load x --var A --dtype real", "float64"),
        ("load x --var A --dtype B=f32", "needs --var B"),
        ("load x --var A --dtype f32 --dtype f16", "two types"),
        ("load x --to host --pin mlock", "--pin needs --to pinned"),
        ("load x --to gpu --pin register", "--pin needs --to pinned"),
        ("load x --to pinned --layout texture", "needs --to gpu"),
        ("load x --layout texture --order row", "layout of its own"),
        ("load x --to host --device 0", "--device"),
        ("export x", "--output"),
        ("export x -o out.txt", ".safetensors"),
        ("export x -o out.safetensors --order col", "row-major"),
        ("show x --var A -o out.jpg", ".png"),
    ] {
        let printed = folder.run(2, line);
        assert_says(printed.err, &[reason]);
        assert_eq!(printed.out, "");
    }
    assert!(folder.names().is_empty());
}

#[test]
fn a_missing_file_is_named_and_exits_with_1() {
    let folder = Folder::with(&[]);
    for command in ["info", "load", "export -o out.npz", "show --var A -o out.png", "check"] {
        let printed = folder.run(1, &format!("{command} absent.mat"));
        assert_says(printed.out + &printed.err, &["absent.mat: No such file"]);
    }
}

#[test]
fn a_closed_pipe_is_success_but_a_full_disk_is_not() {
    let folder = Folder::with(&["classes_v7.mat"]);
    for command in ["info", "info --json", "load --to host", "load --to host --json", "check"] {
        let mut command = folder.command(&format!("{command} classes_v7.mat"));
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(finish(0, command.stdout(writer)).err, "");
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        assert_says(finish(1, command.stdout(full)).err, &["No space left"]);
    }
}

#[test]
fn control_characters_in_names_never_reach_the_terminal() {
    let (w, name) = (Writer::V7, "a\x1b[2J\u{9b}\x7f\r\u{202e}\"é");
    let inner = w.structure(name, &[1, 1], &[name], &[w.doubles("", &[1, 1], &[1.0])]);
    let folder = Folder::holding(w.file(&[inner]));
    folder.write(&format!("bad/{name}.mat"), w.file(&[w.doubles(name, &[2, 2], &[1.0])]));
    for (status, line) in [
        (0, "info in.mat"),
        (0, "info in.mat --json"),
        (0, "load in.mat"),
        (0, "load in.mat --json"),
        (0, "export in.mat -o out.npz"),
        (1, "load in.mat --var b"),
        (1, "check bad"),
    ] {
        let printed = folder.run(status, line);
        let all = printed.out + &printed.err;
        assert!(all.contains("[2J"), "{line}: {all:?}");
        assert!(!all.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{all:?}");
    }
    assert_eq!(folder.run(0, "info in.mat --json").json()["variables"][0]["path"], name);
}

#[test]
fn only_a_command_that_needs_cuda_looks_for_its_driver() {
    let folder = Folder::with(&["example.mat"]);
    for (command, needs_cuda) in [
        ("info", false),
        ("check", false),
        ("load --to host --verify", false),
        ("load --pin mlock", false),
        ("export -o out.npz", false),
        ("show --var image -o out.png", false),
        ("load", true),
    ] {
        let mut traced = folder.command(&format!("{command} example.mat"));
        let searches = finish(0, traced.env("LD_DEBUG", "libs")).err;
        assert_eq!(searches.contains("library=libcuda"), needs_cuda, "{command}");
    }
}
