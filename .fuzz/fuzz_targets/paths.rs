//! Any text as a path: it is refused, or it gives the same values from every version.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use matgpu::{HostArray, LoadOptions, MatFile, Value};

static FILES: LazyLock<[MatFile; 3]> = LazyLock::new(|| {
    let files: [&[u8]; 3] = [
        include_bytes!("../../fixtures/classes_v6.mat"),
        include_bytes!("../../fixtures/classes_v7.mat"),
        include_bytes!("../../fixtures/classes_v73.mat"),
    ];
    files.map(|bytes| MatFile::from_bytes(bytes).unwrap())
});

/// An array's path, shape and bytes.
type Leaf = (String, Vec<usize>, Vec<u8>);

fn load(file: &MatFile, path: &str) -> Option<Vec<Leaf>> {
    let (loaded, info) = (file.load_host(&LoadOptions::new().select(path)), file.info(path, 2));
    assert_eq!(loaded.is_ok(), info.is_ok(), "what loads can be described");
    let mut arrays = Vec::new();
    let mut add = |leaf_path: &str, leaf: &Value<HostArray>| {
        let array = if let Value::Text(text) = leaf { Some(text.units()) } else { leaf.as_array() };
        arrays.extend(array.map(|a| (leaf_path.into(), a.shape().into(), a.as_bytes().into())));
        Ok::<_, ()>(())
    };
    loaded.ok()?.get(path).unwrap().try_for_each_leaf(path, &mut add).unwrap();
    Some(arrays)
}

fuzz_target!(|path: &str| {
    // A pattern may stand for several values.
    if path.contains(['*', '?']) {
        return;
    }
    let [v6, v7, v73] = FILES.each_ref().map(|file| load(file, path));
    assert!(v6 == v7 && v7 == v73);
});
