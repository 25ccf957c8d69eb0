use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Context, exit_code};
use crate::view;

pub fn run(context: &Context) -> Result<ExitCode> {
    let project = context.project()?;
    let journal = project.journal.view()?;
    let statuses = project.statuses(&journal)?;
    if journal.is_waiting {
        view::warn(format!(
            "journal commits have not landed on {}; `loops tick` lands them unless git holds index.lock or cannot sign",
            project.journal.branch
        ));
    }
    if context.json {
        view::say_json(
            &json!({"loops": statuses.iter().map(view::status::json).collect::<Vec<_>>()}),
        )?;
    } else if statuses.is_empty() {
        view::say(format!("{} has no loops; `loops add` lists the templates.", project.trunk.name));
    } else {
        view::say(statuses.iter().map(view::status::status).collect::<Vec<_>>().join("\n"));
    }
    Ok(exit_code(statuses.iter().all(|status| status.problem.is_none())))
}
