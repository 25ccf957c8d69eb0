//! Recent runs in one line each: outcomes, cost and metrics.

use super::{DIM, outcome_style, paint};
use crate::{
    model::{
        log::{LogLine, Outcome},
        text,
    },
    policy::figures::{Spend, metrics},
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_METRICS: usize = 4;

/// Where `value` lies from `low` to `high`, as 0 to 1. With no range, the middle.
pub(super) fn share(value: f64, (low, high): (f64, f64)) -> f64 {
    // Halved, so that the distance between extreme values stays finite.
    if high > low { (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) } else { 0.5 }
}

pub(super) fn range(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    (values.into_iter())
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)))
}

/// A metric's value, without the noise of floating point.
pub(super) fn number(value: f64) -> String {
    if value != 0.0 && !(0.001..1e12).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn bar(share: f64) -> char {
    BARS[(1..8_u8).filter(|step| share * 7.0 + 0.5 >= f64::from(*step)).count()]
}

/// Marks that differ without colour too.
fn mark(outcome: Outcome) -> String {
    let mark = match outcome {
        Outcome::Empty => '·',
        Outcome::Ok => '✓',
        Outcome::Held => '-',
        Outcome::Blocked | Outcome::Stopped => '!',
        Outcome::Failed | Outcome::Interrupted => '✗',
    };
    paint(outcome_style(outcome), mark)
}

fn cost(lines: &[LogLine]) -> Option<String> {
    let total = Some(Spend::of(lines).cost).filter(|cost| !cost.is_free())?;
    let costs: Vec<_> = lines.iter().map(|line| line.facts.cost().known().map(f64::from)).collect();
    let scale = range(costs.iter().flatten().copied().chain([0.0, f64::MIN_POSITIVE]));
    let bars = costs.iter().map(|cost| cost.map_or('?', |cost| bar(share(cost, scale))));
    Some(format!("{} {}", bars.collect::<String>(), paint(DIM, format!("{total} in all"))))
}

/// Labels and their trends, from runs that are oldest first. One run is no trend.
pub fn rows(lines: &[LogLine]) -> Vec<(&'static str, String)> {
    if lines.len() < 2 {
        return Vec::new();
    }
    let marks: String = lines.iter().map(|line| mark(line.outcome)).collect();
    let runs = format!("{marks} {}", paint(DIM, format!("the last {}", lines.len())));
    let metric = |(name, points): (&str, Vec<(_, f64)>)| {
        let (scale, last) = (range(points.iter().map(|point| point.1)), points.last()?.1);
        let bars: String = points.iter().map(|point| bar(share(point.1, scale))).collect();
        let label = format!("{} {}", text::one_line(name, 60), number(last));
        Some(("metric", format!("{bars} {}", paint(DIM, label))))
    };
    let metrics = metrics(lines).into_iter().take(MOST_METRICS).filter_map(metric);
    [("runs", runs)]
        .into_iter()
        .chain(cost(lines).map(|cost| ("cost", cost)))
        .chain(metrics)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        ids::RunId,
        log::{Facts, Role},
        money::{Cost, Money},
    };

    #[test]
    fn an_unknown_cost_is_not_drawn_as_a_free_run() {
        let dollars = |dollars| Cost::Known(Money::from_dollars(dollars));
        let runs = [
            (Outcome::Empty, Cost::FREE, -f64::MAX),
            (Outcome::Ok, dollars(7), f64::MAX),
            (Outcome::Failed, Cost::UNKNOWN, 0.0),
            (Outcome::Stopped, dollars(2), 0.1 + 0.2),
        ];
        let lines = runs.map(|(outcome, cost, value)| {
            let mut facts = Facts::of(&RunId::new(jiff::Timestamp::UNIX_EPOCH), None);
            facts.costs.insert(Role::Executor, cost);
            facts.metrics.insert("score".to_owned(), value);
            LogLine { outcome, summary: String::new(), facts }
        });
        let shown: Vec<_> = rows(&lines).iter().map(|row| text::printable(&row.1)).collect();
        assert_eq!(
            shown,
            ["·✓✗! the last 4", "▁█?▃ unknown (at least $9.00) in all", "▁█▅▅ score 0.3"]
        );
    }
}
