//! The filtered chunks of v7.3 arrays: what a walk notes of them, and decoding them on the CPU.

use std::sync::Arc;

use matgpu_core::{Dims, Encoding, Result, StoredBox};
use matgpu_format::filters::Unfilter;
use matgpu_format::{ArrayId, Filter, Filters, Source};

use super::Load;
use super::route::{Copies, Route};
use super::stage::{CAPACITY, Stage};

/// What the chunks of one array have in common.
pub(super) struct Grid {
    pub id: ArrayId,
    pub routes: Vec<Route>,
    pub extent: Dims,
    pub encoding: Encoding,
    pub filters: Filters,
    pub decoded_len: usize,
}

/// Its copies are planned only when it is decoded, which many threads do, or one beside the GPU.
pub(super) struct Chunk {
    pub grid: Arc<Grid>,
    pub origin: Dims,
    pub offset: u64,
    pub len: usize,
}

impl Chunk {
    /// Their sources are offsets in the decoded chunk.
    pub(super) fn copies(&self) -> Copies {
        let Grid { routes, extent, encoding, .. } = &*self.grid;
        Route::copies(
            routes.iter(),
            StoredBox { origin: &self.origin, extent, encoding: *encoding },
        )
    }

    pub(super) fn is_deflated(&self) -> bool {
        self.grid.filters.contains(&Filter::Deflate)
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Decoder {
    unfilter: Unfilter,
    stored: Vec<u8>,
    /// For a chunk that is too large for the stage, or of which little is wanted.
    decoded: Vec<u8>,
}

impl Decoder {
    /// # Safety
    ///
    /// As for the stage's methods.
    pub(super) unsafe fn place(
        &mut self,
        load: &Load,
        source: &dyn Source,
        chunk: &Chunk,
        stage: &mut Stage,
    ) -> Result<()> {
        let Self { unfilter, stored, decoded } = self;
        let Grid { filters, decoded_len, .. } = &*chunk.grid;
        load.budget.borrow(chunk.len + decoded_len)?;
        stored.resize(chunk.len, 0);
        source.read_at(chunk.offset, stored)?;
        let mut decode = |output: &mut [u8]| {
            unfilter.decode(stored, filters, output).map_err(|error| error.at(chunk.offset))
        };
        let copies = chunk.copies();
        let wanted: usize = copies.iter().map(|routed| routed.copy.source_span()).sum();
        if *decoded_len <= CAPACITY && wanted > decoded_len / 2 {
            // SAFETY: the caller vouches for the targets.
            return unsafe { stage.copy_all(*decoded_len, &copies, decode) };
        }
        decoded.resize(*decoded_len, 0);
        decode(decoded)?;
        // SAFETY: as above.
        copies.into_iter().try_for_each(|routed| unsafe { stage.copy_from(decoded, routed) })
    }
}
