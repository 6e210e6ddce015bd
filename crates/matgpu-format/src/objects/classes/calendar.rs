//! What times need of the calendar: leap seconds, and steps of months and days in a time zone.

use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};
use matgpu_core::{Error, Result};

/// The zone whose times count leap seconds.
pub(super) const LEAP_SECONDS_ZONE: &str = "UTCLeapSeconds";

/// The days since 1970 that began after a leap second, from 1 July 1972 to 1 January 2017.
const DAYS_AFTER_LEAP_SECONDS: [u16; 27] = [
    912, 1096, 1461, 1826, 2191, 2557, 2922, 3287, 3652, 4199, 4564, 4929, 5660, 6574, 7305, 7670,
    8217, 8582, 8947, 9496, 10043, 10592, 13149, 14245, 15522, 16617, 17167,
];

/// For a time that counts leap seconds: the milliseconds of those that have begun, and whether it is
/// within one.
pub(super) fn leap_milliseconds_at(time: f64) -> (f64, bool) {
    let starts = DAYS_AFTER_LEAP_SECONDS.iter().zip(0..);
    let starts =
        starts.map(|(&day, earlier)| (f64::from(day) * 86_400.0 + f64::from(earlier)) * 1e3);
    let (count, last) = starts
        .take_while(|&start| start <= time)
        .fold((0.0, f64::NAN), |(count, _), start| (count + 1.0, start));
    (count * 1e3, time < last + 1e3)
}

/// A `calendarDuration`.
pub(super) struct Step {
    pub months: f64,
    pub days: f64,
    pub milliseconds: f64,
}

impl Step {
    /// The first `count` times from `origin`, which is in microseconds, as `Times::new` takes them.
    /// As in MATLAB, a month that lacks the origin's day gives its last one.
    pub(super) fn times(
        &self,
        origin: i64,
        zone: Option<&str>,
        count: usize,
    ) -> Result<Vec<(f64, f64)>> {
        let beyond =
            |error| Error::unsupported(format!("its row times cannot be counted: {error}"));
        let origin = Timestamp::from_microsecond(origin).map_err(beyond)?;
        let origin = origin.to_zoned_datetime(time_zone(zone).map_err(beyond)?);
        if self.months.fract() != 0.0 || self.days.fract() != 0.0 {
            return Err(Error::corrupt("its time step has no whole number of months and days"));
        }
        let time = |row: f64| {
            let months = Span::new().try_months((row * self.months) as i64)?;
            let days = Span::new().try_days((row * self.days) as i64)?;
            let micros =
                origin.checked_add(months)?.checked_add(days)?.timestamp().as_microsecond();
            let rest = micros.rem_euclid(1000) as f64 / 1e3 + row * self.milliseconds;
            Ok((micros.div_euclid(1000) as f64, rest))
        };
        (0..count).map(|row| time(row as f64).map_err(beyond)).collect()
    }
}

fn time_zone(name: Option<&str>) -> Result<TimeZone, jiff::Error> {
    match name {
        None | Some(LEAP_SECONDS_ZONE) => Ok(TimeZone::UTC),
        Some(offset) if offset.starts_with(['+', '-']) => {
            let parsed = jiff::fmt::strtime::parse("%:z", offset)?;
            Ok(TimeZone::fixed(parsed.offset().unwrap_or(Offset::UTC)))
        }
        Some(name) => TimeZone::get(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_leap_second_ends_a_june_or_a_december() {
        for day in DAYS_AFTER_LEAP_SECONDS {
            let date = Timestamp::from_second(i64::from(day) * 86_400).unwrap();
            let date = date.to_zoned_datetime(TimeZone::UTC).date();
            assert!(matches!((date.month(), date.day()), (1 | 7, 1)), "{date}");
        }
    }
}
