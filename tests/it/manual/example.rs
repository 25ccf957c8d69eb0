//! The README's one command, and this repository's own loops.

use super::ROOT;
use crate::support::world::{LOOPS, Ran, World};

#[test]
fn the_example_triages_a_project_and_leaves_nothing_behind() {
    let world = World::bare();
    fs_err::remove_file(world.home.join(".gitconfig")).unwrap();
    world.lend_cargo();
    world.set_variable("LOOPS_BIN", LOOPS);
    world.set_variable("TMPDIR", &world.repo);
    let script = format!("{ROOT}/examples/morning-triage.sh");
    let ran = Ran::from(world.command(&script).output().unwrap()).ok();

    let (broken, fixed) = ran.stdout.split_once("# A person fixes").unwrap();
    assert!(broken.contains("ok, 3 findings, 2 lanes opened, 1 waiting"), "{broken}");
    assert!(broken.contains("2 lanes, 1 waiting, nothing passed, nothing merged"), "{broken}");
    assert_eq!(broken.matches("+ loops/morning-triage/").count(), 2, "{broken}");
    assert!(fixed.contains("morning-triage: empty"), "{fixed}");
    assert!(fixed.contains("The inbox is empty."), "{fixed}");
    assert_eq!(world.sh("find \"$HOME\" . -mindepth 1"), "");
}

#[test]
fn this_repositorys_own_loops_pass_the_check_without_a_warning() {
    let world = World::new();
    world.set_variable("SOURCE", ROOT);
    world.sh("cp -R \"$SOURCE/.loops\" .");
    assert_eq!(world.loops(&["check"]).ok().all(), "2 loops checked, no errors.\n");
}
