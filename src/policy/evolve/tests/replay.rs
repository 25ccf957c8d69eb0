use super::*;
use crate::policy::evolve::replay::Replay;

fn a_day() -> Record {
    let mut story = Story::new();
    story.offer("typo", "docs/a.md", Status::Watching);
    story.offer("crash", "src/a.rs", Status::Watching);
    story.offer("rewrite", "src/b.rs", Status::Rejected);
    story.offer("pruned", "src/c.rs", Status::Rejected);
    let pruned = story.entry("pruned").id();
    story.record.diffs.remove(&pruned);
    story.work("dear", Worked::Unchanged, "4");
    story.work("slow", Worked::Unchanged, "?").millis = 20 * 60_000;
    story.idle(18);
    story.record
}

#[test]
fn tells_what_a_fence_limits_and_a_schedule_would_have_done() {
    let new = contract(
        "schedule = 'every 6h'\nfence.allow = ['docs/**']\nlimits = { max_cost = 2, max_duration = '10m' }",
    );
    insta::assert_snapshot!(Replay::of(&contract("schedule = '@hourly'"), &new, &a_day()));
}

#[test]
fn the_same_contract_would_have_changed_nothing() {
    let same = contract("schedule = '@hourly'");
    let replay = Replay::of(&same, &same, &a_day());
    assert!(
        replay.blocked.is_empty() && replay.cuts.is_empty() && replay.pace.is_none(),
        "{replay}"
    );
}

#[test]
fn ignoring_a_key_that_led_to_a_merge_is_pointed_out() {
    let new = contract("discover = [{ run = 'poll', ignore = ['typo', 'dear'] }]");
    assert_eq!(Replay::of(&contract(""), &new, &a_day()).missed, ["typo"]);
}

#[test]
fn daily_limits_cut_the_later_runs_of_a_day() {
    for (limit, cut) in [("daily_runs = 2", 4), ("daily_cost = 3", 3), ("daily_cost = 8.5", 0)] {
        let replay = Replay::of(&contract(""), &contract(&format!("limits.{limit}")), &a_day());
        assert_eq!(replay.cuts.len(), cut, "{limit}");
    }
}

#[test]
fn a_cron_line_delays_a_change_to_its_next_slot() {
    let pace =
        Replay::of(&contract(""), &contract("schedule = '0 */2 * * *'"), &a_day()).pace.unwrap();
    assert_eq!((pace.runs, pace.delays), (12, [0, 60, 0, 60].map(Span::minutes).into()));
}
