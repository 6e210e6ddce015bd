//! One variable of one file: the form of its samples, and what it costs to read them one by one.

use matgpu_core::{Dims, ElementType, Error, Result, ShapeText, element_count};
use matgpu_format::Kind;

use crate::select::path;
use crate::{Info, InfoKind, MatFile, Selection};

/// About how much of a v7 variable is inflated to reach any one byte. Orders depend on it, so it
/// does not follow the spans that an index really has.
const SPAN_BYTES: usize = 512 << 10;
/// The least that is read of data that is not compressed.
const PAGE_BYTES: usize = 4 << 10;
/// What a loaded cell or struct element takes besides its data.
const ELEMENT_BYTES: usize = 256;

/// What a file's headers say.
pub(super) struct Description {
    info: Info,
    /// That of a numeric array, after its cast.
    element: Option<ElementType>,
    /// The inflated size of the v7 variable that it is in.
    stream_bytes: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Stored {
    /// That of a numeric array, after its cast.
    pub element: Option<ElementType>,
    /// That of one sample, with as many dimensions as any file's.
    pub shape: Dims,
    /// Those of one sample in memory, where the headers tell.
    pub bytes: Option<usize>,
    /// How many bytes of other samples must be decoded to get at a run of samples.
    pub overread: usize,
    /// Runs that start and end at multiples of this have no overread.
    pub chunk_len: Option<usize>,
}

impl Stored {
    /// Whether reading its samples one by one would decode much of it several times.
    pub(super) fn shares_storage(&self) -> bool {
        self.bytes.is_some_and(|bytes| self.overread > bytes / 4)
    }
}

impl Description {
    pub(super) fn of(file: &MatFile, selection: &Selection) -> Result<Self> {
        let info = file.info(&selection.path, 0)?;
        let element = match info.kind {
            InfoKind::Array(element) => Some(element.cast(selection.cast)),
            _ => None,
        };
        let element = element
            .transpose()
            .map_err(|error| error.within(&selection.path).in_file(file.name()))?;
        let (entry, _) = path::parse(file.catalog(), &selection.path)?;
        // The stream of an object holds only a reference, and the subsystem's holds its data.
        let is_object =
            entry.head.as_ref().is_ok_and(|head| matches!(head.kind, Kind::Opaque { .. }));
        let entry = file.catalog().subsystem().filter(|_| is_object).unwrap_or(entry);
        let stream_bytes = entry.stream().map(|stream| stream.sizes().1);
        Ok(Self { info, element, stream_bytes })
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.info.shape
    }

    pub(super) fn rank(&self) -> usize {
        self.shape().len()
    }

    /// Its samples along `axis`, once trailing axes of size 1 have given it this rank.
    pub(super) fn stored(&self, axis: Option<usize>, rank: usize) -> Result<Stored> {
        let mut shape = Dims::from(self.shape());
        shape.resize(rank, 1);
        let count = axis.map_or(1, |axis| shape.remove(axis));
        let bytes = self.sample_bytes(axis, &shape, count)?;
        let size = bytes.unwrap_or(0);
        let (overread, chunk_len) = match axis {
            Some(axis) => self.overread(axis, count, size),
            None => (if self.info.compressed { size } else { 0 }, None),
        };
        Ok(Stored { element: self.element, shape, bytes, overread, chunk_len })
    }

    fn sample_bytes(
        &self,
        axis: Option<usize>,
        shape: &[usize],
        count: usize,
    ) -> Result<Option<usize>> {
        let elements = element_count(shape).unwrap_or(usize::MAX);
        let refuse = |why: &str| {
            let (shape, class) = (ShapeText(self.shape()), &self.info.class);
            Err(Error::invalid(format!("it is a {shape} {class} array, {why}")))
        };
        match (&self.info.kind, self.element, axis) {
            (_, Some(element), _) => Ok(Some(elements.saturating_mul(element.size()))),
            (InfoKind::Text, _, None) => Ok(self.info.bytes()),
            (_, _, None) => Ok(None),
            (InfoKind::Text, ..) => Ok(Some(elements.saturating_mul(2))),
            (
                InfoKind::Strings { .. }
                | InfoKind::Datetime { .. }
                | InfoKind::Duration
                | InfoKind::Categorical
                | InfoKind::Enumeration,
                ..,
            ) => Ok(Some(self.info.bytes().unwrap_or(0) / count.max(1) + ELEMENT_BYTES)),
            (InfoKind::Table { .. }, ..) => refuse("so name its columns, as in .name"),
            (InfoKind::Map { .. } | InfoKind::Object { .. }, ..) => {
                refuse("so name what is in it, as in .name, or take it whole")
            }
            (InfoKind::Cell | InfoKind::Struct { .. } | InfoKind::ObjectArray, ..)
                if elements == 1 || count == 0 =>
            {
                Ok(self.stream_bytes.map(|bytes| bytes / count.max(1) + ELEMENT_BYTES))
            }
            (InfoKind::Cell | InfoKind::Struct { .. } | InfoKind::ObjectArray, _, Some(axis)) => {
                refuse(&format!(
                    "and a sample must be one element; name a vector along axis {axis}, as (:,1) or (1,:) does"
                ))
            }
            (InfoKind::Sparse { .. }, ..) => refuse("which is sparse and can only come whole"),
            _ => refuse("which cannot be decoded"),
        }
    }

    fn overread(&self, axis: usize, count: usize, bytes: usize) -> (usize, Option<usize>) {
        let piece = self.info.chunk_shape.as_deref().unwrap_or(self.shape());
        let along = piece.get(axis).map_or(1, |&extent| extent.min(count).max(1));
        let others = (along - 1).saturating_mul(bytes);
        let (before, after) = piece.split_at(axis.min(piece.len()));
        // The stored bytes that one sample has in a row.
        let run = match self.info.kind {
            InfoKind::Array(element) => {
                element_count(before).unwrap_or(usize::MAX).saturating_mul(element.scalar.size())
            }
            _ => bytes,
        };
        let unit = match (self.stream_bytes, self.info.compressed) {
            (Some(_), _) => SPAN_BYTES,
            (None, true) => return (others, Some(along)),
            (None, false) if after.iter().skip(1).any(|&extent| extent > 1) => PAGE_BYTES,
            (None, false) => 0,
        };
        (others.min(unit.saturating_mul(bytes) / run.max(1)), None)
    }
}
