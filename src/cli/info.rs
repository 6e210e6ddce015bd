//! `matgpu info`: the tree of what a file holds.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};

use super::output::{
    Table, class_text, count, not_decoded, say, size, warn_of, warnings_of, write_json,
};
use crate::{Error, Info, InfoKind, MatFile, MemoryBudget, Printable, ShapeText, Version, threads};

/// List what a file holds: path, class, shape, size and compression
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu info scan.mat
  matgpu info *.mat --depth 0
  matgpu info scan.mat --json")]
pub(super) struct Command {
    /// MAT-files of any version
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print one line of JSON for each file
    #[arg(long)]
    json: bool,
    /// List all of N levels inside cells and structs; 0 reads only the variables' headers
    /// [default: every level, with long arrays cut short]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
}

/// A variable, as much of it as could be described, and what stopped the rest.
struct Listed<'a> {
    name: &'a str,
    info: Option<Info>,
    error: Option<Error>,
}

/// What `matgpu info` prints for a file, and the errors in its variables.
pub fn tree(file: &MatFile, depth: Option<usize>) -> crate::Result<(String, Vec<String>)> {
    let mut text = Vec::new();
    let errors = Command { files: Vec::new(), json: false, depth }.list(&mut text, file);
    let errors = errors.map_err(|error| {
        error.downcast().unwrap_or_else(|other| Error::invalid(other.to_string()))
    })?;
    Ok((String::from_utf8_lossy_owned(text), errors))
}

impl Command {
    /// A bad file does not keep the others from being listed.
    pub(super) fn run(self, out: &mut dyn Write) -> Result<()> {
        let (mut errors, mut is_first) = (Vec::<String>::new(), true);
        for path in &self.files {
            let file = match MatFile::open(path) {
                Ok(file) => file,
                Err(error) => {
                    errors.push(error.to_string());
                    continue;
                }
            };
            if !std::mem::take(&mut is_first) && !self.json {
                writeln!(out)?;
            }
            match self.list(out, &file) {
                Ok(found) => errors.extend(found),
                Err(error) => errors.push(error.downcast::<Error>()?.to_string()),
            }
            out.flush()?;
            warn_of(&warnings_of(&file));
        }
        let Some((last, others)) = errors.split_last() else { return Ok(()) };
        others.iter().for_each(|error| say("error", error));
        bail!("{last}")
    }

    /// Gives the errors in the file's variables.
    fn list(&self, out: &mut dyn Write, file: &MatFile) -> Result<Vec<String>> {
        let names: Vec<_> = file.names().collect();
        let listed = threads::map(threads::available(), names.len(), |index| {
            let name = names[index];
            Ok(match file.info(name, self.depth.unwrap_or(usize::MAX)) {
                Ok(info) => Listed { name, info: Some(info), error: None },
                Err(error) => Listed { name, info: file.info(name, 0).ok(), error: Some(error) },
            })
        })?;
        let errors = listed.iter().filter_map(|variable| variable.error.clone());
        let errors: Vec<_> = errors.chain(file.damage()).map(|error| error.to_string()).collect();

        if self.json {
            let variables = listed.iter().filter_map(|variable| {
                Some(Described::new(variable.name.to_owned(), variable.info.as_ref()?))
            });
            let listing = Listing {
                file: file.name(),
                format: file.version().to_string(),
                file_bytes: file.size(),
                variables: variables.collect(),
                warnings: file.warnings(),
                errors: &errors,
            };
            write_json(out, &listing)?;
        } else {
            self.write_table(out, file, &listed)?;
        }
        Ok(errors)
    }

    fn write_table(&self, out: &mut dyn Write, file: &MatFile, listed: &[Listed]) -> Result<()> {
        let version = match file.version() {
            Version::V4 => "v4",
            Version::V5 => "Level 5 (v6 or v7)",
            Version::V73 => "v7.3 (HDF5)",
        };
        let (name, bytes) = (Printable(file.name()), size(file.size() as usize));
        writeln!(out, "{name}: {version}, {bytes}, {}\n", count(listed.len(), "variable"))?;
        let mut table = Table::new(&["PATH", "CLASS", "SHAPE", "SIZE", "STORAGE"]);
        let budget = MemoryBudget::new("listing", "list fewer levels");
        for Listed { name, info, .. } in listed {
            match info {
                Some(info) => self
                    .add_rows(&mut table, &budget, name, info, 0)
                    .map_err(|error| error.within(name).in_file(file.name()))?,
                None => table.push(&[name, "unreadable"]),
            }
        }
        Ok(table.write(out)?)
    }

    fn add_rows(
        &self,
        table: &mut Table,
        budget: &MemoryBudget,
        path: &str,
        info: &Info,
        level: usize,
    ) -> crate::Result<()> {
        const MOST_ELEMENTS: usize = 10;
        const BYTES_PER_ROW: usize = 384;
        budget.keep(BYTES_PER_ROW + 2 * (path.len() + level + size_of_val(&info.shape[..])))?;
        let class = match info.kind {
            InfoKind::Array(element) => class_text(element, false),
            InfoKind::Sparse { element, .. } => class_text(element, true),
            InfoKind::Datetime { time_zone: Some(ref zone) } => format!("datetime in {zone}"),
            _ => info.class.clone(),
        };
        let storage = [
            info.compressed.then(|| "compressed".to_owned()),
            info.chunk_shape.as_ref().map(|shape| format!("chunks of {}", ShapeText(shape))),
            (info.kind == InfoKind::Opaque).then(|| not_decoded(info.fault.as_deref())),
        ];
        table.push(&[
            "  ".repeat(level) + path,
            class,
            ShapeText(&info.shape).to_string(),
            total_bytes(info).map(size).unwrap_or_default(),
            storage.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]);
        let most = match &info.kind {
            _ if self.depth.is_some() => usize::MAX,
            InfoKind::Struct { fields } => MOST_ELEMENTS.next_multiple_of(fields.len().max(1)),
            InfoKind::Table { .. } | InfoKind::Object { .. } => usize::MAX,
            _ => MOST_ELEMENTS,
        };
        for (step, child) in info.children.iter().take(most) {
            self.add_rows(table, budget, &format!("{path}{step}"), child, level + 1)?;
        }
        if let hidden @ 1.. = info.children.len().saturating_sub(most) {
            let indent = "  ".repeat(level + 1);
            table
                .push(&[format!("{indent}... and {hidden} more; --depth {} lists all", level + 1)]);
        }
        Ok(())
    }
}

/// The bytes of a value and of all that is inside it, if all of that was described.
fn total_bytes(info: &Info) -> Option<usize> {
    if info.children.is_empty() {
        return info.bytes();
    }
    let add = |sum: usize, (_, child): &(_, Info)| sum.checked_add(total_bytes(child)?);
    info.children.iter().try_fold(0, add)
}

#[derive(Serialize)]
struct Listing<'a> {
    file: &'a str,
    format: String,
    file_bytes: u64,
    variables: Vec<Described<'a>>,
    warnings: &'a [String],
    errors: &'a [String],
}

#[derive(Serialize)]
struct Described<'a> {
    path: String,
    kind: &'static str,
    class: &'a str,
    shape: &'a [usize],
    bytes: Option<usize>,
    compressed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    dtype: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nnz: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chunk_shape: Option<&'a [usize]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Children<'a>>,
}

/// There may be millions, so each is described only as it is written.
struct Children<'a> {
    path: String,
    of: &'a Info,
}

impl Serialize for Children<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { path, of } = self;
        let each =
            of.children.iter().map(|(step, child)| Described::new(format!("{path}{step}"), child));
        serializer.collect_seq(each)
    }
}

impl<'a> Described<'a> {
    fn new(path: String, info: &'a Info) -> Self {
        let (kind, element, nnz) = match info.kind {
            InfoKind::Array(element) => ("dense", Some(element), None),
            InfoKind::Sparse { element, nonzeros } => ("sparse", Some(element), nonzeros),
            InfoKind::Text => ("text", None, None),
            InfoKind::Cell => ("cell", None, None),
            InfoKind::Struct { .. } => ("struct", None, None),
            InfoKind::Strings { .. } => ("string", None, None),
            InfoKind::Datetime { .. } => ("datetime", None, None),
            InfoKind::Duration => ("duration", None, None),
            InfoKind::Categorical => ("categorical", None, None),
            InfoKind::Enumeration => ("enumeration", None, None),
            InfoKind::Table { .. } => ("table", None, None),
            InfoKind::Map { .. } => ("map", None, None),
            InfoKind::Object { .. } => ("object", None, None),
            InfoKind::ObjectArray => ("object_array", None, None),
            _ => ("opaque", None, None),
        };
        Self {
            children: (!info.children.is_empty())
                .then(|| Children { path: path.clone(), of: info }),
            path,
            kind,
            class: &info.class,
            shape: &info.shape,
            bytes: total_bytes(info),
            compressed: info.compressed,
            dtype: element.map(|element| element.to_string()),
            nnz,
            time_zone: match &info.kind {
                InfoKind::Datetime { time_zone } => time_zone.as_deref(),
                _ => None,
            },
            fault: info.fault.as_deref(),
            chunk_shape: info.chunk_shape.as_deref(),
        }
    }
}
