//! MATLAB's built-in classes: for each, the value that it gives and how its properties make that.

mod calendar;
mod categorical;
mod map;
mod strings;
mod table;
mod times;

use matgpu_core::Result;

pub(super) use self::categorical::enumeration;
pub use self::categorical::{Categorical, Enumeration};
pub use self::map::Key;
pub use self::strings::Strings;
pub use self::table::TableHeader;
pub use self::times::Times;
use super::decoder::{Decoder, Members};
use super::{Form, Item, Native};

/// The container for an object of any class.
pub(super) fn decode(decoder: Decoder, class: &str, properties: Members) -> Result<Item> {
    let native = match class {
        "string" => Native::Strings(strings::decode(decoder, &properties)?),
        "datetime" => Native::Datetime(times::Stored::datetime(decoder, &properties)?.decode()),
        "duration" => Native::Duration(times::Stored::duration(decoder, &properties)?.decode()),
        "categorical" => Native::Categorical(categorical::decode(decoder, &properties)?),
        "table" => return table::table(decoder, &properties),
        "timetable" => return table::timetable(decoder, properties),
        "containers.Map" | "dictionary"
            if let Some(map) = map::decode(decoder, class, &properties)? =>
        {
            return Ok(map);
        }
        "gpuArray" | "dlarray" if let Some(data) = wrapped(decoder, class, &properties)? => {
            return Ok(Item::object(class, Form::Wrapper, properties.0, Some(data)));
        }
        _ => return Ok(Item::object(class, Form::Object, properties.0, None)),
    };
    Ok(Item::native(native))
}

/// The array in a `gpuArray`, or in a `dlarray` or the `gpuArray` in that.
fn wrapped(decoder: Decoder, class: &str, properties: &Members) -> Result<Option<Item>> {
    let inner = decoder.resolve(properties.get(if class == "dlarray" { "Data" } else { "any" }))?;
    match (class, &inner) {
        ("dlarray", &Item::Object { id, .. })
            if decoder.class_of(&inner).is_some_and(|class| class == "gpuArray") =>
        {
            wrapped(decoder, "gpuArray", &decoder.properties(id)?)
        }
        ("dlarray", Item::Array(_) | Item::Sparse(_) | Item::Empty) => Ok(Some(inner)),
        ("gpuArray", Item::Container(saved)) if saved.fields.is_none() => {
            Ok((saved.container().child_count() == 2).then(|| saved.child(1)))
        }
        _ => Ok(None),
    }
}
