//! What the file targets share. Any error is fine; a panic, a hang or a huge allocation is a fault.

#[allow(dead_code)]
#[path = "../../crates/matgpu-format/tests/format/loader.rs"]
mod loader;

use std::sync::Arc;

use libfuzzer_sys::Corpus;
use matgpu_format::{Catalog, Kind, Limits, Version, Visitor};

/// Low limits keep each run short, and put the refusals within the fuzzer's reach.
const ROOM: usize = 256 << 10;
const CHILDREN: usize = 1 << 12;

struct Describe;

impl Visitor for Describe {}

/// Lists a file, describes each variable, then decodes every piece of it.
pub fn read_all(bytes: &[u8], version: Version) -> Corpus {
    let mut limits = Limits::default();
    limits.children = CHILDREN;
    let Ok(catalog) = Catalog::open(Arc::new(bytes.to_vec()), limits) else { return Corpus::Keep };
    if catalog.version() != version {
        return Corpus::Reject;
    }
    for entry in catalog.entries() {
        let described = catalog.walk(entry, &mut Describe);
        if let Ok((node, arrays)) = loader::load(&catalog, entry, ROOM) {
            assert_eq!(described.expect("what loads can be described").class(), node.class());
            if matches!(node.kind, Kind::Dense { id: Some(_), .. }) && entry.stream().is_none() {
                loader::load_middle(&catalog, entry, &arrays[0])
                    .expect("a part of what loads does too");
            }
        }
    }
    Corpus::Keep
}
