//! `containers.Map` and `dictionary`.

use std::collections::HashSet;
use std::fmt;

use matgpu_core::{Error, Result, Scalar, element_count};

use crate::Role;
use crate::objects::decoder::{Decoder, Members};
use crate::objects::item::StoredArray;
use crate::objects::{Form, Item, Native};

/// About the memory that one entry takes.
const BYTES_PER_ENTRY: usize = 512;

/// A key of a map or dictionary.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Key {
    /// A char row, a string, or the name of a category or of an enumeration's member.
    Text(String),
    /// A double or a single.
    Float(f64),
    /// An integer of any class.
    Integer(i128),
    /// A logical.
    Logical(bool),
}

/// The name by which a path takes its value.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Float(number) if number.fract() == 0.0 => write!(f, "{:.0}", number + 0.0),
            Self::Float(number) => number.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Logical(truth) => u8::from(*truth).fmt(f),
        }
    }
}

/// `None` if a key is neither text nor a real number, or two differ only in their classes.
/// The object's properties then show all that it holds.
pub(super) fn decode(decoder: Decoder, class: &str, properties: &Members) -> Result<Option<Item>> {
    let [holder, keys, values] = match class {
        "dictionary" => ["data", "Key", "Value"],
        _ => ["serialization", "keys", "values"],
    };
    let saved = decoder.fields(properties.get(holder))?;
    let is_known = |(name, _): &(String, _)| name == keys || name == "Unconfigured";
    if !saved.0.is_empty() && !saved.0.iter().any(is_known) {
        return Ok(None);
    }
    let (keys, values) = (saved.get(keys), saved.get(values));
    let (Some(keys), Some(values)) = (self::keys(decoder, keys)?, elements(decoder, values)?)
    else {
        return Ok(None);
    };
    if keys.len() != values.len() {
        let (keys, values) = (keys.len(), values.len());
        let message = format!("it has {keys} keys, but {values} values");
        return if class == "dictionary" { Ok(None) } else { Err(Error::corrupt(message)) };
    }
    let names: Vec<_> = keys.iter().map(Key::to_string).collect();
    if names.iter().collect::<HashSet<_>>().len() < names.len() {
        return Ok(None);
    }
    Ok(Some(Item::object(class, Form::Map(keys), names.into_iter().zip(values).collect(), None)))
}

fn native(decoder: Decoder, item: &Item) -> Result<Option<Native>> {
    match item {
        Item::Enumeration(_) => Ok(decoder.open(item.clone())?.as_native().cloned()),
        _ => decoder.native(item, &["string", "datetime", "duration", "categorical"]),
    }
}

fn keys(decoder: Decoder, item: Item) -> Result<Option<Vec<Key>>> {
    if !matches!(&item, Item::Container(items) if items.fields.is_none()) {
        return array_of_keys(decoder, &item);
    }
    let key = |cell: Item| match &cell {
        Item::Array(row) if row.role == Role::Text && row.shape[0] <= 1 && row.shape.len() == 2 => {
            Ok(Some(Key::Text(decoder.text(cell)?)))
        }
        _ => Ok(array_of_keys(decoder, &cell)?
            .filter(|one| one.len() == 1)
            .and_then(|mut one| one.pop())),
    };
    decoder.cells(item)?.into_iter().map(key).collect()
}

fn array_of_keys(decoder: Decoder, item: &Item) -> Result<Option<Vec<Key>>> {
    let text = |name: Option<&str>| name.map(|name| Key::Text(name.to_owned()));
    let native = native(decoder, item)?;
    if let Some(array) = &native {
        let longest = match array {
            Native::Categorical(array) => array.categories().iter().map(String::len).max(),
            Native::Enumeration(array) => {
                array.members().categories().iter().map(String::len).max()
            }
            _ => None,
        };
        let count = element_count(array.shape()).unwrap_or(usize::MAX);
        decoder.keep(count, BYTES_PER_ENTRY + 3 * longest.unwrap_or(0))?;
        decoder.keep(array.bytes(), 4)?;
    }
    Ok(match (item, native) {
        (Item::Empty, _) => Some(Vec::new()),
        (Item::Array(array), _) if array.role == Role::Dense && !array.element.complex => {
            Some(numbers(decoder, array)?)
        }
        (_, Some(Native::Strings(array))) => array.iter().map(|key| key.map(Key::Text)).collect(),
        (_, Some(Native::Categorical(array))) => array.iter().map(text).collect(),
        (_, Some(Native::Enumeration(array))) => array.members().iter().map(text).collect(),
        _ => None,
    })
}

fn numbers(decoder: Decoder, array: &StoredArray) -> Result<Vec<Key>> {
    fn each<T>(numbers: Vec<T>, key: impl Fn(T) -> Key) -> Vec<Key> {
        numbers.into_iter().map(key).collect()
    }
    let access = decoder.access;
    let keys = match array.element.scalar {
        Scalar::Bool => each(array.read(access)?, |truth: u8| Key::Logical(truth != 0)),
        Scalar::U64 => each(array.read(access)?, |number: u64| Key::Integer(number.into())),
        scalar if scalar.is_float() => each(array.read(access)?, Key::Float),
        _ => each(array.read(access)?, |number: i64| Key::Integer(number.into())),
    };
    decoder.keep(keys.len(), BYTES_PER_ENTRY).map(|()| keys)
}

/// Each element of an array as a value of its own, and of a cell array each content.
fn elements(decoder: Decoder, item: Item) -> Result<Option<Vec<Item>>> {
    if let Some(array) = native(decoder, &item)? {
        let count = element_count(array.shape()).unwrap_or(usize::MAX);
        decoder.keep(count, BYTES_PER_ENTRY)?;
        decoder.keep(array.bytes(), 1)?;
        let element = |index| Item::native(array.take(&[1, 1], &[index]));
        return Ok(Some((0..count).map(element).collect()));
    }
    Ok(Some(match &item {
        Item::Array(array) if array.role == Role::Dense => array.split(decoder.access)?,
        Item::Container(items) if let Some(fields) = &items.fields => {
            let (count, width) =
                (element_count(&items.shape).unwrap_or(usize::MAX), fields.names().len());
            if count > decoder.access.limits.values {
                return Ok(None);
            }
            decoder.keep(count, BYTES_PER_ENTRY + width * size_of::<(usize, Item)>())?;
            let element = |index: usize| {
                let values = (0..width).map(|field| items.child(index * width + field));
                Item::container(&[1, 1], Some(fields.clone()), values, None)
            };
            (0..count).map(element).collect()
        }
        Item::Empty | Item::Container(_) => decoder.cells(item)?,
        Item::Objects(reference) => {
            decoder.keep(reference.ids.len(), size_of::<Item>())?;
            reference.ids.iter().map(|&id| Item::Object { id, class: reference.class }).collect()
        }
        Item::Object { .. } | Item::Opaque(_) => vec![item],
        _ => return Ok(None),
    }))
}
