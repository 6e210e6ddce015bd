//! Filtering, address modes and normalised reads.

use matgpu::Scalar::{F32, I16, I32, U8};
use matgpu::{AddressMode, Dimensions, ErrorKind, Packing, Sampling, TexelFormat, Texture};

use crate::rig::{Rig, SOURCES, Source, assert_refused};
use crate::sample::Sample;
use crate::texels::{ARRAYS, Access};

fn within(error: f64) -> impl Fn(&f64, &f64) -> bool {
    move |found, wanted| (found - wanted).abs() <= error
}

#[test]
#[ignore = "needs a GPU"]
fn linear_filtering_gives_elements_at_texel_centres_and_means_between() {
    let (rig, sampling) = (Rig::new(), Sampling { linear_filter: true, ..Sampling::default() });
    let check = |case: String, texture: Texture, access: Access, sample: &Sample| {
        let (mut points, values) = (access.points(sample, 0.5), sample.values());
        rig.expect_by(&case, &rig.floats_at(&texture, access, &points), &values, within(0.01));
        points.iter_mut().for_each(|[x, ..]| *x += 0.5);
        let next = |n: usize| if (n + 1).is_multiple_of(sample.shape[0]) { n } else { n + 1 };
        let means: Vec<_> = (0..values.len()).map(|n| (values[n] + values[next(n)]) / 2.).collect();
        let found = rig.floats_at(&texture, access, &points);
        rig.expect_by(format!("between texels, {case}"), &found, &means, within(0.01));
    };
    for source in SOURCES {
        for (kind, shape) in ARRAYS {
            let sample = Sample::real(F32, shape);
            let texture = Texture::over_array(&rig.cuda_array(&sample, source, kind), sampling);
            check(format!("{kind:?}, {source:?}"), texture.unwrap(), Access::Array(kind), &sample);
        }
        let sample = Sample::real(F32, &[123, 37]);
        let array = rig.place(&sample, source, Packing::Pitched);
        let texture = Texture::over_pitched(&array, TexelFormat::Exact, sampling).unwrap();
        check(format!("pitched, {source:?}"), texture, Access::Array(Dimensions::Two), &sample);
    }
}

/// The index that a read at `index` reaches along an axis, if any.
fn addressed(mode: AddressMode, index: i32, extent: i32) -> Option<i32> {
    let folded = index.rem_euclid(2 * extent);
    match mode {
        AddressMode::Clamp => Some(index.clamp(0, extent - 1)),
        AddressMode::Border => (0..extent).contains(&index).then_some(index),
        AddressMode::Wrap => Some(index.rem_euclid(extent)),
        AddressMode::Mirror => Some(folded.min(2 * extent - 1 - folded)),
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_axis_has_its_own_address_mode() {
    use AddressMode::{Border, Clamp, Mirror, Wrap};
    const EXTENT: [i32; 3] = [7, 5, 3];
    let (rig, sample) = (Rig::new(), Sample::real(F32, &EXTENT.map(|n| n as usize)));
    let values = sample.values();
    for (address, normalized_coordinates) in [
        ([Clamp; 3], false),
        ([Border, Clamp, Border], false),
        ([Wrap, Mirror, Clamp], true),
        ([Mirror, Border, Wrap], true),
    ] {
        let (mut points, mut wanted) = (Vec::new(), Vec::new());
        for index in Sample::real(F32, &EXTENT.map(|n| 3 * n as usize)).indices() {
            let index = [0, 1, 2].map(|axis| index[axis] as i32 - EXTENT[axis]);
            let scale = EXTENT.map(|n| if normalized_coordinates { n as f32 } else { 1. });
            points.push([0, 1, 2].map(|axis| (index[axis] as f32 + 0.5) / scale[axis]));
            wanted.push(
                match [0, 1, 2].map(|axis| addressed(address[axis], index[axis], EXTENT[axis])) {
                    [Some(i), Some(j), Some(k)] => values[(i + j * 7 + k * 35) as usize],
                    _ => 0.,
                },
            );
        }
        let sampling = Sampling { address, normalized_coordinates, ..Sampling::default() };
        let texture = rig.texture(&sample, Dimensions::Three, sampling);
        let found = rig.floats_at(&texture, Access::Array(Dimensions::Three), &points);
        rig.expect(format!("{address:?}"), &found, &wanted);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn normalised_reads_give_fractions_of_the_largest_value() {
    let rig = Rig::new();
    for (scalar, largest) in [(U8, 255.), (I16, 32767.)] {
        let sample = Sample::real(scalar, &[123, 37]);
        let wanted: Vec<_> = sample.values().iter().map(|value| value / largest).collect();
        let linear = rig.place(&sample, Source::Pinned, Packing::Linear);
        let over_array = |linear_filter| {
            let sampling =
                Sampling { normalized_reads: true, linear_filter, ..Sampling::default() };
            (rig.texture(&sample, Dimensions::Two, sampling), Access::Array(Dimensions::Two))
        };
        let fetched =
            (Texture::over_linear(&linear, TexelFormat::Exact, true).unwrap(), Access::Fetch);
        for (n, (texture, access)) in
            [over_array(false), over_array(true), fetched].into_iter().enumerate()
        {
            let found = rig.floats_at(&texture, access, &access.points(&sample, 0.5));
            rig.expect_by(format!("{sample}, texture {n}"), &found, &wanted, within(1e-4));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn sampling_that_cuda_would_ignore_is_refused() {
    let (rig, plain) = (Rig::new(), Sampling::default());
    let array = rig.cuda_array(&Sample::real(I32, &[7, 5]), Source::File, Dimensions::Two);
    for (sampling, words) in [
        (Sampling { address: [AddressMode::Wrap; 3], ..plain }, "normalised coordinates"),
        (Sampling { normalized_reads: true, ..plain }, "16-bit"),
        (Sampling { linear_filter: true, ..plain }, "linear filtering"),
    ] {
        assert_refused(Texture::over_array(&array, sampling), ErrorKind::InvalidArgument, &[words]);
    }
}
