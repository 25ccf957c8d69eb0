//! `loops init && loops tick` on each kind of project, with a stand-in that prints as its runner
//! does.

use crate::support::{forge::write_script, world::World};

fn keys_found(files: &[(&str, &str)], program: &str, printed: &str) -> (World, Vec<String>) {
    let world = World::new();
    for (path, content) in files {
        world.write(path, content);
    }
    world.commit("a project");
    let bin = world.root.join("bin");
    write_script(&bin.join(program), &format!("cat <<'END'\n{printed}\nEND\nexit 1"));
    world.set_variable("PATH", format!("{}:{}", bin.display(), world.sh("echo \"$PATH\"")));
    world.loops(&["init"]).ok();
    world.loops(&["tick"]).ok();
    let entries = world.entries();
    let keys = entries.iter().map(|entry| entry["key"].as_str().unwrap().to_owned()).collect();
    (world, keys)
}

#[test]
fn failing_tests_are_found_in_cargo_pytest_and_go_projects() {
    let cases = [
        (
            "Cargo.toml",
            "cargo",
            "test a::good ... ok\ntest a::bad ... FAILED\ntest src/lib.rs - f (line 3) ... FAILED",
            ["a::bad", "src/lib.rs - f"],
        ),
        (
            "pytest.ini",
            "pytest",
            "PASSED t/a.py::good\nFAILED t/a.py::T::bad[a - b] - assert 1\nERROR t/b.py",
            ["t/a.py::T::bad[a - b]", "t/b.py"],
        ),
        (
            "go.mod",
            "go",
            "--- FAIL: TestBad (0.00s)\nFAIL\nFAIL\tm/a\t0.1s\nFAIL\tm/b [build failed]",
            ["TestBad", "m/b"],
        ),
    ];
    for (file, program, printed, keys) in cases {
        assert_eq!(keys_found(&[(file, "")], program, printed).1, keys);
    }
}

#[test]
fn failing_tests_are_found_for_each_node_runner() {
    let cases: [(&str, &str, &[&str]); 5] = [
        (
            "jest",
            "● Validation Warning:\n  ● Console\n  ● Cart › adds\n  ● Divides\n  ● Counts",
            &["Cart › adds", "Divides", "Counts"],
        ),
        ("vitest run", " FAIL  a.ts > adds\n FAIL  b.ts [ b.ts ]", &["a.ts > adds", "b.ts"]),
        ("node --test", "ok 1 - good\nnot ok 2 - bad\nnot ok 3 - later # TODO", &["bad"]),
        ("node --test", "✖ bad (1.5ms)\n✖ failing tests:\n✖ bad (1.5ms)", &["bad"]),
        ("mocha", "1 failing", &["npm test fails"]),
    ];
    for (script, printed, keys) in cases {
        let package = format!(r#"{{"scripts": {{"test": "{script}"}}}}"#);
        assert_eq!(keys_found(&[("package.json", &package)], "npm", printed).1, keys);
    }
}

#[test]
fn the_script_with_the_runner_is_called_through_the_projects_package_manager() {
    let package = r#"{"scripts": {"test": "pnpm lint && pnpm unit", "lint": "x", "unit": "jest"}}"#;
    let files = [("package.json", package), ("pnpm-lock.yaml", "")];
    let (world, keys) = keys_found(&files, "pnpm", "  ● adds");
    assert_eq!(keys, ["adds"]);
    assert!(world.read(".loops/morning-triage/loop.md").contains(r#"run = "pnpm run unit""#));
}
