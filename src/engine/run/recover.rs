//! Recording a run that died, and saving what its agent had done.

use anyhow::Result;

use super::{Glimpse, Halt, Marker, Run, RunReport, Watcher, desk::Desk, marker};
use crate::{
    agent::stored_secrets,
    engine::{ledger::state_of, project::Project},
    exec::end_strays,
    git::{lock::Lock, names_in},
    model::{
        entry::{Kind, Status},
        ids::LoopName,
        log::{Outcome, Role},
        money::Cost,
    },
    policy::budget::Allowance,
};

pub struct Unwatched;

impl Watcher for Unwatched {
    fn glimpse(&self, _: &Glimpse) {}

    fn ended(&self, _: &RunReport) {}
}

pub fn recover_all(project: &Project) -> Result<Vec<RunReport>> {
    let mut reports = Vec::new();
    for name in Marker::names(project) {
        if let Some(lock) = marker::lock(project, &name)? {
            let before = project.attention(&project.journal.view()?, &name)?;
            match recover(project, &name, &lock) {
                Ok(report) => {
                    reports.extend(report.inspect(|report| project.notify(before, report)));
                }
                Err(error) => {
                    reports.push(RunReport::failure(name.as_str(), crate::error::describe(&error)));
                }
            }
        }
    }
    Ok(reports)
}

/// With the lock in hand, a marker can only be a dead run's.
pub fn recover(project: &Project, name: &LoopName, lock: &Lock) -> Result<Option<RunReport>> {
    let Some(Marker { run: id, .. }) = Marker::read(project, name) else { return Ok(None) };
    end_strays(id.as_str());
    // With its contract broken or gone, the record waits until the loop can run again.
    let Ok(this) = project.named(name) else { return Ok(None) };
    let view = project.journal.view()?;
    if view.recent_log(name, 3)?.iter().any(|line| line.facts.run == id) {
        return Marker::clear(project, name).map(|()| None);
    }
    let mut desks = names_in(&project.home.run(name, &id).join("desks"));
    let is_evolve = desks.iter().any(|desk| desk.ends_with("-evolve"));
    let for_proposal = is_evolve.then(|| this.contract.for_proposal());
    let mut run = Run::new(project, &this, lock, state_of(&view, &this.contract)?, &Unwatched)?;
    (run.dir, run.facts.run, run.id) = (project.home.run(name, &id), id.clone(), id);
    run.contract = for_proposal.as_ref().unwrap_or(run.contract);
    run.results.push(Halt(Outcome::Interrupted, "`loops` died during the run".to_owned()));
    let (mut saved, mut is_unfinished) = (Vec::new(), false);
    if let Some(money) = run.found.spent.get(&run.id).copied() {
        run.allowance = Some(Allowance { money, limit: "max_cost" });
        // A flag may have given the dead run another cap than its contract's.
        run.limits.max_cost = money;
        run.charge(if is_evolve { Role::Evolve } else { Role::Executor }, Cost::UNKNOWN);
        // The dead run's agent could read its login, and may have copied it into its work.
        let login = |agent| stored_secrets(agent, &|name| run.variables.get(name));
        let logins = this.contract.agents().flat_map(login).collect();
        run.watch_for(logins);
        desks.retain(|desk| desk.ends_with("-executor"));
        desks.sort_by_key(|desk| (desk.len(), desk.clone()));
        for desk in desks {
            let desk = Desk::abandoned(Role::Executor, run.dir.join("desks").join(desk));
            let entry = desk.entry_id().and_then(|id| view.entry(&id).ok()?);
            run.clear_desk(&desk, entry.as_ref());
            run.cut_short
                .extend(entry.filter(|entry| entry.status == Status::Open).map(|entry| entry.id()));
        }
        let mut open = view.inbox()?.entries;
        open.retain(|entry| {
            entry.owner == *name
                && entry.status == Status::Open
                && (entry.kind == Kind::Proposal) == is_evolve
        });
        saved.extend(open.iter().filter_map(|entry| run.salvage(entry)));
        if is_evolve {
            run.salvage_proposal()?;
        }
        is_unfinished = !is_evolve || !open.is_empty();
    }
    let report = run.update(|run, txn, mut ledger, _| {
        for work in saved {
            run.apply_work(txn, &mut ledger, work)?;
        }
        if is_unfinished && this.contract.schedule.is_some() {
            ledger.books.state.wanted = Some("its last run died".to_owned());
        }
        run.conclude(txn, ledger, None)
    })?;
    run.tidy();
    Marker::clear(project, name).map(|()| Some(report))
}
