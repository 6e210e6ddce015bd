//! The values of classdef objects that hold other values.

use matgpu_format::objects::Form;
pub use matgpu_format::objects::{
    Categorical, Enumeration, Key, Native, Strings, TableHeader, Times,
};

use super::{Struct, Value};
use crate::{Result, not_found};

/// A table or a timetable, whose row times are its first column.
///
/// ```
/// # use matgpu::{LoadOptions, MatFile, Value};
/// let variables = MatFile::open("fixtures/objects/v7.mat")?.load_host(&LoadOptions::new().select("T"))?;
/// let Value::Table(table) = variables.get("T")? else { panic!("it is a table") };
/// let speed: &[f64] = table.column("speed")?.as_array().unwrap().as_slice()?;
/// assert_eq!(speed.len(), table.row_count());
/// # Ok::<(), matgpu::Error>(())
/// ```
#[derive(Debug)]
pub struct Table<A>(Struct<A>);

impl<A> Table<A> {
    /// Its shape, row names, units and descriptions.
    pub fn header(&self) -> &TableHeader {
        let Some(Form::Table(header)) = self.0.fields.form() else { unreachable!("it is a table") };
        header
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.header().shape[0]
    }

    /// The names of the columns, in order.
    pub fn column_names(&self) -> &[String] {
        self.0.field_names()
    }

    /// The column with this name: an array of any kind and width. The error lists near names.
    pub fn column(&self, name: &str) -> Result<&Value<A>> {
        self.0.member("column", name)
    }

    /// The names and the columns.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value<A>)> {
        self.0.named()
    }
}

/// A `containers.Map` or a `dictionary`.
#[derive(Debug)]
pub struct Map<A>(Struct<A>);

impl<A> Map<A> {
    /// The keys, in stored order.
    pub fn keys(&self) -> &[Key] {
        let Some(Form::Map(keys)) = self.0.fields.form() else { unreachable!("it is a map") };
        keys
    }

    /// The value for a key, which may be text, a number or a [`Key`]. The error lists near keys.
    pub fn get(&self, key: impl ToString) -> Result<&Value<A>> {
        self.0.member("key", &key.to_string())
    }

    /// The keys and the values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, &Value<A>)> {
        self.keys().iter().zip(self.0.iter())
    }
}

/// One object of a class that has no value of its own here.
#[derive(Debug)]
pub struct Object<A>(Struct<A>);

impl<A> Object<A> {
    /// Its class, with the package.
    pub fn class(&self) -> &str {
        self.0.class()
    }

    /// The names of its stored, default and dynamic properties.
    pub fn property_names(&self) -> &[String] {
        self.0.field_names()
    }

    /// The property with this name. The error lists near names.
    pub fn property(&self, name: &str) -> Result<&Value<A>> {
        self.0.member("property", name)
    }

    /// The names and the values of its properties.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value<A>)> {
        self.0.named()
    }
}

/// An array of objects, of any shape but 1x1.
#[derive(Debug)]
pub struct ObjectArray<A>(Struct<A>);

impl<A> ObjectArray<A> {
    /// The class that its elements have in common.
    pub fn class(&self) -> &str {
        self.0.class()
    }

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The element with this 0-based, column-major index.
    pub fn get(&self, index: usize) -> Option<&Value<A>> {
        self.0.children.get(index)
    }

    /// The elements in column-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Value<A>> {
        self.0.iter()
    }
}

impl<A> Struct<A> {
    fn member(&self, what: &str, name: &str) -> Result<&Value<A>> {
        let names = self.field_names().iter().map(String::as_str);
        self.get(0, name).ok_or_else(|| not_found(what, name, names))
    }

    fn named(&self) -> impl ExactSizeIterator<Item = (&str, &Value<A>)> {
        self.field_names().iter().map(String::as_str).zip(self.iter())
    }

    /// The struct itself, or the object that its fields stand for.
    pub(crate) fn into_value(self) -> Value<A> {
        match self.fields.form() {
            None => Value::Struct(self),
            Some(Form::Object | Form::Wrapper) => Value::Object(Object(self)),
            Some(Form::Array) => Value::ObjectArray(ObjectArray(self)),
            Some(Form::Table(_)) => Value::Table(Table(self)),
            Some(Form::Map(_)) => Value::Map(Map(self)),
            Some(Form::Native(array)) => array.clone().into(),
        }
    }
}

impl<A> From<Native> for Value<A> {
    fn from(array: Native) -> Self {
        match array {
            Native::Strings(array) => Self::Strings(array),
            Native::Datetime(array) => Self::Datetime(array),
            Native::Duration(array) => Self::Duration(array),
            Native::Categorical(array) => Self::Categorical(array),
            Native::Enumeration(array) => Self::Enumeration(array),
        }
    }
}

impl<A> Value<A> {
    /// The array of strings, times or categories, if that is what it is.
    pub fn to_native(&self) -> Option<Native> {
        Some(match self {
            Self::Strings(array) => Native::Strings(array.clone()),
            Self::Datetime(array) => Native::Datetime(array.clone()),
            Self::Duration(array) => Native::Duration(array.clone()),
            Self::Categorical(array) => Native::Categorical(array.clone()),
            Self::Enumeration(array) => Native::Enumeration(array.clone()),
            _ => return None,
        })
    }

    /// A struct array, or else an object as one. A table, a map or an object is 1x1, with a field for
    /// each column, key or property. An array of objects has one field without a name.
    pub fn members(&self) -> Option<&Struct<A>> {
        match self {
            Self::Struct(members)
            | Self::Table(Table(members))
            | Self::Map(Map(members))
            | Self::Object(Object(members))
            | Self::ObjectArray(ObjectArray(members)) => Some(members),
            _ => None,
        }
    }

    /// As [`members`](Self::members), to take them out. Any other value comes back as the error.
    pub fn into_members(self) -> Result<Struct<A>, Self> {
        match self {
            Self::Struct(members)
            | Self::Table(Table(members))
            | Self::Map(Map(members))
            | Self::Object(Object(members))
            | Self::ObjectArray(ObjectArray(members)) => Ok(members),
            other => Err(other),
        }
    }

    /// What MATLAB's `class` and `size` would say, if it is a classdef object that was decoded.
    pub fn classdef(&self) -> Option<(&str, &[usize])> {
        Some(match self {
            Self::Strings(array) => ("string", array.shape()),
            Self::Datetime(array) => ("datetime", array.shape()),
            Self::Duration(array) => ("duration", array.shape()),
            Self::Categorical(array) => ("categorical", array.shape()),
            Self::Enumeration(array) => (array.class(), array.members().shape()),
            Self::Struct(_) => return None,
            _ => (self.members()?.class(), self.container()?.matlab_shape()),
        })
    }

    /// [`try_map`](Self::try_map) for a struct array or an object.
    pub(super) fn try_map_members<B, E>(
        self,
        convert: &mut impl FnMut(A) -> Result<B, E>,
    ) -> Result<Value<B>, E> {
        Ok(match self.into_members() {
            Ok(Struct { fields, children }) => {
                Struct { fields, children: children.try_map(convert)? }.into_value()
            }
            Err(other) => other.to_native().expect("any other object is a native array").into(),
        })
    }
}
