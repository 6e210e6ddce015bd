//! `datetime` and `duration`.

use std::sync::Arc;

use matgpu_core::{Dims, Result};

use super::calendar::{LEAP_SECONDS_ZONE, leap_milliseconds_at};
use crate::objects::decoder::{Decoder, Members};

const CLAMPED: &str = "it has times that are infinite or beyond 292,000 years, which become the \
                       earliest or latest time; its path with .milliseconds gives them exactly";
const IN_LEAP_SECOND: &str = "it has times within a leap second, which repeat the second before it";

/// An array of datetimes or of durations. It is cheap to clone.
///
/// Datetimes count from 1970 without leap seconds: in UTC if they have a time zone, and else as the
/// clock showed.
#[derive(Clone, Debug)]
pub struct Times(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    shape: Dims,
    microseconds: Vec<i64>,
    milliseconds: Arc<[f64]>,
    zone: Option<String>,
    warning: Option<&'static str>,
}

impl PartialEq for Times {
    fn eq(&self, other: &Self) -> bool {
        (self.shape(), self.time_zone(), self.microseconds())
            == (other.shape(), other.time_zone(), other.microseconds())
    }
}

impl Times {
    /// The microseconds of NaT, or of a duration that is NaN. It is NumPy's NaT too.
    pub const MISSING: i64 = i64::MIN;
    /// Those of `Inf` and of any later time. Its negative is those of `-Inf`.
    pub const INFINITE: i64 = i64::MAX;

    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// Each, to the nearest microsecond, in column-major order.
    pub fn microseconds(&self) -> &[i64] {
        &self.0.microseconds
    }

    /// Each as MATLAB counts it, with NaN for one that is missing.
    pub fn milliseconds(&self) -> &[f64] {
        &self.0.milliseconds
    }

    /// A datetime's `TimeZone`, such as `Europe/London` or `+05:30`.
    pub fn time_zone(&self) -> Option<&str> {
        self.0.zone.as_deref()
    }

    /// Each is a number of milliseconds, and a correction that is too small for it to hold.
    pub(super) fn new(
        shape: &[usize],
        times: impl Iterator<Item = (f64, f64)>,
        zone: Option<String>,
    ) -> Self {
        let (microseconds, milliseconds): (Vec<_>, Vec<_>) = times
            .map(|(time, correction)| {
                let correction = if time.is_finite() { correction } else { 0.0 };
                (microseconds(time, correction), time + correction)
            })
            .unzip();
        let is_clamped = |&time: &i64| time == Self::INFINITE || time == -Self::INFINITE;
        let warning = microseconds.iter().any(is_clamped).then_some(CLAMPED);
        let (shape, milliseconds) = (shape.into(), milliseconds.into());
        Self(Arc::new(Contents { shape, microseconds, milliseconds, zone, warning }))
    }

    pub(crate) fn warning(&self) -> Option<&'static str> {
        self.0.warning
    }

    pub(crate) fn shared_milliseconds(&self) -> Arc<[f64]> {
        self.0.milliseconds.clone()
    }

    pub(crate) fn take(&self, shape: &[usize], indices: &[usize]) -> Self {
        Self(Arc::new(Contents {
            shape: shape.into(),
            microseconds: indices.iter().map(|&index| self.microseconds()[index]).collect(),
            milliseconds: indices.iter().map(|&index| self.milliseconds()[index]).collect(),
            zone: self.0.zone.clone(),
            warning: self.0.warning,
        }))
    }
}

/// The whole milliseconds are split off first, as a double cannot hold the microseconds of most years.
fn microseconds(time: f64, correction: f64) -> i64 {
    let whole = time as i64;
    let rest = ((time - whole as f64 + correction) * 1e3).round();
    match whole.checked_mul(1000).and_then(|whole| whole.checked_add(rest as i64)) {
        _ if (time + correction).is_nan() => Times::MISSING,
        Some(sum) if rest.abs() < Times::INFINITE as f64 => sum.max(-Times::INFINITE),
        _ if time + correction < 0.0 => -Times::INFINITE,
        _ => Times::INFINITE,
    }
}

/// Times as MATLAB keeps them.
pub(super) struct Stored {
    pub shape: Dims,
    pub milliseconds: Vec<f64>,
    /// One for each, or none.
    pub corrections: Vec<f64>,
    pub zone: Option<String>,
}

impl Stored {
    /// Memory for each time, beside that of the stored numbers.
    pub(super) const BYTES_EACH: usize = 24;

    pub(super) fn datetime(decoder: Decoder, properties: &Members) -> Result<Self> {
        let zone = Some(decoder.text(properties.get("tz"))?).filter(|zone| !zone.is_empty());
        Self::read(decoder, properties, "data", zone)
    }

    pub(super) fn duration(decoder: Decoder, properties: &Members) -> Result<Self> {
        Self::read(decoder, properties, "millis", None)
    }

    fn read(
        decoder: Decoder,
        properties: &Members,
        name: &str,
        zone: Option<String>,
    ) -> Result<Self> {
        let array = decoder.array(properties.get(name))?;
        let milliseconds = array.read(decoder.access)?;
        let corrections = match array.element.complex {
            true => array.read_part(decoder.access, 1, array.len())?,
            false => Vec::new(),
        };
        decoder.keep(array.len(), Self::BYTES_EACH)?;
        Ok(Self { shape: array.shape.clone(), milliseconds, corrections, zone })
    }

    pub(super) fn decode(self) -> Times {
        let corrections = self.corrections.into_iter().chain(std::iter::repeat(0.0));
        let times = self.milliseconds.into_iter().zip(corrections);
        if self.zone.as_deref() != Some(LEAP_SECONDS_ZONE) {
            return Times::new(&self.shape, times, self.zone);
        }
        let mut has_leap_second = false;
        let times = times.map(|(time, correction)| {
            let (leap_milliseconds, is_within) = leap_milliseconds_at(time + correction);
            has_leap_second |= is_within;
            (time - leap_milliseconds, correction)
        });
        let mut times = Times::new(&self.shape, times, self.zone);
        if has_leap_second {
            Arc::get_mut(&mut times.0).expect("it is new").warning.get_or_insert(IN_LEAP_SECOND);
        }
        times
    }
}
