//! The limits of time and cost that all stages of a run share.

use std::time::Instant;

use anyhow::Result;

use super::{Halt, Run};
use crate::{
    exec::signals,
    model::log::Outcome,
    policy::budget::{Allowance, Cap},
};

impl Run<'_> {
    pub(super) fn deadline(&self) -> Instant {
        self.started + self.limits.max_duration.0
    }

    pub(super) fn check_time(&self) -> Result<()> {
        if signals::interrupted() {
            return Err(Halt(Outcome::Interrupted, "`loops` was told to stop".to_owned()).into());
        }
        if Instant::now() >= self.deadline() {
            return Err(Halt::fuse("max_duration", self.limits.max_duration));
        }
        Ok(())
    }

    pub(super) fn cost_fuse(&self) -> anyhow::Error {
        match self.allowance {
            Some(Allowance { limit: Cap::DailyCost, money }) => Halt(
                Outcome::Stopped,
                format!("daily_cost was reached; it left {money} for this run"),
            )
            .into(),
            _ => Halt::fuse("max_cost", self.limits.max_cost),
        }
    }

    /// Whether another agent may start.
    pub(super) fn check_fuses(&self) -> Result<()> {
        self.check_time()?;
        if self.allowance.is_none_or(|allowance| self.spent >= allowance.money) {
            return Err(self.cost_fuse());
        }
        Ok(())
    }
}

pub(super) fn millis_since(start: Instant) -> u64 {
    u64::try_from(start.elapsed().as_millis()).unwrap_or(u64::MAX)
}
