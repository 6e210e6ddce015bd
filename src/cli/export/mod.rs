//! `matgpu export`: loads a file a part at a time (`plan`), and writes each leaf under a safe name
//! (`names`) to an archive (`numpy`, `safetensors`), or converts it to another MAT-file (`mat`).
//! `objects` makes arrays of strings, times and categories, and `csv` writes one table.

mod csv;
mod mat;
mod names;
mod numpy;
mod objects;
mod plan;
mod safetensors;
mod zip_file;

use std::path::PathBuf;
use std::slice;

use anyhow::{Context, Result};

use self::mat::Conversion;
use self::names::Names;
use self::numpy::Numpy;
use self::objects::{Texts, TimeType};
use self::plan::{LoadGroup, Part, Plan};
use self::safetensors::Safetensors;
use super::any_array::{AnyArray, totals};
use super::destination::Destination;
use super::options::{Options, To, one_of};
use super::output::{Bar, warn_of, warnings_of};
use super::{atomic, wrong_usage};
use crate::{
    Container, Deflate, ElementType, LoadOptions, MatFile, MemoryBudget, Order, SaveOptions,
    Scalar, Selection, Sparse, Text, Value, recurse, undecodable,
};

/// Convert a file to .npz, .npy, .safetensors, .csv or another version of .mat
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu export scan.mat -o scan.npz
  matgpu export scan.mat --var 'volume(:,:,5)' -o frame.npy
  matgpu export net.mat --var weights --dtype bfloat16 -o net.safetensors
  matgpu export trial.mat --var results -o results.csv
  matgpu export huge.mat --var results --format 7 -o results.mat")]
pub(super) struct Command {
    /// A MAT-file of any version
    file: PathBuf,
    /// The file to write; its extension chooses the format
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The version of a .mat output [default: 7, or 7.3 if a variable needs it]
    #[arg(long, value_name = "VERSION")]
    #[arg(value_parser = one_of::<crate::Format>(&["auto", "4", "6", "7", "7.3"]))]
    format: Option<crate::Format>,
    /// Where a .mat output is compressed; none is for 7.3 [default: auto]
    #[arg(long, value_name = "PLACE")]
    #[arg(value_parser = one_of::<Deflate>(&["auto", "cpu", "gpu", "none"]))]
    deflate: Option<Deflate>,
    #[command(flatten)]
    options: Options,
}

/// The memory that an archive holds for each of its arrays until it is finished.
const BYTES_PER_ENTRY: usize = 768;

/// A format that takes arrays one after another.
trait Archive {
    /// Starts an array, whose bytes are then written in `order`.
    fn begin(
        &mut self,
        name: &str,
        element: ElementType,
        shape: &[usize],
        order: Order,
    ) -> Result<()>;

    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    fn add_text(&mut self, name: &str, text: &Text) -> Result<()>;

    /// Adds strings as one array, unless it has no type that suits them. It tells whether it did.
    fn add_strings(
        &mut self,
        name: &str,
        shape: &[usize],
        order: Order,
        texts: Texts,
    ) -> Result<bool>;

    /// As [`begin`](Self::begin), for microseconds as 64-bit integers.
    fn begin_times(
        &mut self,
        name: &str,
        unit: TimeType,
        shape: &[usize],
        order: Order,
    ) -> Result<()>;

    fn holds_one_array(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npz,
    Npy,
    Safetensors,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        if self.output.extension().is_some_and(|end| end.eq_ignore_ascii_case("mat")) {
            return self.convert();
        }
        if self.format.is_some() || self.deflate.is_some() {
            return Err(wrong_usage("--format and --deflate need an output that ends in .mat"));
        }
        if self.output.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv")) {
            return self.write_table();
        }
        // Rows lie scattered over the file, so every slab of them costs a pass through it.
        let is_row_major = self.format()?.1 == Order::Row;
        self.run_in_loads_of(if is_row_major { plan::LARGEST_SLAB } else { 64 << 20 })
    }

    fn convert(&self) -> Result<()> {
        if self.options.names_memory() {
            return Err(wrong_usage(
                "a MAT-file has a layout of its own, so it takes none of --to, --device, --pin, --layout, --order and --complex",
            ));
        }
        let (selections, deflate) = (self.options.selections()?, self.deflate.unwrap_or_default());
        let format = match (self.format.unwrap_or_default(), deflate) {
            (crate::Format::Auto, Deflate::None) => crate::Format::V73,
            (format, _) => format,
        };
        let save = SaveOptions::new().deflate(deflate);
        let conversion = Conversion {
            input: &MatFile::open(&self.file)?,
            selections,
            load: self.options.for_loading(),
            save: self.options.threads().into_iter().fold(save, SaveOptions::threads),
            output_name: self.output.to_string_lossy().into_owned(),
        };
        atomic::replace(&self.output, &self.file, |output| conversion.write(output.file(), format))
    }

    fn write_table(&self) -> Result<()> {
        if self.options.names_memory() {
            return Err(wrong_usage(
                "a .csv file is text, so it takes none of --to, --device, --pin, --layout, --order and --complex",
            ));
        }
        let (selections, input) = (self.options.selections()?, MatFile::open(&self.file)?);
        atomic::replace(&self.output, &self.file, |output| {
            csv::write(&input, selections, self.options.for_loading(), output.file())
        })
    }

    fn run_in_loads_of(&self, limit: usize) -> Result<()> {
        let (to, selections) = (self.options.to(To::Host)?, self.options.selections()?);
        let (format, order) = self.format()?;
        let file = MatFile::open(&self.file)?;
        let destination = Destination::open(to, &self.options)?;
        atomic::replace(&self.output, &self.file, |replacement| {
            /// For a file system that does not tell its free space.
            const AMPLE: u64 = 1 << 46;
            let room = replacement.free_bytes().unwrap_or(AMPLE).min(AMPLE);
            let (output, plan) = (replacement.file(), Plan::new(limit, order, room as usize));
            let folder = replacement.temporary_path().parent().context("a file is in a folder")?;
            let batches = plan.batches(&file, selections)?;
            let archive: Box<dyn Archive> = match format {
                Format::Npz => Box::new(Numpy::npz(output)),
                Format::Npy => Box::new(Numpy::npy(output)),
                Format::Safetensors => Box::new(Safetensors::new(output, folder)?),
            };
            let mut exporter = Exporter {
                file: &file,
                destination,
                options: self.options.for_loading().order(order),
                order,
                archive,
                names: Names::default(),
                budget: MemoryBudget::new("archive's index", "export fewer arrays, with --var"),
                notes: warnings_of(&file),
            };
            exporter.export(&batches)?;
            warn_of(&exporter.notes);
            exporter.archive.finish()
        })
    }

    fn format(&self) -> Result<(Format, Order)> {
        let extension = self.output.extension().unwrap_or_default().to_ascii_lowercase();
        match (extension.to_str(), self.options.order) {
            (Some("npz"), order) => Ok((Format::Npz, order.unwrap_or_default())),
            (Some("npy"), order) => Ok((Format::Npy, order.unwrap_or_default())),
            (Some("safetensors"), Some(Order::Column)) => {
                Err(wrong_usage("safetensors is row-major, so it cannot take --order col"))
            }
            (Some("safetensors"), _) => Ok((Format::Safetensors, Order::Row)),
            _ => Err(wrong_usage(
                "the output's name must end in .npz, .npy, .safetensors, .csv or .mat",
            )),
        }
    }
}

struct Exporter<'a> {
    file: &'a MatFile,
    destination: Destination,
    options: LoadOptions,
    order: Order,
    archive: Box<dyn Archive + 'a>,
    names: Names,
    budget: MemoryBudget,
    /// What to tell the user at the end.
    notes: Vec<String>,
}

impl Exporter<'_> {
    fn export(&mut self, batches: &[LoadGroup]) -> Result<()> {
        let bar = Bar::new("{wide_bar} {percent}%, {eta} left");
        if batches.len() == 1 {
            self.options = bar.following(self.options.clone());
        }
        for (done, batch) in batches.iter().enumerate() {
            bar.set(done as u64, batches.len() as u64);
            let values =
                self.load(batch.iter().map(|(selection, _)| selection.clone()).collect())?;
            for ((_, part), (path, value)) in batch.iter().zip(&values) {
                // Each `[]` gets an entry too, and too many are best refused before the first.
                self.budget
                    .borrow(totals(value).0.saturating_mul(BYTES_PER_ENTRY))
                    .map_err(|error| error.within(path).in_file(self.file.name()))?;
                self.add_part(part, path, value)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, selections: Vec<Selection>) -> Result<Vec<(String, Value<AnyArray>)>> {
        let options = selections.into_iter().fold(self.options.clone(), LoadOptions::select);
        let load =
            |destination: &Destination| destination.load(slice::from_ref(self.file), &options);
        let contents = self.destination.attempt(load)?.into_contents().remove(0);
        // Every load starts with the file's own warnings.
        self.notes.extend(contents.warnings.into_iter().skip(self.file.warnings().len()));
        Ok(contents.values)
    }

    fn add_part(&mut self, part: &Part, path: &str, value: &Value<AnyArray>) -> Result<()> {
        match (part, value) {
            (Part::Elements { of, shape, first }, _) => {
                let fields = value.container().context("elements are in a container")?.fields;
                let whole = Container { shape, fields };
                (first * whole.children_per_element()..).zip(value.child_values()).try_for_each(
                    |(index, child)| self.add(&(of.clone() + &whole.step(index)), child),
                )
            }
            (Part::Slab { starts }, Value::Array(slab)) => {
                let order = self.order;
                if let Some((path, shape)) = starts {
                    let name = self.name(path);
                    self.archive.begin(&name, slab.layout().element(), shape, order)?;
                }
                self.archive.write(slab.tight(order)?.as_bytes())
            }
            _ => self.add(path, value),
        }
    }

    fn add(&mut self, path: &str, value: &Value<AnyArray>) -> Result<()> {
        if let Value::Table(table) = value
            && let Some(names) = &table.header().row_names
        {
            let name = self.name(path);
            self.add_names(&format!("{name}/row_names"), names)?;
        }
        let mut children = value.children_with_steps().peekable();
        if children.peek().is_none() {
            return self.add_leaf(path, value).with_context(|| format!("variable \"{path}\""));
        }
        recurse(|| {
            children.try_for_each(|(step, child)| self.add(&(path.to_owned() + &step), child))
        })
    }

    fn add_leaf(&mut self, path: &str, leaf: &Value<AnyArray>) -> Result<()> {
        let entries =
            if matches!(leaf, Value::Sparse(_)) || leaf.classdef().is_some() { 4 } else { 1 };
        self.budget.keep(entries * (BYTES_PER_ENTRY + 4 * path.len()))?;
        let reason_to_skip = match leaf {
            Value::Opaque { class } => Some(undecodable(class)),
            Value::Cell(_) => Some("it is a cell array without cells".to_owned()),
            Value::Struct(_) => Some("it is a struct without fields or elements".to_owned()),
            _ if let Some(empty) = leaf.members() => {
                Some(format!("it is a {} object that holds nothing", empty.class()))
            }
            _ => None,
        };
        if let Some(reason) = reason_to_skip {
            self.notes.push(format!("skipped \"{path}\": {reason}"));
            return Ok(());
        }
        let name = self.name(path);
        match leaf {
            Value::Array(array) => self.add_array(&name, array, array.layout().shape(), self.order),
            Value::Text(text) => self.archive.add_text(&name, text),
            Value::Sparse(matrix) => self.add_sparse(&name, matrix),
            _ => self.add_native(&name, &leaf.to_native().expect("a leaf is no container")),
        }
    }

    fn add_array(
        &mut self,
        name: &str,
        array: &AnyArray,
        shape: &[usize],
        order: Order,
    ) -> Result<()> {
        self.archive.begin(name, array.layout().element(), shape, order)?;
        self.archive.write(array.tight(order)?.as_bytes())
    }

    fn add_sparse(&mut self, name: &str, matrix: &Sparse<AnyArray>) -> Result<()> {
        let Sparse { shape, column_starts, row_indices, values } = matrix;
        for (part, array) in [("data", values), ("indices", row_indices), ("indptr", column_starts)]
        {
            let len = array.layout().len();
            self.add_array(&format!("{name}/{part}"), array, &[len], Order::Column)?;
        }
        self.archive.begin(&format!("{name}/shape"), Scalar::I64.into(), &[2], Order::Column)?;
        self.archive.write(bytemuck::bytes_of(&shape.map(|extent| extent as i64)))
    }

    fn name(&mut self, path: &str) -> String {
        let name = self.names.claim(path);
        if name != path {
            self.notes.push(format!("wrote \"{path}\" as \"{name}\""));
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::cli::Command;

    #[test]
    fn an_archive_is_the_same_however_finely_the_loads_are_cut() {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("out.npz");
        for name in ["classes_v4", "classes_v6", "classes_v7", "classes_v73", "v73/chunk_shapes"] {
            for order in ["--order=col", "--order=row"] {
                let input = format!("fixtures/{name}.mat");
                let words = ["matgpu", "export", &input, order, "-o", output.to_str().unwrap()];
                let Command::Export(command) = Command::parse_from(words) else { unreachable!() };
                let export = |limit| {
                    command.run_in_loads_of(limit).unwrap();
                    std::fs::read(&output).unwrap()
                };
                let whole = export(usize::MAX);
                for limit in [48, 700, 2500] {
                    assert!(export(limit) == whole, "{name} {order} in loads of {limit}");
                }
            }
        }
    }
}
