//! Takes a visitor through what an object holds, decoding only what it enters.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use matgpu_core::{Error, ErrorKind, Result, Scalar, recurse};

use super::decoder::Decoder;
use super::item::{Items, StoredArray};
use super::{ALIAS, Fault, Form, Item, Native, Payload, Subsystem};
use crate::limits::Allowance;
use crate::{ArrayId, Kind, Limits, Node, Piece, Role, Source, SparseParts, Visitor};

/// Handles that are shared are unfolded wherever they occur, which can double the values at every
/// level. So a variable's objects may have this many, one more for every few stored bytes, and
/// the entries of each map once, as those may take less.
const LEAST_VALUES: usize = 1 << 19;
const STORED_BYTES_PER_VALUE: usize = 4;
/// What each later object of the variable may have, once one has used them up.
const VALUES_AFTER_REFUSAL: usize = 64;

/// What decoding needs of the load that asks for it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The file's bytes.
    pub source: &'a dyn Source,
    /// The file's limits.
    pub limits: Limits,
    /// Counts memory that is about to be kept. It may refuse.
    pub keep: &'a dyn Fn(usize) -> Result<()>,
    /// Checks room for memory that is soon given back.
    pub borrow: &'a dyn Fn(usize) -> Result<()>,
}

/// The walk through all the objects of one variable, which share its limits.
pub struct ObjectWalk {
    subsystem: Result<Arc<Subsystem>>,
    limits: Limits,
    /// The most values that they may unfold into, without the entries of maps.
    most_values: usize,
    left: Left,
    is_exhausted: bool,
}

/// What the objects of a variable may still have.
struct Left {
    allowance: Allowance,
    values: usize,
    /// The maps whose entries have been added to the values.
    maps: HashSet<u32>,
}

impl ObjectWalk {
    /// `subsystem` is the file's, or else why it cannot be had.
    pub fn new(subsystem: Result<Arc<Subsystem>>, limits: Limits) -> Self {
        let stored_len = subsystem.as_ref().map_or(0, |subsystem| subsystem.stored_len);
        let values = limits.values.min(LEAST_VALUES + stored_len / STORED_BYTES_PER_VALUE);
        let left = Left { allowance: Allowance::new(limits), values, maps: HashSet::new() };
        Self { subsystem, limits, most_values: values, left, is_exhausted: false }
    }

    /// Describes an object to the visitor that was given its payload. Whatever is wrong with the file
    /// makes a part of it opaque, so an error is the visitor's or the system's.
    pub fn describe(
        &mut self,
        payload: Payload,
        access: Access,
        visitor: &mut dyn Visitor,
    ) -> Result<Node> {
        let (class, depth) = (payload.class.clone(), payload.depth);
        let (item, subsystem) = match (payload.into_item(access), &self.subsystem) {
            (Ok(item), Ok(subsystem)) => (item, &**subsystem),
            (Err(error), _) => return Fault::node(&class, error),
            (_, Err(error)) => return Fault::node(&class, error.clone()),
        };
        if self.is_exhausted {
            let values = self.limits.values.min(VALUES_AFTER_REFUSAL);
            self.left.allowance =
                Allowance::new(Limits { values, children: values, ..self.limits });
            self.left.values = values;
        }
        let keep = &|bytes| {
            (access.keep)(bytes)?;
            subsystem.bytes.fetch_add(bytes, Relaxed);
            Ok(())
        };
        let mut walk = Walk {
            decoder: Decoder { subsystem, access: Access { keep, ..access } },
            visitor,
            left: &mut self.left,
            is_refused: false,
            ancestors: Vec::new(),
        };
        let node = walk.item(item, Some(&class), depth)?;
        if !walk.is_refused {
            return Ok(node);
        }
        self.is_exhausted = true;
        let (values, children) = (self.most_values, self.limits.children);
        let message = format!(
            "the variable's objects unfold into more than the limit of {values} values, or {children} counting []; \
             load a part of it by its path"
        );
        Fault::node(&class, Error::new(ErrorKind::Limit, message))
    }
}

struct Walk<'a> {
    decoder: Decoder<'a>,
    visitor: &'a mut dyn Visitor,
    left: &'a mut Left,
    /// The allowance is used up, so the walk only unwinds.
    is_refused: bool,
    /// The objects around the current value that are wanted whole. A path may go round a cycle.
    ancestors: Vec<u32>,
}

impl Walk<'_> {
    /// `class` is what to call the item if the subsystem does not tell.
    fn item(&mut self, item: Item, class: Option<&str>, depth: usize) -> Result<Node> {
        let decoder = self.decoder;
        let fail = |item: &Item, error| {
            let own = decoder.class_of(item);
            Fault::node(own.as_deref().or(class).unwrap_or("unknown"), error)
        };
        let item = match decoder.resolve(item.clone()) {
            Ok(item) => item,
            Err(error) => return fail(&item, error),
        };
        let id = if let Item::Object { id, .. } = item { Some(id) } else { None };
        if id.is_some_and(|id| self.ancestors.contains(&id)) {
            let message = "it is a handle to an object that it is inside of, which would never end";
            return fail(&item, Error::unsupported(message));
        }
        let items = match decoder.open(item.clone()) {
            Ok(Item::Container(items)) => items,
            Ok(leaf) => return self.leaf(&leaf),
            Err(error) => return fail(&item, error),
        };
        if let Err(error) = decoder.access.limits.check_depth(depth) {
            return fail(&item, error);
        }
        if let (Some(Form::Map(keys)), Some(id)) = (items.container().form(), id)
            && self.left.maps.insert(id)
        {
            self.left.values = self.left.values.saturating_add(keys.len());
        }
        let outer = self.ancestors.len();
        self.ancestors.extend(id.filter(|_| self.visitor.takes_value()));
        let node = recurse(|| self.container(&items, depth))?;
        self.ancestors.truncate(outer);
        match check_heights(&node) {
            Ok(()) => Ok(node),
            Err(error) => fail(&item, error),
        }
    }

    fn leaf(&mut self, item: &Item) -> Result<Node> {
        Ok(match item {
            Item::Array(array) => {
                let (element, id) = (array.element, self.deliver(array)?);
                let is_text = array.role == Role::Text;
                let kind = if is_text { Kind::Text { id } } else { Kind::Dense { element, id } };
                Node { shape: array.shape.clone(), kind }
            }
            Item::Sparse(matrix) => {
                let (mut node, [starts, indices, values]) = (matrix.0.clone(), &matrix.1);
                let ids = (self.deliver(starts)?, self.deliver(indices)?, self.deliver(values)?);
                if let Kind::Sparse { parts, .. } = &mut node.kind {
                    *parts = match ids {
                        (Some(column_starts), Some(row_indices), Some(values)) => {
                            Some(Box::new(SparseParts { column_starts, row_indices, values }))
                        }
                        _ => None,
                    };
                }
                node
            }
            Item::Opaque(node) => Node::clone(node),
            _ => Node::empty(),
        })
    }

    fn deliver(&mut self, array: &StoredArray) -> Result<Option<ArrayId>> {
        let is_placeholder = array.shape[..] == [0, 0] && array.element == Scalar::F64.into();
        if !self.visitor.wants_data() || is_placeholder {
            return Ok(None);
        }
        let id = self.visitor.array(array.role, array.element, &array.shape)?;
        array.warning.inspect(|warning| self.visitor.warn(Some(id), warning));
        let bounds = array.has_many_pieces().then(|| self.visitor.bounds(id)).flatten();
        let is_in_bounds = |Piece { origin, extent, .. }: &Piece| {
            let mut axes = bounds.iter().flatten().zip(origin.iter().zip(extent));
            axes.all(|(range, (&start, &len))| start < range.end && range.start < start + len)
        };
        for piece in array.pieces().filter(|piece| is_in_bounds(piece)) {
            self.visitor.piece(id, piece.into_owned())?;
        }
        Ok(Some(id))
    }

    fn container(&mut self, items: &Items, depth: usize) -> Result<Node> {
        let (container, mut children) = (items.container(), Vec::new());
        self.is_refused |= self.left.allowance.open(0, container.child_count()).is_err();
        if let Some(Form::Native(Native::Datetime(times) | Native::Duration(times))) =
            container.form()
            && self.visitor.takes_value()
        {
            times.warning().inspect(|warning| self.visitor.warn(None, warning));
        }
        let (alias, mut rest) = match items.children.split_last() {
            Some(((ALIAS, alias), rest)) => (Some(alias), rest),
            _ => (None, &items.children[..]),
        };
        while let Some(&(first, _)) = rest.first()
            && !self.is_refused
            && !self.visitor.is_finished()
        {
            let wanted = self.visitor.next_child(container, first);
            if wanted > first {
                rest = &rest[rest.partition_point(|&(index, _)| index < wanted)..];
                continue;
            }
            if self.visitor.enter(container, first) {
                self.child(first, &rest[0].1, depth, &mut children)
                    .map_err(|error| error.within(&container.step(first)))?;
            }
            rest = &rest[1..];
        }
        if let Some(alias) = alias
            && self.visitor.enter_if_named(container, ALIAS)
        {
            self.child(ALIAS, alias, depth, &mut children)
                .map_err(|error| error.within(&container.step(ALIAS)))?;
        }
        children.shrink_to_fit();
        let kind = Kind::Container { fields: items.fields.clone(), children };
        Ok(Node { shape: items.shape.clone(), kind })
    }

    fn child(
        &mut self,
        index: usize,
        item: &Item,
        depth: usize,
        children: &mut Vec<(usize, Node)>,
    ) -> Result<()> {
        let node = match item {
            Item::Array(_) => self.leaf(item)?,
            _ => self.item(item.clone(), None, depth + 1)?,
        };
        self.visitor.leave();
        self.is_refused |= self.left.values == 0 || self.left.allowance.keep(1).is_err();
        self.left.values = self.left.values.saturating_sub(1);
        if !node.is_empty_double() {
            self.visitor.keep(node.footprint())?;
            children.push((index, node));
        }
        Ok(())
    }
}

/// Each column of a table that was entered must have the table's rows.
fn check_heights(node: &Node) -> Result<()> {
    let (Kind::Container { fields: Some(fields), children }, Some(Form::Table(header))) =
        (&node.kind, node.container().and_then(|container| container.form()))
    else {
        return Ok(());
    };
    for (index, column) in children.iter().filter(|&&(index, _)| index != ALIAS) {
        let height = match column.container().and_then(|container| container.form()) {
            Some(Form::Table(inner)) => Some(inner.shape[0]),
            // Such an object may stand for any number of rows.
            Some(Form::Object | Form::Wrapper | Form::Map(_)) => None,
            Some(_) => Some(column.shape[0]),
            None => match &column.kind {
                Kind::Container { fields: Some(fields), .. } if fields.class() != "struct" => None,
                Kind::Opaque { .. } => None,
                _ => Some(column.shape[0]),
            },
        };
        if let Some(height) = height.filter(|&height| height != header.shape[0]) {
            let (name, rows) = (&fields.names()[*index], header.shape[0]);
            return Err(Error::corrupt(format!(
                "it has {rows} rows, but its column \"{name}\" has {height}"
            )));
        }
    }
    Ok(())
}
