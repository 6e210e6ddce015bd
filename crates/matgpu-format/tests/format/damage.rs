//! Cut and changed files give an error or a load, and checksummed data is never wrong.

use std::collections::HashMap;

use matgpu_format::{Catalog, Stored};

use crate::leaves::{open, variable};
use crate::loader::{Loader, load};
use crate::{fixture, random_numbers};

const SMALL: [&str; 10] = [
    "octave/v4.mat",
    "octave/v6.mat",
    "octave/v7.mat",
    "v73/filter_mask.mat",
    "v73/index_implicit.mat",
    "v73/index_single.mat",
    "v73/latest.mat",
    "quirks/conventions.mat",
    "quirks/plain_types.mat",
    "bad/reference_cycle.mat",
];

/// The data of each variable that loads.
fn loadable(bytes: &[u8]) -> HashMap<String, Vec<Vec<u8>>> {
    let Ok(catalog) = open(bytes.to_vec()) else { return HashMap::new() };
    let loads = catalog.entries().iter().filter_map(|entry| {
        let (_, arrays) = load(&catalog, entry, 1 << 18).ok()?;
        Some((entry.name.clone(), arrays.into_iter().map(|array| array.bytes).collect()))
    });
    loads.collect()
}

#[test]
fn whatever_loads_from_any_truncation_is_right() {
    for name in SMALL {
        let bytes = fixture(name);
        let whole = loadable(&bytes);
        assert!(!whole.is_empty(), "{name}");
        for len in 0..bytes.len() {
            for (variable, data) in loadable(&bytes[..len]) {
                assert_eq!(data, whole[&variable], "{variable} of {name} cut to {len} bytes");
            }
        }
    }
}

#[test]
fn changed_bytes_give_an_error_or_a_load() {
    let mut random = random_numbers(2);
    for name in SMALL.into_iter().chain(["classes_v73.mat"]) {
        let bytes = fixture(name);
        let (whole, mut noticed) = (loadable(&bytes), 0);
        for _ in 0..(4 << 20) / bytes.len() {
            let mut changed = bytes.clone();
            for _ in 0..=random() % 4 {
                changed[random() % bytes.len()] = [0, 1, 0x7f, 0xff, random() as u8][random() % 5];
            }
            noticed += usize::from(loadable(&changed).len() < whole.len());
        }
        assert!(noticed > 0, "{name}");
    }
}

#[test]
fn a_changed_byte_of_a_checksummed_chunk_never_gives_a_wrong_value() {
    let (bytes, mut random) = (fixture("v73/filters.mat"), random_numbers(3));
    let data = |catalog: &Catalog, name| {
        variable(catalog, name).map(|(_, mut arrays)| arrays.remove(0).bytes)
    };
    let catalog = open(bytes.clone()).unwrap();
    for entry in catalog.entries().iter().filter(|entry| entry.name != "shuffled") {
        let right = data(&catalog, &entry.name).unwrap();
        let mut loader = Loader::new(catalog.source(), usize::MAX);
        catalog.walk(entry, &mut loader).unwrap();
        for piece in loader.pieces.iter().cycle().take(200) {
            let Stored::Filtered { offset, len, .. } = piece.stored else { panic!("{piece:?}") };
            let mut changed = bytes.clone();
            changed[offset as usize + random() % len] ^= 1 + (random() % 255) as u8;
            let found = data(&open(changed).unwrap(), &entry.name);
            assert!(found.ok().is_none_or(|found| found == right), "{}", entry.name);
        }
    }
}

#[test]
fn a_struct_without_fields_may_give_any_name_width() {
    // The flags, a 1x1 shape, the name `s`, the width and a table of no bytes.
    let words = [14, 56, 6, 8, 2, 0, 5, 8, 1, 1, 0x1_0001, b's'.into(), 0x4_0005, 1 << 20, 1, 0];
    let bytes = fixture("octave/v6.mat")
        .into_iter()
        .take(128)
        .chain(words.into_iter().flat_map(u32::to_le_bytes));
    let (node, _) = variable(&open(bytes.collect()).unwrap(), "s").unwrap();
    assert_eq!((node.class(), node.container().unwrap().child_count()), ("struct", 0));
}
