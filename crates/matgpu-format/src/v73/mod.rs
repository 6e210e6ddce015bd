//! v7.3 files, which are HDF5 with MATLAB's conventions on top, and plain HDF5 files.
//!
//! [`hdf5`] finds objects and where their bytes lie, [`walk`] reads them as MATLAB values, and
//! [`pieces`] hands the storage of each array to the visitor.

mod arrays;
mod attributes;
mod elements;
mod extent;
mod hdf5;
mod pieces;
mod subsystem;
mod walk;

use matgpu_core::{Error, Result};

pub(crate) use self::elements::each_run;
use self::extent::Extent;
use self::hdf5::{Link, MetadataReader, Object, Referent, Superblock};
pub(crate) use self::subsystem::SubsystemCells;
use self::walk::Walk;
use crate::catalog::{Entry, Listing, Location};
use crate::share::{self, Share};
use crate::source::check_range;
use crate::{Limits, Lookups, Node, Source, Visitor, identify};

/// The groups in which MATLAB keeps the contents of cells and the state of objects.
const HIDDEN: [&str; 2] = ["#refs#", SUBSYSTEM];
const SUBSYSTEM: &str = "#subsystem#";

/// Where a variable is. Walks share nothing, so any number can run at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    superblock: Superblock,
    target: Referent,
}

impl Variable {
    /// With `pause`, it stops after about as long as that many values take in Level 5, if much is
    /// left, and gives the rest.
    pub(crate) fn walk(
        &self,
        source: &dyn Source,
        limits: Limits,
        lookups: &Lookups,
        pause: Option<usize>,
        visitor: &mut dyn Visitor,
    ) -> Result<(Node, Option<Share>)> {
        const SLOWDOWN: usize = 8;
        let mut metadata = MetadataReader::new(source, &self.superblock);
        metadata.lookups = visitor.is_selective().then_some(lookups);
        let pause = pause.filter(|_| !visitor.is_selective()).map(|values| values / SLOWDOWN);
        let mut walk = Walk::new(&metadata, limits, visitor);
        walk.extent = Extent::pausing(pause);
        let node = walk.describe(self.target)?;
        let rest = walk.extent.has_ended.then(|| Share {
            values: share::Values::Hdf5(Values { variable: *self, extent: walk.extent }),
            limits: walk.allowance.left(),
        });
        Ok((node, rest))
    }
}

/// Some of the values of a variable.
#[derive(Clone, Debug)]
pub(crate) struct Values {
    variable: Variable,
    extent: Extent,
}

impl Values {
    pub(crate) fn divide(&self, most: usize) -> impl Iterator<Item = Self> {
        self.extent.divide_rest(most).map(|extent| Self { extent, ..*self })
    }

    pub(crate) fn walk(
        &self,
        source: &dyn Source,
        limits: Limits,
        visitor: &mut dyn Visitor,
    ) -> Result<Node> {
        let metadata = MetadataReader::new(source, &self.variable.superblock);
        let mut walk = Walk::new(&metadata, limits, visitor);
        walk.extent = self.extent.clone();
        walk.describe(self.variable.target)
    }
}

/// `None` if the file is not HDF5.
pub(crate) fn list(
    source: &dyn Source,
    limits: Limits,
    lookups: &Lookups,
) -> Result<Option<Listing>> {
    let Some(base) = Superblock::find(source)? else { return Ok(None) };
    let superblock = Superblock::read(source, base).map_err(|fault| Error::from(fault).at(base))?;
    let mut metadata = MetadataReader::new(source, &superblock);
    metadata.lookups = Some(lookups);
    let metadata = &metadata;
    let cut = check_range(source.size(), 0, superblock.file_size).err();
    let explain = |error: Error| cut.clone().unwrap_or(error);

    let links = Object::read(metadata, superblock.root).and_then(|root| root.links(metadata));
    let mut links =
        links.map_err(|fault| explain(Error::from(fault).at(metadata.offset(superblock.root))))?;
    let subsystem_group = links.iter().find(|link| link.name == SUBSYSTEM);
    let subsystem_group = subsystem_group.map(|link| Variable { superblock, target: link.target });
    links.retain(|link| !HIDDEN.contains(&link.name.as_str()));
    limits.check_variables(links.len())?;
    if base == 0 && links.first().is_some_and(|link| has_attribute(metadata, link, OCTAVE_MARK)) {
        return Err(identify::octave("HDF5"));
    }

    let entry = |Link { name, target }| {
        let mut head = Walk::new(metadata, limits, &mut Nothing).describe(target);
        if cut.is_some() {
            // Headers and data lie anywhere, so only a walk shows what the cut has spared.
            head = Walk::new(metadata, limits, &mut Everything)
                .describe(target)
                .and(head)
                .map_err(explain);
        }
        let offset = match target {
            Referent::Object(address) => metadata.offset(address),
            Referent::Path => base,
        };
        Entry { name, head, offset, location: Location::Hdf5(Variable { superblock, target }) }
    };
    let globals = links.iter().filter(|link| has_attribute(metadata, link, "MATLAB_global"));
    let globals = globals.map(|link| link.name.clone()).collect();
    let entries: Vec<_> = links.into_iter().map(entry).collect();
    let is_reported = entries.iter().any(|entry| entry.head.is_err());
    let damage = cut.iter().filter(|_| !is_reported).cloned().collect();
    Ok(Some(Listing { entries, damage, globals, subsystem_group, ..Listing::default() }))
}

const OCTAVE_MARK: &str = "OCTAVE_NEW_FORMAT";

fn has_attribute(metadata: &MetadataReader, link: &Link, name: &str) -> bool {
    let Referent::Object(address) = link.target else { return false };
    let mut is_marked = false;
    let search = Object::read(metadata, address)
        .and_then(|object| object.attributes(metadata, name, |_| is_marked = true));
    search.is_ok() && is_marked
}

/// Stops before the first child. Nothing here needs to be skipped over, as it does in Level 5.
struct Nothing;

impl Visitor for Nothing {
    fn is_finished(&self) -> bool {
        true
    }
}

/// Has every piece located, and keeps none.
struct Everything;

impl Visitor for Everything {
    fn wants_data(&self) -> bool {
        true
    }
}
