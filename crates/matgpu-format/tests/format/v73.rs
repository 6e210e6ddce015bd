//! What the v7.3 reader leaves unread, and what it makes of other writers' files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use matgpu_core::{ErrorKind, Result};
use matgpu_format::{Catalog, Container, Kind, Limits, Node, Source, Stored, Visitor};

use crate::fixture;
use crate::leaves::{entry, leaves, numbers, open, variable};
use crate::loader::{Loader, load_middle};

fn child_indices(node: &Node) -> Vec<usize> {
    let Kind::Container { children, .. } = &node.kind else { panic!("{node:?}") };
    children.iter().map(|(index, _)| *index).collect()
}

#[test]
fn bounds_select_the_same_values_from_every_index_and_in_storage_order() {
    let indexes = ["single", "implicit", "fixed_array", "extensible_array", "btree2"]
        .map(|kind| format!("index_{kind}"));
    let others = ["many_chunks", "chunk_shapes", "absent_chunks", "latest"];
    for name in indexes.iter().map(String::as_str).chain(others) {
        let catalog = open(fixture(&format!("v73/{name}.mat"))).unwrap();
        for entry in catalog.entries() {
            let whole = &variable(&catalog, &entry.name).unwrap().1[0];
            let pieces = load_middle(&catalog, entry, whole).unwrap();
            assert!(pieces.is_sorted_by(|a, b| a.origin.iter().rev().lt(b.origin.iter().rev())));
        }
    }
}

#[test]
fn a_slice_reads_one_path_through_the_index() {
    struct Counted(Vec<u8>, AtomicUsize);
    impl Source for Counted {
        fn size(&self) -> u64 {
            self.0.size()
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
            self.1.fetch_add(buffer.len(), Ordering::Relaxed);
            self.0.read_at(offset, buffer)
        }
    }

    let source = Arc::new(Counted(fixture("v73/many_chunks.mat"), AtomicUsize::new(0)));
    let catalog = Catalog::open(source.clone(), Limits::default()).unwrap();
    let mut loader = Loader::new(catalog.source(), usize::MAX);
    loader.bounds = Some(vec![100..103, 70..71]);
    catalog.walk(entry(&catalog, "A"), &mut loader).unwrap();
    let origins: Vec<_> = loader.pieces.iter().map(|piece| piece.origin.to_vec()).collect();
    assert_eq!(origins, [[99, 70], [102, 70]]);
    assert!(source.1.load(Ordering::Relaxed) < source.0.len() / 8);
}

#[test]
fn a_run_of_absent_chunks_is_one_piece() {
    let catalog = open(fixture("v73/index_extensible_array.mat")).unwrap();
    let mut loader = Loader::new(catalog.source(), usize::MAX);
    catalog.walk(entry(&catalog, "paged"), &mut loader).unwrap();
    let absent = loader.pieces.iter().filter(|piece| matches!(piece.stored, Stored::Repeated(_)));
    assert_eq!(absent.map(|piece| piece.extent.to_vec()).collect::<Vec<_>>(), [[1, 139_995]]);
}

#[test]
fn only_entered_references_are_followed() {
    /// Takes the last child at each level, down to this many more.
    struct Descent(usize);
    impl Visitor for Descent {
        fn enter(&mut self, parent: Container<'_>, index: usize) -> bool {
            let enters = index + 1 == parent.child_count();
            self.0 -= usize::from(enters);
            enters
        }

        fn is_finished(&self) -> bool {
            self.0 == 0
        }
    }

    let catalog = open(fixture("bad/reference_fanout.mat")).unwrap();
    let node = catalog.walk(entry(&catalog, "bad"), &mut Descent(3)).unwrap();
    assert_eq!(child_indices(&node), [node.container().unwrap().child_count() - 1]);
}

#[test]
fn limits_apply_and_errors_give_the_path() {
    let mut limits = Limits::default();
    limits.depth = 3;
    let catalog = Catalog::open(Arc::new(fixture("bad/reference_fanout.mat")), limits).unwrap();
    let error = variable(&catalog, "bad").err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.within("bad").to_string().starts_with("variable \"bad{1}{1}{1}\" at byte"));
}

#[test]
fn other_writers_conventions_load() {
    let bytes = fixture("quirks/conventions.mat");
    assert_eq!(
        leaves(bytes.clone()).unwrap()["utf32"]["rows"],
        serde_json::json!(["a😀b", "xyz "])
    );
    let catalog = open(bytes).unwrap();
    let load = |name| variable(&catalog, name).unwrap();
    assert_eq!(numbers(&load("narrow").1[0]), [7.0]);
    assert_eq!(load("hollow").0.shape[..], [0, 3]);
    assert_eq!(child_indices(&load("cells").0), [10, 54]);
    assert_eq!(load("edited").0.container().unwrap().fields.unwrap().names(), ["z", "b", "added"]);
    let parts: Vec<_> = load("sparse_rows").1.iter().map(numbers).collect();
    assert_eq!(parts, [&[0.0, 1.0, 2.0][..], &[2.0, 0.0], &[1.5, 2.5]]);
}

#[test]
fn plain_hdf5_numbers_load_and_the_rest_is_opaque() {
    let catalog = open(fixture("quirks/plain_types.mat")).unwrap();
    for (name, element, rows, bytes) in [
        ("scalar", "int16", 1, &[0xfe, 0xff][..]),
        ("flags", "bool", 3, &[1, 0, 1]),
        ("half", "float16", 1, &[0, 0x3c]),
        ("named", "float32", 1, &1_f32.to_le_bytes()),
        ("padded", "complex64", 1, &[1_f32, 2.0].map(f32::to_le_bytes).concat()),
    ] {
        let array = &variable(&catalog, name).unwrap().1[0];
        assert_eq!(
            (array.element.to_string().as_str(), &array.shape[..], &array.bytes[..]),
            (element, &[rows, 1][..], bytes)
        );
    }
    for name in ["type", "string", "record", "soft", "external", "outside", "twelve_bits"] {
        let (node, arrays) = variable(&catalog, name).unwrap();
        assert!(node.class().starts_with("HDF5 ") && arrays.is_empty(), "{name}");
    }
}

#[test]
fn a_heap_of_links_may_have_several_levels() {
    let mut room = vec![0; 2 << 20];
    let bytes =
        zlib_rs::decompress_slice(&mut room, &fixture("quirks/deep_heap.zlib"), Default::default())
            .0;
    let catalog = open(bytes.to_vec()).unwrap();
    let names = catalog.entries().iter().map(|entry| entry.name.clone());
    assert!(names.eq((0..300).map(|index| format!("{:x<3000}", format!("{index:03}")))));
}
