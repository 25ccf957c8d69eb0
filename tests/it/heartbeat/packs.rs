//! The packs that hold what `loops` writes, beside git's own housekeeping.

use crate::support::world::{LOOPS, World};

const IDLE: &str = "[[discover]]\nrun = 'true'";
/// Each run writes enough objects to be squeezed.
const FLOOD: &str = "[[discover]]\nrun = 'seq -f bug-$LOOPS_RUN-%g 1030'";

fn loose_objects(world: &World) -> usize {
    world.sh("git count-objects | cut -d' ' -f1").parse().unwrap()
}

fn packs(world: &World) -> Vec<String> {
    let names = world.sh("git fsck --strict >&2; ls .git/objects/pack");
    let is_usual = |name: &str| name.starts_with("pack-") || name == "multi-pack-index";
    assert!(names.lines().all(is_usual), "some git libraries would not read all of:\n{names}");
    names.lines().filter_map(|name| name.strip_suffix(".pack")).map(String::from).collect()
}

#[test]
fn runs_share_one_pack_unless_git_is_not_to_be_disturbed() {
    let cases = [
        ("true", 1),
        ("touch -t 202001010000 .git/gc.pid", 1),
        ("git config gc.auto 0", 0),
        (
            "git config core.repositoryFormatVersion 1; git config extensions.preciousObjects true",
            0,
        ),
        ("touch .git/gc.pid", 0),
        ("touch .git/objects/maintenance.lock", 0),
    ];
    for (setup, count) in cases {
        let world = World::with_loop("idle", IDLE);
        world.sh(setup);
        let users_own = loose_objects(&world);
        for _ in 0..3 {
            world.run("idle", "empty");
        }
        assert_eq!(packs(&world).len(), count, "{setup}");
        assert_eq!(loose_objects(&world) == users_own, count == 1, "{setup}");
    }
}

#[test]
fn a_pack_that_git_counts_on_stays_and_one_that_git_took_is_not_missed() {
    let keep = "for pack in .git/objects/pack/*.pack; do touch ${pack%pack}keep; done";
    for housekeeping in ["git multi-pack-index write", keep, "git gc -q"] {
        let world = World::with_loop("idle", IDLE);
        world.run("idle", "empty");
        world.sh(housekeeping);
        let before = packs(&world);
        world.run("idle", "empty");
        let after = packs(&world);
        assert!(before.iter().all(|pack| after.contains(pack)), "{housekeeping}");
        assert_eq!(after.len(), before.len() + 1, "{housekeeping}");
    }
}

#[test]
fn many_objects_are_squeezed_and_squeezed_packs_are_joined() {
    let world = World::with_loop("flood", FLOOD);
    for count in [1, 2, 3, 1] {
        world.run("flood", "ok");
        assert_eq!(packs(&world).len(), count);
    }
    assert!(world.sh("git verify-pack -s .git/objects/pack/*.idx").contains("chain length"));
    assert_eq!(world.entries().len(), 4 * 1030);
}

#[test]
fn git_and_other_loops_read_on_while_packs_are_replaced() {
    let world = World::with_loop("a", IDLE);
    world.set_loop("b", IDLE);
    world.sh(&format!(
        "repeat() {{ for round in $(seq 25); do \"$@\" > /dev/null || echo \"$*\" >> ~/failed; done; }}
        : > ~/failed
        repeat '{LOOPS}' run a & repeat '{LOOPS}' run b & repeat '{LOOPS}' log &
        repeat git log --patch; wait"
    ));
    assert_eq!(world.sh("cat ~/failed"), "");
    assert_eq!(world.sh("git log --oneline | grep -c 'nothing to do'"), "50");
    assert!(packs(&world).len() < 5);
}
