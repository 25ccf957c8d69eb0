//! When a scheduler that bills for each start should call.

use std::{collections::BTreeSet, num::NonZeroU32};

use super::{ScheduledLoop, Setup};
use crate::model::schedule::Rhythm;

/// GitHub's shortest interval, in minutes.
const GRID: u32 = 5;
/// Keeps off the full hour, when GitHub drops the most calls.
const DELAY: u32 = 2;

/// A cron line that fires every hour, soon after each minute at which a loop can fall due.
///
/// It holds in any zone and season, and a review is picked up within the hour.
pub fn hourly(setup: &Setup) -> String {
    let due = setup.loops.iter().flat_map(|scheduled| due_minutes(scheduled, setup));
    let mut minutes: BTreeSet<_> =
        due.map(|minute| (minute.next_multiple_of(GRID) + DELAY) % 60).collect();
    if minutes.is_empty() {
        minutes.insert(DELAY);
    }
    format!("{} * * * *", list(minutes))
}

/// In UTC.
fn due_minutes(scheduled: &ScheduledLoop, setup: &Setup) -> Vec<u32> {
    match &scheduled.rhythm {
        None => Vec::new(),
        Some(Rhythm::Every(interval)) => {
            let step = usize::try_from(interval.0.as_secs() / 60).unwrap_or(60).max(1);
            (0..60).step_by(step).collect()
        }
        Some(Rhythm::Cron(cron)) => {
            let offset = scheduled.zone.to_offset(setup.now).seconds() / 60;
            let local = |minute: u32| (minute + offset.rem_euclid(60).unsigned_abs()) % 60;
            (0..60).filter(|&utc| cron.pattern.minute_match(local(utc)).unwrap_or(false)).collect()
        }
    }
}

/// A cron line with at most `starts` calls a day, evenly spread, one of them just after the first
/// loop's slot. It is in that loop's zone, which is returned too.
pub fn spread(setup: &Setup, starts: NonZeroU32) -> (String, &str) {
    let anchor = setup.loops.iter().find_map(|scheduled| {
        let Some(Rhythm::Cron(cron)) = &scheduled.rhythm else { return None };
        let hour = (0..24).find(|&hour| cron.pattern.hour_match(hour).unwrap_or(false))?;
        let minute = (0..60).find(|&minute| cron.pattern.minute_match(minute).unwrap_or(false))?;
        Some((hour, minute, scheduled.zone.iana_name()?))
    });
    let (hour, minute, zone) = anchor.unwrap_or((0, 0, "UTC"));
    let starts = starts.get().min(24);
    let hours = (0..starts).map(|start| (hour + start * 24 / starts) % 24).collect();
    (format!("{minute} {} * * *", list(hours)), zone)
}

fn list(numbers: BTreeSet<u32>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}
