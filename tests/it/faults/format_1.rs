//! A repository that version 0.1.0 wrote. The fixture never changes: a later version must open it
//! as it is.

use crate::support::world::World;

fn old_repository() -> World {
    let world = World::bare();
    world.set_variable(
        "FIXTURE",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.export"),
    );
    world.sh(r#"git init -q; git fast-import --quiet < "$FIXTURE"; git reset -q --hard"#);
    world
}

#[test]
fn every_file_is_read() {
    let world = old_repository();
    world.loops(&["check"]).ok();
    let describe = |entry: &serde_json::Value| {
        ["key", "kind", "status", "verdict"].map(|name| entry[name].as_str().unwrap()).join(" ")
    };
    let mut entries: Vec<_> = world.entries().iter().map(describe).collect();
    entries.sort();
    insta::assert_snapshot!(entries.join("\n"));
    assert_eq!(world.loops(&["log", "--json"]).ok().json()["runs"].as_array().unwrap().len(), 3);
    world.loops(&["signals"]).ok().says("No export");
    world.loops(&["show", "fix"]).ok().says("Remember the parser.");
    world.loops(&["cost"]).ok().says("$0.25");
    world.loops(&["dashboard"]).ok();
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn its_loops_go_on_where_they_stopped() {
    let world = old_repository();
    assert!(world.tick().is_empty());
    world.sh(&format!("git merge -q --no-edit {}", world.field("first", "branch")));
    world.advance("1h");
    world.loops(&["tick", "fix"]).ok();
    for (key, status) in [("first", "watching"), ("noise", "rejected"), ("after-7", "review")] {
        assert_eq!(world.field(key, "status"), status);
    }
}
