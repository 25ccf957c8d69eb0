use std::{num::NonZeroUsize, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::{
    engine::evolve::read_folder,
    git::trees::Item,
    model::ids::LoopName,
    policy::evolve::{
        compare::Comparison,
        diagnosis::{Diagnosis, USUAL_WINDOW},
        effect::Effect,
        mechanical::tune,
        replay::Replay,
    },
    view,
};

#[derive(clap::Args)]
pub struct Args {
    name: LoopName,
    /// Print the diagnosis; start no agent and change nothing
    #[arg(long, required = true)]
    dry_run: bool,
    /// How many of the last runs to look at
    #[arg(long, value_name = "N", default_value_t = const { NonZeroUsize::new(USUAL_WINDOW).unwrap() })]
    runs: NonZeroUsize,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    let (name, config) = (&args.name, &project.trunk.config);
    let (this, text) = (project.named(name)?, project.contract_text(&project.folder(name)?)?);
    let record = project.track_record(&project.journal.view()?, &this)?;
    let diagnosis = Diagnosis::of(&record, args.runs.get());
    let tuning = tune(&text, &this.contract, config, &record, &diagnosis);
    let mut parts = vec![diagnosis.to_string()];
    parts.extend(Effect::of(&record).map(|effect| effect.to_string()));
    parts.push(tuning.to_string());
    if !tuning.reasons.is_empty() {
        let repo = project.repo.scratch();
        let contract = Item::file(repo.write_blob(tuning.text.as_bytes())?);
        let tuned = repo.edit_tree(this.folder, [("loop.md", Some(contract))])?;
        let read = |tree| read_folder(&repo, config, name, tree);
        let (old, new) = (read(this.folder)?, read(tuned)?);
        parts.push(Comparison::of(&old, &new, record.now).to_string());
        parts.push(Replay::of(&old.contract, &new.contract, &record).to_string());
    }
    if context.json {
        let noise: Vec<_> = diagnosis.noise.iter().map(|noise| &noise.key).collect();
        view::say_json(&json!({
            "loop": name, "runs": diagnosis.figures.all.runs, "for_nothing": diagnosis.figures.for_nothing.runs,
            "noise": noise, "changes": tuning.reasons, "text": parts.concat(),
        }))?;
    } else {
        view::say(parts.concat());
    }
    Ok(ExitCode::SUCCESS)
}
