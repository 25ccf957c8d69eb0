//! Slots, and whether one is due. It never asks whether now matches a cron line: ticks come late.

use jiff::Timestamp;

use crate::model::{
    schedule::{Rhythm, Schedule, Zone},
    span::Span,
};

/// How late a scheduler may be before `status` calls a loop overdue.
const PATIENCE: Span = Span::minutes(15);

#[derive(Clone, Copy)]
pub struct Timetable<'a> {
    pub schedule: &'a Schedule,
    pub zone: &'a Zone,
}

impl Timetable<'_> {
    pub fn slot_after(self, time: Timestamp) -> Option<Timestamp> {
        match &self.schedule.rhythm {
            Rhythm::Every(interval) => Some(interval.after(time)),
            Rhythm::Cron(cron) => {
                let local = time.to_zoned_datetime(self.zone.0.clone());
                cron.find_next_occurrence(&local, false).ok().map(|slot| slot.timestamp())
            }
        }
    }

    /// The first slot that no run has served. A loop that never ran is due at once.
    pub fn next(self, served: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        believable(served, now).map_or(Some(now), |served| self.slot_after(served))
    }

    pub fn is_due(self, served: Option<Timestamp>, now: Timestamp) -> bool {
        self.next(served, now).is_some_and(|slot| slot <= now)
    }

    pub fn is_overdue(self, served: Option<Timestamp>, now: Timestamp) -> bool {
        self.next(served, now).is_some_and(|slot| PATIENCE.after(slot) < now)
    }

    /// What counts as served after a run at `now`: every missed slot at once.
    pub fn serve(self, served: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let served = believable(served, now);
        let Rhythm::Every(interval) = &self.schedule.rhythm else {
            return served.map_or(now, |served| served.max(now));
        };
        // An interval keeps its phase, so that a tick a second late does not push every later slot
        // back.
        let step = i64::try_from(interval.0.as_secs()).unwrap_or(i64::MAX).max(1);
        let phase =
            served.map_or(now.as_second() - now.as_second() % step.min(60), Timestamp::as_second);
        Timestamp::from_second(phase + (now.as_second() - phase).max(0) / step * step)
            .unwrap_or(now)
    }
}

/// A slot served far in the future came from a wrong clock, and must not silence the loop until
/// then.
fn believable(served: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    served.filter(|served| *served <= Span::days(1).after(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn slots(schedule: &str, zone: &str, after: &str, before: &str) -> Vec<String> {
        let (schedule, zone) = (schedule.parse().unwrap(), zone.parse().unwrap());
        let table = Timetable { schedule: &schedule, zone: &zone };
        std::iter::successors(table.slot_after(time(after)), |slot| table.slot_after(*slot))
            .take_while(|slot| *slot < time(before))
            .map(|slot| zone.show(slot))
            .collect()
    }

    fn in_year(schedule: &str, year: i32) -> Vec<String> {
        slots(
            schedule,
            "UTC",
            &format!("{}-12-31T23:59:59Z", year - 1),
            &format!("{}-01-01T00:00:00Z", year + 1),
        )
    }

    #[test]
    fn weekdays_at_six_are_261_runs_in_2027() {
        let slots = in_year("0 6 * * 1-5", 2027);
        assert_eq!(slots.len(), 261);
        assert!(!slots.iter().any(|slot| slot.starts_with("Sat") || slot.starts_with("Sun")));
    }

    #[test]
    fn days_are_read_as_crontab_reads_them() {
        assert!(in_year("0 6 * * 0", 2026).iter().all(|slot| slot.starts_with("Sun")));
        assert_eq!(in_year("0 6 * * 0", 2026), in_year("0 6 * * 7", 2026));
        assert_eq!(in_year("0 6 * * 5-7", 2026), in_year("0 6 * * FRI,sat,Sun", 2026));
        assert_eq!(in_year("0 0 13 * 5", 2026).len(), 61);
        assert_eq!(in_year("0 0 */2 * 5", 2026).len(), 26);
        assert_eq!(in_year("@daily", 2026).len(), 365);
    }

    #[test]
    fn a_clock_change_neither_drops_nor_doubles_a_fixed_time() {
        let around = |day: &str| {
            slots(
                "30 2 * * *",
                "Europe/Berlin",
                &format!("{day}T00:00:00Z"),
                &format!("{day}T12:00:00Z"),
            )
        };
        assert_eq!(around("2027-03-28"), ["Sun 2027-03-28 03:00 CEST"]);
        assert_eq!(around("2027-10-31"), ["Sun 2027-10-31 02:30 CEST"]);
        assert_eq!(
            slots("0 * * * *", "Europe/Berlin", "2027-10-30T23:30:00Z", "2027-10-31T03:30:00Z")
                .len(),
            4
        );
    }

    #[test]
    fn an_interval_keeps_its_phase_over_late_and_missed_ticks() {
        let schedule = "every 15m".parse().unwrap();
        let table = Timetable { schedule: &schedule, zone: &Zone::UTC };
        let first = table.serve(None, time("2027-01-04T06:07:02Z"));
        assert!(!table.is_due(Some(first), time("2027-01-04T06:21:59Z")));
        assert!(table.is_due(Some(first), time("2027-01-04T06:22:01Z")));
        assert_eq!(
            table.serve(Some(first), time("2027-01-07T06:30:00Z")),
            time("2027-01-07T06:22:00Z")
        );
        assert!(table.is_due(Some(time("2035-01-01T00:00:00Z")), first));
    }

    #[test]
    fn schedules_that_never_fire_are_refused() {
        for schedule in ["0 0 30 2 *", "every 0m", "* * * *", "0 0 6 * * *", "@reboot", ""] {
            assert!(schedule.parse::<Schedule>().is_err(), "{schedule}");
        }
    }
}
