//! Reads each byte of a slow source once, though neighbouring segments overlap.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use matgpu_core::Result;

use crate::Source;

const PAGE_LEN: u64 = 256 << 10;

type Page = Arc<OnceLock<Result<Vec<u8>>>>;

pub(super) struct ReadOnce<'a> {
    source: &'a dyn Source,
    bytes: Range<u64>,
    /// By their offsets, the latest last.
    pages: Mutex<VecDeque<(u64, Page)>>,
    most_pages: usize,
}

impl<'a> ReadOnce<'a> {
    /// For reads within `bytes` that lie within `window_len` of each other.
    pub(super) fn new(source: &'a dyn Source, bytes: Range<u64>, window_len: u64) -> Self {
        let most_pages = (window_len / PAGE_LEN) as usize + 4;
        Self { source, bytes, pages: Mutex::default(), most_pages }
    }

    fn page(&self, start: u64) -> Page {
        let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, page)) = pages.iter().find(|page| page.0 == start) {
            return page.clone();
        }
        if pages.len() == self.most_pages {
            pages.pop_front();
        }
        pages.push_back_mut((start, Page::default())).1.clone()
    }
}

impl Source for ReadOnce<'_> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        if self.source.is_cached() {
            return self.source.read_at(offset, buffer);
        }
        while !buffer.is_empty() {
            let start = offset - (offset - self.bytes.start) % PAGE_LEN;
            let page = self.page(start);
            let page = page.get_or_init(|| {
                let mut bytes = vec![0; PAGE_LEN.min(self.bytes.end - start) as usize];
                self.source.read_at(start, &mut bytes).map(|()| bytes)
            });
            let bytes = &page.as_ref().map_err(Clone::clone)?[(offset - start) as usize..];
            let (front, rest) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            front.copy_from_slice(&bytes[..front.len()]);
            (offset, buffer) = (offset + front.len() as u64, rest);
        }
        Ok(())
    }
}
