//! Reads a 1 MiB table, 16 times what constant memory holds, through a texture.

use matgpu::cudarc::driver::{LaunchConfig, PushKernelArg};
use matgpu::{
    Gpu, HostArray, LoadOptions, MatFile, Packing, Pin, Space, Stream, TexelFormat, Texture,
};

const ENTRIES: usize = 1 << 18;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (gpu, file) = (Gpu::open(0)?, MatFile::open("fixtures/example.mat")?);
    let queue = gpu.context().new_stream()?;

    let gamma: Vec<_> = (0..ENTRIES).map(|n| (n as f32 / ENTRIES as f32).powf(1. / 2.2)).collect();
    let pinned = HostArray::from_slice(Space::Pinned(gpu, Pin::Auto), &[ENTRIES, 1], &gamma)?;
    // The kernel goes on the same stream, so there is no need to wait for the upload.
    let upload = pinned.upload(Packing::Linear, &Stream::from_cudarc(&queue)?)?;
    let table = Texture::over_linear(upload.device(), TexelFormat::Exact, false)?;

    let options = LoadOptions::new().select("volume").layout(Packing::Linear);
    let keys = file.load_device(gpu, &options)?.take_array("volume")?;
    let count = keys.layout().len() as u32;
    let mut out = queue.alloc_zeros::<f32>(count as usize)?;
    let module = gpu.context().load_module(include_str!("kernels/examples.ptx").into())?;
    let (look_up, config) = (module.load_function("look_up")?, LaunchConfig::for_num_elems(count));
    // SAFETY: these are the kernel's arguments, and both arrays have `count` elements.
    unsafe {
        queue
            .launch_builder(&look_up)
            .arg(&mut out)
            .arg(&table)
            .arg(&keys)
            .arg(&count)
            .launch(config)
    }?;

    let keys = keys.download()?;
    let wanted = keys.as_slice::<u16>()?.iter().map(|&key| gamma[usize::from(key) * 64]);
    assert!(queue.clone_dtoh(&out)?.into_iter().eq(wanted));
    println!("looked {count} voxels up in a table of {ENTRIES} entries");
    Ok(())
}
