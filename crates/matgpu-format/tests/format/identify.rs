//! Files that are something else, or only part of a MAT-file.

use matgpu_core::ErrorKind;

use crate::fixture;
use crate::leaves::{leaves, open, variable};

#[test]
fn each_kind_of_file_is_named_with_its_remedy() {
    let octave = |name| fixture(&format!("not-mat/octave_{name}.mat"));
    let lfs = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 1536\n";
    for (bytes, what, remedy) in [
        (&lfs[..], "1536 bytes", "git lfs pull"),
        (b"\n\n <!doctype html>", "web page", "raw file"),
        (b"\xef\xbb\xbf<HTML>", "web page", "raw file"),
        (b"<?xml version", "error page", "raw file"),
        (&octave("text"), "Octave's text", "save -v7"),
        (b"# name: A\n", "Octave's text", "save -v7"),
        (&octave("binary"), "Octave's binary", "save -v7"),
        (&octave("hdf5"), "Octave's HDF5", "save -v7"),
        (&octave("zip"), "gzip", "gunzip"),
        (b"PK\x03\x04", "zip", "unzip"),
        (b"\x93NUMPY\x01\x00", ".npy", "numpy.load"),
        (&octave("ascii"), "text table", "text loader"),
        (b"x,y\r\n1,NaN\r\n-2e3,4\r\n", "text table", "text loader"),
        (b"/NumWaves 2\n/Matrix\n1\t0\n", "text table", "text loader"),
        ("-1.5e-3 ".repeat(999).as_bytes(), "text table", "text loader"),
        (b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        ", "macOS", "`._`"),
        (b"%YAML 1.1\n", "Unity", "no MATLAB data"),
        (b"", "empty", "fetch it again"),
        (&[0; 5000], "zeros", "fetch it again"),
        (b"hello\x1b\xff", "68 65 6c 6c 6f 1b ff", r"hello\x1b\xff"),
    ] {
        let error = open(bytes.to_vec()).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::NotMat, "{error}");
        assert!(error.message().contains(what) && error.message().contains(remedy), "{error}");
    }
}

#[test]
fn a_truncated_file_gives_both_sizes_and_what_is_still_readable() {
    for name in ["octave/v4.mat", "octave/v6.mat", "octave/v7.mat", "v73/chunk_shapes.mat"] {
        let mut bytes = fixture(name);
        let (expected, present) = (bytes.len(), bytes.len() - 9);
        bytes.truncate(present);
        let message = leaves(bytes.clone()).unwrap_err().message().to_owned();
        let sizes = format!("{expected} bytes are expected and {present} are present");
        assert!(message.contains(&sizes), "{name}: {message}");

        let catalog = open(bytes).unwrap();
        let first = &catalog.entries()[0].name;
        assert!(message.contains(&format!("still readable: {first}")), "{name}: {message}");
        for entry in catalog.entries() {
            assert_eq!(variable(&catalog, &entry.name).is_ok(), entry.head.is_ok(), "{name}");
        }
    }
}

#[test]
fn a_file_cut_within_its_header_is_truncated_and_not_foreign() {
    for (name, len) in [("octave/v7.mat", 100), ("classes_v73.mat", 300), ("classes_v73.mat", 540)]
    {
        let error = open(fixture(name)[..len].to_vec()).err().unwrap();
        assert!(
            error.kind() == ErrorKind::Corrupt && error.message().contains("truncated"),
            "{error}"
        );
    }
}
