//! `matgpu show`: a PNG of a matrix, to see at a glance what a file holds.

mod picture;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use self::picture::Picture;
use super::output::warn_of;
use super::{atomic, wrong_usage};
use crate::{
    HostArray, IndexWidth, InfoKind, LoadOptions, MatFile, Printable, Scalar, Selection, ShapeText,
    Value,
};

/// Draw a 2-D array or slice as a PNG
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu show scan.mat --var image -o image.png
  matgpu show scan.mat --var 'volume(:,:,8)' -o slice.png
  matgpu show scan.mat --var kspace --log -o kspace.png")]
pub(super) struct Command {
    /// A MAT-file of any version
    file: PathBuf,
    /// The matrix, or a slice such as 'A(:,:,5)'
    #[arg(long = "var", value_name = "PATH")]
    path: String,
    /// The PNG to write
    #[arg(short, long, value_name = "OUT.png")]
    output: PathBuf,
    /// Colour by the logarithm of the magnitude, as suits spectra
    #[arg(long)]
    log: bool,
}

impl Command {
    pub(super) fn run(mut self, out: &mut dyn Write) -> Result<()> {
        if !self.output.extension().is_some_and(|end| end.eq_ignore_ascii_case("png")) {
            return Err(wrong_usage("the output's name must end in .png"));
        }
        let file = MatFile::open(&self.file)?;
        self.path += self.step_to_numbers(&file)?;
        let selection = Selection::cast(&self.path, Scalar::F64);
        let options = LoadOptions::new().select(selection).index_width(IndexWidth::I64);
        let variables = file.load_host(&options)?;
        warn_of(variables.warnings());
        let (picture, legend) = match variables.get(&self.path)? {
            Value::Array(array) => self.heat_map(array, self.plane(&file, array.shape())?)?,
            Value::Sparse(matrix) => {
                ensure!(!matrix.shape.contains(&0), "\"{}\" is empty", self.path);
                let (starts, rows) =
                    (matrix.column_starts.as_slice()?, matrix.row_indices.as_slice()?);
                let legend = format!("{}, {} nonzeros", ShapeText(&matrix.shape), rows.len());
                (Picture::spy(matrix.shape, starts, rows), legend)
            }
            _ => bail!("\"{}\" is not a numeric array; `matgpu info` lists those", self.path),
        };
        atomic::replace(&self.output, &self.file, |output| {
            picture.write(BufWriter::new(output.file()))
        })?;
        Ok(writeln!(out, "{}: {legend}", Printable(&self.path))?)
    }

    /// What leads from an object that stands for one array to its numbers.
    fn step_to_numbers(&self, file: &MatFile) -> Result<&'static str> {
        let Some(info) = file.info(&self.path, 0).ok().filter(|_| !file.is_slice(&self.path))
        else {
            return Ok("");
        };
        Ok(match &info.kind {
            InfoKind::Datetime { .. } | InfoKind::Duration => ".milliseconds",
            InfoKind::Categorical | InfoKind::Enumeration => ".codes",
            InfoKind::Object { .. } if matches!(&*info.class, "gpuArray" | "dlarray") => ".data",
            InfoKind::Table { columns } => {
                bail!(
                    "\"{}\" is a table; name one of its columns: {}",
                    self.path,
                    columns.join(", ")
                )
            }
            _ => "",
        })
    }

    /// The rows and columns of an array that has no more than two dimensions other than 1.
    fn plane(&self, file: &MatFile, shape: &[usize]) -> Result<[usize; 2]> {
        let (path, text) = (&self.path, ShapeText(shape));
        ensure!(!shape.contains(&0), "\"{path}\" is empty: {text}");
        let long: Vec<_> = shape.iter().copied().filter(|&extent| extent > 1).collect();
        match (shape, &long[..]) {
            (&[rows, columns], _) | (_, &[rows, columns]) => Ok([rows, columns]),
            (_, [] | [_]) => Ok([1, long.iter().product()]),
            _ if file.is_slice(path) => {
                bail!("\"{path}\" is {text}; narrow the slice to two dimensions")
            }
            _ => {
                let middle: String =
                    shape[2..].iter().map(|extent| format!(",{}", extent.div_ceil(2))).collect();
                bail!("\"{path}\" is {text}; name a slice, such as --var '{path}(:,:{middle})'")
            }
        }
    }

    fn heat_map(&self, array: &HostArray, shape: [usize; 2]) -> Result<(Picture, String)> {
        let (parts, is_complex) = (bytemuck::cast_slice(array.as_bytes()), array.element().complex);
        let values = <[f64]>::chunks(parts, 1 + usize::from(is_complex)).map(|parts| {
            let value = if is_complex { parts[0].hypot(parts[1]) } else { parts[0] };
            if self.log { value.abs().log10() } else { value }
        });
        let (picture, [low, high]) = Picture::heat_map(shape, values);
        let quantity = match (self.log, is_complex) {
            (true, _) => "log10 of the magnitude",
            (false, true) => "magnitude",
            (false, false) => "values",
        };
        let legend = format!(
            "{}, {quantity} from {} (dark) to {} (bright)",
            ShapeText(&shape),
            rounded(low),
            rounded(high)
        );
        Ok((picture, legend))
    }
}

/// Six significant digits at most.
fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.5e}").parse().unwrap_or(value))
}
