//! What the next steps of a path take from an object, where that differs from a struct.

use matgpu_core::{Error, Result, ShapeText};
use matgpu_format::Container;
use matgpu_format::objects::{ALIAS, Form};

use crate::select::path::{Choice, Step};

/// `None` if the steps are to be followed as in a struct. They are not empty.
pub(crate) fn choose<'a>(container: Container, steps: &'a [Step]) -> Result<Option<Choice<'a>>> {
    let (Some(fields), Some(form)) = (container.fields, container.form()) else { return Ok(None) };
    let refuse = |remedy: &str| {
        let (shape, class) = (ShapeText(container.matlab_shape()), fields.class());
        Err(Error::invalid(format!("it is a {shape} {class}, so {remedy}")))
    };
    Ok(Some(match (form, steps) {
        (_, [Step::Field(name) | Step::QuotedField(name), ..])
            if form.alias() == Some(name) && fields.position(name).is_none() =>
        {
            Choice::Child { index: ALIAS, rest: &steps[1..] }
        }
        (Form::Native(_), [Step::Parentheses(subscripts)]) => {
            Choice::Elements(subscripts.resolve(container.shape)?)
        }
        (Form::Native(_), _) => {
            let alias = form.alias().map(|name| format!(", or .{name} and then those"));
            return refuse(&format!("only parentheses can follow{}", alias.unwrap_or_default()));
        }
        (Form::Array, [Step::Parentheses(subscripts), rest @ ..]) => {
            match subscripts.resolve(container.shape)?.only() {
                Ok(index) => Choice::Child { index, rest },
                Err(_) if rest.is_empty() => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        (Form::Array, _) => return refuse("name an element first: (1).name"),
        (_, [step, ..]) if step.is_field() => return Ok(None),
        (Form::Object, [Step::Parentheses(subscripts), rest @ ..]) => {
            // As in MATLAB, one object is its own first element.
            subscripts.resolve(container.shape)?.only()?;
            let is_field = rest.first().is_none_or(Step::is_field);
            return if is_field { Ok(None) } else { refuse("name a property: .name") };
        }
        (Form::Object, _) => return refuse("name a property: .name"),
        (Form::Wrapper, _) => return refuse("name its array first, as in .data(:,1)"),
        (Form::Table(_), _) => return refuse("name a column first, as in .name(1:10,:)"),
        (Form::Map(_), _) => return refuse("name a key as a field: .name or .(\"any key\")"),
    }))
}
