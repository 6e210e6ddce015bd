//! The tree that describes a variable, whichever version stored it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use matgpu_core::{Dims, ElementType, Scalar, element_count, recurse};

use crate::Visitor;
use crate::objects::{ALIAS, Fault, Form};

/// A [`Visitor`](crate::Visitor)'s own number for an array that it was told about.
pub type ArrayId = usize;

/// One value in a variable: its MATLAB shape and what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// At least two extents, or none for an opaque value that stores no shape.
    pub shape: Dims,
    /// What the value holds.
    pub kind: Kind,
}

/// What a [`Node`] holds. An id is there only if the visitor wanted the data.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
// A walk moves each node several times, which is quicker in whole words.
#[repr(usize)]
pub enum Kind {
    /// A numeric or logical array.
    Dense { element: ElementType, id: Option<ArrayId> },
    /// A char array, as UTF-16 units.
    Text { id: Option<ArrayId> },
    /// A sparse matrix. `nonzeros` is unknown until more than the header has been read.
    Sparse { element: ElementType, nonzeros: Option<usize>, parts: Option<Box<SparseParts>> },
    /// A cell array, or with `fields` a struct array or an object.
    ///
    /// `children` are in order of their [`Container`] index. One that is absent was either not
    /// entered or is `[]`, of which files can hold tens of millions.
    Container { fields: Option<Fields>, children: Vec<(usize, Node)> },
    /// A function handle, an object with a fault, or anything else that we only name.
    Opaque { class: String, fault: Option<Box<Fault>> },
}

/// The three column vectors of a sparse matrix in CSC form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SparseParts {
    /// One offset for each column and one more, the last being the number of nonzeros.
    pub column_starts: ArrayId,
    /// The 0-based row of each nonzero. It may be longer than needed.
    pub row_indices: ArrayId,
    /// The nonzeros. It may be longer than needed.
    pub values: ArrayId,
}

impl Node {
    pub(crate) fn opaque(class: &str, shape: &[usize]) -> Self {
        Self { shape: shape.into(), kind: Kind::Opaque { class: class.to_owned(), fault: None } }
    }

    /// MATLAB's `[]`, which is also the value of anything never assigned.
    pub fn empty() -> Self {
        let kind = Kind::Dense { element: Scalar::F64.into(), id: None };
        Self { shape: Dims::from([0, 0]), kind }
    }

    /// Whether this is `[]`.
    pub(crate) fn is_empty_double(&self) -> bool {
        matches!(self.kind, Kind::Dense { element, .. } if element == Scalar::F64.into())
            && self.shape[..] == [0, 0]
    }

    /// What MATLAB's `class` would say.
    pub fn class(&self) -> &str {
        match &self.kind {
            Kind::Dense { element, .. } | Kind::Sparse { element, .. } => {
                element.scalar.matlab_name()
            }
            Kind::Text { .. } => "char",
            Kind::Container { fields: None, .. } => "cell",
            Kind::Container { fields: Some(fields), .. } => fields.class(),
            Kind::Opaque { class, .. } => class,
        }
    }

    /// The bytes that it takes as a child, without its own children and field names.
    pub fn footprint(&self) -> usize {
        let class_len = if let Kind::Opaque { class, .. } = &self.kind { class.len() } else { 0 };
        size_of::<(usize, Self)>() + size_of_val(&self.shape[..]) + class_len
    }

    /// Child `index` of a container, unless it is `[]` or was not entered.
    pub fn child(&self, index: usize) -> Option<&Self> {
        let Kind::Container { children, .. } = &self.kind else { return None };
        children
            .binary_search_by_key(&index, |&(own, _)| own)
            .ok()
            .map(|position| &children[position].1)
    }

    /// Takes in what a [`Share`](crate::Share) that comes next found of the same container.
    pub fn append(&mut self, next: Self) {
        let (Kind::Container { children, .. }, Kind::Container { children: more, .. }) =
            (&mut self.kind, next.kind)
        else {
            return;
        };
        let mut more = more.into_iter().peekable();
        if let Some((index, last)) = children.last_mut()
            && let Some((_, rest)) = more.next_if(|(own, _)| own == index)
        {
            recurse(|| last.append(rest));
        }
        matgpu_core::pages::reserve(children, more.len());
        children.extend(more);
    }

    /// Adds `distance` to the id of every array in it.
    pub fn shift_ids(&mut self, distance: usize) {
        match &mut self.kind {
            Kind::Dense { id: Some(id), .. } | Kind::Text { id: Some(id) } => *id += distance,
            Kind::Sparse { parts: Some(parts), .. } => {
                let SparseParts { column_starts, row_indices, values } = &mut **parts;
                [column_starts, row_indices, values].into_iter().for_each(|id| *id += distance);
            }
            Kind::Container { children, .. } => {
                recurse(|| children.iter_mut().for_each(|(_, child)| child.shift_ids(distance)));
            }
            _ => {}
        }
    }

    /// The node as a container, if it is one.
    pub fn container(&self) -> Option<Container<'_>> {
        let Kind::Container { fields, .. } = &self.kind else { return None };
        Some(Container { shape: &self.shape, fields: fields.as_ref() })
    }
}

/// The field names of a struct, and its class if it is an old-style object. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields(Arc<Names>);

#[derive(Debug)]
struct Names {
    class: Option<String>,
    fields: Vec<String>,
    has_invalid_name: bool,
    form: Option<Box<Form>>,
    /// The positions in order of name, made by the first search of a long list.
    sorted: OnceLock<Vec<u32>>,
}

impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        (&self.class, &self.fields, &self.form) == (&other.class, &other.fields, &other.form)
    }
}

pub(crate) const INVALID_NAME: &str =
    "a name is not valid UTF-8, so it has U+FFFD in place of some bytes";

/// Adds `#2`, `#3`... to a name from its second use on.
pub(crate) fn number_repeats(names: &mut [String]) {
    if names.iter().collect::<HashSet<_>>().len() == names.len() {
        return;
    }
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut uses = HashMap::<String, usize>::new();
    for name in names {
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            while !taken.insert(format!("{name}#{count}")) {
                *count += 1;
            }
            *name = format!("{name}#{count}");
        }
    }
}

impl Fields {
    /// A repeated name gets `#2`, `#3`... from its second use on, so every field has a path.
    pub fn new(class: Option<&str>, names: Vec<String>) -> Self {
        Self::with_form(class, names, None)
    }

    pub(crate) fn of_object(class: &str, form: Form, names: Vec<String>) -> Self {
        Self::with_form(Some(class), names, Some(Box::new(form)))
    }

    fn with_form(class: Option<&str>, mut names: Vec<String>, form: Option<Box<Form>>) -> Self {
        number_repeats(&mut names);
        let (class, sorted) = (class.map(str::to_owned), OnceLock::new());
        let has_invalid_name =
            names.iter().any(|name| !name.is_ascii() && name.contains(char::REPLACEMENT_CHARACTER));
        Self(Arc::new(Names { class, fields: names, has_invalid_name, form, sorted }))
    }

    /// How they stand for a classdef object, if they do.
    pub fn form(&self) -> Option<&Form> {
        self.0.form.as_deref()
    }

    /// The position of the field with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        const LONGEST_SCAN: usize = 32;
        let Names { fields, sorted, .. } = &*self.0;
        if fields.len() <= LONGEST_SCAN {
            return fields.iter().position(|field| field == name);
        }
        let name_at = |&position: &u32| fields[position as usize].as_str();
        let sorted = sorted.get_or_init(|| {
            let mut positions: Vec<_> = (0..fields.len() as u32).collect();
            positions.sort_unstable_by_key(name_at);
            positions
        });
        sorted.binary_search_by_key(&name, name_at).ok().map(|found| sorted[found] as usize)
    }

    /// What field `position` adds to a path: `.x`, or where that would mean something else, `.("x")`.
    pub fn step(&self, position: usize) -> String {
        let name = &self.names()[position];
        let starts_with_field = |(dot, _)| self.position(&name[..dot]).is_some();
        match name.contains(['(', '{']) || name.match_indices('.').any(starts_with_field) {
            true => quoted_field(name),
            false => format!(".{name}"),
        }
    }

    /// Tells the visitor if a name was changed in the reading.
    pub(crate) fn report_invalid(&self, visitor: &mut dyn Visitor) {
        if self.0.has_invalid_name {
            visitor.warn(None, INVALID_NAME);
        }
    }

    /// `struct`, or the class of an old-style object.
    pub fn class(&self) -> &str {
        self.0.class.as_deref().unwrap_or("struct")
    }

    /// The class of an old-style object.
    pub fn object_class(&self) -> Option<&str> {
        self.0.class.as_deref()
    }

    /// The bytes that `count` names take, if they have `len` bytes in all.
    pub fn footprint(count: usize, len: usize) -> usize {
        const LEAST_ALLOCATION: usize = 32;
        count * (size_of::<String>() + LEAST_ALLOCATION) + len
    }

    /// The names in stored order, all different.
    pub fn names(&self) -> &[String] {
        &self.0.fields
    }
}

/// How the children of a cell or struct array are numbered.
///
/// Cells count in column-major order. Structs count `element * fields + field`.
#[derive(Clone, Copy, Debug)]
pub struct Container<'a> {
    /// The MATLAB shape.
    pub shape: &'a [usize],
    /// `None` for a cell array.
    pub fields: Option<&'a Fields>,
}

impl<'a> Container<'a> {
    /// How it stands for a classdef object, if it does.
    pub fn form(&self) -> Option<&'a Form> {
        self.fields?.form()
    }

    /// What MATLAB's `size` would say. A table numbers its columns as a 1x1 struct would.
    pub fn matlab_shape(&self) -> &'a [usize] {
        if let Some(Form::Table(header)) = self.form() { &header.shape } else { self.shape }
    }

    /// The number of fields, or 1 for a cell array.
    pub fn children_per_element(&self) -> usize {
        self.fields.map_or(1, |fields| fields.names().len())
    }

    /// The number of children, saturating.
    pub fn child_count(&self) -> usize {
        element_count(self.shape).unwrap_or(usize::MAX).saturating_mul(self.children_per_element())
    }

    /// What child `index` adds to a printed path: `{3}`, `.x` or `(2).x`.
    pub fn step(&self, index: usize) -> String {
        let Some(fields) = self.fields else { return format!("{{{}}}", index + 1) };
        match fields.form() {
            Some(form) if index == ALIAS => {
                return format!(".{}", form.alias().unwrap_or_default());
            }
            Some(Form::Array) => return format!("({})", index + 1),
            _ => {}
        }
        let count = fields.names().len();
        let field = fields.step(index % count);
        if self.shape.iter().all(|&extent| extent == 1) {
            field
        } else {
            format!("({}){field}", index / count + 1)
        }
    }
}

/// The step to a field of any name, in MATLAB's syntax for dynamic fields.
pub fn quoted_field(name: &str) -> String {
    format!(".(\"{}\")", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_fields_get_names_that_are_not_taken() {
        let fields = Fields::new(None, ["a", "b", "a", "a#2", "a"].map(String::from).to_vec());
        assert_eq!(fields.names(), ["a", "b", "a#3", "a#2", "a#4"]);
    }
}
