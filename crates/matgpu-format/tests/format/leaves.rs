//! A whole file in the form of `fixtures/expected.json`.

use std::sync::Arc;

use matgpu_core::{Result, Scalar};
use matgpu_format::{Catalog, Entry, Kind, Limits, Node};
use serde_json::{Map, Value, json};

use crate::loader::{Array, load};

const ROOM: usize = 256 << 20;

pub(crate) fn open(bytes: Vec<u8>) -> Result<Catalog> {
    Catalog::open(Arc::new(bytes), Limits::default())
}

/// Every leaf by its path, or the first error.
pub(crate) fn leaves(bytes: Vec<u8>) -> Result<Map<String, Value>> {
    let catalog = open(bytes)?;
    if let Some(error) = catalog.damage().first() {
        return Err(error.clone());
    }
    let mut leaves = Map::new();
    for entry in catalog.entries() {
        let (node, arrays) = load(&catalog, entry, ROOM)?;
        collect(entry.name.clone(), &node, &arrays, &mut leaves);
    }
    Ok(leaves)
}

fn collect(path: String, node: &Node, arrays: &[Array], leaves: &mut Map<String, Value>) {
    let shape = &node.shape[..];
    let bytes = |id: Option<usize>| id.map_or(&[][..], |id| &arrays[id].bytes);
    let sum = |bytes: &[u8]| zlib_rs::adler32::adler32(1, bytes);
    let leaf = match &node.kind {
        Kind::Dense { element, id } => {
            json!({"kind": "dense", "dtype": element.to_string(), "shape": shape, "adler32": sum(bytes(*id))})
        }
        Kind::Text { id } => json!({"kind": "text", "rows": rows(bytes(*id), shape)}),
        Kind::Sparse { element, nonzeros, parts } => {
            let (count, parts) = (nonzeros.unwrap(), parts.as_ref().unwrap());
            let all = [
                &arrays[parts.column_starts].bytes,
                &arrays[parts.row_indices].bytes[..count * 8],
                &arrays[parts.values].bytes[..count * element.size()],
            ];
            let dtype = element.to_string();
            json!({"kind": "sparse", "dtype": dtype, "shape": shape, "nnz": count, "adler32": sum(&all.concat())})
        }
        Kind::Opaque { class, .. } => json!({"kind": "opaque", "class": class}),
        Kind::Container { .. } => {
            let (container, empty) = (node.container().unwrap(), Node::empty());
            for index in 0..container.child_count() {
                let child = node.child(index).unwrap_or(&empty);
                collect(path.clone() + &container.step(index), child, arrays, leaves);
            }
            return;
        }
    };
    leaves.insert(path, leaf);
}

fn rows(bytes: &[u8], shape: &[usize]) -> Vec<String> {
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
    let row = |page: &[u16], row: usize| {
        String::from_utf16_lossy(&page[row..].iter().step_by(shape[0]).copied().collect::<Vec<_>>())
    };
    let pages = units.chunks((shape[0] * shape[1]).max(1));
    pages.flat_map(|page| (0..shape[0]).map(move |index| row(page, index))).collect()
}

pub(crate) fn entry<'a>(catalog: &'a Catalog, name: &str) -> &'a Entry {
    &catalog.entries()[catalog.position(name).unwrap()]
}

pub(crate) fn variable(catalog: &Catalog, name: &str) -> Result<(Node, Vec<Array>)> {
    load(catalog, entry(catalog, name), ROOM)
}

/// The elements of a real or complex array of doubles or of int64.
pub(crate) fn numbers(array: &Array) -> Vec<f64> {
    let read = |&word: &[u8; 8]| match array.element.scalar {
        Scalar::F64 => f64::from_le_bytes(word),
        _ => i64::from_le_bytes(word) as f64,
    };
    array.bytes.as_chunks().0.iter().map(read).collect()
}
