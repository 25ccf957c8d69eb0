use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Context, landed};
use crate::{
    engine::{
        decide::{Decision, decide},
        project::Project,
    },
    error::{problem, usage},
    model::{entry::Kind, text},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// List snoozed, watched and closed entries too
    #[arg(long, global = true)]
    all: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the entries that are open, in review or blocked, best first
    List,
    /// Show one entry: verdict, flags, change, evidence, cost, and how to merge it
    Show { id: String },
    /// Send a draft, put a finding first in line, say yes to a question, or acknowledge an alert
    Approve {
        id: String,
        /// Change a draft's text in your editor first
        #[arg(long)]
        edit: bool,
    },
    /// Ask for changes; the next tick resumes the same branch
    Revise { id: String, text: String },
    /// Turn an entry down, and mute its key
    Reject {
        id: String,
        /// Why; later runs read it
        #[arg(long)]
        reason: String,
    },
    /// Hide an entry for a time, such as 3d, or until a date
    Snooze { id: String, when: String },
    /// Answer a question or a blocked entry
    Answer { id: String, text: String },
    /// Open a closed, snoozed or blocked entry again
    Reopen { id: String },
}

pub fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let project = context.project()?;
    let (id, decision) = match args.verb.unwrap_or(Verb::List) {
        Verb::List => return list(context, &project, args.all),
        Verb::Show { id } => return show(context, &project, &id).map(|()| ExitCode::SUCCESS),
        Verb::Approve { id, edit } => {
            let edited = edit.then(|| edit_draft(&project, &id)).transpose()?;
            (id, Decision::Approve(edited))
        }
        Verb::Revise { id, text } => (id, Decision::Revise(text)),
        Verb::Reject { id, reason } => (id, Decision::Reject(reason)),
        Verb::Snooze { id, when } => (id, Decision::Snooze(when)),
        Verb::Answer { id, text } => (id, Decision::Answer(text)),
        Verb::Reopen { id } => (id, Decision::Reopen),
    };
    let (entry, effect) = decide(&project, &id, &decision)?;
    if context.json {
        view::say_json(&view::inbox::json(&entry, project.lane_dir(&entry).as_deref()))?;
    } else {
        view::say(format!("{}: {effect}", entry.label()));
    }
    landed(&project)
}

/// The editor needs the terminal, so it alone runs with no supervisor.
fn edit_draft(project: &Project, id: &str) -> Result<String> {
    let draft = Project::find_entry(&project.journal.view()?, id)?;
    if draft.kind != Kind::Draft {
        return Err(usage(
            format!("--edit is for drafts, and {} is a {}", draft.id(), draft.kind),
            "leave it out",
        ));
    }
    let file = tempfile::Builder::new().suffix(".txt").tempfile()?;
    fs_err::write(file.path(), format!("{}\n", draft.body))?;
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let editor = variable("GIT_EDITOR")
        .or(project.repo.setting("core.editor"))
        .or(variable("VISUAL"))
        .or(variable("EDITOR"));
    let editor = editor.unwrap_or_else(|| "vi".to_owned());
    if !std::process::Command::new("sh")
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .arg(file.path())
        .status()?
        .success()
    {
        return Err(problem(
            format!("`{editor}` failed, so nothing was approved"),
            "set EDITOR to an editor that works",
        ));
    }
    Ok(text::decode(&fs_err::read(file.path())?))
}

pub fn show(context: &Context, project: &Project, id: &str) -> Result<()> {
    let review = project.review(id)?;
    if context.json {
        return view::say_json(&view::inbox::review_json(&review));
    }
    view::say(view::inbox::show(&review));
    Ok(())
}

fn list(context: &Context, project: &Project, all: bool) -> Result<ExitCode> {
    let inbox = project.inbox(&project.journal.view()?, all)?;
    inbox.unreadable.iter().for_each(|(_, flaw)| view::warn(flaw));
    if context.json {
        let entries = inbox
            .entries
            .iter()
            .map(|entry| view::inbox::json(entry, project.lane_dir(entry).as_deref()));
        view::say_json(&json!({"entries": entries.collect::<Vec<_>>()}))?;
    } else if inbox.entries.is_empty() {
        view::say("The inbox is empty.");
    } else {
        view::say(view::inbox::list(&inbox.entries));
    }
    Ok(ExitCode::SUCCESS)
}
