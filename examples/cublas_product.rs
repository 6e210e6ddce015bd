//! Multiplies two pitched matrices with cuBLAS, which takes each pitch as a leading dimension.
//! The CUDA toolkit's `libcublas.so` must be on `LD_LIBRARY_PATH`.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use matgpu::{Gpu, LoadOptions, MatFile, PitchedArray};

const LEFT: &str = "image(:,1:59)";
const RIGHT: &str = "image(1:59,:)";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (gpu, file) = (Gpu::open(0)?, MatFile::open("fixtures/example.mat")?);
    let options = LoadOptions::new().select(LEFT).select(RIGHT);
    let mut loaded = file.load_device(gpu, &options)?;
    let a: PitchedArray<f32> = loaded.take_array(LEFT)?.try_into()?;
    let b: PitchedArray<f32> = loaded.take_array(RIGHT)?.try_into()?;
    let (m, n, k) = (a.shape()[0], b.shape()[1], a.shape()[1]);
    let mut c = PitchedArray::<f32>::new(gpu, &[m, n])?;
    let [lda, ldb, ldc] = [&a, &b, &c].map(|matrix| matrix.leading_dimension() as i32);

    let blas = CudaBlas::new(gpu.context().new_stream()?)?;
    let (transa, transb, alpha, beta) = (CUBLAS_OP_N, CUBLAS_OP_N, 1., 0.);
    let config = {
        let [m, n, k] = [m, n, k].map(|extent| extent as i32);
        GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc }
    };
    // SAFETY: the three arrays have these shapes and leading dimensions.
    unsafe { blas.gemm(config, &a, &b, &mut c) }?;

    let on_host = file.load_host(&options)?;
    let (a, b) =
        (on_host.array(LEFT)?.as_slice::<f32>()?, on_host.array(RIGHT)?.as_slice::<f32>()?);
    for (position, found) in c.to_vec()?.into_iter().enumerate() {
        let (i, j) = (position % m, position / m);
        let wanted: f32 = (0..k).map(|inner| a[i + inner * m] * b[inner + j * k]).sum();
        assert!((found - wanted).abs() < 1e-4, "C({i}, {j}) is {found}, not {wanted}");
    }
    println!("multiplied {m}x{k} by {k}x{n} with leading dimensions {lda}, {ldb} and {ldc}");
    Ok(())
}
