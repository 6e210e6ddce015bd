//! Short ways to load bytes and look at the result.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use matgpu::{Error, HostArray, Limits, LoadOptions, MatFile, Result, Source, Value, Variables};

use crate::common::fixture;

pub(crate) fn open_fixture(name: &str) -> MatFile {
    MatFile::open(fixture(name)).unwrap()
}

pub(crate) fn selecting(paths: &[&str]) -> LoadOptions {
    paths.iter().fold(LoadOptions::new(), |options, &path| options.select(path))
}

pub(crate) fn try_load(bytes: &[u8], options: &LoadOptions) -> Result<Variables<HostArray>> {
    MatFile::from_bytes(bytes.to_vec())?.load_host(options)
}

#[track_caller]
pub(crate) fn load(bytes: &[u8]) -> Variables<HostArray> {
    try_load(bytes, &LoadOptions::new()).unwrap()
}

#[track_caller]
pub(crate) fn load_one(bytes: &[u8], path: &str) -> Value<HostArray> {
    try_load(bytes, &selecting(&[path])).unwrap().take(path).unwrap()
}

#[track_caller]
pub(crate) fn refusal(bytes: &[u8]) -> Error {
    try_load(bytes, &LoadOptions::new()).unwrap_err()
}

/// The elements of the array of doubles at `path`.
#[track_caller]
pub(crate) fn doubles(bytes: &[u8], path: &str) -> Vec<f64> {
    load_one(bytes, path).as_array().unwrap().as_slice().unwrap().to_vec()
}

#[track_caller]
pub(crate) fn rows(bytes: &[u8], path: &str) -> Vec<String> {
    let Value::Text(text) = load_one(bytes, path) else { panic!("{path} is not text") };
    text.rows()
}

#[track_caller]
pub(crate) fn assert_says(said: impl ToString, parts: &[&str]) {
    let said = said.to_string();
    for part in parts {
        assert!(said.contains(part), "{part:?} is not in {said:?}");
    }
}

/// Bytes that note every read of them, and that can stand for a longer file that goes on in zeros.
pub(crate) struct Logged {
    bytes: Vec<u8>,
    size: u64,
    is_cached: bool,
    reads: Mutex<Vec<Range<u64>>>,
}

impl Logged {
    pub(crate) fn open(bytes: Vec<u8>) -> (MatFile, Arc<Self>) {
        Self::open_as_start_of(bytes.len() as u64, bytes)
    }

    pub(crate) fn open_as_start_of(size: u64, bytes: Vec<u8>) -> (MatFile, Arc<Self>) {
        Self { bytes, size, is_cached: false, reads: Mutex::default() }.opened()
    }

    pub(crate) fn open_as_cached(bytes: Vec<u8>) -> (MatFile, Arc<Self>) {
        Self { size: bytes.len() as u64, bytes, is_cached: true, reads: Mutex::default() }.opened()
    }

    fn opened(self) -> (MatFile, Arc<Self>) {
        let source = Arc::new(self);
        (MatFile::from_source("logged", source.clone(), Limits::default()).unwrap(), source)
    }

    /// How many bytes were read since the last call.
    pub(crate) fn take_total(&self) -> u64 {
        self.reads.lock().unwrap().drain(..).map(|range| range.end - range.start).sum()
    }
}

impl Source for Logged {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        if range.end > self.size {
            return Err(Error::corrupt("a read runs past the end"));
        }
        self.reads.lock().unwrap().push(range);
        let present = self.bytes.get(offset as usize..).unwrap_or_default();
        let (front, back) = buffer.split_at_mut(present.len().min(buffer.len()));
        front.copy_from_slice(&present[..front.len()]);
        back.fill(0);
        Ok(())
    }

    fn is_cached(&self) -> bool {
        self.is_cached
    }
}
