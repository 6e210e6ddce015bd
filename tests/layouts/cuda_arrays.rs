//! Point sampling of CUDA arrays and of linear and pitched memory; surfaces; limits.

use matgpu::Order::{Column, Row};
use matgpu::Packing::{DriverPitch, Linear, Padded, Pitched};
use matgpu::Scalar::{F16, F32, F64, I16, I32, U8};
use matgpu::TexelFormat::{Exact, TwoWords};
use matgpu::cudarc::driver::PushKernelArg;
use matgpu::{
    CudaArray, DeviceArray, Dimensions, ErrorKind, LoadOptions, Sampling, Selection, Stream,
    Surface, Texture,
};

use crate::rig::{Rig, SOURCES, Shape, Source, assert_refused};
use crate::sample::{Sample, arranged, encode};
use crate::texels::{ARRAYS, Access};

const MATRIX: Access = Access::Array(Dimensions::Two);

/// The doubles among them are read in their two-word form.
fn of_every_type(shape: &[usize]) -> impl Iterator<Item = Sample> {
    let real = [F32, U8, I16, I32, F64].map(|scalar| Sample::real(scalar, shape));
    real.into_iter().chain([F32, I16, F64].map(|scalar| Sample::complex(scalar, shape)))
}

fn point_sample(kind: Dimensions, shapes: &[&[usize]]) {
    let rig = Rig::new();
    for sample in shapes.iter().flat_map(|shape| of_every_type(shape)) {
        for source in SOURCES {
            let array = rig.cuda_array(&sample, source, kind);
            let texture = Texture::over_array(&array, Sampling::default()).unwrap();
            rig.expect_texels(format!("{source:?}"), &texture, Access::Array(kind), &sample);
            let case = format!("a download of {sample}");
            rig.expect(case, array.download().unwrap().as_bytes(), &sample.bytes());
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tex1d() {
    point_sample(Dimensions::One, &[&[301, 1], &[1, 77], &[123, 5]]);
}

#[test]
#[ignore = "needs a GPU"]
fn tex2d() {
    point_sample(Dimensions::Two, &[&[123, 37], &[3, 3], &[1, 77], &[29, 13, 7]]);
}

#[test]
#[ignore = "needs a GPU"]
fn tex3d() {
    point_sample(Dimensions::Three, &[&[123, 13, 7], &[3, 5, 4, 2], &[11, 6]]);
}

#[test]
#[ignore = "needs a GPU"]
fn tex1d_layered() {
    point_sample(Dimensions::OneLayered, &[&[123, 9]]);
}

#[test]
#[ignore = "needs a GPU"]
fn tex2d_layered() {
    point_sample(Dimensions::TwoLayered, &[&[123, 11, 5]]);
}

#[test]
#[ignore = "needs a GPU"]
fn tex1dfetch_over_linear_memory() {
    let rig = Rig::new();
    for sample in of_every_type(&[123, 37, 3]) {
        for source in SOURCES {
            let texture =
                Texture::over_linear(&rig.place(&sample, source, Linear), TwoWords, false);
            rig.expect_texels(format!("{source:?}"), &texture.unwrap(), Access::Fetch, &sample);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tex2d_over_pitched_memory() {
    let rig = Rig::new();
    for sample in [&[123, 37][..], &[219, 5, 3], &[77, 1]].into_iter().flat_map(of_every_type) {
        for (source, packing) in
            [(Source::File, Pitched), (Source::Pinned, Pitched), (Source::File, DriverPitch)]
        {
            let case = format!("{sample}, {source:?}, {packing}");
            let array = rig.place(&sample, source, packing);
            let texture = Texture::over_pitched(&array, TwoWords, Sampling::default());
            let texture = texture.unwrap_or_else(|error| panic!("{case}: {error}"));
            rig.expect_texels(case, &texture, MATRIX, &sample);
        }
    }
    for arrangement in [arranged(Linear, Column), arranged(DriverPitch, Row)] {
        let array = rig.place(&Sample::real(F32, &[123, 37]), Source::File, arrangement);
        let texture = Texture::over_pitched(&array, Exact, Sampling::default());
        assert_refused(texture, ErrorKind::InvalidArgument, &["pitch"]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn doubles_need_a_cast_or_the_two_word_form() {
    let (rig, sample) = (Rig::new(), Sample::real(F64, &[23, 11]));
    let doubles = rig.place(&sample, Source::File, Pitched);
    let refused = Texture::from_device(&doubles, Exact, Sampling::default());
    assert_refused(refused, ErrorKind::Unsupported, &["double", "float32", "two-word"]);
    for (scalar, error) in [(F32, 1e-7), (F16, 5e-4)] {
        let options = LoadOptions::new().select(Selection::cast("A", scalar));
        let loaded = sample.file().load_device(rig.gpu, &options).unwrap();
        let texture = Texture::from_device(loaded.array("A").unwrap(), Exact, Sampling::default());
        let found = rig.floats_at(&texture.unwrap(), MATRIX, &MATRIX.points(&sample, 0.));
        rig.expect_by(scalar, &found, &sample.values(), |a, b| (a - b).abs() <= b * error);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn any_layout_copies_into_a_cuda_array() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[123, 13, 7]));
    for packing in [Linear, Pitched, DriverPitch, Padded(16)] {
        for order in [Column, Row] {
            let array = rig.place(&sample, Source::Pinned, arranged(packing, order));
            let texture = Texture::from_device(&array, Exact, Sampling::default()).unwrap();
            let access = Access::Array(Dimensions::Three);
            rig.expect_texels(format!("{packing}, {order:?}"), &texture, access, &sample);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_copy_into_a_cuda_array_is_queued_in_order() {
    let (rig, sample) = (Rig::new(), Sample::real(F32, &[123, 13, 7]));
    let (other, access) = (Stream::new(rig.gpu).unwrap(), Access::Array(Dimensions::Three));
    let first = rig.place(&sample, Source::File, Pitched);
    let mut state = DeviceArray::with_layout(rig.gpu, first.layout().clone()).unwrap();
    state.fill(-1_f32).unwrap();
    let array = CudaArray::from_device(&state, Dimensions::Three, Exact, &rig.stream).unwrap();
    let texture = Texture::over_array(&array, Sampling::default()).unwrap();
    // Each kernel is loaded on its first launch, which may wait for the device.
    state.copy_from(&first, &rig.stream).and_then(|()| state.fill(-1_f32)).unwrap();

    matgpu::settle_memory().unwrap();
    (0..10).for_each(|_| rig.dawdle());
    let busy = rig.stream.mark().unwrap();
    state.copy_from(&first, &rig.stream).unwrap();
    array.copy_from(&state, &other).unwrap();
    rig.expect("the copy returns at once", &[busy.is_complete().unwrap()], &[false]);
    array.wait_on(&rig.stream).unwrap();
    rig.expect_texels("after a late write", &texture, access, &sample);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_writes_through_a_surface() {
    let rig = Rig::new();
    let kernel = rig.kernel("negate_surface");
    for (kind, shape) in ARRAYS {
        for source in SOURCES {
            let (sample, access) = (Sample::real(F32, shape), Access::Array(kind));
            let array = rig.cuda_array(&sample, source, kind);
            let (surface, code, shape) =
                (Surface::new(&array).unwrap(), access.code(), Shape::of(&sample));
            let mut arguments = rig.cudarc.launch_builder(&kernel);
            rig.launch(arguments.arg(&surface).arg(&code).arg(&shape), shape.count());
            let found = rig.memory_of(&array.to_device(&rig.stream).unwrap());
            let wanted = encode(F32, sample.values().iter().map(|value| -value));
            rig.expect(format!("{kind:?}, {source:?}"), &found, &wanted);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn errors_name_the_device_limit() {
    const HUGE: usize = 1 << 21;
    let rig = Rig::new();
    let array = |kind, shape: &[usize]| CudaArray::new(rig.gpu, U8.into(), shape, kind, Exact);
    for (kind, shape, limit) in [
        (Dimensions::One, [HUGE, 1, 1], "TEXTURE1D_WIDTH"),
        (Dimensions::Two, [2, HUGE, 1], "TEXTURE2D_HEIGHT"),
        (Dimensions::Three, [2, 3, HUGE], "TEXTURE3D_DEPTH"),
        (Dimensions::OneLayered, [HUGE, 2, 1], "TEXTURE1D_LAYERED_WIDTH"),
        (Dimensions::TwoLayered, [2, 3, HUGE], "TEXTURE2D_LAYERED_LAYERS"),
    ] {
        assert_refused(array(kind, &shape), ErrorKind::Limit, &["2097152", limit]);
    }
    assert_refused(array(Dimensions::Two, &[0, 3]), ErrorKind::Unsupported, &["empty"]);
    let wide = DeviceArray::new(rig.gpu, U8.into(), &[HUGE, 2], DriverPitch.into()).unwrap();
    let texture = Texture::over_pitched(&wide, Exact, Sampling::default());
    assert_refused(texture, ErrorKind::Limit, &["TEXTURE2D_LINEAR_WIDTH"]);
    let for_reading_only = array(Dimensions::One, &[100_000, 1]).unwrap();
    assert_refused(Surface::new(&for_reading_only), ErrorKind::Limit, &["SURFACE1D_WIDTH"]);
}
