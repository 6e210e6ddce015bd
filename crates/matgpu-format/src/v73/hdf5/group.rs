//! The links of a group, in each of the three ways that HDF5 stores them.

use std::ffi::CStr;

use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::link::{self, LinkTarget};
use hdf5_reader::messages::{self, link_info, symbol_table_msg};
use hdf5_reader::symbol_table::SymbolTableNode;

use super::btree::Tree;
use super::object::parse;
use super::{MetadataReader, Object, Result, damaged, heap, to_usize};

/// A member of a group.
#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) target: Referent,
}

/// Where a link leads. Paths are never followed: they may name any file on the machine.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Referent {
    Object(u64),
    Path,
}

impl Object {
    pub(crate) fn is_group(&self) -> bool {
        self.has(messages::MSG_SYMBOL_TABLE) || self.has(messages::MSG_LINK_INFO)
    }

    /// The members in order of creation where that is recorded, else of name.
    pub(crate) fn links(&self, metadata: &MetadataReader) -> Result<Vec<Link>> {
        let table = self.decode(metadata, messages::MSG_SYMBOL_TABLE, |bytes| {
            parse(metadata, bytes, symbol_table_msg::parse)
        })?;
        if let Some(table) = table {
            return symbol_table(metadata, table.btree_address, table.heap_address);
        }
        let info = self
            .decode(metadata, messages::MSG_LINK_INFO, |bytes| {
                parse(metadata, bytes, link_info::parse)
            })?
            .ok_or_else(|| damaged("a group has no list of members"))?;
        let mut links = Vec::new();
        let mut add =
            |bytes: &[u8]| parse(metadata, bytes, link::parse).map(|link| links.push(link));
        self.all(messages::MSG_LINK).try_for_each(|bytes| add(bytes?))?;
        heap::each_indexed(
            metadata,
            info.fractal_heap_address,
            info.btree_name_index_address,
            add,
        )?;
        links.sort_by(|a, b| (a.creation_order, &a.name).cmp(&(b.creation_order, &b.name)));
        let convert = |link: link::LinkMessage| match link.target {
            LinkTarget::Hard { address } => {
                Link { name: link.name, target: Referent::Object(address) }
            }
            _ => Link { name: link.name, target: Referent::Path },
        };
        Ok(links.into_iter().map(convert).collect())
    }
}

fn symbol_table(metadata: &MetadataReader, tree: u64, heap: u64) -> Result<Vec<Link>> {
    const SOFT_LINK: u32 = 2;
    let (offsets, lengths) = (metadata.offset_size, metadata.length_size);
    let heap = LocalHeap::parse_at_storage(metadata, heap, offsets, lengths)?;
    let names = metadata.bytes(heap.data_segment_address, to_usize(heap.data_segment_size)?)?;
    // Names never overlap, which bounds the list however often a node is repeated.
    let mut unused_len = names.len();
    let mut links = Vec::new();
    let visit = &mut |_: &[u8], address: u64| {
        let count = usize::from(Cursor::new(&metadata.bytes(address, 8)?[6..]).read_u16_le()?);
        let node = metadata.bytes(address, 8 + count * (2 * usize::from(offsets) + 24))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&node), offsets, lengths)?.entries {
            let name = names.get(to_usize(entry.link_name_offset)?..);
            let name = name.and_then(|name| CStr::from_bytes_until_nul(name).ok());
            let name = name.filter(|name| name.count_bytes() < unused_len);
            let name = name.ok_or_else(|| damaged("a name lies outside its group's heap"))?;
            unused_len -= name.count_bytes() + 1;
            let target = match entry.cache_type {
                SOFT_LINK => Referent::Path,
                _ => Referent::Object(entry.object_header_address),
            };
            links.push(Link { name: name.to_string_lossy().into_owned(), target });
        }
        Ok(())
    };
    Tree { metadata, kind: 0, key_len: lengths.into(), is_wanted: &|_, _| true, visit }
        .walk(tree)?;
    Ok(links)
}
