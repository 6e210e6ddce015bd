//! Cuts an export into loads of bounded size.
//!
//! Small variables share a load. A large container is taken in runs of elements, and a large array
//! in slabs. A compressed v7 variable is never cut, because each load would inflate it again.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use crate::cli::output::size;
use crate::{
    Container, Error, ErrorKind, Fields, Info, InfoKind, MatFile, Order, Result, Scalar, Selection,
    Version, element_count, quoted_field,
};

/// What one load takes.
pub(super) type LoadGroup = Vec<(Selection, Part)>;

/// What a selection stands for in the archive.
pub(super) enum Part {
    /// The value at its own path.
    Whole,
    /// Elements of the cell or struct array at `of`, from this 0-based index on.
    Elements { of: String, shape: Vec<usize>, first: usize },
    /// The next bytes of an array. The first slab has the array's path and shape.
    Slab { starts: Option<(String, Vec<usize>)> },
}

/// A slab may grow to this to spare the file's chunks from being inflated again and again.
pub(super) const LARGEST_SLAB: usize = 512 << 20;

/// Roughly the memory that a loaded value takes.
fn weight(info: &Info) -> usize {
    const BOOKKEEPING: usize = 512;
    let own = info.bytes().unwrap_or(0).saturating_add(BOOKKEEPING);
    info.children.iter().map(|(_, child)| weight(child)).fold(own, usize::saturating_add)
}

/// The bytes of the dense arrays in a value.
fn dense_bytes(info: &Info, cast: Option<Scalar>) -> Result<usize> {
    let InfoKind::Array(element) = info.kind else {
        let add =
            |sum: usize, (_, child): &(_, Info)| Ok(sum.saturating_add(dense_bytes(child, cast)?));
        return info.children.iter().try_fold(0, add);
    };
    Ok(element_count(&info.shape).unwrap_or(usize::MAX).saturating_mul(element.cast(cast)?.size()))
}

pub(super) struct Plan {
    batches: Vec<LoadGroup>,
    /// The bytes that a batch should stay under, and those in the last.
    limit: usize,
    filled: usize,
    order: Order,
    /// The bytes that the disk has room for, and the least that will be written.
    room: usize,
    needed: usize,
}

impl Plan {
    pub(super) fn new(limit: usize, order: Order, room: usize) -> Self {
        Self { batches: Vec::new(), limit, filled: 0, order, room, needed: 0 }
    }

    /// No selections stand for every variable.
    pub(super) fn batches(
        mut self,
        file: &MatFile,
        selections: Vec<Selection>,
    ) -> Result<Vec<LoadGroup>> {
        let mut selections = file.expand_all(&selections)?.into_owned();
        if selections.is_empty() {
            selections = file.all_names()?.map(Selection::from).collect();
        }
        let mut batch_of_stream = HashMap::<&str, usize>::new();
        for selection in selections {
            let variable = file.variable_of(&selection.path)?;
            if let Some(&batch) = batch_of_stream.get(&variable) {
                self.batches[batch].push((selection, Part::Whole));
            } else if file.version() == Version::V5
                && let head = file.info(variable, 0)?
                && head.compressed
            {
                // Only inflating tells the size of a container, so it gets a load of its own.
                self.add(selection, Part::Whole, head.bytes().unwrap_or(self.limit));
                batch_of_stream.insert(variable, self.batches.len() - 1);
            } else {
                let info = file.info(&selection.path, usize::MAX)?;
                self.claim_room(&info, selection.cast)
                    .map_err(|error| error.within(&selection.path).in_file(file.name()))?;
                if file.is_slice(&selection.path) {
                    self.add(selection, Part::Whole, weight(&info));
                } else {
                    self.cut(selection, &info);
                }
            }
        }
        Ok(self.batches)
    }

    /// A tiny file can declare terabytes, which slab after slab would fill any disk.
    fn claim_room(&mut self, info: &Info, cast: Option<Scalar>) -> Result<()> {
        self.needed = self.needed.saturating_add(dense_bytes(info, cast)?);
        if self.needed <= self.room {
            return Ok(());
        }
        let (needed, room) = (size(self.needed), size(self.room));
        Err(Error::new(
            ErrorKind::Io(io::ErrorKind::StorageFull),
            format!("the export needs {needed} or more, but its disk has space for {room}"),
        ))
    }

    fn add(&mut self, selection: Selection, part: Part, bytes: usize) {
        /// A load tests each child of a variable against every path into it.
        const MOST_SELECTIONS: usize = 1024;
        self.filled = self.filled.saturating_add(bytes);
        match self.batches.last_mut() {
            Some(batch) if self.filled <= self.limit && batch.len() < MOST_SELECTIONS => {
                batch.push((selection, part));
            }
            _ => {
                self.batches.push(vec![(selection, part)]);
                self.filled = bytes;
            }
        }
    }

    fn cut(&mut self, selection: Selection, info: &Info) {
        let bytes = weight(info);
        match &info.kind {
            _ if bytes <= self.limit => self.add(selection, Part::Whole, bytes),
            InfoKind::Array(element) if !info.shape.contains(&0) => {
                let size = element.cast(selection.cast).map_or(1, |element| element.size());
                self.cut_array(&selection, info, size);
            }
            InfoKind::Cell => self.cut_container(&selection, info, None),
            InfoKind::Struct { fields } => {
                self.cut_container(&selection, info, Some(&Fields::new(None, fields.clone())));
            }
            _ => self.add(selection, Part::Whole, bytes),
        }
    }

    fn cut_container(&mut self, whole: &Selection, info: &Info, fields: Option<&Fields>) {
        let container = Container { shape: &info.shape, fields };
        let per_element = container.children_per_element();
        // Steps are `{3}`, `(3).x` or, in a single struct, `.x`.
        let index_in = |step: &str| {
            let number = step.strip_prefix(['{', '(']).and_then(|s| s.split(['}', ')']).next());
            number.and_then(|number| number.parse().ok()).unwrap_or(1) - 1
        };
        let len = element_count(&info.shape).unwrap_or(usize::MAX);
        let (mut first, mut filled) = (0, 0);
        for children in info.children.chunk_by(|one, next| index_in(&one.0) == index_in(&next.0)) {
            let index = index_in(&children[0].0);
            let bytes =
                children.iter().map(|(_, child)| weight(child)).fold(0, usize::saturating_add);
            if bytes.saturating_add(filled) > self.limit {
                self.add_elements(whole, info, first..index, filled);
                (first, filled) = (index, 0);
            }
            if bytes <= self.limit && len > 1 {
                filled += bytes;
                continue;
            }
            let mut described = children.iter().peekable();
            for field in 0..per_element {
                let step = container.step(index * per_element + field);
                let quoted = fields.map(|fields| quoted_field(&fields.names()[field]));
                match described.next_if(|(own, _)| *own == step || Some(own) == quoted.as_ref()) {
                    Some((step, child)) => self.cut(within(whole, step), child),
                    None => self.add(within(whole, &step), Part::Whole, 0),
                }
            }
            first = index + 1;
        }
        self.add_elements(whole, info, first..len, filled);
    }

    fn add_elements(&mut self, whole: &Selection, info: &Info, range: Range<usize>, bytes: usize) {
        if !range.is_empty() {
            let part = Part::Elements {
                of: whole.path.clone(),
                shape: info.shape.clone(),
                first: range.start,
            };
            self.add(within(whole, &format!("({}:{})", range.start + 1, range.end)), part, bytes);
        }
    }

    /// A slab has all of the fastest dimensions, a run of the next, and one index of each of the rest.
    fn cut_array(&mut self, whole: &Selection, info: &Info, element_size: usize) {
        let shape = &info.shape;
        let mut axes: Vec<_> = (0..shape.len()).collect();
        if self.order == Order::Row {
            axes.reverse();
        }
        let (mut runs, mut bytes) = (vec![1; shape.len()], element_size);
        for &axis in &axes {
            let chunk = info.chunk_shape.as_ref().map_or(1, |chunk| chunk[axis]);
            let whole_chunks = (self.limit / bytes / chunk).max(1) * chunk;
            runs[axis] = whole_chunks.min(LARGEST_SLAB / bytes).min(shape[axis]);
            bytes *= runs[axis];
            if runs[axis] < shape[axis] || bytes > self.limit {
                break;
            }
        }
        let mut starts = Some((whole.path.clone(), shape.clone()));
        let mut corner = vec![0; shape.len()];
        loop {
            let range = |axis: usize| {
                format!("{}:{}", corner[axis] + 1, shape[axis].min(corner[axis] + runs[axis]))
            };
            let ranges: Vec<_> = (0..shape.len()).map(range).collect();
            let part = Part::Slab { starts: starts.take() };
            self.add(within(whole, &format!("({})", ranges.join(","))), part, bytes);
            let unfinished = |&axis: &usize| corner[axis] + runs[axis] < shape[axis];
            let Some(position) = axes.iter().position(unfinished) else { return };
            axes[..position].iter().for_each(|&axis| corner[axis] = 0);
            corner[axes[position]] += runs[axes[position]];
        }
    }
}

fn within(whole: &Selection, step: &str) -> Selection {
    Selection { path: format!("{}{step}", whole.path), cast: whole.cast }
}
