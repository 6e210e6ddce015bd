//! Any file's objects: each is decoded or opaque, and its leaves load alone by their printed paths.
#![no_main]

use std::convert::Infallible;
use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use matgpu::{ErrorKind, Limits, LoadOptions, MatFile};

fuzz_target!(|bytes: &[u8]| {
    // Low limits keep each run short, and put the refusals within the fuzzer's reach.
    let mut limits = Limits::default();
    (limits.children, limits.values) = (1 << 12, 1 << 10);
    let Ok(file) = MatFile::from_source("fuzz", Arc::new(bytes.to_vec()), limits) else { return };
    let options = LoadOptions::new().memory_limit(16 << 20).threads(1);
    for name in file.names().take(32) {
        let _ = file.info(name, 3);
        let Ok(loaded) = file.load_host(&options.clone().select(name)) else { continue };
        let mut left = 4;
        let Ok(()) = loaded.get(name).unwrap().try_for_each_leaf(name, &mut |path, leaf| {
            if let Some(array) = leaf.to_native().filter(|_| left > 0) {
                left -= 1;
                match file.load_host(&options.clone().select(path)) {
                    Ok(alone) => assert_eq!(alone.get(path).unwrap().to_native(), Some(array)),
                    Err(error) => assert_ne!(error.kind(), ErrorKind::Corrupt, "{error}"),
                }
                for step in ["(end:-1:1)", "(:,[1 1])", ".codes(1)", ".milliseconds"] {
                    let _ = file.load_host(&options.clone().select(format!("{path}{step}")));
                }
            }
            Ok::<_, Infallible>(())
        });
    }
});
