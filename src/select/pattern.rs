//! Patterns in place of a variable's name, such as `*_DE_time`.

use std::borrow::Cow;
use std::collections::HashSet;

use matgpu_core::{Error, Result};
use matgpu_format::Catalog;
use wildmatch::WildMatch;

use super::path::{STEP_STARTS, not_found, split_name};
use crate::{MatFile, Selection};

impl MatFile {
    /// `path` for each variable that its name matches, in file order. In the name, `*` stands for
    /// any text and `?` for one character. A path without a pattern comes back as it is.
    pub fn expand(&self, path: &str) -> Result<Vec<String>> {
        let paths = matches(self.catalog(), path).map_err(|error| error.in_file(self.name()))?;
        Ok(paths.unwrap_or_else(|| vec![path.to_owned()]))
    }

    /// The selections with their patterns expanded. A path that is named outright keeps its own cast.
    pub fn expand_all<'a>(&self, selections: &'a [Selection]) -> Result<Cow<'a, [Selection]>> {
        if !selections.iter().any(|selection| selection.path.contains(WILDCARDS)) {
            return Ok(selections.into());
        }
        let mut taken: HashSet<_> = selections.iter().map(|one| one.path.clone()).collect();
        let mut expanded = Vec::new();
        for selection in selections {
            let paths = self.expand(&selection.path)?.into_iter();
            let paths = paths.filter(|path| *path == selection.path || taken.insert(path.clone()));
            expanded.extend(paths.map(|path| Selection { path, cast: selection.cast }));
        }
        Ok(expanded.into())
    }
}

const WILDCARDS: [char; 2] = ['*', '?'];

/// `None` unless the name is a pattern. Writers other than MATLAB allow a `*` in a name.
fn matches(catalog: &Catalog, path: &str) -> Result<Option<Vec<String>>> {
    let (name, steps) = path.split_at(path.find(STEP_STARTS).unwrap_or(path.len()));
    if !name.contains(WILDCARDS) || split_name(catalog, path).is_some() {
        return Ok(None);
    }
    if let Some(damage) = catalog.damage().first() {
        return Err(damage.clone().noting(&format!("what is lost may match \"{name}\"")));
    }
    let names = catalog.entries().iter().map(|entry| entry.name.as_str());
    let pattern = WildMatch::new(name);
    let paths: Vec<_> = names
        .clone()
        .filter(|name| pattern.matches(name))
        .map(|name| [name, steps].concat())
        .collect();
    if paths.is_empty() { Err(not_found("variable like", name, names)) } else { Ok(Some(paths)) }
}

/// `path` with the name of the one variable that it matches.
pub(crate) fn resolve<'a>(catalog: &Catalog, path: &'a str) -> Result<Cow<'a, str>> {
    match matches(catalog, path)?.as_deref() {
        Some([only]) => Ok(only.clone().into()),
        Some(all @ [first, second, ..]) => Err(Error::invalid(format!(
            "\"{path}\" must match one variable here, but it matches {}, such as {first} and {second}",
            all.len()
        ))),
        _ => Ok(path.into()),
    }
}
