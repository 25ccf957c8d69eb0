//! What a run tells people, and when it keeps quiet.

use serde_json::Value;

use super::team::{OFFLINE, Team, fixer, intercept};
use crate::support::{
    web_server::{Answer, WebServer},
    world::World,
};

const BY_COMMAND: &str = "[notify]\nrun = 'cat >>~/notices'";

fn events(world: &World) -> Vec<Value> {
    let lines = world.sh("touch ~/notices; cat ~/notices");
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].clone())
        .collect()
}

fn tick_hourly(world: &World, times: usize) {
    for _ in 0..times {
        world.tick();
        world.advance("1h");
    }
}

#[test]
fn each_need_is_told_once_and_an_empty_run_never() {
    for (contract, expected) in [
        ("schedule = '@hourly'\n[[discover]]\nrun = 'true'".to_owned(), &[][..]),
        (fixer("touch fixed", ""), &["review"]),
        (fixer("loops report blocked 'No access'", ""), &["blocked"]),
        (fixer("exit 3", ""), &["failed", "paused"]),
        ("schedule = 'never'".to_owned(), &["alert"]),
    ] {
        let team = Team::plain(BY_COMMAND, &contract);
        tick_hourly(&team.laptop, 5);
        assert_eq!(events(&team.laptop), expected, "{contract}");
    }
}

#[test]
fn a_machine_that_stays_offline_says_so_once() {
    let team = Team::plain(BY_COMMAND, &fixer("touch fixed", ""));
    intercept(&team.laptop, OFFLINE);
    tick_hourly(&team.laptop, 3);
    assert_eq!(events(&team.laptop), ["failed"]);
}

#[test]
fn fresh_clones_post_one_notice_between_them_and_each_tick_pings() {
    let server = WebServer::start(|_| Answer::bytes(200, b"ok".into()));
    let config = "[notify]\nwebhook_env = 'HOOK'\nping_env = 'PING'";
    let team = Team::plain(config, &fixer("touch fixed", ""));
    for (name, path) in [("HOOK", "hook"), ("PING", "ping")] {
        team.laptop.set_variable(name, format!("{}/{path}", server.url));
    }
    team.ci().loops(&["tick", "--dry-run"]).ok();
    for span in ["1m", "1m", "1h"] {
        team.laptop.advance(span);
        team.ci().loops(&["tick"]).ok();
    }
    let asked: Vec<_> = server.exchanges().into_iter().map(|(asked, _)| asked).collect();
    let paths: Vec<_> = asked.iter().map(|asked| asked.path().to_owned()).collect();
    assert_eq!(paths, ["/hook", "/ping", "/ping", "/ping"]);
    assert_eq!(asked[0].json()["entry"], team.ci().field("bug", "id"));
}

#[test]
fn a_notice_that_cannot_be_sent_is_a_warning() {
    let team =
        Team::plain("[notify]\nrun = 'echo no display >&2; exit 1'", &fixer("touch fixed", ""));
    team.laptop.loops(&["tick"]).ok().says("cannot notify").says("no display");
}

#[test]
fn check_finds_a_mistake_in_the_notification_settings() {
    let world = World::with_loop("fix", "");
    world.write(".loops/config.toml", "[notify]\nwebhook = 'hooks.example/x'\n");
    world.loops(&["check"]).exits(1).says("config.toml").says("is not a URL");
}

#[test]
fn the_notice_of_a_pushed_lane_gives_its_verdict() {
    let team = Team::plain(BY_COMMAND, &fixer("touch fixed", ""));
    team.laptop.tick();
    let notices = team.laptop.sh("cat ~/notices");
    assert!(notices.contains("ready for review"), "{notices}");
}
