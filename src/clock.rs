//! The calendar clock. Fuses do not use it: they run on real time.

use anyhow::Result;
use jiff::Timestamp;

use crate::error::usage;

#[derive(Clone, Copy, Debug)]
pub struct Clock(Option<Timestamp>);

impl Clock {
    pub fn from_env() -> Result<Self> {
        let Some(text) = std::env::var("LOOPS_NOW").ok().filter(|text| !text.is_empty()) else {
            return Ok(Self(None));
        };
        let fixed = text.parse().map_err(|_| {
            usage(
                format!("LOOPS_NOW is `{text}`, which is not an RFC 3339 time"),
                "write one such as 2027-01-04T06:00:00Z, or unset it",
            )
        })?;
        Ok(Self(Some(fixed)))
    }

    /// In whole seconds, as the journal stores time.
    pub fn now(self) -> Timestamp {
        let now = self.0.unwrap_or_else(Timestamp::now);
        Timestamp::from_second(now.as_second()).unwrap_or(now)
    }
}
