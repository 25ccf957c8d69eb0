//! A note of the time in which no loop is due, so that an idle tick need not read each contract.
//!
//! It names the rules and the states that it follows from, and says nothing once either differs.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    project::Project,
    tick::{is_due, timetable},
};
use crate::{
    git::{journal::Txn, read_note, replace_file},
    model::{contract::Contract, ids::digest, paths, state::State},
};

/// Fewer contracts are read in less time than the note takes.
const FEWEST_LOOPS: usize = 5;

fn note_file(project: &Project) -> PathBuf {
    project.repo.local_dir().join("lull")
}

fn premises(project: &Project, view: &Txn) -> Result<String> {
    let mut premises = Vec::from(env!("CARGO_PKG_VERSION"));
    let rules = project.repo.list(project.trunk.tree, paths::ROOT)?;
    let rules = rules.iter().filter(|(name, _)| !paths::JOURNAL_FOLDERS.contains(&name.as_str()));
    for (name, item) in rules {
        premises.extend([name.as_bytes(), b"/", item.id.as_bytes()].concat());
    }
    premises.extend(view.version_of(paths::STATE)?.iter().flat_map(|id| id.as_bytes()));
    Ok(digest(premises, 20))
}

/// Whether it is known that every contract is valid and no loop is due.
pub fn lasts(project: &Project, view: &Txn) -> Result<bool> {
    let note = read_note(note_file(project)).unwrap_or_default();
    let [noted, from, until] = note.split(' ').collect::<Vec<_>>()[..] else { return Ok(false) };
    let (Ok(from), Ok(until)) = (from.parse::<Timestamp>(), until.parse()) else {
        return Ok(false);
    };
    Ok((from..until).contains(&view.now()) && noted == premises(project, view)?)
}

/// `contracts` are all that the trunk has.
pub fn note(project: &Project, contracts: &[Contract]) -> Result<()> {
    if contracts.len() < FEWEST_LOOPS {
        return Ok(());
    }
    let view = project.journal.view()?;
    let (now, mut until) = (view.now(), Timestamp::MAX);
    for contract in contracts {
        let state = view.stored_state(&contract.name)?.unwrap_or_default();
        until = first_due(contract, &state, now).map_or(until, |due| due.min(until));
    }
    replace_file(&note_file(project), format!("{} {now} {until}", premises(project, &view)?))
}

/// A loop becomes due only at a slot or a retry, or at the end of a hold or a lease.
fn first_due(contract: &Contract, state: &State, now: Timestamp) -> Option<Timestamp> {
    let turns = [
        Some(now),
        timetable(contract).and_then(|table| table.next(state.served, now)),
        state.retry,
        state.hold.as_ref().map(|hold| hold.until),
        state.lease.as_ref().map(|lease| lease.until),
    ];
    turns.into_iter().flatten().filter(|time| *time >= now && is_due(contract, state, *time)).min()
}
