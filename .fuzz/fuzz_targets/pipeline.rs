//! Any file through whole loads: neither threads nor the row-major order change whether it loads.
#![no_main]

use libfuzzer_sys::fuzz_target;
use matgpu::{ErrorKind, LoadOptions, MatFile, Order};

fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = MatFile::from_bytes(bytes.to_vec()) else { return };
    let options = LoadOptions::new().memory_limit(16 << 20);
    let outcomes = [options.clone().threads(1), options.clone().threads(3).order(Order::Row)]
        .map(|options| file.load_host(&options).map(drop).map_err(|error| error.kind()));
    if !outcomes
        .iter()
        .any(|outcome| matches!(outcome, Err(ErrorKind::Limit | ErrorKind::OutOfMemory)))
    {
        assert_eq!(outcomes[0].is_ok(), outcomes[1].is_ok());
    }
    // A second look at a variable indexes it, and a third uses the index.
    for name in file.names().take(4) {
        for subscripts in ["(1)", "(:,end)", "(:,[1 1])", "{end}"] {
            let _ = file.load_host(&options.clone().select(format!("{name}{subscripts}")));
        }
    }
});
