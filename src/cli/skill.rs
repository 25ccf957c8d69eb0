use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use super::Context;
use crate::{error::problem, git::replace_file, view};

const SKILL: &str = include_str!("../../skills/loops/SKILL.md");
const USUAL_FOLDER: &str = ".claude/skills/loops";

#[derive(clap::Args)]
pub struct Args {
    /// The folder for SKILL.md [default: .claude/skills/loops in the repository]
    #[arg(long = "dir", value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let folder = match &args.folder {
        Some(folder) => context.dir.join(folder),
        None => context.repo()?.workdir().map(|root| root.join(USUAL_FOLDER)).ok_or_else(|| {
            problem("a bare repository has no folder for the skill", "name one with --dir")
        })?,
    };
    let file = folder.join("SKILL.md");
    replace_file(&file, SKILL)?;
    view::say(format!("Wrote {}. Ask your coding agent for a loop.", file.display()));
    Ok(ExitCode::SUCCESS)
}
