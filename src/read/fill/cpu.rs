//! Runs reads, and decodes chunks, on the CPU.

use matgpu_core::{Result, threads};
use matgpu_format::Source;
use matgpu_format::filters::Unfilter;

use crate::read::context::Load;
use crate::read::estimate::LEAST_SHARE;
use crate::read::plan::{Chunk, Read};
use crate::transfer::{CAPACITY, Stage};

pub(super) fn run_read<'a>(
    read: &Read<'a>,
    source: &dyn Source,
    stage: &mut Stage<'a>,
) -> Result<()> {
    match &read.range {
        Some(range) => stage.copy_all(range.len(), &read.copies, |buffer| {
            source.read_at(range.start as u64, buffer)
        }),
        None => stage.copy_from(source, &read.copies[0]),
    }
}

/// A source whose long reads are cut among threads.
pub(super) struct ParallelSource<S> {
    pub source: S,
    pub threads: usize,
}

impl<S: Source> Source for ParallelSource<S> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let count = self.threads.min(buffer.len() / LEAST_SHARE);
        if count <= 1 {
            return self.source.read_at(offset, buffer);
        }
        let step = buffer.len().div_ceil(count);
        threads::for_each_chunk(count, buffer, step, |start, part| {
            self.source.read_at(offset + start as u64, part)
        })
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct ChunkDecoder {
    unfilter: Unfilter,
    stored: Vec<u8>,
    /// For a chunk that is too large for the stage, or of which little is wanted.
    decoded: Vec<u8>,
}

impl ChunkDecoder {
    pub(super) fn run<'a>(
        &mut self,
        load: &Load,
        source: &dyn Source,
        chunk: &Chunk<'a>,
        stage: &mut Stage<'a>,
    ) -> Result<()> {
        let Self { unfilter, stored, decoded } = self;
        let (stored_len, decoded_len) = chunk.sizes();
        load.budget.borrow(stored_len + decoded_len)?;
        stored.resize(stored_len, 0);
        chunk.read(source, 0, stored)?;
        let mut decode = |output: &mut [u8]| {
            unfilter
                .decode(stored, chunk.filters(), output)
                .map_err(|error| error.at(chunk.offset()))
        };
        let copies = chunk.copies();
        let wanted: usize = copies.iter().map(|one| one.copy.source_span()).sum();
        let is_to_one_space =
            copies.iter().all(|one| one.target.space() == copies[0].target.space());
        if decoded_len <= CAPACITY && wanted > decoded_len / 2 && is_to_one_space {
            return stage.copy_all(decoded_len, &copies, decode);
        }
        decoded.resize(decoded_len, 0);
        decode(decoded)?;
        copies.into_iter().try_for_each(|copy| stage.copy_from_memory(decoded, copy))
    }
}
