use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Context, landed};
use crate::{
    engine::prune::prune,
    model::text,
    view::{self, CAUTION, GOOD, paint},
};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would go, ignored files included, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    let lanes = prune(&project, args.dry_run)?;
    if context.json {
        return view::say_json(&json!({"lanes": lanes})).and_then(|()| landed(&project));
    }
    let (remove, free) =
        if args.dry_run { ("would remove", "Would free") } else { ("removed", "Freed") };
    let rows = lanes.iter().map(|lane| {
        let ignored = if lane.ignored.is_empty() {
            String::new()
        } else {
            format!("; ignored files go too: {}", lane.ignored.join(", "))
        };
        let name = lane.branch.clone().unwrap_or_else(|| lane.path.display().to_string());
        let verb = if lane.removed { paint(GOOD, remove) } else { paint(CAUTION, "kept") };
        vec![
            verb,
            name,
            view::bytes(lane.bytes),
            text::one_line(&format!("{}{ignored}", lane.reason), 400),
        ]
    });
    let size = |removed: bool| {
        view::bytes(
            lanes.iter().filter(|lane| lane.removed == removed).map(|lane| lane.bytes).sum(),
        )
    };
    let total = format!(
        "{}{free} {}; the lanes that stay take {}.",
        view::table(&[], rows),
        size(true),
        size(false)
    );
    view::say(if lanes.is_empty() { "There are no lanes to prune." } else { &total });
    landed(&project)
}
