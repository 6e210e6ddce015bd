//! `matgpu export`.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::{fs, thread};

use matgpu::Scalar;
use serde_json::{Value as Json, json};
use zlib_rs::adler32::adler32;

use super::Folder;
use crate::common::level5::*;
use crate::common::{expected, ramp};
use crate::support::assert_says;

/// The header and the data of an `.npy` file.
fn npy(mut bytes: Vec<u8>) -> (String, Vec<u8>) {
    assert_eq!(&bytes[..8], b"\x93NUMPY\x01\x00");
    let data = bytes.split_off(10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    assert!(bytes.len().is_multiple_of(64) && bytes.ends_with(b"\n"));
    (str::from_utf8(&bytes[10..]).unwrap().trim_end().to_owned(), data)
}

fn npz(bytes: Vec<u8>) -> BTreeMap<String, (String, Vec<u8>)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let len = archive.len();
    let read = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        let name = str::from_utf8(entry.name_raw()).unwrap();
        (name.strip_suffix(".npy").unwrap().to_owned(), npy(bytes))
    };
    (0..len).map(read).collect()
}

#[test]
fn an_npz_has_every_leaf_whichever_layout_it_went_through() {
    for name in ["classes_v4.mat", "classes_v6.mat", "classes_v7.mat", "classes_v73.mat"] {
        let folder = Folder::with(&[name]);
        let notes = folder.run(0, &format!("export {name} -o plain.npz")).err;
        assert!(notes.lines().all(|note| note.contains("without")), "{notes}");
        folder.run(
            0,
            &format!("export {name} -o other.npz --layout padded:7 --complex split --to pinned"),
        );
        assert!(folder.read("plain.npz") == folder.read("other.npz"));

        let mut entries = npz(folder.read("plain.npz"));
        for (path, leaf) in expected::leaves(name) {
            let mut take = |part: &str| entries.remove(&format!("{path}{part}")).unwrap();
            if leaf["kind"] == "dense" {
                let (header, data) = take("");
                let shape = leaf["shape"].to_string().replace('[', "(").replace(']', ",)");
                assert_says(header, &["'fortran_order': True", &shape]);
                assert_eq!(leaf["adler32"], adler32(1, &data), "{name}: {path}");
            } else if leaf["kind"] == "sparse" {
                let narrow = [take("/indptr").1, take("/indices").1].concat();
                let wide: Vec<_> = narrow.chunks(4).flat_map(|index| [index, &[0; 4]]).collect();
                assert_eq!(leaf["adler32"], adler32(adler32(1, &wide.concat()), &take("/data").1));
                let shape: Vec<i64> = bytemuck::pod_collect_to_vec(&take("/shape").1);
                assert_eq!(leaf["shape"], json!(shape));
            } else {
                let points: Vec<u32> = bytemuck::pod_collect_to_vec(&take("").1);
                let rows: Vec<String> = serde_json::from_value(leaf["rows"].clone()).unwrap();
                assert!(rows.concat().chars().map(u32::from).eq(points), "{name}: {path}");
            }
        }
        assert!(entries.is_empty());
    }
}

#[test]
fn an_npy_holds_one_array_in_the_order_and_type_asked() {
    let w = Writer::V7;
    let pair = [1.0, 2.0].map(|part| w.numbers(Scalar::I16, &[part]));
    let half_of_an_emoji = w.matrix(CHAR, "t", &[1, 1], &[w.raw(Scalar::U16, &[0x3d, 0xd8])]);
    let arrays = [
        w.doubles("A", &[2, 3], &ramp(6)),
        w.dense(Scalar::I16, "z", &[1, 1], &pair),
        half_of_an_emoji,
    ];
    let folder = Folder::holding(w.file(&arrays));
    let export = |options: &str| {
        folder.run(0, &format!("export in.mat -o out.npy {options}"));
        npy(folder.read("out.npy"))
    };
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,3,)}";
    assert_eq!(
        export("--var A --order row --dtype uint8"),
        (header.into(), vec![1, 3, 5, 2, 4, 6])
    );
    assert_says(export("--var z").0, &["[('real', '<i2'), ('imag', '<i2')]"]);
    assert_says(export("--var z --dtype single").0, &["'<c8'"]);
    assert_eq!(export("--var t").1, [0x3d, 0xd8, 0, 0]);
}

#[test]
fn safetensors_are_row_major_aligned_and_without_gaps() {
    let folder = Folder::with(&["classes_v7.mat"]);
    folder.run(0, "export classes_v7.mat -o out.safetensors");
    folder.run(0, "export classes_v7.mat -o out.npz --order row");
    let (bytes, rows) = (folder.read("out.safetensors"), npz(folder.read("out.npz")));
    let start = 8 + usize::from_le_bytes(*bytes.first_chunk().unwrap());
    let mut header: BTreeMap<String, Json> = serde_json::from_slice(&bytes[8..start]).unwrap();
    let stand_ins = header.remove("__metadata__").unwrap();
    assert!(header.keys().eq(rows.keys()));

    let mut ranges = Vec::new();
    for (name, tensor) in &header {
        let [from, to] =
            [0, 1].map(|end| start + tensor["data_offsets"][end].as_u64().unwrap() as usize);
        let bits = tensor["dtype"].as_str().unwrap()[1..].parse().unwrap_or(8);
        assert!(from.is_multiple_of(bits / 8), "{name}");
        assert!(stand_ins[name] == "char" || bytes[from..to] == rows[name].1, "{name}");
        ranges.push((from, to));
    }
    ranges.sort();
    assert_eq!(
        ranges.iter().try_fold(start, |end, &(from, to)| (from == end).then_some(to)),
        Some(bytes.len())
    );
    let describe =
        |name: &str| json!([header[name]["dtype"], header[name]["shape"], stand_ins[name]]);
    assert_eq!(describe("complex_single"), json!(["C64", [3, 5], null]));
    assert_eq!(describe("complex_double"), json!(["F64", [3, 5, 2], "complex128"]));
    assert_eq!(describe("text_matrix"), json!(["U16", [3, 5], "char"]));
}

#[test]
fn no_name_escapes_its_folder_or_hides_another_and_skipped_objects_are_named() {
    let w = Writer::V7;
    let number = |name: &str, value| w.doubles(name, &[1, 1], &[value]);
    let names = ["../up", "/root", "..\\up", "C:x", "s.a", "S/data", "x", "x.npy", "%2Froot"];
    let mut arrays: Vec<_> = names.iter().zip(ramp(9)).map(|(name, n)| number(name, n)).collect();
    arrays.push(w.structure("s", &[1, 1], &["a"], &[number("", 10.0)]));
    for (name, value) in [("S", 11.0), ("..", 12.0)] {
        arrays.push(w.sparse(name, [1, 1], &[0], &[0, 1], &[w.numbers(Scalar::F64, &[value])]));
    }
    arrays.push(w.matrix(FUNCTION, "f", &[1, 1], &[number("", 0.0)]));
    let folder = Folder::holding(w.file(&arrays));
    let notes = folder.run(0, "export in.mat -o out.npz").err;
    assert_says(notes, &["skipped \"f\"", "function_handle", "wrote \"s.a\" as \"s.a#2\""]);

    let entries = npz(folder.read("out.npz"));
    let found = [
        "%2E.%2Fup",
        "%2Froot",
        "%2E.%5Cup",
        "C%3Ax",
        "s.a",
        "S%2Fdata",
        "x",
        "x.npy#2",
        "%2Froot#2",
        "s.a#2",
        "S/data",
        "%2E./data",
    ];
    assert_eq!(found.map(|name| &entries[name].1[..]).concat(), encode(Scalar::F64, &ramp(12)));
    assert_eq!(entries.len(), 12 + 2 * 3);
}

#[test]
fn a_failed_export_leaves_the_folder_as_it_was() {
    let folder = Folder::with(&["example.mat"]);
    let mut damaged = folder.read("example.mat");
    *damaged.last_mut().unwrap() ^= 1;
    folder.write("damaged.mat", damaged);
    let old = ["old.npy", "old.npz", "old.safetensors"];
    old.iter().for_each(|name| folder.write(name, "precious"));
    fs::hard_link(folder.path("example.mat"), folder.path("same.npz")).unwrap();
    let before = folder.names();

    for (status, line, reason) in [
        (1, "damaged.mat -o old.npz", "Adler-32"),
        (1, "damaged.mat -o new.safetensors", "Adler-32"),
        (1, "example.mat -o old.npy", "holds one array"),
        (1, "example.mat -o old.npy --var graph", "sparse"),
        (1, "example.mat -o old.npz --var image --dtype bf16", "no bfloat16"),
        (1, "example.mat -o absent/new.npz", "cannot write absent/new.npz"),
        (2, "example.mat -o same.npz", "overwrite the input"),
    ] {
        let said = folder.run(status, &format!("export {line}")).err;
        assert!(said.contains(reason) && said.lines().count() == 1, "{said}");
    }
    for name in old {
        // A limit on the size of files stands in for a full disk.
        let line = format!("export example.mat --var image -o {name}");
        let said = folder.run_limited(1, &line, libc::RLIMIT_FSIZE, 50_000).err;
        assert!(said.contains("too large") && said.lines().count() == 1, "{said}");
        assert_eq!(folder.read(name), b"precious");
    }
    assert_eq!(folder.names(), before);
}

#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    let folder = Folder::with(&["example.mat"]);
    folder.write("private.npz", "old");
    let set_mode =
        |mode| fs::set_permissions(folder.path("private.npz"), fs::Permissions::from_mode(mode));
    set_mode(0o400).unwrap();
    symlink("private.npz", folder.path("link.npz")).unwrap();
    assert_says(folder.run(1, "export example.mat -o link.npz").err, &["read-only"]);
    set_mode(0o600).unwrap();
    folder.run(0, "export example.mat -o link.npz");
    assert!(folder.path("link.npz").is_symlink() && folder.read("private.npz").starts_with(b"PK"));
    assert_eq!(
        fs::metadata(folder.path("private.npz")).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

const LONG: usize = 33_000_001;

/// A struct whose field `A` is 252 MiB of doubles, stored as the bytes 0 to 250 over and over.
fn folder_with_large_array() -> Folder {
    let (w, cycle) = (Writer::V6, (0..=250).collect::<Vec<u8>>().repeat(LONG / 250));
    let large = w.dense(Scalar::F64, "", &[1, LONG], &[w.raw(Scalar::U8, &cycle[..LONG])]);
    Folder::holding(w.file(&[w.structure("s", &[1, 1], &["A"], &[large])]))
}

#[test]
fn a_large_array_is_exported_in_less_memory_than_it_takes() {
    let folder = folder_with_large_array();
    folder.run_limited(0, "export in.mat -o out.npy --threads 2", libc::RLIMIT_DATA, 160 << 20);
    let (header, data) = npy(folder.read("out.npy"));
    assert_says(header, &[&format!("(1,{LONG},)")]);
    let cycle = encode(Scalar::F64, &[&[0.0], &ramp(250)[..]].concat());
    assert!(data.len() == 8 * LONG && data.chunks(cycle.len()).all(|part| cycle.starts_with(part)));
}

#[test]
fn ctrl_c_removes_the_unfinished_file() {
    let folder = folder_with_large_array();
    folder.write("out.npz", "precious");
    let mut command = folder.command("export in.mat -o out.npz");
    // A shell starts background jobs with the signal ignored.
    // SAFETY: `signal` is a plain system call, as is needed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    let mut child = command.spawn().unwrap();
    while folder.names().len() == 2 {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::yield_now();
    }
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(folder.names(), ["in.mat", "out.npz"]);
    assert_eq!(folder.read("out.npz"), b"precious");
}

#[test]
fn a_dangling_link_is_followed_and_a_replaced_file_keeps_its_owner() {
    use std::os::unix::fs::{MetadataExt, chown, symlink};
    let folder = Folder::with(&["example.mat"]);
    symlink("real.npz", folder.path("link.npz")).unwrap();
    folder.run(0, "export example.mat -o link.npz");
    assert!(folder.path("link.npz").is_symlink() && folder.read("real.npz").starts_with(b"PK"));

    // Only root can give a file away. For anyone else it stays their own.
    let _ = chown(folder.path("real.npz"), Some(1234), Some(5678));
    let owner = || folder.path("real.npz").metadata().map(|file| (file.uid(), file.gid())).unwrap();
    let before = owner();
    folder.run(0, "export example.mat -o link.npz");
    assert_eq!(owner(), before);
}

#[test]
fn containers_that_leave_no_entry_are_named() {
    let w = Writer::V6;
    let inside = [w.cell("", &[0, 0], &[]), w.structure("", &[1, 1], &[], &[]), w.text("", "x")];
    let folder = Folder::holding(w.file(&[w.cell("c", &[1, 3], &inside)]));
    let printed = folder.run(0, &format!("export {} -o out.npz", folder.names()[0]));
    assert_says(printed.err, &["skipped \"c{1}\"", "skipped \"c{2}\""]);
}
