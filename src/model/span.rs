//! Lengths of time, as people type them.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, de};

const TEN_YEARS: Duration = Duration::from_hours(24 * 3653);

/// A length of time in which a day is 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    pub const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_mins(minutes))
    }

    pub const fn days(days: u64) -> Self {
        Self::minutes(days * 24 * 60)
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.saturating_add(self.0).unwrap_or(Timestamp::MAX)
    }

    pub fn between(a: Timestamp, b: Timestamp) -> Self {
        Self(a.duration_until(b).unsigned_abs())
    }

    pub fn positive(self) -> Result<Self, String> {
        if self.0.is_zero() {
            Err("a length of time above zero is needed".to_owned())
        } else {
            Ok(self)
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        lower
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .filter(|length| !SignedDuration::is_negative(length))
            .map(|length| Self(length.unsigned_abs()))
            .filter(|span| span.0 <= TEN_YEARS)
            .ok_or_else(|| format!("`{text}` is not a length of time; write one such as \"45s\", \"30m\", \"1h 30m\" or \"7d\""))
    }
}

/// The two largest units, which is as exact as a reader needs.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let parts = [
            (seconds / 86_400, "d"),
            (seconds / 3600 % 24, "h"),
            (seconds / 60 % 60, "m"),
            (seconds % 60, "s"),
        ];
        let shown: Vec<_> = parts
            .iter()
            .skip_while(|(count, _)| *count == 0)
            .take(2)
            .filter(|(count, _)| *count > 0)
            .map(|(count, unit)| format!("{count}{unit}"))
            .collect();
        if shown.is_empty() {
            write!(f, "{}ms", self.0.as_millis())
        } else {
            f.pad(&shown.join(" "))
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::String(text) => text.parse(),
            other => Err(format!(
                "`{other}` is not a length of time; add quotes and a unit, such as \"30m\""
            )),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for text in ["90m", "1h30m", "1h 30m", "1.5h", "90 minutes", " 90 Min ", "PT1H30M"] {
            assert_eq!(text.parse(), Ok(Span::minutes(90)), "{text}");
        }
        assert_eq!("1w".parse(), Ok(Span::days(7)));
        for text in ["30", "-5m", "1 month", "soon"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
