//! The walk of a variable that lies in the file as it is, which leaves long copies as reads.

use std::mem;

use matgpu_core::Result;
use matgpu_cuda::{Inflater, Space};
use matgpu_format::{ArrayId, Input, SourceInput, Version};

use crate::read::context::Load;
use crate::read::estimate::LEAST_SHARE;
use crate::read::plan::{PieceSink, Work};
use crate::read::request::Task;
use crate::transfer::{CAPACITY, Copies, Stage};

pub(super) struct FileSink<'a> {
    input: SourceInput<'a>,
    /// Whether short data lies between the headers that the walk reads.
    has_short_data: bool,
    load: &'a Load<'a>,
    /// Bytes of short data that the progress does not yet show.
    unreported: usize,
}

impl<'a> FileSink<'a> {
    pub(super) fn new(load: &'a Load<'a>, task: &Task<'a>) -> Self {
        let has_short_data = task.file.version() == Version::V5;
        Self { input: SourceInput::new(task.source()), has_short_data, load, unreported: 0 }
    }
}

impl Input for FileSink<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.input.bytes(offset, len)
    }
}

impl<'a> PieceSink<'a> for FileSink<'a> {
    const HAS_SHORT_DATA: bool = true;

    fn inflater(&self) -> Option<Inflater> {
        None
    }

    fn flush(&mut self) -> Result<()> {
        let bytes = mem::take(&mut self.unreported);
        self.load.monitor.expect(bytes as u64);
        self.load.monitor.advance(bytes)
    }

    fn short_data(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.unreported += len;
        if self.unreported > Work::LONGEST_SHARED_READ {
            self.flush()?;
        }
        self.input.bytes(offset, len)
    }

    fn take(
        &mut self,
        id: ArrayId,
        copies: Copies<'a>,
        stage: &mut Stage<'a>,
        work: &mut Work<'a>,
    ) -> Result<()> {
        for mut whole in copies {
            let len = whole.copy.source_span();
            if self.has_short_data && len <= Work::SHORT_COPY {
                let bytes = self.input.bytes(mem::take(&mut whole.copy.from) as u64, len)?;
                stage.copy_from_memory(bytes, whole)?;
                self.unreported += len;
                continue;
            }
            let share = match whole.target.space() {
                Space::Device(_) => CAPACITY,
                _ => (len / self.load.threads).clamp(LEAST_SHARE, CAPACITY),
            };
            whole
                .copy
                .clone()
                .for_each_share(share, &mut |copy| work.add_read(id, whole.with(copy)));
        }
        if self.unreported > Work::LONGEST_SHARED_READ { self.flush() } else { Ok(()) }
    }
}
