//! Names for an archive's entries. Writers other than MATLAB allow any character in a variable's
//! name, but no entry may unpack outside its folder or hide another.

use std::collections::HashMap;
use std::fmt::Write;

#[derive(Default)]
pub(super) struct Names {
    /// Each name that is given out, and how many paths have asked for it.
    taken: HashMap<String, usize>,
}

impl Names {
    /// The path itself, unless that is unsafe or taken.
    pub(super) fn claim(&mut self, path: &str) -> String {
        let base = escape(path);
        let (mut name, mut uses) = (base.clone(), self.taken.get(&base).copied().unwrap_or(1));
        while self.is_taken(&name) {
            uses += 1;
            name = format!("{base}#{uses}");
        }
        self.taken.entry(base).and_modify(|count| *count = uses);
        self.taken.insert(name.clone(), 1);
        name
    }

    /// NumPy finds the entry `x` under `x.npy` too, and safetensors keeps one name for itself.
    fn is_taken(&self, name: &str) -> bool {
        let aliases = [name, name.strip_suffix(".npy").unwrap_or(name), &format!("{name}.npy")];
        name == super::safetensors::METADATA
            || aliases.iter().any(|&alias| self.taken.contains_key(alias))
    }
}

/// Percent-encodes separators, control characters, a leading dot and a drive's colon.
fn escape(path: &str) -> String {
    let mut name = String::with_capacity(path.len());
    for (position, c) in path.chars().enumerate() {
        if c.is_control() || matches!((position, c), (_, '/' | '\\') | (0, '.') | (1, ':')) {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(name, "%{byte:02X}");
            }
        } else {
            name.push(c);
        }
    }
    if name.is_empty() { "unnamed".to_owned() } else { name }
}
