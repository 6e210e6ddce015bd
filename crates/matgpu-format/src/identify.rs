//! Says what a file is, and what to do about it, once it has proved not to be a MAT-file.

use matgpu_core::{ByteSize, Error, ErrorKind, Result};

use crate::Source;
use crate::source::check_range;

const SAMPLE_LEN: u64 = 4 << 10;
const SHOWN_LEN: usize = 16;

/// What a file that starts with these bytes is, and the remedy.
const SIGNATURES: [(&[u8], &str); 10] = [
    (b"\x1f\x8b", "it is compressed with gzip more than once; unpack it with `gunzip`"),
    (b"PK\x03\x04", "it is a zip or .npz archive; unzip it, or open it with `numpy.load`"),
    (b"\x93NUMPY", "it is a NumPy .npy array; open it with `numpy.load`"),
    (
        b"\x00\x05\x16\x07",
        "it is a macOS side file; open the file of the same name without the leading `._`",
    ),
    (b"%YAML", "it is YAML text, such as a Unity material, and holds no MATLAB data"),
    (b"BZh", "it is compressed with bzip2; unpack it with `bunzip2`"),
    (b"\xfd7zXZ\0", "it is compressed with xz; unpack it with `unxz`"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with Zstandard; unpack it with `unzstd`"),
    (b"7z\xbc\xaf\x27\x1c", "it is a 7-Zip archive; unpack it with `7z x`"),
    (
        b"/annex/objects/",
        "it is a git-annex pointer to the real file; fetch that with `git annex get`",
    ),
];

/// The error for a file that no reader accepts.
pub(crate) fn explain(source: &dyn Source) -> Error {
    let size = source.size();
    let mut sample = vec![0; size.min(SAMPLE_LEN) as usize];
    let examined = source.read_at(0, &mut sample).and_then(|()| check_header(&sample, size));
    examined.err().or_else(|| recognise(&sample, size)).unwrap_or_else(|| {
        let start = &sample[..sample.len().min(SHOWN_LEN)];
        let hex: Vec<_> = start.iter().map(|byte| format!("{byte:02x}")).collect();
        not_mat(&format!("it starts with {} (\"{}\")", hex.join(" "), start.escape_ascii()))
    })
}

/// The error for one of Octave's own formats.
pub(crate) fn octave(format: &str) -> Error {
    not_mat(&format!(
        "it is in Octave's {format} format; load it in Octave and write it with `save -v7`"
    ))
}

fn not_mat(what: &str) -> Error {
    Error::new(ErrorKind::NotMat, format!("not a MAT-file: {what}"))
}

/// Fails for a file that starts as a MAT-file does, but is too short or damaged to be read as one.
fn check_header(sample: &[u8], size: u64) -> Result<()> {
    let (shortest, lack) = match sample.strip_prefix(b"MATLAB ") {
        Some([b'7', b'.', b'3', ..]) => (520, "no HDF5 data follows its v7.3 header"),
        Some([b'5', b'.', b'0', ..]) => {
            (128, "its header does not end in a version and byte-order mark")
        }
        _ => return Ok(()),
    };
    check_range(size, 0, shortest)?;
    Err(Error::corrupt(format!(
        "{lack}; it may have been copied as text, so fetch it again in binary mode"
    )))
}

fn recognise(sample: &[u8], size: u64) -> Option<Error> {
    if let Some((_, what)) = SIGNATURES.iter().find(|(signature, _)| sample.starts_with(signature))
    {
        return Some(not_mat(what));
    }
    let text = String::from_utf8_lossy(sample);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let starts_with = |prefixes: &[&str]| {
        let start = |len| text.get(..len).unwrap_or_default();
        prefixes.iter().any(|prefix| start(prefix.len()).eq_ignore_ascii_case(prefix))
    };
    Some(if size == 0 {
        not_mat("it is empty, as after a failed write or download; fetch it again")
    } else if sample.iter().all(|&byte| byte == 0) {
        let part = if size > SAMPLE_LEN { "starts with" } else { "holds" };
        not_mat(&format!(
            "it {part} nothing but zeros, as after a failed write or download; fetch it again"
        ))
    } else if starts_with(&["version https://git-lfs"]) {
        let promised =
            text.lines().find_map(|line| line.strip_prefix("size ")?.trim().parse().ok());
        let real = promised.map_or_else(
            || "the real file".to_owned(),
            |bytes| format!("a file of {bytes} bytes ({})", ByteSize(bytes)),
        );
        not_mat(&format!("it is a Git LFS pointer to {real}; fetch that with `git lfs pull`"))
    } else if starts_with(&["<!DOCTYPE", "<html", "<?xml", "<head", "<!--"]) {
        not_mat("it is a web page or a server's error page; download the raw file instead")
    } else if starts_with(&["# Created by Octave", "# name:"]) {
        octave("text")
    } else if starts_with(&["Octave-1-L", "Octave-1-B"]) {
        octave("binary")
    } else if is_table(text, size > SAMPLE_LEN) {
        not_mat(
            "it is a text table of numbers, as `save -ascii` writes; read it with a text loader such as `numpy.loadtxt`",
        )
    } else if is_text(sample) {
        let line: String = text.lines().next().unwrap_or_default().chars().take(60).collect();
        not_mat(&format!(
            "it is text, whose first line starts \"{line}\"; read it with a text loader such as `pandas.read_csv`"
        ))
    } else if sample.starts_with(b"\xff\xfe") || sample.starts_with(b"\xfe\xff") {
        not_mat("it is UTF-16 text; read it with a text loader such as `pandas.read_csv`")
    } else {
        return None;
    })
}

/// Whether the bytes are mostly ASCII and have no control codes, as text in any 8-bit encoding.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
        && bytes.iter().filter(|byte| !byte.is_ascii()).count() <= bytes.len() / 2
}

/// Whether the text is rows of numbers, after any comments and headings.
fn is_table(text: &str, is_cut: bool) -> bool {
    let is_separator = |c: char| c.is_whitespace() || c == ',' || c == ';';
    let text = if is_cut { text.trim_end_matches(|c| !is_separator(c)) } else { text };
    let is_numeric = |line: &str| {
        line.split(is_separator)
            .filter(|word| !word.is_empty())
            .all(|word| word.parse::<f64>().is_ok())
    };
    // FSL's design matrices start with lines such as `/NumWaves 2`.
    let is_data = |line: &&str| !line.is_empty() && !line.starts_with(['%', '#', '/']);
    let lines: Vec<_> = text.lines().map(str::trim).filter(is_data).collect();
    let has_heading = lines.len() > 1 && !lines[0].contains(|c: char| c.is_control() && c != '\t');
    !lines.is_empty() && lines[usize::from(has_heading)..].iter().all(|line| is_numeric(line))
}
