//! The command beside stand-ins for NVIDIA's driver.

use std::process::Command;

use super::{Folder, finish};
use crate::support::assert_says;

/// A library with every function that matgpu looks for, each of which runs `body`.
fn build_driver(folder: &Folder, name: &str, body: &str) {
    let table = include_str!("../../../crates/matgpu-cuda/src/driver/api.rs");
    let functions = table.lines().filter_map(|line| line.strip_prefix("    cu")?.split_once('('));
    let source: String =
        functions.map(|(function, _)| format!("int cu{function}(void) {{ {body} }}\n")).collect();
    folder.write("driver.c", source);
    let mut build = Command::new("cc");
    finish(
        0,
        build.args(["-shared", "-fPIC", "-o"]).arg(folder.path(name)).arg(folder.path("driver.c")),
    );
}

#[test]
fn a_toolkits_stub_is_passed_over_and_a_code_from_a_newer_driver_is_an_error() {
    let folder = Folder::with(&["example.mat"]);
    build_driver(&folder, "libcuda.so", "__builtin_trap();");
    build_driver(&folder, "libcuda.so.1", "return 917;");
    let mut load = folder.command("load example.mat --to gpu");
    assert_says(finish(1, load.env("LD_LIBRARY_PATH", folder.path(""))).err, &["code 917"]);
}
