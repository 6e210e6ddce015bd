//! The bandwidth of the place kernels, as a share of the device's own copy. It needs a GPU.

use std::time::Instant;

use matgpu::cudarc::driver::result;
use matgpu::{
    Arrangement, DeviceArray, ElementType, Gpu, Order, Packing, Result, Scalar, ShapeText, Stream,
};

const BYTES: usize = 512 << 20;

/// The median time of one call, queued ten at a time.
fn seconds(stream: &Stream, mut queue: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        (0..10).try_for_each(|_| queue())?;
        stream.synchronize()?;
        times.push(start.elapsed().as_secs_f64() / 10.0);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn main() -> Result<()> {
    use Scalar::{F16, F32, F64, I16, U8, U16};
    let gpu = Gpu::open(0)?;
    let stream = gpu.stream()?;
    let bytes = || DeviceArray::new(gpu, U8.into(), &[BYTES, 1], Arrangement::default());
    let (from, to) = (bytes()?, bytes()?);
    gpu.context().bind_to_thread().expect("the context is alive");
    let copy = seconds(stream, || {
        // SAFETY: both arrays have that many bytes.
        unsafe { result::memcpy_dtod_async(to.address(), from.address(), BYTES, stream.raw()) }
            .expect("a plain copy works");
        Ok(())
    })?;
    let copy_rate = 2.0 * BYTES as f64 / copy;
    println!("{gpu:?} copies {:.0} GB/s, read and written\n", copy_rate / 1e9);
    println!("| Array | To | GB/s | Share of a copy |\n|---|---|---:|---:|");

    let real = ElementType::from;
    let complex = ElementType { scalar: F32, complex: true };
    let pitched = ("pitched", Packing::Pitched.into());
    let rows = ("row order", Arrangement { order: Order::Row, ..Arrangement::default() });
    let padded = ("padded:128", Packing::Padded(128).into());
    let split = ("two planes", Arrangement { split_complex: true, ..Arrangement::default() });
    // A 0 in a shape stands for as many as fit.
    let mut cases: Vec<(_, &[usize], _, _)> = vec![
        (real(F64), &[5001, 0], pitched, None),
        (real(F32), &[5001, 0], pitched, None),
        (real(U16), &[1001, 0], pitched, None),
        (real(U8), &[1001, 0], pitched, None),
        (real(F64), &[5001, 0], padded, None),
        (real(F64), &[5001, 0], pitched, Some(F32)),
        (real(F64), &[5001, 0], pitched, Some(F16)),
        (real(F64), &[5001, 0], pitched, Some(I16)),
        (real(F32), &[5001, 0], pitched, Some(F16)),
        (real(U16), &[1000, 0], pitched, Some(F32)),
        (real(U8), &[1000, 0], pitched, Some(F64)),
        (complex, &[1000, 0], split, None),
        (complex, &[1000, 0], rows, None),
        (real(F32), &[500, 500, 0], rows, None),
        (real(U8), &[4999, 0], rows, None),
        (real(U8), &[0, 4001, 3], rows, None),
    ];
    for scalar in [F64, F32, U16, U8] {
        cases.extend(
            [&[5001, 0], &[3, 0], &[0, 3]].map(|shape| (real(scalar), &shape[..], rows, None)),
        );
    }
    for (element, shape, (name, arrangement), cast) in cases {
        let fixed: usize = shape.iter().filter(|&&extent| extent > 0).product();
        let size = element.size().max(element.cast(cast)?.size());
        let shape: Vec<_> = shape
            .iter()
            .map(|&extent| if extent == 0 { BYTES / size / fixed } else { extent })
            .collect();
        let from = DeviceArray::new(gpu, element, &shape, Arrangement::default())?;
        let mut to = from.rearranged(arrangement, cast, stream)?;
        let moved = from.layout().data_bytes() + to.layout().data_bytes();
        let rate = moved as f64 / seconds(stream, || to.copy_from(&from, stream))?;
        let cast = cast.map(|scalar| format!(", {scalar}")).unwrap_or_default();
        println!(
            "| {} {element} | {name}{cast} | {:.0} | {:.0}% |",
            ShapeText(&shape),
            rate / 1e9,
            100.0 * rate / copy_rate
        );
    }
    Ok(())
}
