//! Walks one variable's tree, following links and references only into what the visitor enters.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use matgpu_core::{Dims, Error, ErrorKind, Result, recurse};

use super::arrays::{Arrays, check_empty};
use super::attributes::{Attributes, Class};
use super::elements::Elements;
use super::extent::Extent;
use super::hdf5::{AttributeValue, Dataset, Datatype, MetadataReader, Object, Referent};
use crate::limits::Allowance;
use crate::lookups::Key;
use crate::objects::{Fault, Payload, Recorder};
use crate::{Container, Fields, Kind, Limits, Node, Visitor};

/// How many children a walk may meet in containers that it has been through before. MATLAB shares
/// none, and shared containers can double the work at every level.
const MOST_REVISITS: usize = 1 << 19;

pub(super) struct Walk<'a> {
    arrays: Arrays<'a>,
    pub allowance: Allowance,
    pub extent: Extent,
    /// The containers that lead to the current value, and all that were ever opened.
    ancestors: Vec<u64>,
    opened: HashSet<u64>,
    revisits: usize,
    /// Nearly every `[]` of a file is one object.
    known_empty: Option<u64>,
    /// Cells of structs repeat one list of names thousands of times.
    known_fields: HashMap<(Option<String>, Vec<String>), Fields>,
}

/// Where the children of a container are.
enum Children {
    /// The references of a cell array.
    Cells(Box<Elements>),
    /// The members of a group. In a struct array, each holds a field's references, opened on first use.
    Members(Arc<Group>, HashMap<usize, Elements>),
}

impl Children {
    /// Only a remote source takes the addresses, so no other pays for reading them twice.
    fn announce(&mut self, metadata: &MetadataReader, count: usize) {
        const MOST: usize = 1 << 16;
        match self {
            Self::Cells(references) => metadata.will_read(
                (0..count.min(MOST)).map_while(|index| references.address(metadata, index).ok()),
            ),
            Self::Members(group, _) => {
                metadata.will_read(group.members.iter().filter_map(|member| match *member {
                    Referent::Object(address) => Some(address),
                    Referent::Path => None,
                }));
            }
        }
    }
}

struct Group {
    fields: Fields,
    /// In the order of the fields.
    members: Vec<Referent>,
    /// That of a struct array.
    shape: Option<Dims>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        metadata: &'a MetadataReader,
        limits: Limits,
        visitor: &'a mut dyn Visitor,
    ) -> Self {
        Self {
            arrays: Arrays { metadata, visitor },
            allowance: Allowance::new(limits),
            extent: Extent::default(),
            ancestors: Vec::new(),
            opened: HashSet::new(),
            revisits: 0,
            known_empty: None,
            known_fields: HashMap::new(),
        }
    }

    pub(super) fn describe(&mut self, target: Referent) -> Result<Node> {
        let Referent::Object(address) = target else { return Ok(opaque("HDF5 link", &[])) };
        let node =
            self.object(address).map_err(|error| error.at(self.arrays.metadata.offset(address)))?;
        if node.is_empty_double() {
            self.known_empty = Some(address);
        }
        Ok(node)
    }

    fn object(&mut self, address: u64) -> Result<Node> {
        let metadata = self.arrays.metadata;
        let object = Object::read(metadata, address)?;
        let Attributes { class, is_empty, sparse_rows, fields } =
            Attributes::read(metadata, &object)?;
        let scalar = if let Class::Numeric(scalar) = class { Some(scalar) } else { None };
        match (class, sparse_rows) {
            (Class::Opaque(class), _) if class == "function_handle" => Ok(opaque(&class, &[1, 1])),
            (Class::Classdef(class), _) if self.arrays.visitor.wants_objects() => {
                self.classdef(&object, class, fields)
            }
            (Class::Opaque(class) | Class::Classdef(class), _) => Ok(opaque(&class, &[])),
            (class, _) if object.is_dataset() => {
                let dataset = object.dataset(metadata)?;
                match is_empty {
                    true => self.empty(dataset, class, fields),
                    false => self.dataset(address, dataset, class),
                }
            }
            _ if !object.is_group() => match object.is_named_type() {
                true => Ok(opaque("HDF5 named type", &[])),
                false => Err(Error::corrupt("an HDF5 object is neither a group nor a dataset")),
            },
            (_, Some(rows)) => self.arrays.sparse(&object, scalar, rows),
            (Class::Struct(class), _) => self.group(&object, class, fields, true),
            (Class::Absent, _) => self.group(&object, None, fields, false),
            _ => Err(Error::corrupt("an array is stored as an HDF5 group")),
        }
    }

    /// Gives the visitor what is stored in place of an object, and gives the visitor's answer.
    fn classdef(
        &mut self,
        object: &Object,
        class: String,
        names: Option<AttributeValue>,
    ) -> Result<Node> {
        let (metadata, mut recorder) = (self.arrays.metadata, Recorder::for_payload());
        let mut walk = Walk::new(metadata, self.allowance.left(), &mut recorder);
        let node = match object.is_dataset() {
            true => object
                .dataset(metadata)
                .map_err(Error::from)
                .and_then(|dataset| walk.dataset(object.address, dataset, Class::Absent)),
            false => walk.group(object, None, names, false),
        };
        let recorded = match node {
            Ok(node) => Ok((node, recorder.finish())),
            Err(error) if Fault::is_of_file(&error) => Err(error),
            Err(error) => return Err(error),
        };
        self.arrays.visitor.object(Payload { class, depth: self.ancestors.len(), recorded })
    }

    fn dataset(&mut self, address: u64, dataset: Dataset, class: Class) -> Result<Node> {
        match (class, dataset.datatype) {
            (Class::Absent, Datatype::Number(encoding)) => {
                self.arrays.dense(dataset, None, encoding)
            }
            (Class::Numeric(class), Datatype::Number(encoding)) => {
                self.arrays.dense(dataset, Some(class), encoding)
            }
            (Class::Char, Datatype::Number(_)) => self.arrays.text(dataset),
            (Class::Cell, Datatype::Reference) => {
                let shape = dataset.shape.clone();
                let references = Box::new(Elements::new(self.arrays.metadata, dataset)?);
                self.container(address, shape, None, Children::Cells(references))
            }
            (_, datatype) => Ok(opaque(datatype.name(), &dataset.shape)),
        }
    }

    fn empty(
        &mut self,
        dataset: Dataset,
        class: Class,
        names: Option<AttributeValue>,
    ) -> Result<Node> {
        let shape = self.arrays.empty_shape(dataset)?;
        let fields = match class {
            Class::Numeric(scalar) => return self.arrays.empty(shape, Some(scalar)),
            Class::Char => return self.arrays.empty(shape, None),
            Class::Struct(class) => {
                let names = self.field_names(names)?;
                Some(self.fields(class, names)?)
            }
            Class::Cell => None,
            _ => return Err(Error::corrupt("an empty array has no class")),
        };
        // A struct without fields has this form whatever its shape.
        if fields.as_ref().is_none_or(|fields| !fields.names().is_empty()) {
            check_empty(&shape)?;
        }
        Ok(Node { shape, kind: Kind::Container { fields, children: Vec::new() } })
    }

    fn group(
        &mut self,
        group: &Object,
        class: Option<String>,
        names: Option<AttributeValue>,
        may_be_array: bool,
    ) -> Result<Node> {
        /// Listing fewer is as quick as looking the list up.
        const LEAST_KEPT_MEMBERS: usize = 4;
        let (lookups, key) = (self.arrays.metadata.lookups, Key::Group(group.address));
        let listed = match lookups.and_then(|lookups| lookups.get::<Group>(key)) {
            Some(known) => {
                known.fields.report_invalid(self.arrays.visitor);
                known
            }
            None => match (self.list(group, class, names, may_be_array)?, lookups) {
                (new, Some(lookups)) if new.members.len() >= LEAST_KEPT_MEMBERS => {
                    let bytes = Fields::footprint(new.members.len(), 32 * new.members.len());
                    lookups.keep(key, new, bytes)
                }
                (new, _) => Arc::new(new),
            },
        };
        let (shape, fields) =
            (listed.shape.clone().unwrap_or(Dims::from([1, 1])), listed.fields.clone());
        self.container(
            group.address,
            shape,
            Some(fields),
            Children::Members(listed, HashMap::new()),
        )
    }

    fn list(
        &mut self,
        group: &Object,
        class: Option<String>,
        names: Option<AttributeValue>,
        may_be_array: bool,
    ) -> Result<Group> {
        let (mut names, links) = (self.field_names(names)?, group.links(self.arrays.metadata)?);
        let positions: HashMap<_, _> = links.iter().map(|link| &link.name).zip(0..).collect();
        let (mut targets, mut is_listed) =
            (Vec::with_capacity(links.len()), vec![false; links.len()]);
        // A member deleted through HDF5 stays in the list, and one added that way is not in it.
        names.retain(|name| {
            let Some(&position) = positions.get(name) else { return false };
            is_listed[position] = true;
            targets.push(links[position].target);
            true
        });
        for (link, _) in links.into_iter().zip(is_listed).filter(|&(_, is_listed)| !is_listed) {
            names.push(link.name);
            targets.push(link.target);
        }

        let first = targets.first().filter(|_| may_be_array);
        let references =
            first.map(|&first| classless_references(self.arrays.metadata, first)).transpose()?;
        let shape = references.flatten().map(|dataset| dataset.shape);
        Ok(Group { fields: self.fields(class, names)?, members: targets, shape })
    }

    fn field_names(&self, listed: Option<AttributeValue>) -> Result<Vec<String>> {
        let metadata = self.arrays.metadata;
        match listed {
            Some(AttributeValue::Sequences(ids)) => Ok(metadata.strings(&ids)?),
            // A list too long for an attribute is a dataset.
            Some(AttributeValue::Reference(address)) => {
                let dataset = Object::read(metadata, address)?.dataset(metadata)?;
                if dataset.datatype != Datatype::Sequence {
                    return Err(Error::corrupt("the list of field names does not hold text"));
                }
                let count = dataset.count();
                metadata.charge(count.saturating_mul(size_of::<String>()))?;
                let (mut elements, mut names) = (Elements::new(metadata, dataset)?, Vec::new());
                for index in 0..count {
                    names.extend(metadata.strings(elements.get(metadata, index)?)?);
                }
                Ok(names)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn fields(&mut self, class: Option<String>, names: Vec<String>) -> Result<Fields> {
        let key = (class, names);
        if let Some(fields) = self.known_fields.get(&key) {
            return Ok(fields.clone());
        }
        self.allowance.keep(key.1.len())?;
        let len = key.1.iter().map(String::len).sum();
        self.arrays.visitor.keep(Fields::footprint(key.1.len(), len))?;
        let fields = Fields::new(key.0.as_deref(), key.1.clone());
        fields.report_invalid(self.arrays.visitor);
        self.known_fields.insert(key, fields.clone());
        Ok(fields)
    }

    fn container(
        &mut self,
        address: u64,
        shape: Dims,
        fields: Option<Fields>,
        mut places: Children,
    ) -> Result<Node> {
        let container = Container { shape: &shape, fields: fields.as_ref() };
        let count = container.child_count();
        self.open(address, count)?;
        if !self.arrays.visitor.is_selective() && !self.arrays.visitor.is_finished() {
            places.announce(self.arrays.metadata, count);
        }
        let mut children = Vec::new();
        let Range { start: mut next, end } = self.extent.enter();
        while !self.arrays.visitor.is_finished()
            && let index = self.arrays.visitor.next_child(container, next)
            && index < count
            && !self.extent.ends_before(index..count, end, self.allowance.values())
        {
            next = index + 1;
            if !self.arrays.visitor.enter(container, index) {
                continue;
            }
            let child = recurse(|| self.child(&mut places, index))
                .map_err(|error| error.within(&container.step(index)))?;
            self.arrays.visitor.leave();
            self.extent.leave(index);
            if let Some(node) = child {
                self.allowance.keep(1)?;
                self.arrays.visitor.keep(node.footprint())?;
                children.push((index, node));
            }
        }
        self.ancestors.pop();
        children.shrink_to_fit();
        Ok(Node { shape, kind: Kind::Container { fields, children } })
    }

    fn open(&mut self, address: u64, children: usize) -> Result<()> {
        self.allowance.open(self.ancestors.len(), children)?;
        if !self.opened.insert(address) {
            if self.ancestors.contains(&address) {
                return Err(Error::corrupt("its references form a cycle: it contains itself"));
            }
            self.revisits = self.revisits.saturating_add(children);
            if self.revisits > MOST_REVISITS {
                let message = format!(
                    "its cells and structs are shared so often that they repeat more than the limit of {MOST_REVISITS} values"
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
        }
        self.ancestors.push(address);
        Ok(())
    }

    /// `None` for `[]`.
    fn child(&mut self, places: &mut Children, index: usize) -> Result<Option<Node>> {
        let metadata = self.arrays.metadata;
        let referent = |address| {
            // A null reference is an element that was never assigned.
            (address != 0 && Some(address) != self.known_empty).then_some(Referent::Object(address))
        };
        let target = match places {
            Children::Cells(references) => referent(references.address(metadata, index)?),
            Children::Members(group, _) if group.shape.is_none() => Some(group.members[index]),
            Children::Members(group, columns) => {
                let (element, field) = (index / group.members.len(), index % group.members.len());
                let references = match columns.entry(field) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(place) => {
                        let dataset = classless_references(metadata, group.members[field])?
                            .filter(|dataset| Some(&dataset.shape) == group.shape.as_ref())
                            .ok_or_else(|| {
                                Error::corrupt("the fields of a struct array differ in shape")
                            })?;
                        place.insert(Elements::new(metadata, dataset)?)
                    }
                };
                referent(references.address(metadata, element)?)
            }
        };
        let Some(target) = target else { return Ok(None) };
        Ok(Some(self.describe(target)?).filter(|node| !node.is_empty_double()))
    }
}

/// A field of a struct array. In a 1x1 struct the same dataset would have the class `cell`.
fn classless_references(metadata: &MetadataReader, member: Referent) -> Result<Option<Dataset>> {
    let Referent::Object(address) = member else { return Ok(None) };
    let object = Object::read(metadata, address)?;
    if !object.is_dataset() || !matches!(Attributes::read(metadata, &object)?.class, Class::Absent)
    {
        return Ok(None);
    }
    Ok(Some(object.dataset(metadata)?).filter(|dataset| dataset.datatype == Datatype::Reference))
}

fn opaque(class: &str, shape: &[usize]) -> Node {
    Node::opaque(class, shape)
}
