//! The rules by which one scalar becomes another. `kernels/place/convert.cuh` follows them bit for bit.

use crate::{ByteOrder, Scalar, bf16, f16};

/// What happens to each scalar of a copy.
///
/// Floats are rounded once, to the nearest even. Integers follow MATLAB: halves round away from
/// zero, values saturate, and NaN gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    /// The source's type.
    pub from: Scalar,
    /// Whether the source's bytes are reversed first.
    pub swap: bool,
    /// The array's own type, where passing through it can change a value.
    pub via: Option<Scalar>,
    /// The destination's type.
    pub to: Scalar,
}

impl Conversion {
    /// From a stored type, through the array's class, to the wanted type.
    pub fn new(stored: Scalar, order: ByteOrder, class: Scalar, to: Scalar) -> Self {
        // A byte from elsewhere may be neither 0 nor 1.
        let from = if stored == Scalar::Bool { Scalar::U8 } else { stored };
        let via = (class != to && !from.fits_in(class)).then_some(class);
        Self { from, swap: order != ByteOrder::NATIVE && from.size() > 1, via, to }
    }

    /// Leaves the bytes as they are.
    pub fn none(scalar: Scalar) -> Self {
        Self { from: scalar, swap: false, via: None, to: scalar }
    }

    /// Whether it leaves the bytes as they are.
    pub fn is_none(&self) -> bool {
        *self == Self::none(self.from)
    }
}

/// Holds any scalar exactly. After inlining, only the conversion between the two ends remains.
#[derive(Clone, Copy)]
pub(crate) enum Wide {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

/// A type of which every bit pattern is valid.
pub(crate) trait Number: Copy {
    fn to_wide(self) -> Wide;
    fn from_wide(wide: Wide) -> Self;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Logical(u8);

impl Number for Logical {
    #[inline]
    fn to_wide(self) -> Wide {
        Wide::Unsigned(self.0.into())
    }

    #[inline]
    fn from_wide(wide: Wide) -> Self {
        Self(u8::from(match wide {
            Wide::Unsigned(value) => value != 0,
            Wide::Signed(value) => value != 0,
            Wide::Float(value) => value != 0.0,
        }))
    }
}

macro_rules! number {
    ($($type:ty),* => $variant:ident, |$wide:ident| $narrow:expr) => {$(
        impl Number for $type {
            #[inline]
            fn to_wide(self) -> Wide {
                Wide::$variant(self.into())
            }

            #[inline]
            fn from_wide($wide: Wide) -> Self {
                $narrow
            }
        }
    )*};
}

macro_rules! saturated {
    ($wide:ident) => {
        match $wide {
            Wide::Unsigned(value) => value.min(Self::MAX as u64) as Self,
            Wide::Signed(value) => value.clamp(Self::MIN as i64, (Self::MAX as u64).min(i64::MAX as u64) as i64) as Self,
            // Adding the largest number below a half, then truncating, rounds halves away from zero.
            Wide::Float(value) => (value + 0.5_f64.next_down().copysign(value)) as Self,
        }
    };
}

number!(u8, u16, u32, u64 => Unsigned, |wide| saturated!(wide));
number!(i8, i16, i32, i64 => Signed, |wide| saturated!(wide));
number!(f16, bf16 => Float, |wide| Self::from_f32(round_to_odd(wide)));
number!(f32, f64 => Float, |wide| match wide {
    Wide::Unsigned(value) => value as Self,
    Wide::Signed(value) => value as Self,
    Wide::Float(value) => value as Self,
});

/// Truncates, and sets the last bit if anything was lost. Rounding that to fewer bits gives the
/// same as rounding the exact value, which rounding to nearest twice would not.
#[inline]
fn round_to_odd(wide: Wide) -> f32 {
    const LOST: u64 = (1 << 11) - 1;
    let exact = |size: u64| if size >> 53 == 0 { size } else { size & !LOST | u64::from(size & LOST != 0) << 11 } as f64;
    let value = match wide {
        Wide::Unsigned(value) => exact(value),
        Wide::Signed(value) => exact(value.unsigned_abs()).copysign(value as f64),
        Wide::Float(value) => value,
    };
    let nearest = value as f32;
    let (size, nearest_size) = (value.abs(), f64::from(nearest.abs()));
    let (over, under) = (nearest_size > size, nearest_size < size);
    f32::from_bits((nearest.to_bits() - u32::from(over)) | u32::from(over || under))
}

/// Evaluates `$body` with `$alias` as the [`Number`] type of a [`Scalar`].
macro_rules! with_number {
    ($scalar:expr, $alias:ident => $body:expr) => {
        $crate::convert::with_number!($scalar, $alias, $body; Bool $crate::convert::Logical, U8 u8, U16 u16, U32 u32,
            U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64)
    };
    ($scalar:expr, $alias:ident, $body:expr; $($variant:ident $type:ty),*) => {
        match $scalar {
            $($crate::Scalar::$variant => { type $alias = $type; $body })*
        }
    };
}
pub(crate) use with_number;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_round_and_saturate_as_in_matlab() {
        let cases = [
            (0.5, 1),
            (-2.5, -3),
            (0.49999999999999994, 0),
            (1e9, 127),
            (f64::NEG_INFINITY, -128),
            (f64::NAN, 0),
        ];
        for (value, expected) in cases {
            assert_eq!(i8::from_wide(value.to_wide()), expected, "{value}");
        }
        assert_eq!(u64::from_wide((-1_i8).to_wide()), 0);
        assert_eq!(i64::from_wide(u64::MAX.to_wide()), i64::MAX);
        assert_eq!(i64::from_wide(4503599627370497_f64.to_wide()), 4503599627370497);
    }

    #[test]
    fn short_floats_are_rounded_once() {
        // Just above a tie, by less than a single can hold.
        let above = |tie: f64| tie.next_up().to_wide();
        assert_eq!(f16::from_wide(above(1.0 + 2_f64.powi(-11))).to_bits(), 0x3c01);
        assert_eq!(bf16::from_wide(above(1.0 + 2_f64.powi(-8))).to_bits(), 0x3f81);
        assert_eq!(f16::from_wide(above(2_f64.powi(-25))).to_bits(), 1);
        assert_eq!(
            bf16::from_wide(((1_u64 << 62) + (1 << 54) + 1).to_wide()).to_f64(),
            2_f64.powi(62) + 2_f64.powi(55)
        );
        assert_eq!(f16::from_wide((1.0 + 2_f64.powi(-11)).to_wide()).to_bits(), 0x3c00);
        assert!(bf16::from_wide(1e300_f64.to_wide()).is_infinite());
    }
}
