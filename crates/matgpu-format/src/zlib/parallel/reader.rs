//! Takes the segments of a shared stream in order.

use std::sync::Arc;

use matgpu_core::{Result, ZlibTrailer};

use super::{Scratch, Segment, SegmentScheduler, unsuitable};
use crate::zlib::index::IndexBuilder;
use crate::zlib::{join_adler32, too_short};
use crate::{Input, Source};

/// The one thread that needs the bytes in order. While it waits, it works as the others do.
/// Dropping it ends their work.
pub struct SegmentReader<'s, 'a, J> {
    scheduler: &'s SegmentScheduler<'a, J>,
    run_job: &'s mut dyn FnMut(&Segment, J) -> Result<()>,
    scratch: Scratch,
    current: Arc<Segment>,
    adler: u32,
    index: Option<&'s mut IndexBuilder>,
}

impl<'s, 'a, J> SegmentReader<'s, 'a, J> {
    /// `index` is told of every segment, and of every range that is asked for as [`Input`].
    pub fn new(
        scheduler: &'s SegmentScheduler<'a, J>,
        run_job: &'s mut dyn FnMut(&Segment, J) -> Result<()>,
        index: Option<&'s mut IndexBuilder>,
    ) -> Self {
        Self {
            scheduler,
            run_job,
            scratch: Scratch::default(),
            current: Arc::default(),
            adler: 1,
            index,
        }
    }

    /// The first segment that reaches `end`, which is never before an earlier one.
    pub fn reach(&mut self, end: usize) -> Result<&Segment> {
        while self.current.range().end < end {
            if self.current.is_last {
                return Err(too_short(self.current.range().end as u64, end as u64));
            }
            self.advance()?;
        }
        Ok(&self.current)
    }

    /// Has any thread run `job` with the latest segment.
    pub fn defer(&self, job: J) {
        let mut state = self.scheduler.lock();
        state.jobs.push_back((self.current.clone(), job));
        state.unfinished_jobs += 1;
        self.scheduler.changed.notify_one();
    }

    /// Inflates the rest, but gives up past `longest` bytes, and waits for every job.
    pub fn finish(&mut self, longest: u64) -> Result<ZlibTrailer> {
        while !self.current.is_last {
            (self.current.position <= longest).ok_or_else(unsuitable)?;
            self.advance()?;
        }
        self.scheduler.work_until(&mut self.scratch, self.run_job, |state| {
            (state.unfinished_jobs == 0).then_some(())
        })?;
        let (start, mut stored) = (self.current.end_bit.div_ceil(8), [0; 4]);
        let unused = self.scheduler.bytes.end.checked_sub(start + 4).ok_or_else(unsuitable)?;
        self.scheduler.source.read_at(start, &mut stored)?;
        let len = self.current.range().end as u64;
        Ok(ZlibTrailer {
            len,
            computed: self.adler,
            stored: Some(u32::from_be_bytes(stored)),
            unused,
        })
    }

    fn advance(&mut self) -> Result<()> {
        let mut next = self.scheduler.work_until(&mut self.scratch, self.run_job, |state| {
            let next = state.linked.pop_front_if(|next| next.is_some())?;
            state.first_linked += 1;
            next
        })?;
        if let Some(part) = next.part.take() {
            self.adler = join_adler32(self.adler, part.adler, part.len);
            if let Some(index) = &mut self.index {
                index.add(part);
            }
        }
        let used = Arc::into_inner(std::mem::replace(&mut self.current, Arc::new(next)));
        self.scheduler.lock().spare.extend(used);
        self.scheduler.changed.notify_all();
        Ok(())
    }
}

impl<J> Input for SegmentReader<'_, '_, J> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.reach((offset as usize + len).max(1))?;
        let bytes = &self.current.bytes_from(offset as usize)[..len];
        if let Some(index) = &mut self.index {
            index.note_header(offset, bytes);
        }
        Ok(bytes)
    }
}

impl<J> Drop for SegmentReader<'_, '_, J> {
    fn drop(&mut self) {
        self.scheduler.stop(Ok(()));
    }
}
