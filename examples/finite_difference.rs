//! Diffuses heat through a volume. Each step reads a 3-D texture and writes linear memory, which
//! is then copied back under the texture without blocking.

use matgpu::cudarc::driver::{LaunchConfig, PushKernelArg};
use matgpu::{
    CudaArray, Dimensions, Gpu, LoadOptions, MatFile, Packing, Sampling, Scalar, Selection, Stream,
    TexelFormat, Texture,
};

const STEPS: usize = 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (gpu, file) = (Gpu::open(0)?, MatFile::open("fixtures/example.mat")?);
    let options =
        LoadOptions::new().select(Selection::cast("volume", Scalar::F32)).layout(Packing::Linear);
    let state = file.load_device(gpu, &options)?.take_array("volume")?;
    let shape: [usize; 3] = state.shape().try_into()?;
    let [rows, cols, pages] = shape.map(|extent| extent as u32);

    let module = gpu.context().load_module(include_str!("kernels/examples.ptx").into())?;
    let (diffuse, queue) = (module.load_function("diffuse")?, gpu.context().new_stream()?);
    let stream = Stream::from_cudarc(&queue)?;
    let array =
        CudaArray::new(gpu, state.element(), &shape, Dimensions::Three, TexelFormat::Exact)?;
    let texture = Texture::over_array(&array, Sampling::default())?;
    let grid_dim = (rows.div_ceil(64), cols, pages);
    let config = LaunchConfig { grid_dim, block_dim: (64, 1, 1), shared_mem_bytes: 0 };
    for _ in 0..STEPS {
        array.copy_from(&state, &stream)?;
        let mut step = queue.launch_builder(&diffuse);
        // SAFETY: these are the kernel's arguments, and the grid has the volume's columns and pages.
        unsafe { step.arg(&state).arg(&texture).arg(&rows).arg(&cols).launch(config) }?;
    }

    let start = file.load_host(&options)?.array("volume")?.as_slice()?.to_vec();
    let wanted = (0..STEPS).fold(start, |u, _| diffuse_on_host(&u, shape));
    let found = state.download()?;
    assert!(found.as_slice::<f32>()?.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 0.05));
    println!("{STEPS} steps on a {rows}x{cols}x{pages} volume agree with the host");
    Ok(())
}

fn diffuse_on_host(u: &[f32], [rows, cols, pages]: [usize; 3]) -> Vec<f32> {
    let step = |n: usize| {
        let neighbours = |(stride, extent): (usize, usize)| {
            let index = n / stride % extent;
            u[if index > 0 { n - stride } else { n }]
                + u[if index + 1 < extent { n + stride } else { n }]
        };
        let around: f32 =
            [(1, rows), (rows, cols), (rows * cols, pages)].map(neighbours).iter().sum();
        u[n] + (around - 6. * u[n]) / 8.
    };
    (0..u.len()).map(step).collect()
}
