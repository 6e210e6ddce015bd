//! `categorical`, and enumerations, which are also codes for names.

use std::collections::HashMap;
use std::sync::Arc;

use matgpu_core::{Dims, Error, Result};

use crate::objects::decoder::{Decoder, Members};
use crate::objects::item::Items;
use crate::objects::{Item, Native};

/// An array of categories. It is cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Categorical(Arc<Contents>);

#[derive(Debug, PartialEq)]
struct Contents {
    shape: Dims,
    codes: Arc<[i32]>,
    categories: Arc<[String]>,
    is_ordered: bool,
}

impl Categorical {
    /// The code of `<undefined>`.
    pub const UNDEFINED: i32 = -1;

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The position of each element's category, from 0, in column-major order.
    pub fn codes(&self) -> &[i32] {
        &self.0.codes
    }

    /// The names of the categories, which are all different.
    pub fn categories(&self) -> &[String] {
        &self.0.categories
    }

    /// Whether it is ordinal, so that the categories rise.
    pub fn is_ordered(&self) -> bool {
        self.0.is_ordered
    }

    /// The category of the element with this 0-based, column-major index, or `None` if it is
    /// `<undefined>`. It panics if the index is out of range.
    pub fn get(&self, index: usize) -> Option<&str> {
        usize::try_from(self.codes()[index]).ok().map(|code| self.categories()[code].as_str())
    }

    /// The category of each element.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        (0..self.codes().len()).map(|index| self.get(index))
    }

    /// The stored codes count from `first`. A name that is listed again is the same category.
    fn new(
        decoder: Decoder,
        (codes, first): (Item, i64),
        names: Vec<String>,
        is_ordered: bool,
    ) -> Result<Self> {
        let array = decoder.array(codes)?;
        let stored = array.read::<i64>(decoder.access)?;
        let count = names.len().min(i32::MAX as usize) as i64;
        if let Some(code) = stored.iter().find(|code| !(0..count + first).contains(code)) {
            return Err(Error::corrupt(format!("it has the code {code}, but only {count} names")));
        }
        let (mut positions, mut categories) = (HashMap::new(), Vec::new());
        let mut code_for = vec![Self::UNDEFINED; first as usize];
        for name in &names {
            code_for.push(*positions.entry(name).or_insert_with(|| {
                categories.push(name.clone());
                categories.len() as i32 - 1
            }));
        }
        let codes = stored.iter().map(|&code| code_for[code as usize]).collect();
        let (shape, categories) = (array.shape.clone(), categories.into());
        Ok(Self(Arc::new(Contents { shape, codes, categories, is_ordered })))
    }

    pub(crate) fn shared_codes(&self) -> Arc<[i32]> {
        self.0.codes.clone()
    }

    pub(crate) fn take(&self, shape: &[usize], indices: &[usize]) -> Self {
        let codes = indices.iter().map(|&index| self.codes()[index]).collect();
        let categories = self.0.categories.clone();
        Self(Arc::new(Contents { shape: shape.into(), codes, categories, ..*self.0 }))
    }
}

pub(super) fn decode(decoder: Decoder, properties: &Members) -> Result<Categorical> {
    let categories = decoder.texts(properties.get("categoryNames"))?;
    let is_ordered = decoder.flag(properties.get("isOrdinal"))?;
    Categorical::new(decoder, (properties.get("codes"), 1), categories, is_ordered)
}

/// An array of the members of an enumeration class. It is cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Enumeration {
    class: Arc<str>,
    members: Categorical,
}

impl Enumeration {
    /// The class, with its package.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// The elements, whose categories are the names of the members that occur. None is undefined.
    pub fn members(&self) -> &Categorical {
        &self.members
    }

    pub(crate) fn take(&self, shape: &[usize], indices: &[usize]) -> Self {
        Self { class: self.class.clone(), members: self.members.take(shape, indices) }
    }
}

pub(crate) fn enumeration(decoder: Decoder, stored: &Items) -> Result<Native> {
    let (fields, subsystem) = (Members(stored.members().collect()), decoder.subsystem);
    let class = subsystem.class_name(decoder.number(fields.get("ClassName"))?)?.into();
    let name = |index: u32| {
        let name = subsystem.tables.name(index)?;
        decoder.keep(1, size_of::<String>() + name.len()).map(|()| name.to_owned())
    };
    let names = decoder.array(fields.get("ValueNames"))?.read(decoder.access)?;
    let names = names.into_iter().map(name).collect::<Result<_>>()?;
    let members = Categorical::new(decoder, (fields.get("ValueIndices"), 0), names, false)?;
    Ok(Native::Enumeration(Enumeration { class, members }))
}
