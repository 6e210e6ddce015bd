//! A field of several structs or objects, as in `event.latency` or `event(2:9).latency`.
//!
//! It is a cell array in the shape of those elements. Further fields are taken of each element, and
//! brackets after the last one index that cell array, as they would any other.

use matgpu_core::{Dims, Error, Result, element_count, recurse};
use matgpu_format::objects::Form;
use matgpu_format::{Container, Node};

use super::path::{self, Choice, Found, Step};
use super::subscripts::{Subset, children_within};

#[derive(Clone, Debug)]
pub(crate) struct Column<'a> {
    pub shape: Dims,
    /// The elements, unless it has all.
    subset: Option<Subset>,
    field: usize,
    field_count: usize,
    /// The further fields.
    pub rest: &'a [Step],
}

/// `None` unless the steps start with a column.
pub(super) fn choose<'a>(container: Container, steps: &'a [Step]) -> Result<Option<Choice<'a>>> {
    let (Some(fields), shape) = (container.fields, container.shape) else { return Ok(None) };
    let has_objects = match container.form() {
        None => false,
        Some(Form::Array) => true,
        Some(_) => return Ok(None),
    };
    let (mut elements, first) = match steps {
        [step, ..] if step.is_field() && element_count(shape) != Some(1) => (None, 0),
        // With a colon, the kind of result does not depend on the number of elements.
        [Step::Parentheses(subscripts), step, ..]
            if step.is_field()
                && (subscripts.has_colon() || subscripts.resolve(shape)?.only().is_err()) =>
        {
            (Some(subscripts.clone()), 1)
        }
        _ => return Ok(None),
    };
    // Each child of an array of objects is a whole element, which has the fields.
    let (field, used) =
        if has_objects { (0, 0) } else { path::find_field(fields, &steps[first..])? };
    let after = &steps[first + used..];
    let (rest, brackets) = after.split_at(after.iter().take_while(|step| step.is_field()).count());
    match brackets {
        [] => {}
        [Step::Parentheses(next)] | [Step::Braces(next, _), ..] => match &mut elements {
            Some(elements) => elements.push(next.clone()),
            None => elements = Some(next.clone()),
        },
        _ => {
            return Err(Error::invalid(
                "a field of several elements is a cell array; to look into one, name its element first: (1).name",
            ));
        }
    }
    let subset = elements.map(|elements| elements.resolve(shape)).transpose()?;
    let field_count = container.children_per_element();
    match (subset, brackets) {
        (Some(subset), [Step::Braces(_, left), later @ ..]) => {
            let index = subset.only()?.saturating_mul(field_count).saturating_add(field);
            Ok(Some(Choice::Child { index, rest: left.get_or_init(|| [rest, later].concat()) }))
        }
        (Some(subset), _) if subset.has_repeats() => Err(path::named_twice()),
        (subset, _) => {
            let shape = subset.as_ref().map_or(shape, |subset| &subset.shape).into();
            Ok(Some(Choice::Column(Column { shape, subset, field, field_count, rest })))
        }
    }
}

impl<'a> Column<'a> {
    /// The first child of the struct array, from `index` on, that it takes.
    pub(super) fn next_child(&self, index: usize) -> Option<usize> {
        let element = index.saturating_sub(self.field).div_ceil(self.field_count);
        let element = self.subset.as_ref().map_or(Some(element), |own| own.next_from(element))?;
        element.checked_mul(self.field_count)?.checked_add(self.field)
    }

    /// Where the path ends in each element of `node`, with the cell's index. Others hold `[]`.
    pub(crate) fn cells(&self, node: &'a Node) -> Result<Vec<(usize, Found<'a>)>> {
        let mut children = children_within(node, self.subset.as_ref());
        children.retain(|(index, _)| index % self.field_count == self.field);
        let in_cell =
            |error: Error, cell: usize| error.noting(&format!("that is element {}", cell + 1));
        if !self.rest.is_empty() && Some(children.len()) != element_count(&self.shape) {
            let before =
                (0..).zip(&children).take_while(|(n, child)| child.0 / self.field_count == *n);
            return Err(in_cell(Error::invalid("[] has no fields"), before.count()));
        }
        let cell = |(index, child)| match recurse(|| path::follow(Some(child), self.rest)) {
            Ok(found) => Ok((index / self.field_count, found)),
            Err(error) => Err(in_cell(error, index / self.field_count)),
        };
        children.into_iter().map(cell).collect()
    }
}
