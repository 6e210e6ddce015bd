//! Tells each file what a load is about to read, so that a remote one can fetch it side by side.

use std::ops::Range;

use super::plan::{Chunk, Read, Work};
use super::request::Task;
use crate::transfer::{CAPACITY, WIDEST_GAP};

/// Compressed variables that are inflated from their start.
pub(super) fn streams<'a>(tasks: impl Iterator<Item = &'a Task<'a>>) {
    let tasks: Vec<_> = tasks.collect();
    for same in tasks.chunk_by(|one, next| std::ptr::eq(one.file, next.file)) {
        let streams = same.iter().filter_map(|task| task.stream());
        same[0].source().will_read(&mut streams.map(|one| one.offset..one.offset + one.len));
    }
}

pub(super) fn work(tasks: &[Task], mut work: &[Work]) {
    for same in tasks.chunk_by(|one, next| std::ptr::eq(one.file, next.file)) {
        let own = work.split_off(..same.len()).expect("each task has its work");
        let reads = own.iter().flat_map(|work| &work.reads).flat_map(ranges_of);
        let chunks = own.iter().flat_map(|work| &work.chunks);
        let range = |chunk: &Chunk| chunk.offset()..chunk.offset() + chunk.sizes().0 as u64;
        same[0].source().will_read(&mut reads.chain(chunks.map(range)));
    }
}

fn ranges_of(read: &Read) -> Vec<Range<u64>> {
    if let Some(range) = &read.range {
        return std::iter::once(range.start as u64..range.end as u64).collect();
    }
    let mut ranges = Vec::new();
    let Ok(()) = read.copies[0].copy.clone().for_each_read(CAPACITY, WIDEST_GAP, &mut |part| {
        ranges.push(part.from as u64..(part.from + part.source_span()) as u64);
        Ok::<_, std::convert::Infallible>(())
    });
    ranges
}
