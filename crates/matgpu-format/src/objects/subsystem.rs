//! The cell array in which a file keeps the state of all its objects, and what is decoded of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use matgpu_core::{Error, Result};

use super::tables::{Tables, out_of_range};
use super::{Access, Fault, Item, Recorder};
use crate::{Catalog, SharedBytes, v5, v73};

/// Where the cells are. Each is walked only when it is needed, so damage to one spares the others.
enum Cells {
    V5(v5::SubsystemCells),
    V73(v73::SubsystemCells),
}

impl Cells {
    fn len(&self) -> usize {
        match self {
            Self::V5(cells) => cells.len(),
            Self::V73(cells) => cells.len(),
        }
    }

    fn read(&self, index: usize, access: Access) -> Result<Item> {
        let bytes = if let Self::V5(cells) = self { Some(cells.bytes()) } else { None };
        let mut recorder = Recorder::for_cell(bytes, access.keep);
        let node = match self {
            Self::V5(cells) => cells.walk(index, access.limits, &mut recorder),
            Self::V73(cells) => cells.walk(index, access.source, access.limits, &mut recorder),
        }?;
        recorder.finish().item(node, access)
    }
}

/// The state of a file's objects. It holds no file descriptor, and threads can share it.
pub struct Subsystem {
    cells: Cells,
    pub(super) tables: Tables,
    /// For each class, the index of its newer name, or 0.
    aliases: Vec<u32>,
    walked_cells: Memo,
    pub(super) decoded_objects: Memo,
    /// The bytes that it takes up in the file, once inflated, or else those of the whole file.
    pub(super) stored_len: usize,
    pub(super) bytes: AtomicUsize,
}

impl Subsystem {
    /// That of a file, if it has one. `inflated` is the data of [`Catalog::subsystem`], if there is that.
    pub fn open(
        catalog: &Catalog,
        inflated: Option<Arc<dyn AsRef<[u8]> + Send + Sync>>,
        access: Access,
    ) -> Result<Option<Self>> {
        let inflated = inflated.map(SharedBytes);
        let inflated_len = inflated.as_ref().map(|bytes| bytes.len());
        let cells = match (inflated, catalog.subsystem_group()) {
            (Some(bytes), _) => v5::SubsystemCells::find(bytes)?.map(Cells::V5),
            (_, Some(group)) => v73::SubsystemCells::find(group, access)?.map(Cells::V73),
            _ => None,
        };
        let Some(cells) = cells else { return Ok(None) };
        let no_tables = || Error::corrupt("the subsystem has no tables");
        (cells.len() >= 3).ok_or_else(no_tables)?;
        let Item::Array(tables) = cells.read(0, access)? else { return Err(no_tables()) };
        let tables = Tables::parse(&tables.read(access)?, access.keep)?;
        let aliases = match (tables.version >= 3).then(|| cells.read(cells.len() - 2, access)) {
            Some(Ok(Item::Array(aliases))) => aliases.read(access)?,
            Some(Err(error)) => return Err(error),
            _ => Vec::new(),
        };
        let bytes = (cells.len() + tables.object_count()) * 2 * size_of::<OnceLock<Result<Item>>>();
        (access.keep)(bytes)?;
        Ok(Some(Self {
            walked_cells: Memo::new(cells.len()),
            decoded_objects: Memo::new(tables.object_count()),
            stored_len: inflated_len.unwrap_or(access.source.size() as usize),
            bytes: (bytes + inflated_len.unwrap_or(0)).into(),
            cells,
            tables,
            aliases,
        }))
    }

    /// About the memory that it holds, which grows as objects are decoded.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// The item for a property's value number.
    pub(super) fn value(&self, number: u32) -> Result<Item> {
        const FIRST_VALUE: usize = 2;
        let count = self.cells.len() - FIRST_VALUE - 1;
        match number as usize {
            number if number < count => Ok(Item::Cell(FIRST_VALUE + number)),
            _ => Err(out_of_range("value", number, count + 1)),
        }
    }

    pub(super) fn cell(&self, index: usize, access: Access) -> Result<Item> {
        self.walked_cells.get(index, || self.cells.read(index, access))
    }

    /// A struct of the values that the objects of a class have unless they say otherwise.
    pub(super) fn defaults(&self, class: u32, access: Access) -> Result<Item> {
        Ok(match self.cell(self.cells.len() - 1, access)? {
            Item::Container(classes) if classes.fields.is_none() => classes.child(class as usize),
            item if item.is_empty() => item,
            _ => return Err(Error::corrupt("the subsystem has no cell of default values")),
        })
    }

    /// The newest name of a class.
    pub(super) fn class_name(&self, class: u32) -> Result<String> {
        match self.aliases.get(class as usize) {
            Some(&alias) if alias > 0 => self.tables.name(alias).map(String::from),
            _ => self.tables.class_name(class),
        }
    }
}

/// Results by number, each worked out when it is first needed.
pub(super) struct Memo(Box<[OnceLock<Result<Item>>]>);

impl Memo {
    fn new(len: usize) -> Self {
        Self((0..len).map(|_| OnceLock::new()).collect())
    }

    /// Threads may repeat the work, but none waits for it, as a fork could leave the worker behind.
    pub(super) fn get(&self, index: usize, make: impl FnOnce() -> Result<Item>) -> Result<Item> {
        if let Some(known) = self.0[index].get() {
            return known.clone();
        }
        let made = make();
        if made.as_ref().err().is_none_or(Fault::is_of_file) {
            _ = self.0[index].set(made.clone());
        }
        made
    }
}
