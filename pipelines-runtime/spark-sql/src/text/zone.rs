//! Time zones, with Java's rules for their names and for the hours that clocks skip or repeat.

use chrono::{DateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{OffsetName, Tz};
use datafusion::common::{Result, plan_datafusion_err};

use super::calendar::SECOND;
use super::cursor::Cursor;

/// A region such as `Europe/Paris`, or a fixed offset such as `+05:30`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zone(Rules);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rules {
    Fixed { seconds: i64 },
    Region(Tz),
}

impl Zone {
    pub const UTC: Zone = Zone::fixed(0);

    pub fn parse(name: &str) -> Result<Zone> {
        Self::find(name).ok_or_else(|| {
            plan_datafusion_err!(
                "'{name}' is not a time zone\nhint: give a region such as 'Europe/Paris', or an offset such as '+02:00'"
            )
        })
    }

    pub(crate) const fn fixed(seconds: i64) -> Zone {
        Zone(Rules::Fixed { seconds })
    }

    pub(crate) fn find(name: &str) -> Option<Zone> {
        let name = match name {
            "Z" | "UTC" | "GMT" | "UT" => return Some(Zone::UTC),
            "PST" => "America/Los_Angeles",
            "CST" => "America/Chicago",
            "AST" => "America/Anchorage",
            "EST" => "-05:00",
            "MST" => "-07:00",
            "HST" => "-10:00",
            "IST" => "Asia/Kolkata",
            "JST" => "Asia/Tokyo",
            "CTT" => "Asia/Shanghai",
            "BST" => "Asia/Dhaka",
            "ECT" => "Europe/Paris",
            "AET" => "Australia/Sydney",
            other => other,
        };
        let prefixed = ["UTC", "GMT", "UT"].map(|prefix| name.strip_prefix(prefix));
        let offset = prefixed.into_iter().flatten().next().unwrap_or(name);
        if offset.starts_with(['+', '-']) {
            return Self::from_offset(Cursor(offset));
        }
        name.parse().ok().map(|region| Zone(Rules::Region(region)))
    }

    fn from_offset(mut text: Cursor) -> Option<Zone> {
        let sign = text.sign();
        let mut seconds = text.number(1, 2)? * 3600;
        for unit in [60, 1] {
            if !text.is_empty() {
                let min_digits = if text.eat(':') { 1 } else { 2 };
                seconds += text.number(min_digits, 2).filter(|count| *count < 60)? * unit;
            }
        }
        (text.is_empty() && seconds <= 18 * 3600).then_some(Zone::fixed(sign * seconds))
    }

    /// What this zone's clocks show at an instant. Both are in microseconds since 1970.
    #[inline]
    pub(crate) fn local(self, instant: i64) -> i64 {
        let seconds = match self.0 {
            Rules::Fixed { seconds } => seconds,
            Rules::Region(region) => DateTime::from_timestamp_micros(instant).map_or(0, |utc| {
                let offset = region.offset_from_utc_datetime(&utc.naive_utc());
                offset.fix().local_minus_utc().into()
            }),
        };
        instant.saturating_add(seconds * SECOND)
    }

    /// When this zone's clocks show `local`. A skipped or repeated time has the earlier offset.
    #[inline]
    pub(crate) fn instant(self, local: i64) -> i64 {
        let seconds = match self.0 {
            Rules::Fixed { seconds } => seconds,
            Rules::Region(region) => Self::offset_at(region, local),
        };
        local.saturating_sub(seconds * SECOND)
    }

    #[inline(never)]
    fn offset_at(region: Tz, local: i64) -> i64 {
        let offset = |time| region.offset_from_local_datetime(&time).earliest();
        DateTime::from_timestamp_micros(local)
            .map(|time| time.naive_utc())
            .and_then(|time| {
                offset(time).or_else(|| offset(time.checked_sub_signed(TimeDelta::days(1))?))
            })
            .map_or(0, |offset| offset.fix().local_minus_utc().into())
    }

    /// The short name in use at an instant, such as `CEST`.
    pub(crate) fn abbreviation(self, instant: i64) -> Option<String> {
        let Rules::Region(region) = self.0 else {
            return None;
        };
        let utc = DateTime::from_timestamp_micros(instant)?.naive_utc();
        let offset = region.offset_from_utc_datetime(&utc);
        offset.abbreviation().map(str::to_owned)
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            Rules::Region(region) => f.write_str(region.name()),
            Rules::Fixed { seconds: 0 } => f.write_str("UTC"),
            Rules::Fixed { seconds } => {
                let sign = if seconds < 0 { '-' } else { '+' };
                let minutes = seconds.abs() / 60;
                write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
        }
    }
}
