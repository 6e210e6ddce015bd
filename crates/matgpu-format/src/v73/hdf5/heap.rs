//! The heaps that hold long lists of links or attributes, and values of variable length.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::global_heap::{GlobalHeapCollection, GlobalHeapObject};
use hdf5_reader::io::Cursor;

use super::metadata::lock;
use super::{MetadataReader, Result, contained, damaged, unsupported};

/// Visits the link or attribute messages in a fractal heap, if there is one, by its name index.
pub(super) fn each_indexed(
    metadata: &MetadataReader,
    heap: u64,
    index: u64,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    const WIDEST_TABLE: u16 = 64;
    let Some(heap) = metadata.defined(heap) else { return Ok(()) };
    let (offsets, lengths) = (metadata.offset_size, metadata.length_size);
    contained(|| {
        let heap = FractalHeap::parse_at_storage(metadata, heap, offsets, lengths)?;
        // Neither occurs in practice, and the library bounds neither memory nor time for them.
        if heap.io_filters_len > 0 || heap.table_width > WIDEST_TABLE {
            return Err(unsupported("a compressed or very wide fractal heap"));
        }
        let tree = BTreeV2Header::parse_at_storage(metadata, index, offsets, lengths)?;
        let mut cache = FractalHeapDirectBlockCache::default();
        for record in
            collect_btree_v2_records_storage(metadata, &tree, offsets, lengths, None, &[], None)?
        {
            let id = match record {
                BTreeV2Record::AttributeNameHash { flags, .. } if flags & 2 != 0 => {
                    return Err(unsupported("shared header messages"));
                }
                BTreeV2Record::LinkNameHash { heap_id, .. }
                | BTreeV2Record::AttributeNameHash { heap_id, .. } => heap_id,
                _ => return Err(damaged("a name index holds something else")),
            };
            let message =
                heap.get_object_storage_cached(&id, metadata, offsets, lengths, &mut cache)?;
            metadata.charge(message.len())?;
            visit(&message)?;
        }
        Ok(())
    })
}

impl MetadataReader<'_> {
    /// The strings, or sequences of one-byte characters, that these global heap ids point to.
    pub(crate) fn strings(&self, ids: &[u8]) -> Result<Vec<String>> {
        let mut heap = lock(&self.global_heap);
        ids.chunks_exact(8 + usize::from(self.offset_size))
            .map(|id| heap.string(self, id))
            .collect()
    }
}

/// The collections of variable-length values that were used lately.
#[derive(Default)]
pub(super) struct GlobalHeap {
    /// Each is sorted by index: the library's own lookup may scan a whole collection for each value.
    collections: HashMap<u64, Vec<GlobalHeapObject>>,
}

impl GlobalHeap {
    const MOST_COLLECTIONS: usize = 256;

    fn string(&mut self, metadata: &MetadataReader, id: &[u8]) -> Result<String> {
        let mut id = Cursor::new(id);
        let (len, address) = (id.read_u32_le()? as usize, id.read_offset(metadata.offset_size)?);
        if len == 0 {
            return Ok(String::new());
        }
        if self.collections.len() > Self::MOST_COLLECTIONS {
            self.collections.clear();
        }
        let objects = match self.collections.entry(address) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (offsets, lengths) = (metadata.offset_size, metadata.length_size);
                let mut collection =
                    GlobalHeapCollection::parse_at_storage(metadata, address, offsets, lengths)?;
                collection.objects.sort_by_key(|object| object.index);
                entry.insert(collection.objects)
            }
        };
        let index = id.read_u32_le()?;
        let found = objects.binary_search_by_key(&index, |object| object.index.into());
        let bytes = found.ok().and_then(|found| objects[found].data.get(..len));
        let bytes = bytes.ok_or_else(|| damaged("a string is absent from the global heap"))?;
        metadata.charge(len)?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
