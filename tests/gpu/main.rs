//! Tests that need a GPU. Run them with `cargo test --release --test gpu -- --ignored`.

mod inflate;
mod streams;

fn gpu() -> matgpu::Gpu {
    matgpu::Gpu::open(0).expect("these tests need a GPU")
}
