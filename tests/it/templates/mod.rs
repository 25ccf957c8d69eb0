//! Each template as `loops add` writes it, over simulated days, with a scripted agent and its real scripts.

mod dependency_triage;
mod react_doctor;
mod upkeep;

use serde_json::Value;

use crate::support::world::World;

/// Keeps the prompt for `told`, which ends the agent with an error unless the prompt holds a text.
const AGENT_START: &str = r#"set -eu
prompt=$(cat)
knows() { case $prompt in *"$1"*) ;; *) return 1 ;; esac; }
told() { knows "$1" || { echo "the prompt lacks: $1" >&2; exit 1; }; }
loops report cost 0.01
"#;

impl World {
    /// Commits the checkout, and adds the template with `script` in every role.
    fn add_template(&self, template: &str, script: &str) -> String {
        self.commit("the project");
        self.script_agent(template, script);
        let agent = format!("sh {}/{template}.sh", self.root.display());
        self.loops(&["add", template, "--agent", &agent]).ok().all()
    }

    fn script_agent(&self, template: &str, script: &str) {
        self.write(self.root.join(format!("{template}.sh")), &format!("{AGENT_START}{script}\n"));
    }

    /// Ticks after `span`, asserts the outcome of the loop's run, and returns its reason.
    #[track_caller]
    fn later(&self, span: &str, name: &str, outcome: &str) -> String {
        self.advance(span);
        let runs = self.tick();
        let run = runs.iter().find(|run| run["loop"] == name);
        let run = run.unwrap_or_else(|| panic!("{name} was not due: {runs:#?}"));
        assert_eq!(run["outcome"], outcome, "{runs:#?}\n{}", self.sh("git log -4 --format=%B"));
        run["reason"].as_str().unwrap().to_owned()
    }

    /// The entries of a kind that have a status.
    fn with_status(&self, kind: &str, status: &str) -> Vec<Value> {
        let is_wanted = |entry: &Value| entry["kind"] == kind && entry["status"] == status;
        self.entries().into_iter().filter(is_wanted).collect()
    }

    /// The one change that waits for review, which has passed its checks.
    #[track_caller]
    fn offer(&self) -> Value {
        let offers = self.with_status("finding", "review");
        assert!(offers.len() == 1 && offers[0]["verdict"] == "passed", "{:#?}", self.entries());
        offers[0].clone()
    }

    #[track_caller]
    fn merge_entry(&self, entry: &Value) {
        self.sh(&format!("git merge -q --no-edit {}", text(entry, "branch")));
    }

    /// The values that the loop's log holds for a metric, oldest first.
    fn metric_values(&self, name: &str, metric: &str) -> Vec<f64> {
        let log = self.sh(&format!("cat .loops/logs/{name}/*.md"));
        let pattern = regex::Regex::new(&format!(r#""{metric}":([\d.]+)"#)).unwrap();
        pattern.captures_iter(&log).map(|found| found[1].parse().unwrap()).collect()
    }
}

#[track_caller]
fn text<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap_or_else(|| panic!("no {field} in {entry}"))
}
