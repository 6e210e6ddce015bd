//! The command line, through the real executable, which is shown no GPU.

mod convert;
mod driver;
mod export;
mod inspect;
mod limits;
mod load;
mod objects;
mod usage;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use serde_json::Value as Json;
use tempfile::TempDir;

use crate::common::{fixture, matgpu};

/// An empty folder to run commands in.
struct Folder(TempDir);

impl Folder {
    /// With a copy of each of these fixtures, under the last part of its name.
    fn with(fixtures: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for path in fixtures.iter().map(|name| fixture(name)) {
            folder.write(path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        }
        folder
    }

    /// With these bytes as `in.mat`.
    fn holding(bytes: Vec<u8>) -> Self {
        let folder = Self::with(&[]);
        folder.write("in.mat", bytes);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The arguments are separated by spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = matgpu();
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    #[track_caller]
    fn run(&self, status: i32, line: &str) -> Printed {
        finish(status, &mut self.command(line))
    }

    /// As `run`, under one of the limits that `ulimit` sets.
    #[track_caller]
    fn run_limited(&self, status: i32, line: &str, resource: Resource, limit: u64) -> Printed {
        const CAP_IPC_LOCK: libc::c_ulong = 14;
        let lower = move || {
            // SAFETY: both are plain system calls, as is needed between `fork` and `exec`.
            let result = unsafe {
                // With this capability, root could lock any amount.
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_IPC_LOCK);
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit })
            };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        let mut command = self.command(line);
        // SAFETY: see above.
        finish(status, unsafe { command.pre_exec(lower) })
    }
}

type Resource = libc::__rlimit_resource_t;

struct Printed {
    out: String,
    err: String,
}

impl Printed {
    fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The output with each run of spaces as one, so that a table's widths do not matter.
    fn squeezed(&self) -> String {
        self.out.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

#[track_caller]
fn finish(status: i32, command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}{err}");
    Printed { out, err }
}
