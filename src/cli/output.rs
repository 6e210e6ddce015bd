//! All that reaches the terminal, with control characters escaped: notes, tables, JSON and progress.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use crate::{ByteSize, ElementType, LoadOptions, MatFile, Printable};

/// Writes a line to stderr. If that is closed, there is nobody to tell.
pub(super) fn say(label: &str, message: impl Display) {
    let line = format!("{label}: {}\n", Printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The first few of any number of warnings.
pub(super) fn warn_of<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    const MOST: usize = 50;
    let mut warnings = warnings.into_iter();
    warnings.by_ref().take(MOST).for_each(|warning| say("warning", warning));
    if let others @ 1.. = warnings.count() {
        say("warning", format_args!("and {others} more"));
    }
}

/// The oddities of a file as a whole, each with the file's name.
pub(super) fn warnings_of(file: &MatFile) -> Vec<String> {
    file.warnings().iter().map(|warning| format!("{}: {warning}", file.name())).collect()
}

/// What a table says in place of an opaque value's data.
pub(super) fn not_decoded(fault: Option<&str>) -> String {
    fault.map_or("not decoded".to_owned(), |fault| format!("not decoded: {fault}"))
}

/// `1 file` or `3 files`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}

/// MATLAB's class, with what its `whos` would add.
pub(super) fn class_text(element: ElementType, is_sparse: bool) -> String {
    let sparse = if is_sparse { "sparse " } else { "" };
    let complex = if element.complex { "complex " } else { "" };
    format!("{sparse}{complex}{}", element.scalar.matlab_name())
}

/// Rows of text in aligned columns. A row's last cell may run past its column.
pub(super) struct Table(Vec<Vec<String>>);

impl Table {
    pub(super) fn new(titles: &[&str]) -> Self {
        let mut table = Self(Vec::new());
        table.push(titles);
        table
    }

    pub(super) fn push(&mut self, cells: &[impl AsRef<str>]) {
        let len = cells.iter().rposition(|cell| !cell.as_ref().is_empty()).map_or(1, |at| at + 1);
        self.0.push(cells[..len].iter().map(|cell| Printable(cell.as_ref()).to_string()).collect());
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        /// One very long name must not push every other row off the screen.
        const WIDEST: usize = 60;
        let mut widths = vec![0; self.0[0].len()];
        for row in self.0.iter().filter(|row| row.len() > 1) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().min(WIDEST).max(*width);
            }
        }
        for (last, others) in self.0.iter().filter_map(|row| row.split_last()) {
            for (cell, width) in others.iter().zip(&widths) {
                write!(out, "{cell:width$}  ")?;
            }
            writeln!(out, "{last}")?;
        }
        Ok(())
    }
}

/// Writes one line of JSON.
pub(super) fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, AsciiJson))?;
    writeln!(out)
}

/// JSON allows the control characters above ASCII, but terminals obey them.
struct AsciiJson;

impl serde_json::ser::Formatter for AsciiJson {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte <= b'~') {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}

/// A progress bar that appears, on a terminal, once the work has proved long.
pub(super) struct Bar(ProgressBar);

impl Bar {
    pub(super) const BYTES: &str = "{wide_bar} {bytes} of {total_bytes}, {eta} left";

    pub(super) fn new(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are constants");
        Self(ProgressBar::hidden().with_style(style))
    }

    pub(super) fn set(&self, done: u64, total: u64) {
        show(&self.0, done, total);
    }

    /// `options`, with the load's progress shown here.
    pub(super) fn following(&self, options: LoadOptions) -> LoadOptions {
        if !io::stderr().is_terminal() {
            return options;
        }
        let bar = self.0.clone();
        options.on_progress(move |progress| {
            show(&bar, progress.done, progress.total);
            ControlFlow::Continue(())
        })
    }
}

fn show(bar: &ProgressBar, done: u64, total: u64) {
    const PATIENCE: Duration = Duration::from_millis(400);
    if bar.elapsed() < PATIENCE || !io::stderr().is_terminal() {
        return;
    }
    if bar.is_hidden() {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    bar.set_length(total);
    bar.set_position(done);
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
