//! The result of a load.

use std::collections::{BTreeMap, HashMap, btree_map};

use matgpu_core::{Error, Result};

use crate::select::path;
use crate::value::undecodable;
use crate::{MatFile, Value};

impl MatFile {
    /// The name of the variable that `path` starts with.
    pub fn variable_of(&self, path: &str) -> Result<&str> {
        let parsed = path::parse(self.catalog(), path).map_err(|error| error.in_file(self.name()));
        Ok(&parsed?.0.name)
    }

    /// Whether `path` ends in parentheses, as `A(:,5)` does.
    pub fn is_slice(&self, path: &str) -> bool {
        path::parse(self.catalog(), path)
            .is_ok_and(|(_, steps)| matches!(steps[..], [.., path::Step::Parentheses(_)]))
    }
}

/// Loaded values in the order asked for, keyed by their names or by the paths that were selected.
#[derive(Debug)]
pub struct Variables<A> {
    /// By their first positions, which taking one out does not shift.
    values: BTreeMap<usize, (String, Value<A>)>,
    positions: HashMap<String, usize>,
    warnings: Vec<String>,
}

impl<A> Variables<A> {
    pub(crate) fn new(len: usize, warnings: Vec<String>) -> Self {
        Self { values: BTreeMap::new(), positions: HashMap::with_capacity(len), warnings }
    }

    pub(crate) fn push(&mut self, key: String, value: Value<A>, warnings: Vec<String>) {
        self.positions.insert(key.clone(), self.values.len());
        self.values.insert(self.values.len(), (key, value));
        self.warnings.extend(warnings);
    }

    /// The value whose key is the longest start of `path`, and where that ends.
    pub(crate) fn longest_key(&self, path: &str) -> Result<(&Value<A>, usize)> {
        let end = path::name_ends(path).find(|&end| self.positions.contains_key(&path[..end]));
        let end = end.unwrap_or(path.len());
        Ok((&self.values[&self.position(&path[..end])?].1, end))
    }

    /// The numeric or logical array with this key, or at a path into one.
    pub fn array(&self, key: &str) -> Result<&A> {
        match self.get(key)? {
            Value::Array(array) => Ok(array),
            Value::Opaque { class } => Err(Error::unsupported(undecodable(class)).within(key)),
            _ => Err(Error::invalid("it is not a numeric or logical array").within(key)),
        }
    }

    /// Takes a value out.
    pub fn take(&mut self, key: &str) -> Result<Value<A>> {
        let taken = self.values.remove(&self.position(key)?);
        self.positions.remove(key);
        Ok(taken.expect("each position has a value").1)
    }

    /// Takes a numeric or logical array out, for instance to upload it.
    pub fn take_array(&mut self, key: &str) -> Result<A> {
        self.array(key)?;
        let Value::Array(array) = self.take(key)? else { unreachable!("it was an array just now") };
        Ok(array)
    }

    /// The keys and the values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value<A>)> {
        self.values.values().map(|(key, value)| (key.as_str(), value))
    }

    /// Oddities of the file that lost no data, ready to print.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn position(&self, key: &str) -> Result<usize> {
        let keys = self.iter().map(|(key, _)| key);
        self.positions
            .get(key)
            .copied()
            .ok_or_else(|| path::not_found("loaded variable", key, keys))
    }
}

/// A key that comes again replaces the earlier value.
impl<A, K: Into<String>> FromIterator<(K, Value<A>)> for Variables<A> {
    fn from_iter<I: IntoIterator<Item = (K, Value<A>)>>(pairs: I) -> Self {
        let mut variables = Self::new(0, Vec::new());
        for (key, value) in pairs {
            let (key, next) = (key.into(), variables.values.len());
            let position = *variables.positions.entry(key.clone()).or_insert(next);
            variables.values.insert(position, (key, value));
        }
        variables
    }
}

impl<'a, A> IntoIterator for &'a Variables<A> {
    type Item = (&'a str, &'a Value<A>);
    type IntoIter = Box<dyn ExactSizeIterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl<A> IntoIterator for Variables<A> {
    type Item = (String, Value<A>);
    type IntoIter = btree_map::IntoValues<usize, Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.into_values()
    }
}
