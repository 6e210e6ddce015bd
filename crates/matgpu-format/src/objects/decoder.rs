//! From a reference to an object's properties, and from those to the values that a class needs.

use std::sync::Arc;

use matgpu_core::{Error, Result};

use super::item::{Items, StoredArray};
use super::numbers::Number;
use super::{Access, Form, Item, Native, Subsystem, classes};
use crate::number::natural;
use crate::{Fields, Role};

/// About the memory of a property, without its name.
const BYTES_PER_PROPERTY: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Decoder<'a> {
    pub subsystem: &'a Subsystem,
    pub access: Access<'a>,
}

/// The properties of an object, or the fields of a struct.
pub(super) struct Members(pub Vec<(String, Item)>);

impl Members {
    /// One that is not there is `[]`.
    pub(super) fn get(&self, name: &str) -> Item {
        self.0.iter().find(|(own, _)| own == name).map_or(Item::Empty, |(_, item)| item.clone())
    }
}

/// For a built-in class that is not stored as it is known to be.
pub(super) fn unexpected(what: &str) -> Error {
    Error::corrupt(format!("it holds something else where {what} is expected"))
}

impl Decoder<'_> {
    /// What is in a cell of the subsystem, and any other item as it is.
    pub(super) fn resolve(self, item: Item) -> Result<Item> {
        match item {
            Item::Cell(index) => self.subsystem.cell(index, self.access),
            Item::Failed(_, error) => Err(error),
            item => Ok(item),
        }
    }

    /// The container that a reference stands for, and any other item resolved.
    pub(super) fn open(self, item: Item) -> Result<Item> {
        match self.resolve(item)? {
            Item::Object { id, .. } => {
                let class = self.subsystem.tables.object(id)?.class;
                self.subsystem.decoded_objects.get(id as usize, || {
                    let name = self.subsystem.class_name(class)?;
                    self.keep(1, 4 * BYTES_PER_PROPERTY + name.len())?;
                    classes::decode(self, &name, self.properties(id)?)
                })
            }
            Item::Objects(reference) => {
                let (class, name) = (reference.class, self.subsystem.class_name(reference.class)?);
                (self.access.borrow)(reference.ids.len() * size_of::<(usize, Item)>())?;
                let fields = Fields::of_object(&name, Form::Array, vec![String::new()]);
                let elements = reference.ids.iter().map(|&id| Item::Object { id, class });
                Ok(Item::container(&reference.shape, Some(fields), elements, None))
            }
            Item::Enumeration(stored) => classes::enumeration(self, &stored).map(Item::native),
            item => Ok(item),
        }
    }

    /// The class of a reference, if it can be told.
    pub(super) fn class_of(self, item: &Item) -> Option<String> {
        let class = match item {
            &Item::Object { id, class } => {
                self.subsystem.tables.object(id).map_or(class, |record| record.class)
            }
            Item::Objects(reference) => reference.class,
            Item::Failed(class, _) => return Some((*class).to_owned()),
            _ => return None,
        };
        self.subsystem.class_name(class).ok()
    }

    pub(super) fn keep(self, count: usize, bytes_each: usize) -> Result<()> {
        (self.access.keep)(count.saturating_mul(bytes_each))
    }

    /// With its defaults and its dynamic properties. A struct that `saveobj` made gives its fields.
    pub(super) fn properties(self, id: u32) -> Result<Members> {
        let mut properties = self.declared_properties(id)?;
        for &holder in self.subsystem.tables.object(id)?.dynamic_properties {
            let holder = self.declared_properties(holder)?;
            let name = self.text(holder.get("DynamicName_"))?;
            properties.0.extend((!name.is_empty()).then(|| (name, holder.get("DynamicValue_"))));
        }
        Ok(properties)
    }

    fn declared_properties(self, id: u32) -> Result<Members> {
        let (subsystem, tables) = (self.subsystem, &self.subsystem.tables);
        let record = tables.object(id)?;
        // Those of a saved form are stale.
        let defaults = match record.is_saved_form {
            true => None,
            false => single_struct(subsystem.defaults(record.class, self.access)?),
        };
        let fields = defaults.as_ref().and_then(|defaults| defaults.fields.as_ref());
        let mut members = defaults.as_ref().map_or(Ok(Vec::new()), |own| self.members_of(own))?;
        for &[name, kind, value] in record.properties {
            let name = tables.name(name)?;
            self.keep(1, BYTES_PER_PROPERTY + name.len())?;
            let value = match kind {
                0 => {
                    let text = tables.name(value)?;
                    self.keep(1, 4 * BYTES_PER_PROPERTY + 2 * text.len())?;
                    Item::text(text)
                }
                1 => subsystem.value(value)?,
                // The class of a number that is stored in the list is not recorded.
                2 if value <= 1 => Item::logical(value == 1),
                2 => Item::numbers(&[1, 1], [value].into()),
                _ => return Err(Error::corrupt(format!("a property has the unknown kind {kind}"))),
            };
            match fields.and_then(|fields| fields.position(name)) {
                Some(position) => members[position].1 = value,
                None => members.push((name.to_owned(), value)),
            }
        }
        if let [(name, saved)] = &members[..]
            && record.is_saved_form
            && name == "any"
            && let Some(saved) = single_struct(self.resolve(saved.clone())?)
        {
            members = self.members_of(&saved)?;
        }
        Ok(Members(members))
    }

    fn members_of(self, items: &Items) -> Result<Vec<(String, Item)>> {
        let member = |(name, item): (String, _)| {
            self.keep(1, BYTES_PER_PROPERTY + name.len()).map(|()| (name, item))
        };
        items.members().map(member).collect()
    }

    /// The fields of a 1x1 struct. An empty array of any class has none.
    pub(super) fn fields(self, item: Item) -> Result<Members> {
        match self.resolve(item)? {
            item if item.is_empty() => Ok(Members(Vec::new())),
            item => {
                let items = single_struct(item).ok_or_else(|| unexpected("a struct"))?;
                self.members_of(&items).map(Members)
            }
        }
    }

    /// The contents of a cell array. An empty array of any class has none.
    pub(super) fn cells(self, item: Item) -> Result<Vec<Item>> {
        match self.resolve(item)? {
            item if item.is_empty() => Ok(Vec::new()),
            Item::Container(items) if items.fields.is_none() => {
                let count = items.container().child_count();
                self.keep(count, size_of::<Item>())?;
                let mut cells = vec![Item::Empty; count];
                items.children.iter().for_each(|(index, item)| cells[*index] = item.clone());
                Ok(cells)
            }
            _ => Err(unexpected("a cell array")),
        }
    }

    /// A numeric or logical array.
    pub(super) fn array(self, item: Item) -> Result<Arc<StoredArray>> {
        match self.resolve(item)? {
            Item::Array(array) if array.role == Role::Dense => Ok(array),
            Item::Empty => self.array(Item::numbers::<f64>(&[0, 0], [].into())),
            _ => Err(unexpected("a numeric array")),
        }
    }

    pub(super) fn number<T: Number>(self, item: Item) -> Result<T> {
        match self.array(item)? {
            array if array.len() == 1 => Ok(array.read(self.access)?[0]),
            _ => Err(unexpected("one number")),
        }
    }

    pub(super) fn count(self, item: Item) -> Result<usize> {
        natural(self.number(item)?)
    }

    /// `[]` is false.
    pub(super) fn flag(self, item: Item) -> Result<bool> {
        match self.resolve(item)? {
            item if item.is_empty() => Ok(false),
            item => Ok(self.number::<u8>(item)? != 0),
        }
    }

    /// The array that a reference stands for, if its class is one of these.
    ///
    /// Each class asks only for simpler ones, so no cycle of references can make this recur for ever.
    pub(super) fn native(self, item: &Item, classes: &[&str]) -> Result<Option<Native>> {
        let is_listed = |class: String| classes.contains(&class.as_str());
        if !matches!(item, Item::Object { .. }) || !self.class_of(item).is_some_and(is_listed) {
            return Ok(None);
        }
        Ok(self.open(item.clone())?.as_native().cloned())
    }

    /// A char row or one string.
    pub(super) fn text(self, item: Item) -> Result<String> {
        match self.resolve(item)? {
            item if item.is_empty() => Ok(String::new()),
            Item::Array(array) if array.role == Role::Text && array.shape[1] == array.len() => {
                Ok(String::from_utf16_lossy(&array.read(self.access)?))
            }
            item => match self.native(&item, &["string"])? {
                Some(Native::Strings(one)) if one.len() == 1 => Ok(one.get(0).unwrap_or_default()),
                _ => Err(unexpected("text")),
            },
        }
    }

    /// A cell array of char rows, or a string array.
    pub(super) fn texts(self, item: Item) -> Result<Vec<String>> {
        let item = self.resolve(item)?;
        if let Some(Native::Strings(strings)) = self.native(&item, &["string"])? {
            self.keep(1, strings.len() * size_of::<String>() + 3 * strings.unit_count())?;
            return Ok(strings.iter().map(Option::unwrap_or_default).collect());
        }
        self.cells(item)?.into_iter().map(|cell| self.text(cell)).collect()
    }
}

fn single_struct(item: Item) -> Option<Arc<Items>> {
    let Item::Container(items) = item else { return None };
    items.is_single_struct().then_some(items)
}
