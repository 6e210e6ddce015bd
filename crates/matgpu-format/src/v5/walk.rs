//! Walks one variable's tree. It suspends only inside `Input::bytes` and skips all data, so the
//! same walk serves a file, a stream being inflated on the host and a window on the GPU.

use std::{collections::HashMap, mem};

use matgpu_core::{Error, ErrorKind, Result, recurse};

use super::cursor::{Cursor, Header, read_in_steps};
use super::extent::Extent;
use super::spec::{self, Class, TAG_LEN, Tag};
use super::{numbers, objects, text};
use crate::limits::Allowance;
use crate::lookups::Key;
use crate::{Container, Fields, Kind, Landmarks, Limits, Navigation, Node, WalkContext};

const MOST_FIELDS: u64 = 1 << 20;
/// Reading fewer names is as quick as looking them up.
const LEAST_KEPT_FIELDS: u64 = 32;

/// An object's class, the width of a field's name, and the names.
type Table = (Option<String>, usize, Vec<u8>);

pub(super) struct Walk<'a> {
    context: &'a mut dyn WalkContext,
    pub allowance: Allowance,
    /// Cells of structs repeat one table of names thousands of times.
    known_fields: HashMap<Table, Fields>,
    /// Kept for its memory.
    last_table: Table,
    pub extent: Extent,
    /// With the offset of the variable in the file.
    pub navigation: (Navigation<'a>, u64),
    /// The visitor or the extent finished before the variable did.
    pub stopped_early: bool,
    keeps_empty_children: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(context: &'a mut dyn WalkContext, limits: Limits) -> Self {
        Self {
            keeps_empty_children: context.visitor().wants_empty_children(),
            context,
            allowance: Allowance::new(limits),
            known_fields: HashMap::new(),
            last_table: Table::default(),
            extent: Extent::ALL,
            navigation: (Navigation::Plain, 0),
            stopped_early: false,
        }
    }

    /// Ends a walk of a whole variable.
    pub(super) fn finish(&mut self) {
        if let Navigation::Record(landmarks) = &mut self.navigation.0 {
            landmarks.sort();
        }
    }

    /// Describes the array that `cursor` is inside, and leaves the cursor at its true end.
    pub(super) fn describe(&mut self, cursor: &mut Cursor, depth: usize) -> Result<Node> {
        let header = cursor.header(self.context.input())?;
        let node = match header.flags.class {
            Class::Numeric(_) => numbers::dense(self.context, cursor, &header)?,
            Class::Sparse => numbers::sparse(self.context, cursor, &header)?,
            Class::Char => return text::describe(self.context, cursor, &header),
            Class::Cell | Class::Struct | Class::Object => {
                return recurse(|| self.container(cursor, header, depth));
            }
            Class::Opaque if header.is_classdef && self.context.visitor().wants_objects() => {
                let place = (self.allowance.left(), depth);
                let node = objects::describe(self.context, cursor, header, place)?;
                cursor.position = cursor.end;
                node
            }
            Class::Function | Class::Opaque => {
                cursor.position = cursor.end;
                header.outline()
            }
        };
        if depth > 0 {
            cursor.position = cursor.padded_end();
        }
        Ok(node)
    }

    fn container(&mut self, cursor: &mut Cursor, header: Header, depth: usize) -> Result<Node> {
        let fields = match header.flags.class {
            Class::Cell => None,
            _ => {
                let (table, width) = cursor.field_table(self.context.input())?;
                Some(self.fields(header.class_name, table, width)?)
            }
        };
        let container = Container { shape: &header.shape, fields: fields.as_ref() };
        let count = self.open(cursor, container.child_count(), depth)?;
        // Most of a long list may be `[]`, or not wanted.
        let mut children = Vec::with_capacity(count.min(64));
        let (mut index, mut marks) = (0, [cursor.position; 2]);
        while index < count {
            let is_recording = matches!(self.navigation.0, Navigation::Record(_));
            if !is_recording && self.context.visitor().is_finished()
                || self.extent.ends_before(cursor, self.allowance.values())
            {
                self.stopped_early = true;
                break;
            }
            if let Navigation::Follow(landmarks, _) = self.navigation.0
                && let wanted = self.context.visitor().next_child(container, index).min(count)
                && let Some((later, position)) = landmarks.before(marks[0], wanted)
                && later > index
            {
                (index, cursor.position) = (later, position);
                continue;
            }
            self.child(cursor, container, index, depth + 1, &mut children)
                .map_err(|error| error.within(&container.step(index)))?;
            index += 1;
            self.record(&mut marks, index, cursor);
        }
        children.shrink_to_fit();
        Ok(Node { shape: header.shape, kind: Kind::Container { fields, children } })
    }

    /// Notes that child `index` starts at `cursor`, if that is far from the last that was noted.
    /// `marks` are where the container's first child and that one start.
    #[inline]
    fn record(&mut self, marks: &mut [u64; 2], index: usize, cursor: &Cursor) {
        if let Navigation::Record(landmarks) = &mut self.navigation.0
            && cursor.position >= marks[1] + Landmarks::SPACING
            // A jump would miss the correction of an understated length.
            && cursor.understated.unwrap_or(0) == 0
        {
            landmarks.push(marks[0], index, cursor.position);
            marks[1] = cursor.position;
        }
    }

    fn child(
        &mut self,
        cursor: &mut Cursor,
        parent: Container,
        index: usize,
        depth: usize,
        children: &mut Vec<(usize, Node)>,
    ) -> Result<()> {
        let mut inner = cursor.matrix(self.context.input())?;
        if self.keeps_empty_children {
            // `matrix` has moved past the contents of a `[]`.
            inner.position = inner.position.min(cursor.position + TAG_LEN);
        }
        let declared = inner.padded_end();
        if cursor.position < self.extent.bytes.start && !self.leads_to_extent(inner)? {
            inner.position = declared;
        } else if inner.remaining() > 0 {
            if self.context.visitor().enter(parent, index) {
                let node = self.describe(&mut inner, depth)?;
                self.context.visitor().leave();
                if !node.is_empty_double() || self.keeps_empty_children {
                    self.allowance.keep(1)?;
                    self.context.visitor().keep(node.footprint())?;
                    matgpu_core::pages::reserve(children, 1);
                    children.push((index, node));
                }
            } else {
                self.skip(&mut inner, depth)?;
            }
        }
        if !self.stopped_early {
            self.extent.has_false_length |= inner.position != declared;
        } else if self.context.visitor().is_finished() {
            self.extent.wanted_end = self.extent.wanted_end.min(declared);
        }
        cursor.pass(&inner);
        Ok(())
    }

    /// Whether a child that starts before the extent may have children in it.
    fn leads_to_extent(&mut self, mut child: Cursor) -> Result<bool> {
        Ok(child.remaining() > 0
            && child.end > self.extent.bytes.start
            && child.header(self.context.input())?.flags.class.has_children())
    }

    /// Finds the true end of an array that nobody wants.
    fn skip(&mut self, cursor: &mut Cursor, depth: usize) -> Result<()> {
        let input = self.context.input();
        let header = cursor.header(input)?;
        let per_element = match header.flags.class {
            Class::Cell => 1,
            Class::Struct | Class::Object => {
                cursor.field_table(input).map(|(table, width)| table.len as usize / width)?
            }
            Class::Char => return text::skip(input, cursor, &header),
            class => {
                // A later walk reads the tags of the data, so an index should have them.
                if matches!((&self.navigation.0, class), (Navigation::Record(_), Class::Numeric(_)))
                {
                    let mut parts = *cursor;
                    (0..1 + usize::from(header.flags.complex))
                        .try_for_each(|_| parts.element(input).map(drop))?;
                }
                cursor.position = cursor.padded_end();
                return Ok(());
            }
        };
        let elements = Container { shape: &header.shape, fields: None }.child_count();
        let mut marks = [cursor.position; 2];
        for index in 0..self.open(cursor, elements.saturating_mul(per_element), depth)? {
            let mut inner = cursor.matrix(self.context.input())?;
            if inner.remaining() > 0 {
                recurse(|| self.skip(&mut inner, depth + 1))?;
            }
            cursor.pass(&inner);
            self.record(&mut marks, index + 1, cursor);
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
        let lookups = match self.navigation {
            (Navigation::Follow(_, lookups), variable) if count >= LEAST_KEPT_FIELDS => {
                Some((lookups, Key::Fields(variable, table.offset)))
            }
            _ => None,
        };
        if let Some(fields) = lookups.and_then(|(lookups, key)| lookups.get::<Fields>(key)) {
            return Ok(Fields::clone(&fields));
        }
        let key = &mut self.last_table;
        (key.0, key.1) = (class, width);
        key.2.clear();
        read_in_steps(self.context.input(), table, width, |step| key.2.extend_from_slice(step))?;
        if let Some(fields) = self.known_fields.get(key) {
            return Ok(fields.clone());
        }
        self.allowance.keep(table.len as usize / width.min(64))?;
        self.context.visitor().keep(Fields::footprint(count as usize, table.len as usize))?;
        let fields = Fields::new(key.0.as_deref(), key.2.chunks(width).map(spec::name).collect());
        fields.report_invalid(self.context.visitor());
        lookups.map(|(lookups, key)| {
            lookups.keep(key, fields.clone(), Fields::footprint(count as usize, table.len as usize))
        });
        self.known_fields.insert(mem::take(key), fields.clone());
        Ok(fields)
    }
}
