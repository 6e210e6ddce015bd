//! Loads a matrix into a pitched array and squares each element with a kernel.

use matgpu::cudarc::driver::{LaunchConfig, PushKernelArg};
use matgpu::{Gpu, LoadOptions, MatFile, PitchedArray};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (gpu, file) = (Gpu::open(0)?, MatFile::open("fixtures/example.mat")?);
    let options = LoadOptions::new().select("image");
    let mut image: PitchedArray<f32> =
        file.load_device(gpu, &options)?.take_array("image")?.try_into()?;
    let (rows, cols, pitch) =
        (image.shape()[0] as u32, image.shape()[1] as u32, image.pitch_bytes());

    let module = gpu.context().load_module(include_str!("kernels/examples.ptx").into())?;
    let (square, stream) = (module.load_function("square")?, gpu.context().default_stream());
    let grid_dim = (rows.div_ceil(128), cols, 1);
    let config = LaunchConfig { grid_dim, block_dim: (128, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: these are the kernel's arguments, and it stays within the rows and columns.
    unsafe {
        stream
            .launch_builder(&square)
            .arg(&mut image)
            .arg(&pitch)
            .arg(&rows)
            .arg(&cols)
            .launch(config)
    }?;

    let on_host = file.load_host(&options)?;
    let wanted = on_host.array("image")?.as_slice::<f32>()?.iter().map(|pixel| pixel * pixel);
    assert!(image.to_vec()?.into_iter().eq(wanted));
    println!("squared {rows}x{cols} pixels, with a column every {pitch} bytes");
    Ok(())
}
