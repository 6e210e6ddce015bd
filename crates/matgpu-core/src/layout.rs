//! Where each element of an array lies in memory.

use std::{fmt, ops::Range, str::FromStr};

use crate::{Dims, ElementType, Error, ErrorKind, Result, ShapeText, element_count};

/// Which index varies fastest in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The first, as in MATLAB and Fortran.
    #[default]
    Column,
    /// The last, as in C.
    Row,
}

/// What lies between the contiguous runs of an array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Packing {
    /// Nothing.
    #[default]
    Linear,
    /// Enough for each run to start on the driver's pitch, else on the texture pitch alignment,
    /// else nothing: the first of those that takes at most 1.25 times the array's bytes.
    Pitched,
    /// The pitch that `cudaMallocPitch` gives, whatever it costs.
    DriverPitch,
    /// Zeros that round the first two dimensions up to a multiple of this many elements.
    /// Each page `A(:,:,k)` is one padded matrix, and the pages follow one another.
    Padded(usize),
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linear => f.write_str("linear"),
            Self::Pitched => f.write_str("pitched"),
            Self::DriverPitch => f.write_str("driver-pitch"),
            Self::Padded(multiple) => write!(f, "padded:{multiple}"),
        }
    }
}

impl FromStr for Packing {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let padded = name
            .strip_prefix("padded:")
            .and_then(|n| n.parse().ok())
            .filter(|&n| n > 0)
            .map(Self::Padded);
        let plain = [Self::Linear, Self::Pitched, Self::DriverPitch]
            .into_iter()
            .find(|p| p.to_string() == name);
        padded.or(plain).ok_or_else(|| {
            Error::invalid(format!("\"{name}\" is not a layout; use linear, pitched, driver-pitch or padded:N with N above 0"))
        })
    }
}

/// A rule that gives a [`Layout`] for any shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrangement {
    /// What lies between runs.
    pub packing: Packing,
    /// Which index varies fastest.
    pub order: Order,
    /// Whether a complex array is a plane of real parts and then one of imaginary parts.
    pub split_complex: bool,
}

impl From<Packing> for Arrangement {
    fn from(packing: Packing) -> Self {
        Self { packing, ..Self::default() }
    }
}

/// The multiples, in bytes, that a device wants pitches to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PitchRules {
    /// What `cudaMallocPitch` rounds to.
    pub driver: usize,
    /// What a texture over pitched memory needs.
    pub texture: usize,
}

/// The values of every current GPU, for arrays on the host.
impl Default for PitchRules {
    fn default() -> Self {
        Self { driver: 512, texture: 32 }
    }
}

/// The type, shape and strides of an array. No two of its elements overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    element: ElementType,
    shape: Dims,
    strides: Dims,
    arrangement: Arrangement,
    imaginary_offset: usize,
    size_bytes: usize,
}

impl Layout {
    /// Lays an array out by a rule.
    pub fn new(
        element: ElementType,
        shape: &[usize],
        arrangement: Arrangement,
        rules: PitchRules,
    ) -> Result<Self> {
        if shape.len() < 2 || arrangement.packing == Packing::Padded(0) {
            return Err(Error::invalid(
                "an array needs two dimensions or more, and padding a multiple above 0",
            ));
        }
        if !rules.driver.is_power_of_two() || !rules.texture.is_power_of_two() {
            return Err(Error::invalid("the multiples for a pitch must be powers of two"));
        }
        let split_complex = arrangement.split_complex && element.complex;
        let arrangement = Arrangement { split_complex, ..arrangement };
        let item = if split_complex { element.scalar.size() } else { element.size() };
        let (strides, plane) =
            strides(item, shape, arrangement, rules).ok_or_else(|| too_large(element, shape))?;
        let imaginary_offset = if split_complex { plane } else { element.scalar.size() };
        let size_bytes = plane << u32::from(split_complex);
        Ok(Self {
            element,
            shape: Dims::from(shape),
            strides,
            arrangement,
            imaginary_offset,
            size_bytes,
        })
    }

    /// Column-major without gaps, as MATLAB keeps it.
    pub fn tight(element: ElementType, shape: &[usize]) -> Result<Self> {
        Self::new(element, shape, Arrangement::default(), PitchRules::default())
    }

    /// A layout with the caller's own strides, in bytes. Complex parts are interleaved.
    pub fn strided(element: ElementType, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let mut layout = Self::tight(element, shape)?;
        let refuse = |why| {
            Err(Error::invalid(format!(
                "strides of {strides:?} bytes for a {} {element} array {why}",
                ShapeText(shape)
            )))
        };
        if strides.len() != shape.len() {
            return refuse("are not one for each dimension");
        }
        let mut axes: Vec<_> = strides
            .iter()
            .zip(shape)
            .filter(|&(_, &extent)| extent > 1 && !layout.is_empty())
            .collect();
        axes.sort();
        let mut span = if layout.is_empty() { 0 } else { element.size() };
        for (&stride, &extent) in axes {
            if stride < span || !stride.is_multiple_of(element.scalar.size()) {
                return refuse("make elements overlap or leave them unaligned");
            }
            let reach = stride.checked_mul(extent - 1).and_then(|reach| reach.checked_add(span));
            span = reach
                .filter(|&span| span <= LARGEST_SIZE)
                .ok_or_else(|| too_large(element, shape))?;
        }
        let long = || {
            strides.iter().zip(shape).filter(|&(_, &extent)| extent > 1).map(|(&stride, _)| stride)
        };
        if long().next() > long().next_back() {
            layout.arrangement.order = Order::Row;
        }
        if span > layout.size_bytes {
            layout.arrangement.packing = Packing::Pitched;
        }
        Ok(Self { strides: Dims::from(strides), size_bytes: span, ..layout })
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The MATLAB shape, whatever the order in memory.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// For each dimension, the bytes from one index to the next.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The rule that it follows.
    pub fn arrangement(&self) -> Arrangement {
        self.arrangement
    }

    /// The bytes from an element's real part to its imaginary part.
    pub fn imaginary_offset(&self) -> usize {
        self.imaginary_offset
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        // The constructors check the size, so only the extents beside a zero can overflow.
        self.shape.iter().fold(1, |count, &extent| count.wrapping_mul(extent))
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The bytes of the elements, without padding.
    pub fn data_bytes(&self) -> usize {
        self.len() * self.element.size()
    }

    /// The bytes that the array takes, with padding.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// The dimensions from the fastest-varying to the slowest.
    pub fn axis_order(&self) -> Dims {
        axis_order(self.shape.len(), self.arrangement).collect()
    }

    /// The bytes from one contiguous run (a column, in column-major order) to the next.
    pub fn pitch_bytes(&self) -> usize {
        self.strides[self.axis_order()[1]]
    }

    /// The pitch in elements, as BLAS wants it.
    pub fn leading_dimension(&self) -> usize {
        self.pitch_bytes() / (self.element.size() >> u32::from(self.arrangement.split_complex))
    }

    /// The offset in bytes of the element with this 0-based index.
    pub fn offset(&self, index: &[usize]) -> Option<usize> {
        let inside = index.len() == self.shape.len()
            && index.iter().zip(&self.shape).all(|(i, extent)| i < extent);
        inside.then(|| index.iter().zip(&self.strides).map(|(i, stride)| i * stride).sum())
    }

    /// The offset and layout of a box within the array.
    pub fn sub_box(&self, ranges: &[Range<usize>]) -> Result<(usize, Self)> {
        let inside =
            |(range, &extent): (&Range<usize>, _)| range.start <= range.end && range.end <= extent;
        if ranges.len() != self.shape.len() || !ranges.iter().zip(&self.shape).all(inside) {
            return Err(Error::invalid(format!(
                "the box {ranges:?} is not within a {} array",
                ShapeText(&self.shape)
            )));
        }
        let corner: Dims = ranges.iter().map(|range| range.start).collect();
        let offset = self.offset(&corner).unwrap_or(0);
        let shape = ranges.iter().map(Range::len).collect();
        Ok((offset, Self { shape, size_bytes: self.size_bytes - offset, ..self.clone() }))
    }

    /// The same memory under a shape that differs only by dimensions of 1, if it does.
    pub fn with_singletons_of(&self, shape: &[usize]) -> Option<Self> {
        let mut long = self.shape.iter().zip(&self.strides).filter(|&(&extent, _)| extent != 1);
        let stride = |&extent: &usize| match extent {
            1 => Some(0),
            _ => long.next().filter(|&(&own, _)| own == extent).map(|(_, &stride)| stride),
        };
        let strides = shape.iter().map(stride).collect::<Option<Dims>>()?;
        long.next().is_none().then(|| Self { shape: Dims::from(shape), strides, ..self.clone() })
    }
}

/// Far beyond any memory, and small enough that sums of sizes and strides cannot overflow.
const LARGEST_SIZE: usize = 1 << 60;

fn too_large(element: ElementType, shape: &[usize]) -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("a {} {element} array is too large to address", ShapeText(shape)),
    )
}

fn axis_order(rank: usize, arrangement: Arrangement) -> impl Iterator<Item = usize> {
    (0..rank).map(move |position| match (arrangement.order, arrangement.packing) {
        (Order::Column, _) => position,
        (Order::Row, Packing::Padded(_)) if position < 2 => 1 - position,
        (Order::Row, Packing::Padded(_)) => position,
        (Order::Row, _) => rank - 1 - position,
    })
}

/// The strides and the size of one plane, unless that is too large.
fn strides(
    item: usize,
    shape: &[usize],
    arrangement: Arrangement,
    rules: PitchRules,
) -> Option<(Dims, usize)> {
    let count = element_count(shape)?;
    let mut strides: Dims = smallvec::from_elem(0, shape.len());
    let mut stride = item;
    for (position, axis) in axis_order(shape.len(), arrangement).enumerate() {
        strides[axis] = stride;
        let extent = match arrangement.packing {
            Packing::Padded(multiple) if position < 2 => {
                shape[axis].checked_next_multiple_of(multiple)?
            }
            _ => shape[axis],
        };
        stride = stride.saturating_mul(extent.max(1)).min(LARGEST_SIZE);
        let affordable = |pitch: &usize| extent < count && (pitch - stride) * 4 <= stride;
        stride = match arrangement.packing {
            Packing::DriverPitch if position == 0 => stride.next_multiple_of(rules.driver),
            Packing::Pitched if position == 0 => {
                let pitches =
                    [rules.driver, rules.texture].map(|multiple| stride.next_multiple_of(multiple));
                pitches.into_iter().find(affordable).unwrap_or(stride)
            }
            _ => stride,
        };
    }
    if count == 0 {
        Some((strides, 0))
    } else {
        (stride < LARGEST_SIZE).then_some((strides, stride))
    }
}
