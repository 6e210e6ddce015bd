//! A seek index: cuts a verified stream into *spans* that inflate by themselves.
//!
//! A span is read as a zlib stream of its own: a prefix that supplies the 32 KiB before it, the
//! file's blocks as they are, and a suffix with its checksum. So either inflater takes it as it
//! takes a chunk, and verifies it.

mod build;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use matgpu_core::Result;
use matgpu_core::threads::CacheLock;

pub use self::build::{Checkpoint, IndexBuilder, Part};
use super::{ChunkInflater, HISTORY, too_short};
use crate::{Input, Landmarks, Source};

/// An index. Its bytes may be in memory that processes share.
pub struct SeekIndex {
    id: u64,
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    /// For each span and for the end: its position, the start and end of its blocks in the file, and
    /// where its prefix and suffix start among the affixes.
    spans: Vec<[u64; 5]>,
    affixes_start: usize,
    headers: Vec<[u64; 2]>,
    landmarks: Landmarks,
}

impl SeekIndex {
    /// From what [`IndexBuilder::finish`] gave.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut words = bytes.as_ref().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let tables: [Vec<u64>; 3] = std::array::from_fn(|_| {
            let len = words.next().unwrap_or(0);
            words.by_ref().take(len as usize).collect()
        });
        let affixes_start = tables.iter().map(|table| (1 + table.len()) * size_of::<u64>()).sum();
        let [spans, headers, landmarks] = tables;
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            bytes: Box::new(bytes),
            spans: spans.as_chunks().0.to_vec(),
            affixes_start,
            headers: headers.as_chunks().0.to_vec(),
            landmarks: Landmarks::from_words(&landmarks),
        }
    }

    /// Where the children of its cells and structs are.
    pub fn landmarks(&self) -> &Landmarks {
        &self.landmarks
    }

    /// The spans that hold any of these inflated bytes.
    pub fn spans_of(&self, range: Range<usize>) -> Result<impl Iterator<Item = IndexedSpan<'_>>> {
        let len = self.spans[self.spans.len() - 1][0];
        (range.end as u64 <= len).ok_or_else(|| too_short(len, range.end as u64))?;
        let before = |offset: usize| self.spans.partition_point(|span| span[0] < offset as u64);
        Ok((before(range.start + 1) - 1..before(range.end))
            .map(|number| IndexedSpan { index: self, number }))
    }

    fn affixes(&self) -> &[u8] {
        &(*self.bytes).as_ref()[self.affixes_start..]
    }

    fn header(&self, offset: u64, len: usize) -> Option<&[u8]> {
        let run = self.headers.partition_point(|&[start, _]| start <= offset).checked_sub(1)?;
        let (&[start, place], &[_, end]) = (self.headers.get(run)?, self.headers.get(run + 1)?);
        let all = &self.affixes()[self.spans[self.spans.len() - 1][3] as usize..];
        all[place as usize..end as usize].get((offset - start) as usize..)?.get(..len)
    }
}

/// One span of a [`SeekIndex`].
#[derive(Clone, Copy)]
pub struct IndexedSpan<'a> {
    index: &'a SeekIndex,
    /// Its place among the stream's spans.
    pub number: usize,
}

/// The spans that were inflated lately, oldest first, by their index and number.
type Recent = VecDeque<((u64, usize), Arc<Vec<u8>>)>;
static RECENT: CacheLock<Recent> = CacheLock::new(VecDeque::new());

/// Frees the spans that are kept for the next lookup.
pub fn release_recent_spans() {
    drop(RECENT.lock().map(|mut recent| std::mem::take(&mut *recent)));
}

impl IndexedSpan<'_> {
    /// Its place in the inflated stream.
    pub fn range(&self) -> Range<usize> {
        self.index.spans[self.number][0] as usize..self.index.spans[self.number + 1][0] as usize
    }

    /// Where an offset in the stream is in what the span inflates to. It may be just before the
    /// span, by less than the size of a number.
    pub fn offset_of(&self, offset: usize) -> usize {
        offset + HISTORY - self.range().start
    }

    /// Its prefix, its blocks in the file, and its suffix.
    fn parts(&self) -> (&[u8], Range<u64>, &[u8]) {
        let ([_, start, end, prefix, suffix], [.., next, _]) =
            (self.index.spans[self.number], self.index.spans[self.number + 1]);
        let (prefix, suffix) = self.index.affixes()[prefix as usize..next as usize]
            .split_at((suffix - prefix) as usize);
        (prefix, start..end, suffix)
    }

    /// Where its blocks start in the file.
    pub fn file_offset(&self) -> u64 {
        self.parts().1.start
    }

    /// The lengths of its zlib stream, and of what that inflates to.
    pub fn sizes(&self) -> (usize, usize) {
        let (prefix, blocks, suffix) = self.parts();
        (
            prefix.len() + (blocks.end - blocks.start) as usize + suffix.len(),
            HISTORY + self.range().len(),
        )
    }

    /// Reads its zlib stream from `offset` on.
    pub fn read(
        &self,
        source: &dyn Source,
        mut offset: usize,
        mut buffer: &mut [u8],
    ) -> Result<()> {
        let (prefix, blocks, suffix) = self.parts();
        let parts: [(&dyn Source, _); 3] =
            [(&prefix, 0..prefix.size()), (source, blocks), (&suffix, 0..suffix.size())];
        for (source, range) in parts {
            let len = (range.end - range.start) as usize;
            let front;
            (front, buffer) = buffer.split_at_mut(len.saturating_sub(offset).min(buffer.len()));
            if !front.is_empty() {
                source.read_at(range.start + offset as u64, front)?;
            }
            offset = offset.saturating_sub(len);
        }
        Ok(())
    }

    /// What it inflates to, which is kept for a while.
    fn inflated(&self, source: &dyn Source) -> Result<Arc<Vec<u8>>> {
        const MOST_KEPT_BYTES: usize = 32 << 20;
        let key = (self.index.id, self.number);
        let find = |recent: &Recent| {
            recent.iter().rfind(|(own, _)| *own == key).map(|(_, bytes)| bytes.clone())
        };
        if let Some(bytes) = RECENT.lock().and_then(|recent| find(&recent)) {
            return Ok(bytes);
        }
        let [mut stream, mut bytes] = <[usize; 2]>::from(self.sizes()).map(|len| vec![0; len]);
        self.read(source, 0, &mut stream)?;
        ChunkInflater::default()
            .inflate(&stream, &mut bytes)
            .map_err(|error| error.at(self.file_offset()))?;
        let bytes = Arc::new(bytes);
        if let Some(mut recent) = RECENT.lock() {
            recent.push_back((key, bytes.clone()));
            while recent.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MOST_KEPT_BYTES {
                recent.pop_front();
            }
        }
        Ok(bytes)
    }
}

/// An [`Input`] over an indexed stream, which inflates only the spans that it must.
pub struct IndexedInput<'a> {
    index: &'a SeekIndex,
    source: &'a dyn Source,
    latest: Option<(IndexedSpan<'a>, Arc<Vec<u8>>)>,
    /// For bytes from two spans.
    joined: Vec<u8>,
}

impl<'a> IndexedInput<'a> {
    /// `source` is the file that the stream is in.
    pub fn new(index: &'a SeekIndex, source: &'a dyn Source) -> Self {
        Self { index, source, latest: None, joined: Vec::new() }
    }
}

impl Input for IndexedInput<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let wanted = offset as usize..offset as usize + len;
        let holds_all = |span: &IndexedSpan| {
            span.range().start <= wanted.start && wanted.end <= span.range().end
        };
        if self.latest.as_ref().is_some_and(|(span, _)| holds_all(span)) {
            return Ok(self
                .latest
                .as_ref()
                .map_or(&[], |(span, bytes)| &bytes[span.offset_of(wanted.start)..][..len]));
        }
        if let Some(header) = self.index.header(offset, len) {
            return Ok(header);
        }
        self.joined.clear();
        for span in self.index.spans_of(wanted.clone())? {
            let (_, bytes) = self.latest.insert((span, span.inflated(self.source)?));
            let [start, end] =
                [wanted.start.max(span.range().start), wanted.end.min(span.range().end)];
            self.joined.extend_from_slice(&bytes[span.offset_of(start)..span.offset_of(end)]);
        }
        Ok(&self.joined)
    }
}
