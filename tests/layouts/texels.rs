//! Reading textures in a kernel.

use std::fmt::Display;

use matgpu::cudarc::driver::PushKernelArg;
use matgpu::{CudaArray, Dimensions, Packing, Sampling, Scalar, TexelFormat, Texture};

use crate::rig::{POISON, Rig, Source};
use crate::sample::Sample;

/// The kernels' `Access`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    Array(Dimensions),
    Fetch,
}

impl Access {
    pub(crate) fn code(self) -> i32 {
        match self {
            Self::Array(Dimensions::One) => 0,
            Self::Array(Dimensions::Two) => 1,
            Self::Array(Dimensions::Three) => 2,
            Self::Array(Dimensions::OneLayered) => 3,
            Self::Array(Dimensions::TwoLayered) => 4,
            Self::Fetch => 5,
        }
    }

    /// The coordinates of every element in column-major order, each plus `offset`.
    pub(crate) fn points(self, sample: &Sample, offset: f32) -> Vec<[f32; 3]> {
        let [rows, cols, _] = sample.extent();
        let fold = |[i, j, k]: [usize; 3]| match self {
            Self::Fetch | Self::Array(Dimensions::One) => [i + (j + k * cols) * rows, 0, 0],
            Self::Array(Dimensions::Two | Dimensions::OneLayered) => [i, j + k * cols, 0],
            Self::Array(_) => [i, j, k],
        };
        sample.indices().map(|index| fold(index).map(|n| n as f32 + offset)).collect()
    }
}

/// Each kind of CUDA array, with a shape that suits it.
pub(crate) const ARRAYS: [(Dimensions, &[usize]); 5] = [
    (Dimensions::One, &[301, 1]),
    (Dimensions::Two, &[123, 37]),
    (Dimensions::Three, &[29, 13, 7]),
    (Dimensions::OneLayered, &[61, 9]),
    (Dimensions::TwoLayered, &[31, 11, 5]),
];

impl Rig {
    pub(crate) fn cuda_array(
        &self,
        sample: &Sample,
        source: Source,
        kind: Dimensions,
    ) -> CudaArray {
        let array = self.place(sample, source, Packing::Pitched);
        CudaArray::from_device(&array, kind, TexelFormat::TwoWords, &self.stream)
            .unwrap_or_else(|error| panic!("{sample} as {kind:?}: {error}"))
    }

    pub(crate) fn texture(&self, sample: &Sample, kind: Dimensions, sampling: Sampling) -> Texture {
        Texture::over_array(&self.cuda_array(sample, Source::File, kind), sampling).unwrap()
    }

    fn texels(
        &self,
        kernel: &str,
        texture: &Texture,
        access: Access,
        points: &[[f32; 3]],
    ) -> Vec<[u32; 4]> {
        let (kernel, code, count) = (self.kernel(kernel), access.code(), points.len());
        let points = self.cudarc.clone_htod(points.as_flattened()).unwrap();
        let mut out = self.cudarc.clone_htod(&vec![POISON; count * 16]).unwrap();
        let mut arguments = self.cudarc.launch_builder(&kernel);
        self.launch(
            arguments.arg(&mut out).arg(texture).arg(&code).arg(&points).arg(&count),
            count,
        );
        bytemuck::pod_collect_to_vec(&self.fetch(&out))
    }

    /// The first channel at each point.
    pub(crate) fn floats_at(
        &self,
        texture: &Texture,
        access: Access,
        points: &[[f32; 3]],
    ) -> Vec<f64> {
        let texels = self.texels("sample_floats", texture, access, points);
        texels.iter().map(|texel| f32::from_bits(texel[0]).into()).collect()
    }

    /// Checks that the texels at whole coordinates are the elements of `sample`.
    #[track_caller]
    pub(crate) fn expect_texels(
        &self,
        case: impl Display,
        texture: &Texture,
        access: Access,
        sample: &Sample,
    ) {
        let scalar = sample.element.scalar;
        let kernel = if scalar == Scalar::F32 { "sample_floats" } else { "sample_integers" };
        let number = |texel: &[u32; 4], part: usize| match scalar {
            Scalar::F32 => f32::from_bits(texel[part]).into(),
            Scalar::F64 => {
                f64::from_bits(u64::from(texel[2 * part + 1]) << 32 | u64::from(texel[2 * part]))
            }
            _ => f64::from(texel[part] as i32),
        };
        let mut found = Vec::new();
        for texel in self.texels(kernel, texture, access, &access.points(sample, 0.)) {
            found
                .extend((0..=usize::from(sample.element.complex)).map(|part| number(&texel, part)));
        }
        self.expect(format!("{sample}, {access:?}, {case}"), &found, &sample.values());
    }
}
