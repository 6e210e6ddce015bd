//! Exports to another MAT-file, a variable at a time.

use std::fs::File;

use anyhow::Result;

use crate::cli::output::{Bar, warn_of, warnings_of};
use crate::{ErrorKind, Format, LoadOptions, MatFile, MatWriter, SaveOptions, Selection};

pub(super) struct Conversion<'a> {
    pub input: &'a MatFile,
    /// None stand for every variable.
    pub selections: Vec<Selection>,
    pub load: LoadOptions,
    pub save: SaveOptions,
    /// What errors call the output.
    pub output_name: String,
}

impl Conversion<'_> {
    pub(super) fn write(mut self, output: &File, format: Format) -> Result<()> {
        self.selections = self.input.expand_all(&self.selections)?.into_owned();
        if self.selections.is_empty() {
            self.selections = self.input.all_names()?.map(Selection::from).collect();
        }
        let written = match format {
            // Only writing a container tells its size, so the rare one that is too large starts it over.
            Format::Auto => self.write_as(output, Format::V7).or_else(|error| {
                if error.kind() != ErrorKind::Limit || error.file() != Some(&self.output_name) {
                    return Err(error);
                }
                output.set_len(0)?;
                self.write_as(output, Format::V73)
            }),
            format => self.write_as(output, format),
        };
        warn_of(&written?);
        Ok(())
    }

    /// It gives what to tell the user.
    fn write_as(&self, output: &File, format: Format) -> crate::Result<Vec<String>> {
        let mut writer =
            MatWriter::in_file(&self.output_name, output, &self.save.clone().format(format))?;
        let (bar, mut notes) =
            (Bar::new("{wide_bar} {pos} of {len} variables"), warnings_of(self.input));
        for (done, selection) in self.selections.iter().enumerate() {
            bar.set(done as u64, self.selections.len() as u64);
            let path = &selection.path;
            let name =
                if self.input.variable_of(path)? == path { path.clone() } else { name_for(path) };
            writer.add(&name, &self.input.lazy(selection.clone(), &self.load)?)?;
            if name != *path {
                notes.push(format!("wrote \"{path}\" as \"{name}\""));
            }
        }
        writer.finish().map(|()| notes)
    }
}

/// The words and numbers of a path: `scan_data` for `scan.data`, and `A_5` for `A(:,:,5)`.
fn name_for(path: &str) -> String {
    let words = path.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
