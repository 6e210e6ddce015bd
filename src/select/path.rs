//! MATLAB's paths, such as `trials(2).x` and `c{3}(:,5)`: parsing them, and following them one step.

use std::sync::OnceLock;

use matgpu_core::{Error, ErrorKind, Indices, Result, ShapeText, Span, element_count, recurse};
use matgpu_format::{Catalog, Container, Entry, Fields, Kind, Node, quoted_field};

use crate::objects;
use crate::select::column::{self, Column};
use crate::select::pattern;
use crate::select::subscripts::{Subscripts, Subset};

pub(crate) const STEP_STARTS: [char; 3] = ['.', '(', '{'];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// `.x`, which with the next may spell a name that has a dot.
    Field(String),
    /// `.("x")`.
    QuotedField(String),
    Parentheses(Subscripts),
    /// After a column it picks the element, and then holds the steps that are left to take in that.
    Braces(Subscripts, OnceLock<Vec<Step>>),
}

impl Step {
    pub(crate) fn is_field(&self) -> bool {
        matches!(self, Self::Field(_) | Self::QuotedField(_))
    }

    fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }
}

/// The variable that `path` starts with, and the steps after it.
pub(crate) fn parse<'a>(catalog: &'a Catalog, path: &str) -> Result<(&'a Entry, Vec<Step>)> {
    let path = &*pattern::resolve(catalog, path)?;
    let Some((position, end)) = split_name(catalog, path) else {
        let name = path.split(STEP_STARTS).next().unwrap_or(path);
        let names = catalog.entries().iter().map(|entry| entry.name.as_str());
        return Err(match catalog.damage().first() {
            Some(damage) => damage.clone().noting(&format!("\"{name}\" may be what is lost")),
            None => not_found("variable", name, names),
        });
    };
    Ok((&catalog.entries()[position], steps_from(path, end)?))
}

/// The position of the variable that `path` starts with, and where its name ends.
pub(super) fn split_name(catalog: &Catalog, path: &str) -> Option<(usize, usize)> {
    name_ends(path).find_map(|end| Some((catalog.position(&path[..end])?, end)))
}

/// Where a name may end. Writers other than MATLAB allow any character in one, so the longest is first.
pub(crate) fn name_ends(path: &str) -> impl Iterator<Item = usize> {
    [path.len()].into_iter().chain(path.rmatch_indices(STEP_STARTS).map(|(end, _)| end))
}

pub(super) fn steps_from(path: &str, start: usize) -> Result<Vec<Step>> {
    steps(&path[start..])
        .map_err(|error| Error::invalid(format!("\"{path}\" is not a path: {}", error.message())))
}

fn steps(mut rest: &str) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        let mut enclosed = |close: char| {
            let (inside, after) = rest
                .split_once(close)
                .ok_or_else(|| Error::invalid(format!("a \"{close}\" is missing")))?;
            rest = after;
            inside.parse()
        };
        let step = match first {
            '(' => Step::Parentheses(enclosed(')')?),
            '{' => Step::Braces(enclosed('}')?, OnceLock::new()),
            '.' if rest.starts_with('(') => {
                let name;
                (name, rest) = quoted(&rest[1..]).ok_or_else(|| {
                    Error::invalid("a field in parentheses needs quotes, as in .(\"name\")")
                })?;
                Step::QuotedField(name)
            }
            '.' => {
                let name;
                (name, rest) = rest.split_at(rest.find(STEP_STARTS).unwrap_or(rest.len()));
                Step::Field(name.to_owned())
            }
            _ => return Err(Error::invalid(format!("\"{first}\" cannot follow a bracket"))),
        };
        match (steps.last_mut(), step) {
            (Some(Step::Parentheses(slice)), Step::Parentheses(next)) => slice.push(next),
            (_, step) => steps.push(step),
        }
    }
    Ok(steps)
}

/// The string at the start of `text`, in which a doubled quote stands for one, and what follows
/// the parenthesis after it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|&first| first == '"' || first == '\'')?;
    let (mut name, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote)?;
        name.push_str(part);
        match after.strip_prefix(quote) {
            Some(after) => rest = after,
            None => return Some((name, after.strip_prefix(')')?)),
        }
        name.push(quote);
    }
}

/// The path to a field of the struct at `path`.
pub(crate) fn to_field(catalog: &Catalog, path: &str, field: &str) -> String {
    let plain = format!("{path}.{field}");
    match field.contains(STEP_STARTS) || catalog.position(&plain).is_some() {
        true => path.to_owned() + &quoted_field(field),
        false => plain,
    }
}

/// The error for a name that is not there, which lists the nearest ones that are.
pub fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    const MOST_LISTED: usize = 8;
    let mut known: Vec<_> = known.collect();
    known.sort_by_cached_key(|other| {
        strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
    });
    let listed = known[..known.len().min(MOST_LISTED)].join(", ");
    let others = match known.len() {
        0 => "there are none".to_owned(),
        1..=MOST_LISTED => format!("the nearest are {listed}"),
        count => format!("the nearest of {count} are {listed}"),
    };
    Error::new(ErrorKind::NotFound, format!("there is no {what} \"{name}\"; {others}"))
}

/// What the next steps of a path take from a cell or struct array.
#[derive(Clone, Debug)]
pub(crate) enum Choice<'a> {
    /// One child, and the steps to take in it.
    Child { index: usize, rest: &'a [Step] },
    /// Some of its elements, which ends the path.
    Elements(Subset),
    /// A field of several elements of a struct array.
    Column(Column<'a>),
}

/// `steps` is not empty.
pub(crate) fn choose<'a>(container: Container, steps: &'a [Step]) -> Result<Choice<'a>> {
    if let Some(choice) = column::choose(container, steps)? {
        return Ok(choice);
    }
    if let Some(choice) = objects::paths::choose(container, steps)? {
        return Ok(choice);
    }
    let shape = container.shape;
    let field = |fields: &Fields, element: usize, first: usize| {
        let (position, used) = find_field(fields, &steps[first..])?;
        let index = element.saturating_mul(fields.names().len()).saturating_add(position);
        Ok(Choice::Child { index, rest: &steps[first + used..] })
    };
    match (steps, container.fields) {
        ([Step::Parentheses(subscripts)], _) => match subscripts.resolve(shape)? {
            subset if subset.has_repeats() => Err(named_twice()),
            subset => Ok(Choice::Elements(subset)),
        },
        ([Step::Braces(subscripts, _), rest @ ..], None) => {
            Ok(Choice::Child { index: subscripts.resolve(shape)?.only()?, rest })
        }
        (_, None) => Err(Error::invalid(format!(
            "it is a {} cell array, so name a cell with braces: {{1}}",
            ShapeText(shape)
        ))),
        ([Step::Field(_) | Step::QuotedField(_), ..], Some(fields))
            if element_count(shape) == Some(1) =>
        {
            field(fields, 0, 0)
        }
        (
            [Step::Parentheses(subscripts), Step::Field(_) | Step::QuotedField(_), ..],
            Some(fields),
        ) => field(fields, subscripts.resolve(shape)?.only()?, 1),
        _ => Err(Error::invalid(format!(
            "it is a {} struct array, so name a field, or an element and a field: (1).name",
            ShapeText(shape)
        ))),
    }
}

pub(super) fn named_twice() -> Error {
    Error::invalid("a cell or an element of a struct array can be named only once")
}

/// The position of the field that `steps` start with, and how many of them name it. Writers other
/// than MATLAB allow dots in a name, which look like more steps.
pub(super) fn find_field(fields: &Fields, steps: &[Step]) -> Result<(usize, usize)> {
    let parts: Vec<_> = match &steps[0] {
        Step::QuotedField(name) => vec![name.as_str()],
        _ => steps.iter().map_while(Step::field).collect(),
    };
    (1..=parts.len())
        .find_map(|count| Some((fields.position(&parts[..count].join("."))?, count)))
        .ok_or_else(|| not_found("field", parts[0], fields.names().iter().map(String::as_str)))
}

/// Where a path ends.
pub(crate) struct Found<'a> {
    /// `None` for `[]`, which has no node.
    pub node: Option<&'a Node>,
    /// The part of it that is wanted, if the path ends in subscripts.
    pub subset: Option<Subset>,
    /// What is wanted of the node instead, if the path takes a field of several elements.
    pub column: Option<Column<'a>>,
}

/// Follows `steps` down from a variable whose walk entered them. Errors name the steps that worked.
pub(crate) fn follow<'a>(node: Option<&'a Node>, steps: &'a [Step]) -> Result<Found<'a>> {
    let empty = Node::empty();
    let here = node.unwrap_or(&empty);
    match (steps, &here.kind, node.and_then(|node| Some((node, node.container()?)))) {
        ([], ..) => Ok(Found { node, subset: None, column: None }),
        (_, _, Some((parent, container))) => match choose(container, steps)? {
            Choice::Elements(subset) => Ok(Found { node, subset: Some(subset), column: None }),
            Choice::Column(column) => Ok(Found { node, subset: None, column: Some(column) }),
            Choice::Child { index, rest } => recurse(|| follow(parent.child(index), rest))
                .map_err(|error| error.within(&container.step(index))),
        },
        ([Step::Parentheses(subscripts)], Kind::Dense { .. } | Kind::Text { .. }, _) => {
            Ok(Found { node, subset: Some(subscripts.resolve(&here.shape)?), column: None })
        }
        ([Step::Parentheses(subscripts)], Kind::Sparse { .. }, _) => {
            let subset = subscripts.resolve(&here.shape)?;
            match &subset.spans[..] {
                [rows, _] if *rows == Indices::Even(Span::all(here.shape[0])) => {
                    Ok(Found { node, subset: Some(subset), column: None })
                }
                _ => Err(Error::unsupported(
                    "a sparse matrix can only be sliced by whole columns, as in S(:,3:9)",
                )),
            }
        }
        (_, Kind::Opaque { class, fault }, _) => {
            Err(objects::faults::error(class, fault.as_deref()))
        }
        _ => {
            let (shape, class) = (ShapeText(&here.shape), here.class());
            Err(Error::invalid(format!(
                "it is a {shape} {class} array, so only parentheses can follow"
            )))
        }
    }
}
