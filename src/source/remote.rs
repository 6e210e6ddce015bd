//! A source whose every read is a slow request, such as a file on a web server.
//!
//! The bytes that a load announces are joined into requests, which threads make ahead of the reads.
//! All remote sources share one cache of what came.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{process, thread};

use matgpu_core::Result;
use matgpu_core::threads::CacheLock;
use matgpu_format::{Source, check_range};

const CACHE_BYTES: u64 = 256 << 20;
/// The most requests in flight, over all sources.
const MOST_REQUESTS: usize = 64;
/// A gap of this much is fetched to save a request.
const WIDEST_GAP: u64 = 16 << 10;
/// Long ranges are cut into requests of a length between these.
const REQUEST_BYTES: (u64, u64) = (256 << 10, 2 << 20);
/// What a read that was not announced fetches: at first, and after many that lay close together.
const READ_AHEAD: (u64, u64) = (32 << 10, 16 << 20);

/// A read near the end fetches this much.
const TAIL_BYTES: u64 = 128 << 10;

/// Wraps a [`Source`] whose reads are slow requests. Reads become ranged, joined and concurrent.
///
/// ```
/// use std::sync::Arc;
/// use matgpu::{Limits, MatFile, RemoteSource};
///
/// let server = Arc::new(std::fs::read("fixtures/example.mat")?);
/// let source = Arc::new(RemoteSource::new(server, 16));
/// let file = MatFile::from_source("example.mat", source, Limits::default())?;
/// assert_eq!(file.info("image", 0)?.shape, [121, 161]);
/// # Ok::<(), matgpu::Error>(())
/// ```
pub struct RemoteSource {
    id: u64,
    server: Arc<dyn Source>,
    concurrency: usize,
    /// The range that was fetched for the last read that was not announced.
    last_miss: [AtomicU64; 2],
}

/// A source's id, and an offset in it.
type Key = (u64, u64);
/// Whichever thread needs the bytes first makes the request.
type Response = Arc<OnceLock<Result<Vec<u8>>>>;

struct Part {
    end: u64,
    /// `None` while it is only announced.
    response: Option<Response>,
}

struct Cache {
    process: u32,
    /// Those of one source do not overlap.
    parts: BTreeMap<Key, Part>,
    /// The parts that have a response, oldest first.
    requested: VecDeque<Key>,
    bytes: u64,
    /// What threads of ours are fetching, each with its source's id.
    in_flight: Vec<(u64, Response)>,
}

static CACHE: CacheLock<Cache> = CacheLock::new(Cache::new(0));

pub(crate) fn release() {
    CACHE.lock().into_iter().for_each(|mut cache| *cache = Cache::new(0));
}

/// Without the cache, which a fork may have left locked, reads go straight to the server.
fn with_cache<T>(act: impl FnOnce(&mut Cache) -> T) -> Option<T> {
    let mut cache = CACHE.lock()?;
    // The threads that would finish a parent's requests are not in its child.
    if cache.process != process::id() {
        *cache = Cache::new(process::id());
    }
    Some(act(&mut cache))
}

impl Cache {
    const fn new(process: u32) -> Self {
        Self {
            process,
            parts: BTreeMap::new(),
            requested: VecDeque::new(),
            bytes: 0,
            in_flight: Vec::new(),
        }
    }

    fn part_at(&self, (id, offset): Key) -> Option<Range<u64>> {
        let (&(_, start), part) = self.parts.range((id, 0)..=(id, offset)).next_back()?;
        (offset < part.end).then_some(start..part.end)
    }

    /// Adds parts of up to `step` bytes for what is not yet covered of `range`.
    fn announce(&mut self, id: u64, Range { mut start, end }: Range<u64>, step: u64) {
        while start < end {
            if let Some(known) = self.part_at((id, start)) {
                start = known.end;
                continue;
            }
            let next = self.parts.range((id, start)..(id, end)).next();
            let end = next.map_or(end, |(key, _)| key.1).min(start + step);
            self.parts.insert((id, start), Part { end, response: None });
            start = end;
        }
    }

    /// That of a part which exists. Older ones make room for it.
    fn response(&mut self, key: Key) -> Response {
        let part = self.parts.get_mut(&key).expect("the part was just found");
        if let Some(response) = &part.response {
            return response.clone();
        }
        let (response, len) = (part.response.insert(Response::default()).clone(), part.end - key.1);
        while self.bytes + len > CACHE_BYTES
            && let Some(oldest) = self.requested.pop_front()
        {
            self.bytes -= self.parts.remove(&oldest).map_or(0, |part| part.end - oldest.1);
        }
        self.bytes += len;
        self.requested.push_back(key);
        response
    }

    fn forget(&mut self, id: u64) {
        let keys = (id, 0)..(id + 1, 0);
        for (key, part) in self.parts.extract_if(keys.clone(), |_, _| true) {
            self.bytes -= part.response.map_or(0, |_| part.end - key.1);
        }
        self.requested.retain(|key| !keys.contains(key));
    }
}

impl RemoteSource {
    /// Threads of its own make up to `concurrency` reads of `server` at once. With 0, only the
    /// threads that need the bytes read, which suits a member of a compressed archive.
    pub fn new(server: Arc<dyn Source>, concurrency: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { id, server, concurrency, last_miss: Default::default() }
    }

    /// Takes bytes that you have fetched already, as while you asked for the size.
    pub fn prefill(&self, offset: u64, bytes: Vec<u8>) {
        let range = offset..offset.saturating_add(bytes.len() as u64);
        with_cache(|cache| {
            cache.announce(self.id, range.clone(), bytes.len() as u64);
            if cache.part_at((self.id, offset)) == Some(range) {
                _ = cache.response((self.id, offset)).set(Ok(bytes));
            }
        });
    }

    fn request_len(&self, total: u64) -> u64 {
        (total / self.concurrency.max(1) as u64).clamp(REQUEST_BYTES.0, REQUEST_BYTES.1)
    }

    /// What to fetch for a read that no part covers. It doubles while such reads move on in short steps.
    fn read_ahead(&self, wanted: Range<u64>) -> Range<u64> {
        let [start, end] = self.last_miss.each_ref().map(|bound| bound.load(Relaxed));
        let last = end.saturating_sub(start);
        let is_near = (end..=end + last.max(REQUEST_BYTES.0)).contains(&wanted.start);
        let ahead = if is_near { 2 * last } else { 0 }.clamp(READ_AHEAD.0, READ_AHEAD.1);
        let end = wanted.end.max(wanted.start + ahead).min(self.size());
        // A file that ends in its index is read from the end backwards.
        let start = if end == self.size() {
            wanted.start.min(end.saturating_sub(TAIL_BYTES))
        } else {
            wanted.start
        };
        self.last_miss[0].store(wanted.start, Relaxed);
        self.last_miss[1].store(end, Relaxed);
        start..end
    }

    /// Starts the requests that come next from `offset` on.
    fn fetch_ahead(&self, cache: &mut Cache, offset: u64) {
        cache.in_flight.retain(|(_, response)| response.get().is_none());
        let own = cache.in_flight.iter().filter(|(id, _)| *id == self.id).count();
        let room = self.concurrency.saturating_sub(own).min(MOST_REQUESTS - cache.in_flight.len());
        let next =
            cache.parts.range((self.id, offset)..(self.id + 1, 0)).take(2 * self.concurrency);
        let waiting = next.filter(|(_, part)| part.response.is_none());
        for range in waiting.map(|(key, part)| key.1..part.end).take(room).collect::<Vec<_>>() {
            let (server, response) = (self.server.clone(), cache.response((self.id, range.start)));
            let entry = (self.id, response.clone());
            let request = move || _ = response.get_or_init(|| fetch(&*server, range));
            // Without a thread, the read makes the request.
            if thread::Builder::new().name("matgpu-fetch".into()).spawn(request).is_ok() {
                cache.in_flight.push(entry);
            }
        }
    }
}

fn fetch(server: &dyn Source, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    server.read_at(range.start, &mut bytes).map(|()| bytes)
}

impl Source for RemoteSource {
    fn size(&self) -> u64 {
        self.server.size()
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        check_range(self.size(), offset, buffer.len() as u64)?;
        while !buffer.is_empty() {
            let find = |cache: &mut Cache| {
                if cache.part_at((self.id, offset)).is_none() {
                    let range = self.read_ahead(offset..offset + buffer.len() as u64);
                    let step = self.request_len(range.end - range.start);
                    cache.announce(self.id, range, step);
                }
                let range = cache.part_at((self.id, offset)).expect("it is announced by now");
                let response = cache.response((self.id, range.start));
                self.fetch_ahead(cache, range.end);
                (range, response)
            };
            let Some((range, response)) = with_cache(find) else {
                return self.server.read_at(offset, buffer);
            };
            let bytes = match response.get_or_init(|| fetch(&*self.server, range.clone())) {
                Ok(bytes) => &bytes[(offset - range.start) as usize..],
                Err(error) => {
                    // The next load may find the server well again.
                    with_cache(|cache| cache.forget(self.id));
                    return Err(error.clone());
                }
            };
            let len = bytes.len().min(buffer.len());
            buffer.split_off_mut(..len).expect("it is that long").copy_from_slice(&bytes[..len]);
            offset += len as u64;
        }
        Ok(())
    }

    fn will_read(&self, ranges: &mut dyn Iterator<Item = Range<u64>>) {
        let within = ranges.map(|range| range.start..range.end.min(self.size()));
        let mut ranges: Vec<_> = within.filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let joins = next.start <= joined.end + WIDEST_GAP;
            joined.end = if joins { joined.end.max(next.end) } else { joined.end };
            joins
        });
        let Some(first) = ranges.first().map(|range| range.start) else { return };
        let step = self.request_len(ranges.iter().map(|range| range.end - range.start).sum());
        with_cache(|cache| {
            ranges.into_iter().for_each(|range| cache.announce(self.id, range, step));
            self.fetch_ahead(cache, first);
        });
    }
}

impl Drop for RemoteSource {
    fn drop(&mut self) {
        with_cache(|cache| cache.forget(self.id));
    }
}
