use super::*;
use crate::policy::{
    evolve::{
        compare::{Comparison, Folder},
        diagnosis::Diagnosis,
        mechanical::{Tuning, tune},
    },
    fence::Patterns,
};

/// Also asserts that the result loosens nothing.
fn tuned(text: &str, story: &Story) -> Tuning {
    let (config, record) = (Config::default(), &story.record);
    let folder = |text| Folder::new(&name(), text, [].into(), &config).unwrap();
    let tuning = tune(text, &folder(text).contract, &config, record, &Diagnosis::of(record, 12));
    let comparison = Comparison::of(&folder(text), &folder(&tuning.text), record.now);
    assert!(!comparison.loosens(), "{comparison}");
    tuning
}

#[test]
fn edits_keep_comments_and_prose() {
    let mut story = Story::new();
    story.offer("a", "docs/[old] plan.md", Status::Rejected);
    story.offer("b", "docs/[old] plan.md", Status::Rejected);
    story.waste(12);
    let before = text(
        "# Hourly, for now.\nschedule = '7 * * * 1-5' # not at weekends\n\n[limits]\n# Generous.\nmax_cost = 10 # dollars",
    );
    let tuning = tuned(&before, &story);
    insta::assert_snapshot!(format!(
        "{}\nChanges that follow from the facts alone:\n- {}",
        tuning.text,
        tuning.reasons.join("\n- ")
    ));
    let deny = Folder::new(&name(), &tuning.text, [].into(), &Config::default())
        .unwrap()
        .contract
        .fence
        .deny;
    assert!(Patterns::new(&deny).matches("docs/[old] plan.md"));
}

#[test]
fn noise_is_ignored_at_its_source_once_and_slows_nothing() {
    let mut story = Story::new();
    for _ in 0..12 {
        story.work("say \"hi\"", Worked::Unchanged, "1");
    }
    let before = text("schedule = '@hourly'\n[[discover]]\nrun = 'poll' # the tracker");
    let after = tuned(&before, &story).text;
    assert_eq!(after, before.replace("tracker\n", "tracker\nignore = ['say \"hi\"']\n"));
    assert_eq!(tuned(&after, &story).text, after);
}

#[test]
fn a_schedule_that_pays_for_nothing_slows_down() {
    let mut story = Story::new();
    story.waste(12);
    for (old, new) in [
        ("every 1h", "every 6h"),
        ("every 12h", "every 1d"),
        ("@hourly", "0 */6 * * *"),
        ("*/5 * * * *", "*/30 * * * *"),
        ("*/10 * * * *", "0 * * * *"),
        ("15 */6 * * 1-5", "15 0 * * 1-5"),
        ("0 6 * * 1-5", "0 6 * * 1-5"),
        ("*/5 9-17 * * *", "*/5 9-17 * * *"),
        ("every 1d", "every 1d"),
    ] {
        let with = |schedule| text(&format!("schedule = \"{schedule}\""));
        assert_eq!(tuned(&with(old), &story).text, with(new));
    }
}

#[test]
fn weak_or_unknown_facts_change_nothing() {
    let cases: [fn(&mut Story); 5] = [
        |story| story.idle(12),
        |story| story.waste(7),
        |story| {
            story.waste(10);
            story.version = "already slower";
            story.waste(2);
        },
        |story| {
            for (key, fate) in
                [("a", Status::Rejected), ("b", Status::Rejected), ("c", Status::Watching)]
            {
                story.offer(key, "lib.rs", fate);
            }
        },
        |story| {
            story.work("a", Worked::Offered, "?");
            for _ in 0..12 {
                story.work("b", Worked::Offered, "0.1");
            }
        },
    ];
    for tell in cases {
        let (mut story, before) = (Story::new(), text("schedule = '@hourly'"));
        tell(&mut story);
        assert_eq!(tuned(&before, &story).text, before);
    }
}

#[test]
fn a_plain_markdown_contract_gains_front_matter() {
    let mut story = Story::new();
    story.offer("a", "lib.rs", Status::Rejected);
    story.offer("b", "lib.rs", Status::Rejected);
    assert_eq!(
        tuned("Fix it.\n", &story).text,
        "+++\n[fence]\ndeny = [\"/lib.rs\"]\n+++\n\nFix it.\n"
    );
}
