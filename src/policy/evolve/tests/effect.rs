use super::*;
use crate::policy::evolve::effect::{Effect, Judgement};

type Telling = fn(&mut Story);

fn effect(versions: &[(&'static str, Telling)]) -> Effect {
    let mut story = Story::new();
    for (version, tell) in versions {
        story.version = version;
        tell(&mut story);
    }
    Effect::of(&story.record).unwrap()
}

fn offers(story: &mut Story, fate: Status) {
    for _ in 0..4 {
        story.offer(&story.record.now.to_string(), "a", fate);
    }
}

fn healthy(story: &mut Story) {
    offers(story, Status::Watching);
    story.idle(20);
}

fn wasteful(story: &mut Story) {
    offers(story, Status::Watching);
    story.waste(20);
}

#[test]
fn less_waste_for_the_same_changes_is_better() {
    insta::assert_snapshot!(effect(&[("old", wasteful), ("new", healthy)]));
}

#[test]
fn each_way_of_getting_worse_is_named() {
    let cases: [(Telling, &str); 4] = [
        (wasteful, "it costs more"),
        (|story| story.idle(24), "stopped offering"),
        (
            |story| {
                offers(story, Status::Rejected);
                story.idle(20);
            },
            "changes are rejected",
        ),
        (
            |story| {
                for _ in 0..8 {
                    story.run(Outcome::Failed, "broken");
                }
            },
            "end in trouble",
        ),
    ];
    for (tell, why) in cases {
        let effect = effect(&[("old", healthy), ("new", tell)]);
        assert!(
            matches!(effect.judgement, Judgement::Worse(_)) && effect.to_string().contains(why),
            "{effect}"
        );
    }
}

#[test]
fn few_runs_equal_figures_and_a_revert_are_not_worse() {
    assert_eq!(
        effect(&[("old", healthy), ("new", |story| story.waste(7))]).judgement,
        Judgement::TooEarly
    );
    assert_eq!(effect(&[("old", healthy), ("new", healthy)]).judgement, Judgement::Same);
    assert_eq!(
        effect(&[("old", healthy), ("new", healthy), ("old", wasteful)]).judgement,
        Judgement::Same
    );
}

#[test]
fn a_cost_that_became_unknown_is_no_saving() {
    let unpriced: Telling = |story| {
        for _ in 0..4 {
            story.work(&story.record.now.to_string(), Worked::Offered, "?");
        }
        story.idle(20);
    };
    assert_eq!(effect(&[("old", healthy), ("new", unpriced)]).judgement, Judgement::Same);
}
