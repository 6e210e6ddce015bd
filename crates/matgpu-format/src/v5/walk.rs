//! Walks one variable's tree. It suspends only inside `Input::bytes` and skips all data, so the
//! same walk serves a file, a stream being inflated on the host and a window on the GPU.

use std::collections::HashMap;

use matgpu_core::{Error, ErrorKind, Result};

use super::cursor::{Cursor, Header, read_in_steps};
use super::syntax::{self, Class, TAG_LEN, Tag};
use super::{numbers, text};
use crate::limits::Allowance;
use crate::{Container, Feed, Fields, Kind, Limits, Node};

const MOST_FIELDS: u64 = 1 << 20;

pub(super) struct Walk<'a> {
    feed: &'a mut dyn Feed,
    allowance: Allowance,
    /// Cells of structs repeat one table of names thousands of times.
    known_fields: HashMap<(Option<String>, usize, Vec<u8>), Fields>,
    /// The visitor finished before the variable did.
    pub stopped_early: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(feed: &'a mut dyn Feed, limits: Limits) -> Self {
        Self {
            feed,
            allowance: Allowance::new(limits),
            known_fields: HashMap::new(),
            stopped_early: false,
        }
    }

    /// Describes the array that `cursor` is inside, and leaves the cursor at its true end.
    pub(super) fn describe(&mut self, cursor: &mut Cursor, depth: usize) -> Result<Node> {
        let header = cursor.header(self.feed.input())?;
        let node = match header.flags.class {
            Class::Numeric(_) => numbers::dense(self.feed, cursor, &header)?,
            Class::Sparse => numbers::sparse(self.feed, cursor, &header)?,
            Class::Char => return text::describe(self.feed, cursor, &header),
            Class::Cell | Class::Struct | Class::Object => {
                return self.container(cursor, header, depth);
            }
            Class::Function | Class::Opaque => {
                cursor.position = cursor.end;
                header.outline()
            }
        };
        if depth > 0 {
            skip_rest(cursor);
        }
        Ok(node)
    }

    fn container(&mut self, cursor: &mut Cursor, header: Header, depth: usize) -> Result<Node> {
        let fields = match header.flags.class {
            Class::Cell => None,
            _ => {
                let (table, width) = cursor.field_table(self.feed.input())?;
                Some(self.fields(header.class_name, table, width)?)
            }
        };
        let container = Container { shape: &header.shape, fields: fields.as_ref() };
        let mut children = Vec::new();
        for index in 0..self.open(cursor, container.child_count(), depth)? {
            if self.feed.visitor().is_finished() {
                self.stopped_early = true;
                break;
            }
            let child = self.child(cursor, container, index, depth + 1);
            if let Some(node) = child.map_err(|error| error.within(&container.step(index)))? {
                self.allowance.keep(1)?;
                self.feed.visitor().keep(node.footprint())?;
                children.push((index, node));
            }
        }
        children.shrink_to_fit();
        Ok(Node { shape: header.shape, kind: Kind::Container { fields, children } })
    }

    fn child(
        &mut self,
        cursor: &mut Cursor,
        parent: Container,
        index: usize,
        depth: usize,
    ) -> Result<Option<Node>> {
        let mut inner = cursor.matrix(self.feed.input())?;
        let mut node = None;
        if inner.remaining() > 0 {
            if self.feed.visitor().enter(parent, index) {
                node =
                    Some(self.describe(&mut inner, depth)?).filter(|node| !node.is_empty_double());
                self.feed.visitor().leave();
            } else {
                self.skip(&mut inner, depth)?;
            }
        }
        cursor.position = inner.position;
        Ok(node)
    }

    /// Finds the true end of an array that nobody wants.
    fn skip(&mut self, cursor: &mut Cursor, depth: usize) -> Result<()> {
        let input = self.feed.input();
        let header = cursor.header(input)?;
        let per_element = match header.flags.class {
            Class::Cell => 1,
            Class::Struct | Class::Object => {
                cursor.field_table(input).map(|(table, width)| table.len as usize / width)?
            }
            Class::Char => return text::skip(input, cursor),
            _ => {
                skip_rest(cursor);
                return Ok(());
            }
        };
        let elements = Container { shape: &header.shape, fields: None }.child_count();
        for _ in 0..self.open(cursor, elements.saturating_mul(per_element), depth)? {
            let mut inner = cursor.matrix(self.feed.input())?;
            if inner.remaining() > 0 {
                self.skip(&mut inner, depth + 1)?;
            }
            cursor.position = inner.position;
        }
        Ok(())
    }

    fn open(&mut self, cursor: &Cursor, children: usize, depth: usize) -> Result<usize> {
        let room = cursor.remaining();
        if children as u64 > room / TAG_LEN {
            return Err(Error::corrupt(format!(
                "{children} elements cannot fit in the array's {room} bytes"
            )));
        }
        self.allowance.open(depth, children)?;
        Ok(children)
    }

    fn fields(&mut self, class: Option<String>, table: Tag, width: usize) -> Result<Fields> {
        let count = table.len / width as u64;
        if count > MOST_FIELDS || table.len > MOST_FIELDS * 64 {
            let message = format!(
                "{count} field names of {width} bytes are past the limit of {MOST_FIELDS} of 64"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let mut bytes = Vec::new();
        read_in_steps(self.feed.input(), table, width, |step| bytes.extend_from_slice(step))?;
        let key = (class, width, bytes);
        if let Some(fields) = self.known_fields.get(&key) {
            return Ok(fields.clone());
        }
        self.allowance.keep(table.len as usize / width.min(64))?;
        self.feed.visitor().keep(Fields::footprint(count as usize, table.len as usize))?;
        let fields = Fields::new(key.0.as_deref(), key.2.chunks(width).map(syntax::name).collect());
        self.known_fields.insert(key, fields.clone());
        Ok(fields)
    }
}

/// Moves to the declared end, which may leave out the last element's padding.
fn skip_rest(cursor: &mut Cursor) {
    cursor.position += cursor.remaining().next_multiple_of(8);
}
