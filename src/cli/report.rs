use std::{io::Write, process::ExitCode};

use anyhow::Result;

use super::Context;
use crate::{
    error::usage,
    model::{log::Role, report::Report},
};

pub fn run(context: &Context, report: &Report) -> Result<ExitCode> {
    let role = std::env::var("LOOPS_ROLE")
        .ok()
        .and_then(|role| serde_json::from_value::<Role>(role.into()).ok());
    let (Some(file), Some(role)) = (std::env::var_os("LOOPS_REPORTS"), role) else {
        return Err(usage(
            "`loops report` answers from inside a run, and this is none",
            "call it from an agent or a loop's script",
        ));
    };
    report.check(role).map_err(|cause| usage(cause, "see `loops report --help`"))?;
    // The run checks again, so a repository that cannot be read from here is no obstacle.
    if let (Report::Finding { to: Some(name), .. }, Ok(project)) = (report, context.project()) {
        project.folder(name)?;
    }
    // One write to a file in append mode, so that reports made at once do not mix.
    let line = serde_json::to_string(report)? + "\n";
    fs_err::File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
