//! When a loop is meant to run.

use std::{fmt, str::FromStr};

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{serde_as_text, span::Span};

#[derive(Clone, Debug)]
pub struct Schedule {
    text: String,
    pub rhythm: Rhythm,
}

#[derive(Clone, Debug)]
pub enum Rhythm {
    Cron(Box<Cron>),
    Every(Span),
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.split_whitespace().collect::<Vec<_>>().join(" ");
        let lower = text.to_lowercase();
        let interval = lower.trim_start_matches('@').strip_prefix("every ");
        let rhythm = if let Some(interval) = interval {
            let span = interval
                .parse::<Span>()
                .or_else(|cause| format!("1 {interval}").parse().or(Err(cause)))?;
            Rhythm::Every(span.positive()?)
        } else if let Ok(span) = lower.parse::<Span>() {
            Rhythm::Every(span.positive()?)
        } else {
            Rhythm::Cron(Box::new(cron(&lower).map_err(|cause| {
                format!(
                    "`{text}` is not a schedule ({cause}); write five cron fields such as \"0 6 * * 1-5\", \"@daily\" or \"every 15m\""
                )
            })?))
        };
        Ok(Self { text, rhythm })
    }
}

fn cron(text: &str) -> Result<Cron, String> {
    // As in crontab, either day field may match, unless one of them starts with `*`.
    let starred =
        |field| text.split(' ').nth(field).is_some_and(|days: &str| days.starts_with('*'));
    let cron = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .dom_and_dow(starred(2) || starred(4))
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build()
        .parse(if text == "@midnight" { "@daily" } else { text })
        .map_err(|error| {
            let cause = error.to_string();
            cause.trim_start_matches("Component error: ").trim_end_matches('.').replace("; ", ", ")
        })?;
    let first =
        cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false);
    first.map(|_| cron).map_err(|_| "no day ever matches it".to_owned())
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_text!(Schedule);

/// A time zone by its IANA name. It never comes from the machine that happens to tick.
#[derive(Clone, Debug)]
pub struct Zone(pub TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    pub fn day(&self, time: Timestamp) -> Date {
        self.0.to_datetime(time).date()
    }

    /// When the day that `time` is in ends.
    pub fn midnight_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.0.to_timestamp(self.day(time).tomorrow().ok()?.into()).ok()
    }

    /// "Mon 2027-01-04 06:00 CET".
    pub fn show(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.0.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
    }

    /// Reads "3d", "tomorrow", a date, a date and time, or an RFC 3339 instant.
    pub fn moment(&self, text: &str, now: Timestamp) -> Result<Timestamp, String> {
        let text = text.trim();
        let length = if text.eq_ignore_ascii_case("tomorrow") {
            "1d"
        } else {
            text.trim_start_matches("in ")
        };
        (length.parse::<Span>().ok().map(|span| span.after(now)))
            .or_else(|| text.parse().ok())
            .or_else(|| self.0.to_timestamp(text.parse().ok()?).ok())
            .ok_or_else(|| format!("`{text}` is not a time; write one such as 3d, 2027-03-01 or \"2027-03-01 09:00\""))
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.trim().eq_ignore_ascii_case("UTC") {
            return Ok(Self::UTC);
        }
        let name = name.trim();
        system_zone(name).map_or_else(|| TimeZone::get(name), Ok).map(Self).map_err(|_| {
            format!(
                "`{name}` is not a time zone; use an IANA name such as \"Europe/Berlin\" or \"UTC\""
            )
        })
    }
}

/// A zone from where most systems have it. `TimeZone::get` would first list all the others.
fn system_zone(name: &str) -> Option<TimeZone> {
    let is_plain = name.starts_with(char::is_uppercase) && !name.contains('.');
    let is_usual = is_plain && std::env::var_os("TZDIR").is_none();
    let rules = is_usual.then(|| std::fs::read(format!("/usr/share/zoneinfo/{name}")).ok())??;
    TimeZone::tzif(name, &rules).ok()
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Zone);
