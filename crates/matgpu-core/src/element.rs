//! The types that an array's elements can have.

use std::{fmt, str::FromStr};

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::{Complex, Error, Result, bf16, f16};

/// The order of the bytes within a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// The order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// The type of a real number, or of each part of a complex one.
// The kernels number these in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

struct ScalarFacts {
    scalar: Scalar,
    size: usize,
    /// Every integer up to two to this power is exact.
    precision: u32,
    numpy: &'static str,
    matlab: &'static str,
    rust: &'static str,
}

const FACTS: [ScalarFacts; 13] = {
    const fn row(
        scalar: Scalar,
        size: usize,
        precision: u32,
        names: [&'static str; 3],
    ) -> ScalarFacts {
        ScalarFacts { scalar, size, precision, numpy: names[0], matlab: names[1], rust: names[2] }
    }
    [
        row(Scalar::Bool, 1, 1, ["bool", "logical", "bool"]),
        row(Scalar::U8, 1, 8, ["uint8", "uint8", "u8"]),
        row(Scalar::U16, 2, 16, ["uint16", "uint16", "u16"]),
        row(Scalar::U32, 4, 32, ["uint32", "uint32", "u32"]),
        row(Scalar::U64, 8, 64, ["uint64", "uint64", "u64"]),
        row(Scalar::I8, 1, 7, ["int8", "int8", "i8"]),
        row(Scalar::I16, 2, 15, ["int16", "int16", "i16"]),
        row(Scalar::I32, 4, 31, ["int32", "int32", "i32"]),
        row(Scalar::I64, 8, 63, ["int64", "int64", "i64"]),
        row(Scalar::F16, 2, 11, ["float16", "half", "f16"]),
        row(Scalar::BF16, 2, 8, ["bfloat16", "bfloat16", "bf16"]),
        row(Scalar::F32, 4, 24, ["float32", "single", "f32"]),
        row(Scalar::F64, 8, 53, ["float64", "double", "f64"]),
    ]
};

impl Scalar {
    /// Every scalar type.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        FACTS.iter().map(|facts| facts.scalar)
    }

    /// The size in bytes.
    pub const fn size(self) -> usize {
        FACTS[self as usize].size
    }

    /// NumPy's name for the type, such as `float32`.
    pub const fn numpy_name(self) -> &'static str {
        FACTS[self as usize].numpy
    }

    /// MATLAB's name for the class, such as `single`.
    pub const fn matlab_name(self) -> &'static str {
        FACTS[self as usize].matlab
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether the type has negative values.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether `other` holds every value of this type exactly.
    pub const fn fits_in(self, other: Self) -> bool {
        let keeps_fractions = !self.is_float() || other.is_float() && other.size() > self.size();
        self as u8 == other as u8
            || FACTS[self as usize].precision <= FACTS[other as usize].precision
                && (other.is_signed() || !self.is_signed())
                && keeps_fractions
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.numpy_name())
    }
}

/// Takes NumPy's, MATLAB's or Rust's name for a type.
impl FromStr for Scalar {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found =
            FACTS.iter().find(|facts| [facts.numpy, facts.matlab, facts.rust].contains(&name));
        found.map(|facts| facts.scalar).ok_or_else(|| {
            let known: Vec<_> = Self::all().map(Self::numpy_name).collect();
            Error::invalid(format!(
                "\"{name}\" is not a type; use one of {}. A complex array stays complex, so float32 gives complex64",
                known.join(", ")
            ))
        })
    }
}

/// The type of an array's elements: a scalar, or a complex pair of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    /// The type of the number, or of each of its parts.
    pub scalar: Scalar,
    /// Whether an element has an imaginary part.
    pub complex: bool,
}

impl ElementType {
    /// The size in bytes, of both parts if complex.
    pub const fn size(self) -> usize {
        self.scalar.size() << self.complex as u32
    }

    /// The type after a cast, if there is one. A complex type stays complex.
    pub fn cast(self, to: Option<Scalar>) -> Result<Self> {
        if self.complex && to == Some(Scalar::Bool) {
            return Err(Error::invalid("a complex array cannot be cast to bool"));
        }
        Ok(Self { scalar: to.unwrap_or(self.scalar), ..self })
    }
}

impl From<Scalar> for ElementType {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, complex: false }
    }
}

/// Shows NumPy's name, or `complex-int16` and the like where NumPy has none.
impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.complex, self.scalar) {
            (false, scalar) => scalar.fmt(f),
            (true, Scalar::F32) => f.write_str("complex64"),
            (true, Scalar::F64) => f.write_str("complex128"),
            (true, scalar) => write!(f, "complex-{scalar}"),
        }
    }
}

/// A Rust type that an array's elements can be viewed as.
pub trait Element: NoUninit + CheckedBitPattern + Send + Sync + sealed::Sealed {
    /// The matching element type.
    const TYPE: ElementType;
}

mod sealed {
    /// Unsafe code relies on `Element::TYPE` being true.
    pub trait Sealed {}
}

macro_rules! element {
    ($rust:ty, $scalar:ident, $complex:literal) => {
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType { scalar: Scalar::$scalar, complex: $complex };
        }
    };
    ($($rust:ty => $scalar:ident),*) => {
        $(element!($rust, $scalar, false); element!(Complex<$rust>, $scalar, true);)*
    };
}

element!(bool, Bool, false);
element!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
element!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_languages_name_the_same_type() {
        for name in ["float32", "single", "f32"] {
            assert_eq!(name.parse::<Scalar>().unwrap(), Scalar::F32);
        }
        assert!("real".parse::<Scalar>().unwrap_err().message().contains("float64"));
    }

    #[test]
    fn only_exact_widenings_fit() {
        use Scalar::*;
        for (narrow, wide) in
            [(U8, F16), (U8, I16), (I32, F64), (BF16, F32), (Bool, U8), (F32, F32)]
        {
            assert!(narrow.fits_in(wide), "{narrow} in {wide}");
        }
        for (from, to) in [(U8, Bool), (I8, U64), (I32, F32), (BF16, F16), (F16, I64), (U64, F64)] {
            assert!(!from.fits_in(to), "{from} in {to}");
        }
    }
}
