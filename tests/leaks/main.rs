//! A program of its own, because its test watches the whole process.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/soak.rs"]
mod soak;

use matgpu::Pin;

#[test]
fn pageable_and_locked_memory_are_flat_over_ten_thousand_loads() {
    soak::assert_flat(
        |round, file, options| match round % 2 {
            0 => file.load_host(&options).map(drop),
            _ => file.load_pinned(&options.pin(Pin::Mlock)).map(drop),
        },
        soak::host_gauges,
    );
}
