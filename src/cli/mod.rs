//! The command line. Results go to stdout, and notes, progress and errors to stderr.

mod any_array;
mod atomic;
mod check;
mod destination;
mod doctor;
mod export;
mod info;
mod load;
mod options;
mod output;
mod show;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser};

pub use self::info::tree;
use crate::Printable;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Loads MATLAB MAT-files of every version into page-locked memory and GPU arrays.
#[derive(Parser)]
#[command(name = "matgpu", bin_name = "matgpu", version, max_term_width = 100)]
#[command(after_help = "Examples:
  matgpu info scan.mat
  matgpu load scan.mat --verify
  matgpu export scan.mat --var 'volume(:,:,5)' -o frame.npy
  matgpu check data/

The exit status is 0 for success, 1 for a failure and 2 for wrong usage.")]
enum Command {
    Info(info::Command),
    Load(load::Command),
    Export(export::Command),
    Check(check::Command),
    Show(show::Command),
    Doctor(doctor::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:
  matgpu completions bash > ~/.local/share/bash-completion/completions/matgpu")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command in `args`, which start with the program's name, and gives its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let outcome = Command::try_parse_from(args).map_err(Into::into).and_then(|c| c.run(&mut out));
    let flushed = out.flush().map_err(Into::into);
    outcome.and(flushed).map_or_else(|error| report(&error), |()| SUCCESS)
}

impl Command {
    fn run(self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Info(command) => command.run(out),
            Self::Load(command) => command.run(out),
            Self::Export(command) => command.run(),
            Self::Check(command) => command.run(out),
            Self::Show(command) => command.run(out),
            Self::Doctor(command) => command.run(out),
            Self::Completions { shell } => {
                // The generator panics when a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "matgpu", &mut script);
                Ok(out.write_all(&script)?)
            }
        }
    }
}

/// An error in the arguments that the parser cannot see.
fn wrong_usage(message: impl std::fmt::Display) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).into()
}

fn report(error: &anyhow::Error) -> u8 {
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return SUCCESS;
    }
    match error.downcast_ref::<clap::Error>() {
        Some(help) if !help.use_stderr() => {
            let _ = help.print();
            SUCCESS
        }
        Some(usage) => {
            for line in usage.to_string().lines() {
                let _ = writeln!(io::stderr(), "{}", Printable(line));
            }
            WRONG_USAGE
        }
        None => {
            output::say("error", format_args!("{error:#}"));
            FAILURE
        }
    }
}
