//! Tells of the objects in a walked variable that could not be decoded.

use matgpu_core::{Error, ErrorKind, Result, recurse};
use matgpu_format::objects::Fault;
use matgpu_format::{Container, Kind, Node};

use crate::MatFile;
use crate::value::undecodable;

/// More causes than this are only counted.
const MOST_CAUSES: usize = 16;

/// Why a path cannot go into an opaque value, or a check fails at it.
pub(crate) fn error(class: &str, fault: Option<&Fault>) -> Error {
    match fault {
        Some(Fault { is_damage, reason }) => Error::new(
            if *is_damage { ErrorKind::Corrupt } else { ErrorKind::Unsupported },
            format!("{}: {reason}", undecodable(class)),
        ),
        None => Error::unsupported(undecodable(class)),
    }
}

/// A warning for each cause, at the first object that has it. For a check, damage is an error.
pub(crate) fn warnings(
    file: &MatFile,
    variable: &str,
    node: &Node,
    is_check: bool,
) -> Result<Vec<String>> {
    let mut search = Search::default();
    search.visit(node);
    let word = |(fault, error, others): (&Fault, Error, usize)| {
        let error = error.within(variable).in_file(file.name());
        let error = match others {
            0 => error,
            _ => error.noting(&format!("{others} more in the variable are not decoded either")),
        };
        if is_check && fault.is_damage { Err(error) } else { Ok(error.to_string()) }
    };
    search.causes.into_iter().map(word).collect()
}

#[derive(Default)]
struct Search<'a> {
    steps: Vec<(Container<'a>, usize)>,
    /// Each with its first object's error, and the number of others.
    causes: Vec<(&'a Fault, Error, usize)>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, node: &'a Node) {
        match &node.kind {
            Kind::Container { fields, children } => recurse(|| {
                let container = Container { shape: &node.shape, fields: fields.as_ref() };
                for (index, child) in children {
                    self.steps.push((container, *index));
                    self.visit(child);
                    self.steps.pop();
                }
            }),
            Kind::Opaque { class, fault: Some(fault) } => self.note(class, fault),
            _ => {}
        }
    }

    fn note(&mut self, class: &str, fault: &'a Fault) {
        let is_full = self.causes.len() >= MOST_CAUSES;
        let is_alike = |own: &Fault| own == fault || is_full && own.is_damage == fault.is_damage;
        match self.causes.iter_mut().rfind(|(own, ..)| is_alike(own)) {
            Some((.., others)) => *others += 1,
            None => {
                let path: String = self.steps.iter().map(|(own, index)| own.step(*index)).collect();
                self.causes.push((fault, error(class, Some(fault)).within(&path), 0));
            }
        }
    }
}
