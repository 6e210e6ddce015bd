//! What a load or a listing needs to go into classdef objects, which `matgpu_format::objects` decodes.
//!
//! `cache` holds a file's subsystem, `paths` follows a path one step into an object, and `faults`
//! reports the objects that stayed opaque.

#![forbid(unsafe_code)]

mod cache;
pub(crate) mod faults;
pub(crate) mod paths;

use matgpu_core::{Error, Result};
use matgpu_format::objects::{Access, Fault, ObjectWalk, Payload};
use matgpu_format::{Node, Visitor};

pub(crate) use self::cache::SubsystemCache;
use crate::{LoadOptions, MatFile, MemoryBudget};

/// What one variable's walk keeps from object to object. The first one opens the subsystem.
pub(crate) type Objects = Option<Box<ObjectWalk>>;

/// The file whose objects are decoded, and the work that pays for that.
#[derive(Clone, Copy)]
pub(crate) struct Decoding<'a> {
    pub file: &'a MatFile,
    pub options: &'a LoadOptions,
    pub budget: &'a MemoryBudget,
}

impl Decoding<'_> {
    /// Takes a visitor through an object. `objects` is where it keeps its own.
    pub(crate) fn describe<V: Visitor>(
        self,
        payload: Payload,
        visitor: &mut V,
        objects: fn(&mut V) -> &mut Objects,
    ) -> Result<Node> {
        let mut walk = objects(visitor).take().map_or_else(|| self.start(), Ok)?;
        let node = self.with_access(|access| walk.describe(payload, access, visitor));
        *objects(visitor) = Some(walk);
        node
    }

    fn start(self) -> Result<Box<ObjectWalk>> {
        let subsystem = match self.subsystem() {
            Ok(Some(subsystem)) => Ok(subsystem),
            Ok(None) => Err(Error::corrupt(
                "the file lacks the subsystem that holds the contents of its objects",
            )),
            Err(error) if Fault::is_of_file(&error) => Err(Error::new(
                error.kind(),
                format!("the file's subsystem cannot be read: {}", error.message()),
            )),
            Err(error) => return Err(error),
        };
        Ok(Box::new(ObjectWalk::new(subsystem, self.file.catalog().limits())))
    }

    fn with_access<T>(self, work: impl FnOnce(Access) -> T) -> T {
        let catalog = self.file.catalog();
        work(Access {
            source: catalog.source(),
            limits: catalog.limits(),
            keep: &|bytes| self.budget.keep(bytes.min(isize::MAX as usize)),
            borrow: &|bytes| self.budget.borrow(bytes),
        })
    }
}
