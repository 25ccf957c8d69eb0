//! What the next tick makes of a run that was killed.

use std::process::Stdio;

use super::scripted::{Traces, assert_has, scripted};
use crate::support::world::{World, wait_until};

const HANG: &str = "touch $LOOPS_EVIDENCE/hanging; sleep 600";

fn kill_while_it_hangs(world: &World, args: &[&str]) {
    let mut run = world.command("loops").args(args).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the agent hangs", || !world.kept_files("hanging").is_empty());
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn people_are_told() {
    let world = scripted(HANG, "");
    world.write(".loops/config.toml", "[notify]\nrun = 'cat >>~/notices'\n");
    world.commit("notify");
    kill_while_it_hangs(&world, &["run", "fix"]);
    world.tick();
    assert_has(&world.sh("cat ~/notices"), "died during the run");
}

#[test]
fn it_counts_as_all_that_it_was_allowed_to_spend() {
    let world = scripted(HANG, "");
    kill_while_it_hangs(&world, &["run", "fix", "--max-cost", "18"]);
    world.tick();
    world.loops(&["status"]).says("$18.00 counts against the budget");
}
