//! What holds for all templates, and the skill.

use super::text;
use crate::support::world::World;

#[test]
fn every_template_is_valid_for_every_kind_of_project_and_has_a_section_in_the_manual() {
    let manual = include_str!("../../../docs/templates.md");
    let projects = [
        ("notes.txt", ""),
        ("Cargo.toml", ""),
        ("package.json", r#"{"scripts": {"test": "vitest"}, "dependencies": {"react": "19"}}"#),
    ];
    for (file, content) in projects {
        let world = World::new();
        world.write(file, content);
        for template in world.loops(&["add", "--json"]).json()["templates"].as_array().unwrap() {
            let name = text(template, "name");
            world.loops(&["add", name, "--agent", "claude"]).ok();
            assert!(text(template, "summary").ends_with('.'), "{template}");
            assert!(!world.read(format!(".loops/{name}/loop.md")).contains("{{"), "{name}");
            assert!(manual.contains(&format!("| `{name}` |")), "{name}");
        }
        world.loops(&["check"]).ok();
    }
}

#[test]
fn the_skill_is_installed_on_request_and_is_not_committed() {
    let world = World::new();
    world.sh("mkdir src && cd src && loops skill && loops skill --dir mine");
    assert_eq!(
        world.sh("git status --short --untracked-files=all"),
        "?? .claude/skills/loops/SKILL.md\n?? src/mine/SKILL.md"
    );
    assert!(world.read("src/mine/SKILL.md").starts_with("---\nname: loops\n"));
    world.loops(&["skill", "--dir", "README.md"]).exits(1).says("README.md");
}

#[test]
fn the_contract_in_the_skill_works_as_the_skill_says() {
    let world = World::new();
    world.write("src/client.js", "legacy_fetch(url)\n");
    world.sh("loops init --no-hooks && loops skill && git add src && git commit -qm client");
    let skill = world.read(".claude/skills/loops/SKILL.md");
    let contract = skill.split("```markdown\n").nth(1).unwrap().split("```").next().unwrap();
    world.write(".loops/migrate/loop.md", contract);
    world.loops(&["check"]).ok();
    world.loops(&["run", "migrate", "--local", "--dry-run"]).ok().says("key: src/client.js");
}
