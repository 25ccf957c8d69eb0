use std::process::ExitCode;

use anyhow::Result;

use super::{Context, landed};
use crate::{engine::decide::set_paused, model::ids::LoopName, view};

/// With no reason, it resumes.
pub fn run(context: &Context, name: &LoopName, reason: Option<&str>) -> Result<ExitCode> {
    let project = context.project()?;
    view::say(match (set_paused(&project, name, reason)?, reason) {
        (true, Some(_)) => format!("{name} is paused; `loops resume {name}` starts it again."),
        (true, None) => format!("{name} runs again."),
        (false, Some(_)) => format!("{name} was paused already."),
        (false, None) => format!("{name} was not paused."),
    });
    landed(&project)
}
