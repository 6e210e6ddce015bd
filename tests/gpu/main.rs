//! Tests that need a GPU. Run them with `cargo test --release --test gpu -- --ignored`.

#[path = "../common/mod.rs"]
mod common;
mod inflate;
mod interop;
mod loading;
mod readback;
mod transfers;

fn gpu() -> matgpu::Gpu {
    matgpu::Gpu::open(0).expect("these tests need a GPU")
}
