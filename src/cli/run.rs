use std::process::ExitCode;

use anyhow::Result;

use super::{Context, tick::finish};
use crate::{
    engine::{
        doctor::unused_contract,
        run::{self, Request, Trigger, Watcher},
        tick::broken_contract,
    },
    error::describe,
    exec::signals,
    model::{ids::LoopName, limits::StatedLimits},
    view::{self, progress::Console},
};

#[derive(clap::Args)]
pub struct Args {
    name: LoopName,
    /// Try the contract in your checkout; it moves no cursor, and publishes and sends nothing
    #[arg(long)]
    local: bool,
    /// Ask the sources and show the decisions and the prompt, but record and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    limits: StatedLimits,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let (project, console) = (context.offline_project()?, Console::new(!context.json));
    let project = if args.local { project } else { project.refreshed(args.dry_run)? };
    let folder =
        if args.local { project.local_folder(&args.name) } else { project.folder(&args.name) }?;
    if !args.local
        && let Some(notice) = unused_contract(&project, &args.name)
    {
        view::warn(describe(&notice));
    }
    signals::install()?;
    let reports = match project.load(&folder)? {
        Ok(this) => run::run(
            &project,
            &this,
            Trigger::Person,
            &Request { limits: args.limits, is_dry: args.dry_run, is_local: args.local },
            &console,
        )?,
        Err(flaw) => vec![broken_contract(&project, &folder, &flaw, args.dry_run || args.local)?],
    };
    for report in &reports {
        console.ended(report);
    }
    finish(context, &project, &reports, args.dry_run)
}
