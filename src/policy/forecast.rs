//! What a schedule will cost in the coming year.

use std::{collections::HashMap, iter::successors};

use jiff::Timestamp;

use super::{
    figures::{Spend, scaled},
    schedule::Timetable,
};
use crate::model::{
    contract::Contract,
    money::{Cost, Money},
    schedule::Rhythm,
};

pub const YEAR_DAYS: usize = 365;

/// The number of slots on each day of the year that starts tomorrow.
pub fn slots_by_day(table: Timetable, now: Timestamp) -> Vec<usize> {
    let zone = &table.zone.0;
    let midnights: Vec<_> =
        successors(table.zone.day(now).tomorrow().ok(), |day| day.tomorrow().ok())
            .take(YEAR_DAYS + 1)
            .filter_map(|day| zone.to_timestamp(day.into()).ok())
            .collect();
    // A cron line fires alike on all its days, unless the clocks change; so few days need counting.
    let mut counted = HashMap::new();
    let slots = |day: &[Timestamp]| {
        if let Rhythm::Every(interval) = &table.schedule.rhythm {
            let passed = |time: Timestamp| {
                midnights[0].duration_until(time).unsigned_abs().as_secs()
                    / interval.0.as_secs().max(1)
            };
            return usize::try_from(passed(day[1]) - passed(day[0])).unwrap_or(usize::MAX);
        }
        let within = |after: Timestamp| table.slot_after(after).filter(|slot| *slot < day[1]);
        let Some(first) = Timestamp::from_second(day[0].as_second() - 1).ok().and_then(within)
        else {
            return 0;
        };
        *counted
            .entry(day[1].as_second() - day[0].as_second())
            .or_insert_with(|| successors(Some(first), |slot| within(*slot)).count())
    };
    midnights.windows(2).map(slots).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub runs: usize,
    /// Unknown if the runs that it rests on are, or if there are none.
    pub expected: Cost,
    /// For each day, what its runs cost if every one spends all that it may.
    caps: Vec<Money>,
}

impl Forecast {
    /// `None` for a loop with no schedule. `shared` is the daily cap for all loops together.
    pub fn of(
        contract: &Contract,
        recent: Spend,
        shared: Option<Money>,
        now: Timestamp,
    ) -> Option<Self> {
        let table = Timetable { schedule: contract.schedule.as_ref()?, zone: &contract.zone };
        let (days, limits) = (slots_by_day(table, now), contract.limits());
        let has_agent = contract.agents().next().is_some();
        let cap = |slots: &usize| {
            let paid = if has_agent { limits.daily_runs.unwrap_or(*slots).min(*slots) } else { 0 };
            Money::from_micros(limits.max_cost.micros().saturating_mul(paid as u64))
                .min(limits.daily_cost)
                .min(shared.unwrap_or(limits.daily_cost))
        };
        let (runs, caps) = (days.iter().sum(), days.iter().map(cap).collect::<Vec<_>>());
        let most = caps.iter().copied().sum();
        let expected = match scaled(recent.cost, runs, recent.runs) {
            None if has_agent => Cost::UNKNOWN,
            None => Cost::FREE,
            // The caps hold back agents only, so what a script reports is not bounded by them.
            Some(cost) if !has_agent => cost,
            Some(Cost::Known(money)) => Cost::Known(money.min(most)),
            Some(Cost::Unknown { at_least }) => Cost::Unknown { at_least: at_least.min(most) },
        };
        Some(Self { runs, expected, caps })
    }

    pub fn at_caps(&self) -> Money {
        self.caps.iter().copied().sum()
    }

    /// All loops together, which share one daily cap.
    pub fn together(all: &[&Self], shared: Option<Money>) -> Self {
        let cap = |day: usize| {
            let sum: Money = all.iter().filter_map(|one| one.caps.get(day).copied()).sum();
            sum.min(shared.unwrap_or(sum))
        };
        let caps: Vec<_> = (0..YEAR_DAYS).map(cap).collect();
        let (expected, most): (Cost, Money) =
            (all.iter().map(|one| one.expected).sum(), caps.iter().copied().sum());
        let expected = match expected {
            Cost::Known(money) if shared.is_some() && most > Money::ZERO => {
                Cost::Known(money.min(most))
            }
            other => other,
        };
        Self { runs: all.iter().map(|one| one.runs).sum(), expected, caps }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_slots_of_a_year() {
        let (zone, now) =
            ("Europe/Berlin".parse().unwrap(), "2026-12-31T12:00:00Z".parse().unwrap());
        for (schedule, runs) in [
            ("0 6 * * 1-5", 261),
            ("@daily", 365),
            ("@hourly", 8760),
            ("* * * * *", 525_600),
            ("30 2 * * *", 365),
            ("0 0 1 * *", 12),
            ("every 7d", 52),
            ("every 1s", 31_536_000),
        ] {
            let table = Timetable { schedule: &schedule.parse().unwrap(), zone: &zone };
            assert_eq!(slots_by_day(table, now).iter().sum::<usize>(), runs, "{schedule}");
        }
    }
}
