//! Data that is decoded by itself: a chunk of a v7.3 array, or a span of an indexed v7 variable.

use std::sync::Arc;

use matgpu_core::{Dims, Encoding, Result, StoredBox};
use matgpu_format::zlib::IndexedSpan;
use matgpu_format::{ArrayId, Filter, Filters, Piece, Source, Stored};

use super::route::Route;
use crate::transfer::{Copies, TargetedCopy};

pub(crate) enum Chunk<'a> {
    /// Its copies are planned only when it is decoded, which many threads do.
    InGrid {
        id: ArrayId,
        grid: Arc<Grid<'a>>,
        origin: Dims,
        offset: u64,
        len: usize,
    },
    Span {
        span: IndexedSpan<'a>,
        ids: Vec<ArrayId>,
        copies: Vec<TargetedCopy<'a>>,
    },
}

/// What the chunks of one array have in common.
pub(crate) struct Grid<'a> {
    routes: Vec<Route<'a>>,
    extent: Dims,
    encoding: Encoding,
    filters: Filters,
    decoded_len: usize,
}

impl<'a> Chunk<'a> {
    /// It shares the grid of the one `before` it, if it can.
    pub(super) fn of_piece<'r>(
        id: ArrayId,
        piece: Piece,
        routes: impl Iterator<Item = &'r Route<'a>>,
        before: Option<&Self>,
    ) -> Self
    where
        'a: 'r,
    {
        let decoded_len = piece.decoded_len();
        let Piece { origin, extent, encoding, stored: Stored::Filtered { offset, len, filters } } =
            piece
        else {
            unreachable!("only a filtered piece is a chunk");
        };
        let grid = match before {
            Some(Self::InGrid { id: own, grid, .. })
                if (*own, &grid.extent, grid.encoding, &grid.filters)
                    == (id, &extent, encoding, &filters) =>
            {
                grid.clone()
            }
            _ => Arc::new(Grid {
                routes: routes.cloned().collect(),
                extent,
                encoding,
                filters,
                decoded_len,
            }),
        };
        Self::InGrid { id, grid, origin, offset, len }
    }

    /// The arrays that it fills, of which there is at least one.
    pub(crate) fn ids(&self) -> &[ArrayId] {
        match self {
            Self::InGrid { id, .. } => std::slice::from_ref(id),
            Self::Span { ids, .. } => ids,
        }
    }

    pub(crate) fn shift_ids(&mut self, distance: usize) {
        match self {
            Self::InGrid { id, .. } => *id += distance,
            Self::Span { ids, .. } => ids.iter_mut().for_each(|id| *id += distance),
        }
    }

    /// Where it starts in the file.
    pub(crate) fn offset(&self) -> u64 {
        match self {
            Self::InGrid { offset, .. } => *offset,
            Self::Span { span, .. } => span.file_offset(),
        }
    }

    /// Its stored and its decoded length.
    pub(crate) fn sizes(&self) -> (usize, usize) {
        match self {
            Self::InGrid { grid, len, .. } => (*len, grid.decoded_len),
            Self::Span { span, .. } => span.sizes(),
        }
    }

    pub(crate) fn filters(&self) -> &[Filter] {
        match self {
            Self::InGrid { grid, .. } => &grid.filters,
            Self::Span { .. } => &[Filter::Deflate],
        }
    }

    /// Reads its stored bytes from `start` on.
    pub(crate) fn read(&self, source: &dyn Source, start: usize, buffer: &mut [u8]) -> Result<()> {
        match self {
            Self::InGrid { offset, .. } => source.read_at(offset + start as u64, buffer),
            Self::Span { span, .. } => span.read(source, start, buffer),
        }
    }

    /// Their sources are offsets in the decoded chunk.
    pub(crate) fn copies(&self) -> Copies<'a> {
        match self {
            Self::InGrid { grid, origin, .. } => Route::copies(
                grid.routes.iter(),
                StoredBox { origin, extent: &grid.extent, encoding: grid.encoding },
                0,
            ),
            Self::Span { copies, .. } => copies[..].into(),
        }
    }
}
