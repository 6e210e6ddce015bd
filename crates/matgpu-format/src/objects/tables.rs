//! The subsystem's first cell: the tables of names, classes, objects and their properties.

use std::ops::Range;

use matgpu_core::{ByteOrder, Error, Result};

use crate::number::unsigned;

const HEADER_LEN: usize = 40;
const CLASS_WORDS: usize = 4;
const OBJECT_WORDS: usize = 6;
const PROPERTY_WORDS: usize = 3;

/// Ids count from 1, and every table starts with a record for 0.
#[derive(Debug)]
pub(super) struct Tables {
    pub version: u32,
    pub order: ByteOrder,
    names: Vec<String>,
    classes: Vec<u32>,
    objects: Vec<u32>,
    saved_forms: Lists,
    properties: Lists,
    dynamic_properties: Lists,
}

/// What the tables say of one object.
pub(super) struct Record<'a> {
    pub class: u32,
    /// Whether the properties are what `saveobj` returned in place of the object.
    pub is_saved_form: bool,
    /// A name, a kind and a value for each.
    pub properties: &'a [[u32; PROPERTY_WORDS]],
    /// The ids of the objects that hold its dynamic properties.
    pub dynamic_properties: &'a [u32],
}

/// Lists of different lengths, each after its count.
#[derive(Debug)]
struct Lists {
    words: Vec<u32>,
    ranges: Vec<Range<usize>>,
}

impl Lists {
    /// One that overruns ends them. That matters only to the objects that need it or a later one.
    fn new(words: Vec<u32>, words_each: usize) -> Self {
        let (mut ranges, mut start) = (Vec::new(), 0);
        while let Some(&count) = words.get(start)
            && let end = start + 1 + count as usize * words_each
            && end <= words.len()
        {
            ranges.push(start + 1..end);
            start = end.next_multiple_of(2);
        }
        Self { words, ranges }
    }

    fn get(&self, id: u32) -> Result<&[u32]> {
        match self.ranges.get(id as usize) {
            _ if id == 0 => Ok(&[]),
            Some(range) => Ok(&self.words[range.clone()]),
            None => Err(out_of_range("property list", id, self.ranges.len())),
        }
    }
}

/// For a table of `len` records, the one for 0 included.
pub(super) fn out_of_range(what: &str, id: u32, len: usize) -> Error {
    let count = len.saturating_sub(1);
    Error::corrupt(format!("it refers to {what} {id}, but the subsystem has {count}"))
}

impl Tables {
    /// About the memory that they take, for each byte that they are read from.
    pub(super) const EXPANSION: usize = 4;

    pub(super) fn parse(bytes: &[u8], keep: &dyn Fn(usize) -> Result<()>) -> Result<Self> {
        let damaged = || Error::corrupt("the subsystem's tables are damaged");
        let header = bytes.get(..HEADER_LEN).ok_or_else(damaged)?;
        let order = if header[..2] == [0, 0] { ByteOrder::Big } else { ByteOrder::Little };
        let words = |bytes: &[u8]| -> Vec<u32> {
            bytes.as_chunks::<4>().0.iter().map(|word| unsigned(word, order) as u32).collect()
        };
        let header = words(header);
        let (version, name_count, offsets) = (header[0], header[1] as usize, &header[2..]);
        match version {
            2..=4 => {}
            1 | 5..=64 => {
                return Err(Error::unsupported(format!(
                    "the subsystem has version {version}, and only 2 to 4 are known"
                )));
            }
            _ => return Err(damaged()),
        }
        let region = |number: usize| {
            let range = offsets[number - 1] as usize..offsets[number] as usize;
            bytes.get(range).map(words).ok_or_else(damaged)
        };
        let text = bytes.get(HEADER_LEN..offsets[0] as usize).ok_or_else(damaged)?;
        keep(name_count.min(text.len()) * size_of::<String>() + bytes.len() * Self::EXPANSION)?;
        let names = text.split(|&byte| byte == 0).take(name_count).map(String::from_utf8_lossy);
        Ok(Self {
            version,
            order,
            names: [String::new()].into_iter().chain(names.map(String::from)).collect(),
            classes: region(1)?,
            saved_forms: Lists::new(region(2)?, PROPERTY_WORDS),
            objects: region(3)?,
            properties: Lists::new(region(4)?, PROPERTY_WORDS),
            dynamic_properties: Lists::new(region(5)?, 1),
        })
    }

    /// Name 0 is empty.
    pub(super) fn name(&self, index: u32) -> Result<&str> {
        let name = self.names.get(index as usize).map(String::as_str);
        name.ok_or_else(|| out_of_range("name", index, self.names.len()))
    }

    /// With its package.
    pub(super) fn class_name(&self, id: u32) -> Result<String> {
        let [package, name, ..] = *record::<CLASS_WORDS>(&self.classes, "class", id)?;
        Ok(match (self.name(package)?, self.name(name)?) {
            ("", name) => name.to_owned(),
            (package, name) => format!("{package}.{name}"),
        })
    }

    /// The record for 0 counts.
    pub(super) fn object_count(&self) -> usize {
        self.objects.len() / OBJECT_WORDS
    }

    pub(super) fn object(&self, id: u32) -> Result<Record<'_>> {
        if id == 0 {
            return Err(Error::unsupported("it is a handle to an object that was deleted"));
        }
        let [class, _, _, saved, plain, dynamic] = *record(&self.objects, "object", id)?;
        let properties =
            if saved > 0 { self.saved_forms.get(saved) } else { self.properties.get(plain) };
        Ok(Record {
            class,
            is_saved_form: saved > 0,
            properties: properties?.as_chunks().0,
            // Files without any such list still number them.
            dynamic_properties: match self.dynamic_properties.words[..] {
                [] => &[],
                _ => self.dynamic_properties.get(dynamic)?,
            },
        })
    }
}

fn record<'a, const N: usize>(words: &'a [u32], what: &str, id: u32) -> Result<&'a [u32; N]> {
    let records = words.as_chunks().0;
    records.get(id as usize).filter(|_| id > 0).ok_or_else(|| out_of_range(what, id, records.len()))
}
