//! The cells of a v7.3 file's subsystem, which are the references in `/#subsystem#/MCOS`.

use matgpu_core::{Error, Result};

use super::Variable;
use super::elements::Elements;
use super::hdf5::{Datatype, MetadataReader, Object, Referent, Superblock};
use super::walk::Walk;
use crate::objects::Access;
use crate::{Limits, Node, Source, Visitor};

pub(crate) struct SubsystemCells {
    superblock: Superblock,
    addresses: Vec<u64>,
}

impl SubsystemCells {
    /// There are none if all of a file's objects are Java's.
    pub(crate) fn find(group: &Variable, access: Access) -> Result<Option<Self>> {
        let (superblock, Referent::Object(address)) = (group.superblock, group.target) else {
            return Ok(None);
        };
        let metadata = &MetadataReader::new(access.source, &superblock);
        let links = Object::read(metadata, address)?.links(metadata)?;
        let found = links.iter().find(|link| link.name == "MCOS").map(|link| link.target);
        let Some(Referent::Object(address)) = found else { return Ok(None) };
        let dataset = Object::read(metadata, address)?.dataset(metadata)?;
        if dataset.datatype != Datatype::Reference {
            return Err(Error::corrupt("the subsystem is not a cell array"));
        }
        let count = dataset.count();
        let mut references = Elements::new(metadata, dataset)?;
        (access.keep)(count * size_of::<u64>())?;
        let addresses = (0..count).map(|index| references.address(metadata, index));
        Ok(Some(Self { superblock, addresses: addresses.collect::<Result<_>>()? }))
    }

    pub(crate) fn len(&self) -> usize {
        self.addresses.len()
    }

    pub(crate) fn walk(
        &self,
        index: usize,
        source: &dyn Source,
        limits: Limits,
        visitor: &mut dyn Visitor,
    ) -> Result<Node> {
        let address @ 1.. = self.addresses[index] else { return Ok(Node::empty()) };
        let metadata = MetadataReader::new(source, &self.superblock);
        Walk::new(&metadata, limits, visitor).describe(Referent::Object(address))
    }
}
