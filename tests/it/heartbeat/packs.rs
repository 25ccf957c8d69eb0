//! The packs that hold what `loops` writes, beside git's own housekeeping.

use std::process::Stdio;

use crate::support::world::{LOOPS, World, wait_until};

const IDLE: &str = "[[discover]]\nrun = 'true'";
/// Each run writes enough objects to be squeezed.
const FLOOD: &str = "[[discover]]\nrun = 'seq -f bug-$LOOPS_RUN-%g 1030'";

fn loose_objects(world: &World) -> usize {
    world.sh("git count-objects | cut -d' ' -f1").parse().unwrap()
}

fn packs(world: &World) -> Vec<String> {
    let names = world.sh("git fsck --strict >&2; ls .git/objects/pack");
    let is_usual = |name: &str| name.starts_with("pack-") || name.starts_with("multi-pack-index");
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
        ("mkdir .git/objects/pack/multi-pack-index.d", 0),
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
    for housekeeping in [keep, "git gc -q"] {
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

#[test]
fn a_repack_between_writing_a_commit_and_moving_the_ref_loses_nothing() {
    let world = World::with_loop("idle", IDLE);
    world.run("idle", "empty");
    let (refs, before) =
        (fs_err::File::open(world.repo.join(".git/loops/locks/refs")).unwrap(), packs(&world));
    refs.lock().unwrap();
    let mut run = world.command(LOOPS).args(["run", "idle"]).stdout(Stdio::null()).spawn().unwrap();
    let old = world.repo.join(format!(".git/objects/pack/{}.pack", before[0]));
    wait_until("the commit is written", || !old.exists());
    world.sh("git repack -adq");
    drop(refs);
    assert!(run.wait().unwrap().success());
    assert_eq!(world.sh("git fsck --strict && git log --oneline | grep -c 'nothing to do'"), "2");
    assert_eq!(world.sh("find .git/objects -name '*.keep'"), "");
}

#[test]
fn beside_a_multi_pack_index_no_pack_is_replaced_and_loose_objects_still_get_packed() {
    let world = World::with_loop("idle", IDLE);
    world.set_loop("flood", FLOOD);
    world.run("idle", "empty");
    world.sh("git multi-pack-index write");
    let (before, users_own) = (packs(&world), loose_objects(&world));
    world.run("idle", "empty");
    assert_eq!(packs(&world), before);
    world.run("flood", "ok");
    assert_eq!((packs(&world).len(), loose_objects(&world)), (2, users_own));
}

#[test]
fn a_multi_pack_index_that_was_written_while_a_pack_was_replaced_is_dropped() {
    let world = World::with_loop("idle", IDLE);
    world.run("idle", "empty");
    world.sh("git multi-pack-index write; mv .git/objects/pack/multi-pack-index ~");
    world.run("idle", "empty");
    // Written again, it has the new pack too, and still sends readers to the old one.
    world.sh("mv ~/multi-pack-index .git/objects/pack; git multi-pack-index write");
    world.run("idle", "empty");
    world.sh("git multi-pack-index write; git fsck --strict; git log --patch");
}

#[test]
fn a_journal_that_is_shared_gets_squeezed_too() {
    let world = World::with_loop("flood", FLOOD);
    world.sh("git init -q --bare ../remote.git; git remote add origin ../remote.git");
    world.loops(&["init", "--remote", "origin"]).ok();
    world.sh("git push -q origin main");
    world.run("flood", "ok");
    assert!(world.sh("git verify-pack -s .git/objects/pack/*.idx").contains("chain length"));
}

#[test]
fn packs_are_as_readable_as_git_would_make_them() {
    for (setup, mode) in
        [("true", "-r--------"), ("git config core.sharedRepository group", "-r--r-----")]
    {
        let world = World::with_loop("idle", IDLE);
        let modes = "ls -l .git/objects/pack/pack-* | cut -c1-10 | uniq";
        assert_eq!(world.sh(&format!("{setup}; umask 077; '{LOOPS}' run idle >&2; {modes}")), mode);
    }
}

#[test]
fn a_pack_that_a_crash_left_without_an_index_goes_with_the_next_run() {
    let world = World::with_loop("idle", IDLE);
    world.run("idle", "empty");
    world.sh("name=$(printf %040d 0); echo \"$name 8\" >> .git/loops/locks/packs
        cd .git/objects/pack; touch pack-$name.pack pack-$name.keep");
    world.run("idle", "empty");
    assert_eq!(world.sh("git count-objects -v | grep ^garbage"), "garbage: 0");
}
