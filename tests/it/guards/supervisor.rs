//! Every run ends, with all its processes, and its work is kept.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Stdio},
};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::scripted::{HOURLY, Traces, assert_has, contract, scripted};
use crate::support::world::{LOOPS, Ran, World, wait_until};

/// Leaves a child in a session of its own, deaf to polite signals, with its id in `child.pid`.
const DETACH: &str = r#"(setsid sh -c 'trap "" TERM HUP INT; echo $$ > next; mv next child.pid; exec sleep 600' &)
    until test -f child.pid; do sleep 0.05; done"#;

/// The first call detaches a child and hangs. Later calls finish, unless that child is alive.
fn hanging() -> World {
    let script = format!(
        "if test -f child.pid; then grep -q ') [^Z]' /proc/$(cat child.pid)/stat && touch beside; touch fixed; exit; fi
        echo half way >> $LOOPS_STATE; loops report finding --key noticed; {DETACH}; sleep 600"
    );
    scripted(&script, HOURLY)
}

fn start(world: &World, args: &[&str]) -> Child {
    let mut command = world.command(LOOPS);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn detached_child(world: &World) -> Pid {
    wait_until("the agent has a child", || !world.kept_files("child.pid").is_empty());
    Pid::from_raw(world.read(&world.kept_files("child.pid")[0]).trim().parse().unwrap()).unwrap()
}

fn stat(pid: Pid) -> String {
    fs_err::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default()
}

fn is_gone(pid: Pid) -> bool {
    test_kill_process(pid).is_err() || stat(pid).contains(") Z ")
}

#[test]
fn a_detached_child_ends_with_the_agent() {
    let world = scripted(DETACH, "");
    world.run("fix", "ok");
    assert!(is_gone(detached_child(&world)));
}

#[test]
fn a_signal_ends_everything_keeps_the_work_and_frees_the_lock() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = hanging();
        let run = start(&world, &["run", "fix"]);
        let child = detached_child(&world);
        kill_process(Pid::from_child(&run), signal).unwrap();
        Ran::from(run.wait_with_output().unwrap()).exits(1).says("interrupted");
        assert!(is_gone(child));
        assert_eq!(world.changed(), "child.pid");
        world.run("fix", "ok");
    }
}

#[test]
fn after_kill_9_the_agent_is_gone_and_the_next_tick_records_and_resumes_once() {
    let world = hanging();
    let mut run = start(&world, &["tick"]);
    let child = detached_child(&world);
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the agent's child is gone", || is_gone(child));

    world.advance("1m");
    for tick in [start(&world, &["tick"]), start(&world, &["tick"])] {
        tick.wait_with_output().unwrap();
    }
    let log = world.loops(&["log", "--json"]).ok().json();
    let outcomes: Vec<_> =
        log["runs"].as_array().unwrap().iter().map(|run| &run["outcome"]).collect();
    assert_eq!(outcomes, ["interrupted", "ok"]);
    assert!(log["runs"][0]["cost"].is_null());
    assert_eq!(world.changed(), "child.pid\nfixed");
    assert_has(&world.read(".loops/state/fix.md"), "half way");
    assert_eq!(world.field("noticed", "status"), "open");
}

#[test]
#[cfg(target_os = "linux")]
fn if_the_supervisor_is_killed_too_the_next_tick_ends_the_agent() {
    let world = hanging();
    let mut run = start(&world, &["tick"]);
    let child = detached_child(&world);
    // The supervisor has adopted the detached child.
    let parent = || {
        stat(child)
            .rsplit(") ")
            .next()?
            .split(' ')
            .nth(1)
            .and_then(|id| Pid::from_raw(id.parse().ok()?))
    };
    let is_supervisor = |pid| stat(pid).contains(&format!(" {} ", run.id()));
    wait_until("the child is adopted", || parent().is_some_and(is_supervisor));
    let supervisor = parent().unwrap();
    kill_process(supervisor, Signal::STOP).unwrap();
    kill_process(Pid::from_child(&run), Signal::STOP).unwrap();
    kill_process(supervisor, Signal::KILL).unwrap();
    run.kill().unwrap();
    run.wait().unwrap();

    world.tick();
    assert!(is_gone(child));
    assert_eq!(world.changed(), "child.pid\nfixed");
}

#[test]
#[cfg(target_os = "linux")]
fn killing_loops_by_its_name_or_command_line_would_miss_the_supervisor() {
    let world = World::with_loop(
        "look",
        "[[discover]]\nrun = 'cat /proc/$PPID/cmdline /proc/$PPID/comm | tr -d \"\\000\"'",
    );
    world.run("look", "ok");
    assert_eq!(world.entries()[0]["key"], "loopkeeperloopkeeper");
}

#[test]
fn an_agent_gets_no_terminal_and_its_input_ends() {
    let world = scripted("cat > /dev/null; (: < /dev/tty) || touch alone", "");
    let mut run = start(&world, &["run", "fix"]);
    let _open_input = run.stdin.take();
    Ran::from(run.wait_with_output().unwrap()).ok();
    assert_eq!(world.changed(), "alone");
}

#[test]
#[ignore = "needs `script` from util-linux"]
fn a_terminal_shows_stage_action_time_and_cost_and_the_agent_cannot_reach_it() {
    let world = scripted(
        "loops report cost 1.25; echo reading; (: < /dev/tty) || touch alone; sleep 2",
        "",
    );
    let screen = world.sh("TERM=xterm NO_COLOR=1 script -qec 'loops run fix' /dev/null");
    let line =
        regex::Regex::new(r"fix \d+s \$1\.25/\$5\.00 · executor 1/3 on .*bug.* reading").unwrap();
    assert!(line.is_match(&screen), "{screen}");
    assert_eq!(world.changed(), "alone");
}

#[test]
fn another_process_can_follow_a_run_but_not_start_a_second() {
    let world = scripted("echo reading the code; until test -f go; do sleep 0.05; done", "");
    let run = start(&world, &["run", "fix"]);
    let mut follower = start(&world, &["log", "fix", "--follow"]);
    let mut lines = BufReader::new(follower.stdout.take().unwrap());
    let line =
        lines.by_ref().lines().map(Result::unwrap).find(|line| line.ends_with("reading the code"));
    assert_has(&line.unwrap(), "executor 1/3");
    world.loops(&["run", "fix"]).exits(1).says("running already");

    world.write(world.lane().join("go"), "");
    Ran::from(run.wait_with_output().unwrap()).ok();
    assert_has(&std::io::read_to_string(lines).unwrap(), "ready for review");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_stored_login_is_still_a_secret_when_a_dead_runs_work_is_saved() {
    let token = "made-up-token-0f-a-subscriber";
    let world = World::with_loop("fix", &contract("agent = 'claude'", ""));
    let login = format!(r#"{{"claudeAiOauth": {{"accessToken": "{token}"}}}}"#);
    world.write(world.home.join(".claude/.credentials.json"), &login);
    world.install(
        "claude",
        &format!("cat ~/.claude/.credentials.json | tee notes > $LOOPS_STATE; {DETACH}; sleep 600"),
    );
    let mut run = start(&world, &["run", "fix"]);
    detached_child(&world);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(world.tick()[0]["outcome"], "interrupted");
    assert_eq!(world.field("bug", "status"), "blocked");
    assert!(!world.has_committed(token));
}
