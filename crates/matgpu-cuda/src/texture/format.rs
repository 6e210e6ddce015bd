//! Which element types a texture can hold.

use cudarc::driver::sys::CUarray_format::{self, *};
use matgpu_core::{ElementType, Error, Result, Scalar};

/// How elements become texels. A complex element is always a texel of twice the channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TexelFormat {
    /// The element's own type. Textures have no 64-bit type, so those are refused.
    #[default]
    Exact,
    /// As `Exact`, but a 64-bit number is an `int2` of its low and high word, for
    /// `__hiloint2double(t.y, t.x)`.
    TwoWords,
}

/// The format and number of a texel's channels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Channels {
    pub format: CUarray_format,
    pub count: u32,
}

impl Channels {
    pub(super) fn of(element: ElementType, texel: TexelFormat) -> Result<Self> {
        let scalar = element.scalar;
        let format = match scalar {
            Scalar::Bool | Scalar::U8 => CU_AD_FORMAT_UNSIGNED_INT8,
            Scalar::U16 => CU_AD_FORMAT_UNSIGNED_INT16,
            Scalar::U32 => CU_AD_FORMAT_UNSIGNED_INT32,
            Scalar::I8 => CU_AD_FORMAT_SIGNED_INT8,
            Scalar::I16 => CU_AD_FORMAT_SIGNED_INT16,
            Scalar::I32 => CU_AD_FORMAT_SIGNED_INT32,
            Scalar::F16 => CU_AD_FORMAT_HALF,
            Scalar::F32 => CU_AD_FORMAT_FLOAT,
            Scalar::F64 | Scalar::I64 | Scalar::U64 if texel == TexelFormat::TwoWords => {
                CU_AD_FORMAT_SIGNED_INT32
            }
            _ => {
                let raw =
                    if scalar.size() == 8 { ", or ask for the raw two-word form" } else { "" };
                let name = scalar.matlab_name();
                return Err(Error::unsupported(format!(
                    "textures have no {name} type; cast to float32 (--dtype float32){raw}"
                )));
            }
        };
        Ok(Self { format, count: (element.size() / scalar.size().min(4)) as u32 })
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.format, CU_AD_FORMAT_HALF | CU_AD_FORMAT_FLOAT)
    }

    /// Only 8- and 16-bit integers can be read as fractions.
    pub(super) fn can_normalize(self) -> bool {
        !self.is_float()
            && !matches!(self.format, CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_UNSIGNED_INT32)
    }
}
