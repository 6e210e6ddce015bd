#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use matgpu_format::Version;

fuzz_target!(|bytes: &[u8]| -> Corpus { matgpu_fuzz::read_all(bytes, Version::V73) });
