//! Tests that need a GPU. Run them with `cargo test --release --test gpu -- --ignored`.

mod inflate;
mod readback;
mod streams;
mod transfers;

fn gpu() -> matgpu::Gpu {
    matgpu::Gpu::open(0).expect("these tests need a GPU")
}
