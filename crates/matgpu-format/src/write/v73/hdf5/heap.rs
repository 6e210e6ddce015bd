//! The global heap, which holds variable-length data.

use std::collections::{BTreeSet, HashMap};

use matgpu_core::Result;

use super::{Record, next_address};
use crate::write::Sink;

/// Where each distinct string is.
#[derive(Default)]
pub(crate) struct SequenceHeap(HashMap<String, Vec<u8>>);

impl SequenceHeap {
    /// Stores those of `strings` that it lacks. A collection takes 4 KiB or more, so they are best
    /// given together.
    pub(crate) fn add<'a, D>(
        &mut self,
        strings: impl Iterator<Item = &'a String>,
        sink: &mut impl Sink<D>,
    ) -> Result<()> {
        const SMALLEST_COLLECTION: usize = 4096;
        const MOST_OBJECTS: usize = 4096;
        const HEADER_LEN: usize = 16;
        let new: BTreeSet<_> = strings.filter(|string| !self.0.contains_key(*string)).collect();
        for strings in Vec::from_iter(new).chunks(MOST_OBJECTS) {
            let (address, mut objects) = (next_address(sink), Record::default());
            for (index, &string) in (1..).zip(strings) {
                let object = objects.u16(index).bytes(&[0; 6]).u64(string.len() as u64);
                objects = object.padded(string.as_bytes());
                let id = Record::default().u32(string.len()).u64(address).u32(index);
                self.0.insert(string.clone(), id.0);
            }
            // Object 0 is the free space.
            let used = HEADER_LEN + objects.0.len();
            let len = (used + HEADER_LEN).max(SMALLEST_COLLECTION);
            let collection = Record::new(b"GCOL\x01\0\0\0").u64(len as u64).bytes(&objects.0);
            collection.u64(0).u64((len - used) as u64).filled_to(len).write(sink)?;
        }
        Ok(())
    }

    /// The elements that stand for these strings, which were added.
    pub(crate) fn elements(&self, strings: &[String]) -> Vec<u8> {
        strings.iter().flat_map(|string| &self.0[string]).copied().collect()
    }
}
