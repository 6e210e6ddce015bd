//! Exports a table as comma-separated text, in which nothing from the file can be a formula.

use std::cell::Cell;
use std::fmt::{Debug, Write};
use std::fs::File;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::cli::output::{count, warn_of};
use crate::{
    Element, HostArray, InfoKind, LoadOptions, MatFile, MemoryBudget, Scalar, Selection, Table,
    Times, Value, bf16, f16, recurse,
};

/// Appends what one column has in a row.
type Format<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

/// `selections` name one table, or are none if the file has only one.
pub(super) fn write(
    input: &MatFile,
    mut selections: Vec<Selection>,
    options: LoadOptions,
    output: &File,
) -> Result<()> {
    let selection = match selections.len() {
        0 => only_table(input)?.into(),
        1 => selections.remove(0),
        _ => bail!("a .csv file holds one table, so it takes one --var"),
    };
    let path = selection.path.clone();
    let variables = input.load_host(&options.select(selection))?;
    warn_of(variables.warnings());
    let Value::Table(table) = variables.get(&path)? else {
        bail!("\"{path}\" is not a table; write .npz");
    };
    let guarded = Cell::new(0);
    write_table(table, &guarded, output).with_context(|| format!("variable \"{path}\""))?;
    if guarded.get() > 0 {
        let cells = count(guarded.get(), "cell");
        warn_of([&format!(
            "put ' in {cells}, before text that a spreadsheet would run as a formula"
        )]);
    }
    Ok(())
}

fn only_table(file: &MatFile) -> Result<&str> {
    let is_table = |name: &&str| {
        file.info(name, 0).is_ok_and(|info| matches!(info.kind, InfoKind::Table { .. }))
    };
    match file.all_names()?.filter(is_table).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => bail!("no variable is a table; name one inside a variable with --var, or write .npz"),
        ref tables => {
            bail!("a .csv file holds one table; choose with --var: {}", tables.join(", "))
        }
    }
}

fn write_table(table: &Table<HostArray>, guarded: &Cell<usize>, output: &File) -> Result<()> {
    let budget = MemoryBudget::new("table's header", "write .npz");
    let mut columns = Columns { rows: table.row_count(), guarded, budget, list: Vec::new() };
    columns.add_table("", table)?;
    if columns.list.is_empty() {
        return Ok(());
    }
    let (mut writer, mut cell) = (csv::Writer::from_writer(output), String::new());
    for (name, _) in &columns.list {
        cell.clear();
        push_text(name, guarded, &mut cell);
        writer.write_field(&cell)?;
    }
    writer.write_record(None::<&[u8]>)?;
    for row in 0..columns.rows {
        for (name, format) in &columns.list {
            cell.clear();
            format(row, &mut cell).with_context(|| format!("row {} of \"{name}\"", row + 1))?;
            writer.write_field(&cell)?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.flush()?)
}

struct Columns<'a> {
    rows: usize,
    /// How many cells were changed so as not to be formulas.
    guarded: &'a Cell<usize>,
    budget: MemoryBudget,
    list: Vec<(String, Format<'a>)>,
}

impl<'a> Columns<'a> {
    fn add_table(&mut self, prefix: &str, table: &'a Table<HostArray>) -> Result<()> {
        let guarded = self.guarded;
        if let Some(names) = &table.header().row_names {
            let format = move |row: usize, cell: &mut String| {
                push_text(&names[row], guarded, cell);
                Ok(())
            };
            self.list.push((format!("{prefix}Row"), Box::new(format)));
        }
        for (name, column) in table.iter() {
            let name = format!("{prefix}{name}");
            match column {
                Value::Table(inner) => recurse(|| self.add_table(&format!("{name}."), inner))?,
                _ => self.add_matrix(&name, column)?,
            }
        }
        Ok(())
    }

    /// A matrix `x` becomes `x_1`, `x_2` and so on, as in MATLAB's `writetable`.
    fn add_matrix(&mut self, name: &str, column: &'a Value<HostArray>) -> Result<()> {
        let (rows, guarded) = (self.rows, self.guarded);
        let Some(shape) = shape_of(column) else {
            bail!("its column \"{name}\" is not numbers, text, times or categories; write .npz");
        };
        let across = &shape[if matches!(column, Value::Text(_)) { 2 } else { 1 }..];
        let width = crate::element_count(across).unwrap_or(usize::MAX);
        self.budget.keep(width.saturating_mul(128 + name.len()).min(isize::MAX as usize))?;
        for number in 0..width {
            let format = move |row, cell: &mut _| push(column, number * rows + row, guarded, cell);
            let name = if width == 1 { name.to_owned() } else { format!("{name}_{}", number + 1) };
            self.list.push((name, Box::new(format)));
        }
        Ok(())
    }
}

/// That of a value which [`push`] takes.
fn shape_of(value: &Value<HostArray>) -> Option<&[usize]> {
    match value {
        Value::Array(array) => Some(array.shape()),
        Value::Text(text) => Some(text.units().shape()),
        Value::Cell(cells) => Some(cells.shape()),
        _ => value.classdef().filter(|_| value.members().is_none()).map(|(_, shape)| shape),
    }
}

/// Appends an element, or a row of a char array. One that is missing is empty.
fn push(
    value: &Value<HostArray>,
    index: usize,
    guarded: &Cell<usize>,
    cell: &mut String,
) -> Result<()> {
    let mut text = |text: Option<&str>| push_text(text.unwrap_or_default(), guarded, cell);
    match value {
        Value::Array(array) => push_number(array, index, cell)?,
        Value::Text(rows) if index >= rows.row_count() => {}
        Value::Text(rows) => text(Some(&rows.row(index))),
        Value::Strings(strings) => text(strings.get(index).as_deref()),
        Value::Categorical(array) => text(array.get(index)),
        Value::Enumeration(array) => text(array.members().get(index)),
        Value::Datetime(times) | Value::Duration(times) => match times.microseconds()[index] {
            Times::MISSING => {}
            time if time.abs() == Times::INFINITE => {
                write!(cell, "{}", Float(times.milliseconds()[index] / 1e3))?
            }
            time if matches!(value, Value::Duration(_)) => push_seconds(time, cell)?,
            time => push_date(time, times.time_zone().is_some(), cell)?,
        },
        Value::Cell(cells) => {
            let content = cells.get(index).context("a column has a cell for each row")?;
            let count = match content {
                Value::Text(rows) => Some(rows.row_count()),
                _ => shape_of(content).and_then(crate::element_count),
            };
            match count {
                Some(0) => {}
                Some(1) => recurse(|| push(content, 0, guarded, cell))?,
                _ => bail!("it holds more than one number, text, time or category; write .npz"),
            }
        }
        _ => unreachable!("no other value has a shape here"),
    }
    Ok(())
}

/// Puts `'` before whatever would start a formula: at the start, and after the characters at which a
/// spreadsheet with other settings would split the text.
fn push_text(text: &str, guarded: &Cell<usize>, cell: &mut String) {
    let (mut may_start, len) = (true, cell.len());
    if text.starts_with(['\t', '\r', '\n']) {
        cell.push('\'');
    }
    for c in text.chars() {
        if may_start && matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            // Spaces may be trimmed, so the mark goes before them.
            let spaces = cell[len..]
                .rfind(|c| !is_skipped(c))
                .map_or(len, |at| cell.ceil_char_boundary(len + at + 1));
            cell.insert(spaces, '\'');
        }
        may_start = splits(c) || may_start && is_skipped(c);
        cell.push(c);
    }
    guarded.update(|count| count + usize::from(cell.len() - len > text.len()));
}

fn splits(c: char) -> bool {
    matches!(c, ';' | '\t' | '\r' | '\n')
}

/// Whether a spreadsheet may drop it from the start of a cell.
fn is_skipped(c: char) -> bool {
    !splits(c) && (c.is_whitespace() || c.is_control() || matches!(c, '"' | '\u{feff}'))
}

/// The shortest text that gives the number back, with MATLAB's name for infinity.
struct Float<T>(T);

impl<T: Debug> std::fmt::Display for Float<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{:?}", self.0);
        f.write_str(&text.strip_suffix(".0").unwrap_or(&text).replace("inf", "Inf"))
    }
}

fn push_number(array: &HostArray, index: usize, cell: &mut String) -> Result<()> {
    fn part<T: Element + bytemuck::Pod + Debug>(bytes: &[u8]) -> String {
        Float(bytemuck::pod_read_unaligned::<T>(bytes)).to_string()
    }
    let element = array.element();
    let text = match element.scalar {
        Scalar::Bool | Scalar::U8 => part::<u8>,
        Scalar::U16 => part::<u16>,
        Scalar::U32 => part::<u32>,
        Scalar::U64 => part::<u64>,
        Scalar::I8 => part::<i8>,
        Scalar::I16 => part::<i16>,
        Scalar::I32 => part::<i32>,
        Scalar::I64 => part::<i64>,
        Scalar::F16 => part::<f16>,
        Scalar::BF16 => part::<bf16>,
        Scalar::F32 => part::<f32>,
        Scalar::F64 => part::<f64>,
    };
    let bytes = &array.as_bytes()[index * element.size()..][..element.size()];
    let (real, imaginary) = bytes.split_at(element.scalar.size());
    cell.push_str(&text(real));
    if element.complex {
        let imaginary = text(imaginary);
        write!(cell, "{}{imaginary}i", if imaginary.starts_with('-') { "" } else { "+" })?;
    }
    Ok(())
}

fn push_seconds(microseconds: i64, cell: &mut String) -> Result<()> {
    let (sign, size) = (if microseconds < 0 { "-" } else { "" }, microseconds.unsigned_abs());
    let text = format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000);
    cell.push_str(text.trim_end_matches('0').trim_end_matches('.'));
    Ok(())
}

/// ISO 8601. The calendar repeats every 400 years, which brings any year into the library's range.
fn push_date(microseconds: i64, is_utc: bool, cell: &mut String) -> Result<()> {
    const CYCLE: i64 = 146_097 * 86_400_000_000;
    let text = Timestamp::from_microsecond(microseconds.rem_euclid(CYCLE))?.to_string();
    let (year, rest) = text.trim_end_matches('Z').split_at(4);
    let year = year.parse::<i64>()? + 400 * microseconds.div_euclid(CYCLE);
    let (width, zone) = (if year < 0 { 5 } else { 4 }, if is_utc { "Z" } else { "" });
    Ok(write!(cell, "{year:0width$}{rest}{zone}")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_text_can_start_a_formula() {
        let cases = [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("\"-2\"", "'\"-2\""),
            ("\t=1", "'\t'=1"),
            ("é; +1\n＝2", "é;' +1\n'＝2"),
            ("a-b = c, d", "a-b = c, d"),
        ];
        let guarded = Cell::new(0);
        for (text, expected) in cases {
            let mut cell = String::new();
            push_text(text, &guarded, &mut cell);
            assert_eq!(cell, expected);
        }
        assert_eq!(guarded.get(), 5);
    }

    #[test]
    fn dates_of_any_year_are_iso_8601() {
        let date = |microseconds, is_utc| {
            let mut cell = String::new();
            push_date(microseconds, is_utc, &mut cell).map(|()| cell).unwrap()
        };
        assert_eq!(date(951_782_400_000_250, true), "2000-02-29T00:00:00.00025Z");
        assert_eq!(date(-62_198_755_200_000_000, false), "-0001-01-01T00:00:00");
        assert_eq!(date(253_402_300_800_000_000, false), "10000-01-01T00:00:00");
    }
}
