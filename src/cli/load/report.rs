//! What `load` prints: a table for people, or every array as JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::ser::{Serialize, SerializeSeq, Serializer};

use crate::cli::any_array::{AnyArray, Contents, totals};
use crate::cli::destination::Destination;
use crate::cli::output::{Table, class_text, count, not_decoded, size};
use crate::{Memory, Scalar, ShapeText, Value};

#[derive(serde::Serialize)]
pub(super) struct Report<'a> {
    destination: String,
    startup_seconds: f64,
    seconds: Vec<f64>,
    bytes: usize,
    verified: bool,
    arrays: Arrays<'a>,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        files: &'a [PathBuf],
        contents: &'a [Contents],
        destination: &Destination,
        seconds: Vec<f64>,
        verified: bool,
    ) -> Self {
        let arrays = Arrays { files, contents };
        Self {
            destination: destination.name(),
            startup_seconds: destination.startup.as_secs_f64(),
            seconds,
            bytes: arrays.values().map(|(.., value)| totals(value).1).sum(),
            verified,
            arrays,
        }
    }

    pub(super) fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        const MOST_ROWS: usize = 40;
        const MOST_ROWS_OF_A_VARIABLE: usize = 10;
        let mut table = Table::new(&["PATH", "CLASS", "SHAPE", "SIZE", "MEMORY", "INFLATE"]);
        let (mut rows, mut all, mut hidden) = (0, 0, 0);
        for (file, path, value) in self.arrays.values() {
            let leaves = totals(value).0;
            all += leaves;
            if rows >= MOST_ROWS {
                hidden += leaves;
                continue;
            }
            let mut shown = 0;
            let _ = value.try_for_each_leaf(path, &mut |path, leaf| {
                let mut cells = Row::new(&file, path, leaf).cells();
                if self.arrays.files.len() > 1 {
                    cells[0] = format!("{file}: {path}");
                }
                table.push(&cells);
                shown += 1;
                if shown < MOST_ROWS_OF_A_VARIABLE { Ok(()) } else { Err(()) }
            });
            if shown < leaves {
                table.push(&[format!("... and {} more in {path}", leaves - shown)]);
            }
            rows += shown;
        }
        if hidden > 0 {
            table.push(&[format!("... and {hidden} more; --json lists all")]);
        }
        table.write(out)?;
        self.write_summary(out, all)
    }

    fn write_summary(&self, out: &mut dyn Write, leaves: usize) -> io::Result<()> {
        let mut sorted = self.seconds.clone();
        sorted.sort_by(f64::total_cmp);
        let median = (sorted[sorted.len() / 2] + sorted[(sorted.len() - 1) / 2]) / 2.0;
        write!(
            out,
            "\nLoaded {} ({}) from {} into {} in {:.2} ms, {:.2} GB/s",
            count(leaves, "array"),
            size(self.bytes),
            count(self.arrays.files.len(), "file"),
            self.destination,
            median * 1e3,
            self.bytes as f64 / median / 1e9
        )?;
        if let [quickest, .., slowest] = sorted[..] {
            let (repeats, quickest, slowest) = (sorted.len(), quickest * 1e3, slowest * 1e3);
            write!(out, " (median of {repeats}, from {quickest:.2} to {slowest:.2} ms)")?;
        }
        writeln!(out, ".")?;
        if self.startup_seconds > 0.0 {
            writeln!(out, "Starting CUDA took {:.0} ms before that.", self.startup_seconds * 1e3)?;
        }
        if self.verified {
            writeln!(out, "Verified: every array equals a decode on the host.")?;
        }
        Ok(())
    }
}

/// There may be millions, so each is described only as it is written.
struct Arrays<'a> {
    files: &'a [PathBuf],
    contents: &'a [Contents],
}

impl<'a> Arrays<'a> {
    fn values(&self) -> impl Iterator<Item = (Cow<'a, str>, &'a str, &'a Value<AnyArray>)> {
        self.files.iter().zip(self.contents).flat_map(|(file, contents)| {
            contents.values.iter().map(|(path, value)| (file.to_string_lossy(), &path[..], value))
        })
    }
}

impl Serialize for Arrays<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for (file, path, value) in self.values() {
            value.try_for_each_leaf(path, &mut |path, leaf| {
                list.serialize_element(&Row::new(&file, path, leaf))
            })?;
        }
        list.end()
    }
}

#[derive(Default, serde::Serialize)]
struct Row<'a> {
    file: &'a str,
    path: &'a str,
    kind: &'a str,
    class: &'a str,
    dtype: Option<String>,
    shape: &'a [usize],
    bytes: usize,
    memory: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pitch_bytes: Option<usize>,
    inflate: Option<String>,
    #[serde(skip)]
    class_text: String,
}

impl<'a> Row<'a> {
    fn new(file: &'a str, path: &'a str, leaf: &'a Value<AnyArray>) -> Self {
        let memory = Memory::Pageable.to_string();
        let base = Self { file, path, bytes: totals(leaf).1, memory, ..Self::default() };
        match leaf {
            Value::Array(array) => base.of_array(array, false),
            Value::Sparse(matrix) => {
                Self { shape: &matrix.shape, ..base.of_array(&matrix.values, true) }
            }
            Value::Text(text) => Self {
                kind: "text",
                class: "char",
                class_text: "char".to_owned(),
                dtype: Some(Scalar::U16.to_string()),
                shape: text.units().shape(),
                memory: text.units().memory().to_string(),
                inflate: text.units().inflater().map(|inflater| inflater.to_string()),
                ..base
            },
            Value::Opaque { class } => {
                Self { kind: "opaque", class, class_text: class.clone(), ..base }
            }
            _ => {
                let (class, shape) = leaf.classdef().expect("any other leaf is a native array");
                let kind =
                    if matches!(leaf, Value::Enumeration(_)) { "enumeration" } else { class };
                Self { kind, class, class_text: class.to_owned(), shape, ..base }
            }
        }
    }

    fn of_array(self, array: &'a AnyArray, is_sparse: bool) -> Self {
        let (layout, element) = (array.layout(), array.layout().element());
        let packing = layout.arrangement().packing;
        let (name, pitch_bytes) = match array {
            AnyArray::Device(_, Some(_)) => (Some("texture".to_owned()), Some(0)),
            AnyArray::Host(_) if packing == Default::default() => (None, None),
            _ => (Some(packing.to_string()), Some(layout.pitch_bytes())),
        };
        Self {
            kind: if is_sparse { "sparse" } else { "dense" },
            class: element.scalar.matlab_name(),
            class_text: class_text(element, is_sparse),
            dtype: Some(element.to_string()),
            shape: layout.shape(),
            memory: array.memory().to_string(),
            layout: name,
            pitch_bytes,
            inflate: array.inflater().map(|inflater| inflater.to_string()),
            ..self
        }
    }

    fn cells(self) -> [String; 6] {
        let memory = match (self.kind, self.layout, self.pitch_bytes) {
            ("opaque", ..) => not_decoded(None),
            ("sparse", ..) => format!("{}, CSC", self.memory),
            (_, Some(layout), Some(pitch @ 1..)) if layout != "linear" => {
                format!("{}, {layout} ({pitch} B)", self.memory)
            }
            (_, Some(layout), _) => format!("{}, {layout}", self.memory),
            _ => self.memory,
        };
        let (shape, inflate) = (ShapeText(self.shape).to_string(), self.inflate);
        let path = self.path.to_owned();
        [path, self.class_text, shape, size(self.bytes), memory, inflate.unwrap_or_default()]
    }
}
