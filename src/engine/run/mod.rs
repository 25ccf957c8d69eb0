//! One run of one loop.
//!
//! ```text
//! discover -> settle, file, plan -> [orchestrator] -> lane -> executor -> fence -> verify -> record
//! ```

mod attend;
mod call;
mod correspondence;
mod desk;
mod discover;
mod dispatch;
mod evidence;
mod execute;
mod inspect;
mod lanes;
mod marker;
mod plan;
mod propose;
mod record;
mod recover;
mod reported;
mod result;
mod roles;
mod save;
mod verify;

use std::{io::Write, path::PathBuf, time::Instant};

use anyhow::Result;
pub use inspect::{Inspection, edit_refusal, inspect};
use jiff::Timestamp;
pub use marker::{Marker, lock_name};
pub use propose::Evolution;
pub use record::FAILING_ALERT;
pub use recover::recover_all;
pub use reported::FINISHED_KEY;
pub use verify::verify_entry;

use super::{
    ledger::state_of,
    project::{Loop, Project},
    tick,
    variables::Variables,
};
use crate::{
    error::{describe, problem},
    exec::signals,
    git::lock::Lock,
    model::{
        contract::Contract,
        ids::{EntryId, RunId},
        limits::{Limits, StatedLimits},
        log::{Facts, Outcome, Role},
        money::{Cost, Money},
        report::Report,
        state::{Hold, State},
        text,
    },
    policy::{budget::Allowance, secrets::Secrets},
};
pub use desk::credential_in_git_config;

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub limits: StatedLimits,
    /// Decide, and record nothing.
    pub is_dry: bool,
    /// The contract is the checkout's, so no cursor moves and no slot is served.
    pub is_local: bool,
}

pub struct Event {
    pub name: String,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    Schedule,
    Event(&'a Event),
    Person,
    /// The run improves the loop, instead of doing its work.
    Evolve(Evolution),
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct RunReport {
    pub name: String,
    pub outcome: Outcome,
    pub reason: String,
    pub cost: Cost,
    /// The decisions, as the commits' bodies give them.
    pub notes: Vec<String>,
    /// For a dry run: the presets that it would start, and their prompts.
    pub agents: Vec<String>,
    pub prompts: Vec<String>,
}

impl RunReport {
    pub fn failure(name: &str, reason: String) -> Self {
        Self {
            name: name.to_owned(),
            outcome: Outcome::Failed,
            reason,
            cost: Cost::FREE,
            notes: Vec::new(),
            agents: Vec::new(),
            prompts: Vec::new(),
        }
    }
}

/// What a run is doing at this moment.
pub struct Glimpse<'a> {
    pub name: &'a str,
    pub stage: &'a str,
    pub action: &'a str,
    pub elapsed: std::time::Duration,
    /// What is spent, and the cap, once an agent is at work.
    pub spend: Option<(Money, Money)>,
}

pub trait Watcher {
    fn glimpse(&self, glimpse: &Glimpse);
    fn ended(&self, report: &RunReport);
}

/// Ends a stage early, for a reason that is an outcome and not a fault.
#[derive(Clone, Debug)]
pub struct Halt(pub Outcome, pub String);

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Halt {}

impl Halt {
    fn of(error: &anyhow::Error) -> Self {
        error
            .downcast_ref::<Self>()
            .cloned()
            .unwrap_or_else(|| Self(Outcome::Failed, describe(error)))
    }

    fn fuse(key: &str, value: impl std::fmt::Display) -> anyhow::Error {
        Self(Outcome::Stopped, format!("{key} = {value} was reached")).into()
    }
}

struct Run<'a> {
    project: &'a Project,
    this: &'a Loop,
    contract: &'a Contract,
    trigger: Trigger<'a>,
    request: &'a Request,
    watcher: &'a dyn Watcher,
    lock: &'a Lock,
    limits: Limits,
    id: RunId,
    started: Instant,
    began: Timestamp,
    dir: PathBuf,
    variables: Variables,
    secrets: Secrets,
    /// The private text of the entries that agents were given.
    privacy: crate::policy::privacy::Privacy,
    /// Logins that agents were given, which must stay out of the journal too.
    logins: Vec<(String, String)>,
    /// The state as the run found it.
    found: State,
    /// The memory as commands have left it, and as the journal last had it.
    memory: String,
    recorded_memory: String,
    /// A memory that could not be taken, and why.
    refused_memory: Option<(String, String)>,
    facts: Facts,
    /// Set once the run holds the lease.
    allowance: Option<Allowance>,
    /// What counts against the allowance, estimates included.
    spent: Money,
    stage: String,
    /// Reports that the journal has yet to hear, with the entry that was at hand.
    reports: Vec<(Option<EntryId>, Report)>,
    /// The entries that the run has taken and not yet begun.
    claimed: Vec<EntryId>,
    hold: Option<Hold>,
    /// Lanes that were offered, which the journal has yet to hear of.
    published: Vec<super::team::Published>,
    /// What each stage came to, worst last when sorted.
    results: Vec<Halt>,
    notes: Vec<String>,
}

/// Runs the loop. Before its own report come those of earlier runs that died.
pub fn run(
    project: &Project,
    this: &Loop,
    trigger: Trigger,
    request: &Request,
    watcher: &dyn Watcher,
) -> Result<Vec<RunReport>> {
    let name = this.name();
    if let Some(missing) = project.missing_needs(&this.contract) {
        return Err(problem(
            format!("{name} is paused: {missing}"),
            "export it, or put it in the file that `env_file` names in .loops/config.toml",
        ));
    }
    if project.trunk.is_unpublished && !request.is_local {
        let cause = format!(
            "with a remote, rules come from its {}, which has no .loops folder yet",
            project.trunk.name
        );
        return Err(problem(cause, "push or merge the commit that adds it"));
    }
    let lock = match (marker::lock(project, name)?, trigger) {
        (Some(lock), _) => lock,
        (None, Trigger::Schedule) => return Ok(Vec::new()),
        // An event comes once, so it waits its turn.
        (None, Trigger::Event(_)) => project.repo.lock(&lock_name(name))?,
        (None, Trigger::Person | Trigger::Evolve(_)) => {
            return Err(problem(
                format!("{name} is running already"),
                format!("watch it with `loops log {name} --follow`"),
            ));
        }
    };
    let before = if request.is_dry || request.is_local || project.trunk.config.notify.is_silent() {
        None
    } else {
        project.attention(&project.journal.view()?, name)?
    };
    let mut reports = if request.is_dry {
        Vec::new()
    } else {
        Vec::from_iter(recover::recover(project, name, &lock)?)
    };
    let found = state_of(&project.journal.view()?, &this.contract)?;
    // Another tick may have served the slot while this one was on its way.
    if matches!(trigger, Trigger::Schedule)
        && !tick::is_due(&this.contract, &found, project.repo.clock.now())
    {
        return Ok(reports);
    }
    let for_proposal = matches!(trigger, Trigger::Evolve(_)).then(|| this.contract.for_proposal());
    let mut run = Run::new(project, this, &lock, found, watcher)?;
    run.contract = for_proposal.as_ref().unwrap_or(run.contract);
    (run.trigger, run.request, run.limits) =
        (trigger, request, this.contract.limits(request.limits));
    if !request.is_dry {
        Marker::set(project, name, &run.id)?;
    }
    let report = run.stages();
    if report.is_ok() && !request.is_dry {
        Marker::clear(project, name)?;
    }
    run.tidy();
    reports.extend(report?);
    if let Some(last) = reports.last() {
        project.notify(before, last);
    }
    Ok(reports)
}

impl<'a> Run<'a> {
    fn new(
        project: &'a Project,
        this: &'a Loop,
        lock: &'a Lock,
        found: State,
        watcher: &'a dyn Watcher,
    ) -> Result<Self> {
        const PLAIN: &Request =
            &Request { limits: StatedLimits::NONE, is_dry: false, is_local: false };
        let began = project.repo.clock.now();
        let id = RunId::new(began);
        project.home.prepare()?;
        let mut run = Self {
            project,
            this,
            contract: &this.contract,
            trigger: Trigger::Person,
            request: PLAIN,
            watcher,
            lock,
            limits: this.contract.limits(StatedLimits::NONE),
            started: Instant::now(),
            began,
            dir: project.home.run(this.name(), &id),
            variables: Variables::load(&project.repo, &project.trunk.config)?,
            secrets: Secrets::default(),
            privacy: crate::policy::privacy::Privacy::default(),
            logins: Vec::new(),
            memory: found.memory.clone(),
            recorded_memory: found.memory.clone(),
            refused_memory: None,
            found,
            facts: Facts::of(&id, Some(this.version())),
            id,
            allowance: None,
            spent: Money::ZERO,
            stage: String::new(),
            reports: Vec::new(),
            claimed: Vec::new(),
            hold: None,
            published: Vec::new(),
            results: Vec::new(),
            notes: Vec::new(),
        };
        run.watch_for(Vec::new());
        Ok(run)
    }

    /// `None` if the slot turned out to be another machine's.
    fn stages(&mut self) -> Result<Option<RunReport>> {
        if let Trigger::Evolve(evolution) = self.trigger {
            return self.evolve(evolution).map(Some);
        }
        self.publish()?;
        let discovery = self.discover();
        match self.plan(&discovery)? {
            plan::Plan::Done(report) => Ok(report),
            plan::Plan::Agents { orchestrate } => {
                let last = self.work(orchestrate).unwrap_or_else(|error| {
                    self.results.push(Halt::of(&error));
                    None
                });
                let last = self.dispatch(last)?;
                // Another machine can offer a lane only once the journal says that it is finished.
                let last = match last {
                    Some(work) if self.shares() => {
                        self.record_work(work).and_then(|()| self.publish()).map(|()| None)?
                    }
                    last => last,
                };
                self.record(last).map(Some)
            }
        }
    }

    /// Returns the last entry's work, which shares a commit with the log line.
    fn work(&mut self, orchestrate: bool) -> Result<Option<execute::Work>> {
        if orchestrate {
            self.orchestrate()?;
        }
        let mut last = None;
        while !self.claimed.is_empty() && self.contract.executor.is_some() {
            if let Some(work) = last.take() {
                self.record_work(work)?;
            }
            let id = self.claimed.remove(0);
            let Some(work) = self.execute(&id)? else { continue };
            self.back_up(&work.entry);
            let goes_on = work.leaves_room() && self.check_fuses().is_ok();
            last = Some(work);
            if !goes_on {
                break;
            }
        }
        Ok(last)
    }

    /// Vets and sends drafts, once the journal has them. Returns the work that it has yet to hear of.
    fn dispatch(&mut self, last: Option<execute::Work>) -> Result<Option<execute::Work>> {
        if self.contract.actions.is_empty() || self.request.is_local {
            return Ok(last);
        }
        match last {
            Some(work) => self.record_work(work)?,
            None => self.update(|run, txn, mut ledger, _| {
                run.commit(txn, &mut ledger, "take in reports", None)
            })?,
        }
        for stage in [Self::vet_drafts, Self::send_drafts] {
            if let Err(error) = stage(self) {
                self.results.push(Halt::of(&error));
            }
        }
        Ok(None)
    }

    /// Whether what the run does goes to a remote.
    fn shares(&self) -> bool {
        self.project.remote().is_some() && !self.request.is_local && !self.request.is_dry
    }

    fn publish(&mut self) -> Result<()> {
        if self.shares() {
            self.published = self.project.publish(self.this.name())?;
            let failures: Vec<_> = self
                .published
                .iter()
                .filter_map(|each| each.failure.as_deref())
                .map(|why| Halt(Outcome::Failed, self.scrub(why)))
                .collect();
            self.results.extend(failures);
        }
        Ok(())
    }

    /// Pushes a lane's work, so that a discarded machine loses none of it.
    fn back_up(&mut self, entry: &crate::model::entry::Entry) {
        if let Some(Err(error)) = self.shares().then(|| self.project.push_wip(entry)) {
            let failure = Halt(
                Outcome::Failed,
                self.scrub(&format!(
                    "the work on {} is on this machine only: {}",
                    entry.id(),
                    describe(&error)
                )),
            );
            if !self.results.iter().any(|result| result.1 == failure.1) {
                self.results.push(failure);
            }
        }
    }

    fn deadline(&self) -> Instant {
        self.started + self.limits.max_duration.0
    }

    fn check_time(&self) -> Result<()> {
        if signals::interrupted() {
            return Err(Halt(Outcome::Interrupted, "`loops` was told to stop".to_owned()).into());
        }
        if Instant::now() >= self.deadline() {
            return Err(Halt::fuse("max_duration", self.limits.max_duration));
        }
        Ok(())
    }

    fn cost_fuse(&self) -> anyhow::Error {
        match self.allowance {
            Some(Allowance { limit: "daily_cost", money }) => Halt(
                Outcome::Stopped,
                format!("daily_cost was reached; it left {money} for this run"),
            )
            .into(),
            _ => Halt::fuse("max_cost", self.limits.max_cost),
        }
    }

    /// Whether another agent may start.
    fn check_fuses(&self) -> Result<()> {
        self.check_time()?;
        if self.allowance.is_none_or(|allowance| self.spent >= allowance.money) {
            return Err(self.cost_fuse());
        }
        Ok(())
    }

    fn watch_for(&mut self, logins: Vec<(String, String)>) {
        self.logins.extend(logins);
        let shared = self.project.secret_variables();
        self.secrets =
            self.variables.secrets(self.contract.variables().chain(&shared), &self.logins);
    }

    /// Outside text as it may be stored: no secret, no escape code, no path of this machine.
    fn scrub(&self, outside: &str) -> String {
        let clean = self.secrets.redact(&text::printable(outside)).into_owned();
        self.privacy.redact(self.project.home.without_paths(&self.project.repo, &clean))
    }

    fn charge(&mut self, role: Role, cost: Cost) {
        let total = self.facts.costs.entry(role).or_default();
        *total = *total + cost;
    }

    fn enter(&mut self, stage: String) {
        self.stage = stage;
        self.show("", Money::ZERO);
        self.jot("");
    }

    fn show(&self, action: &str, spending: Money) {
        let spend = self.allowance.map(|allowance| (self.spent + spending, allowance.money));
        self.watcher.glimpse(&Glimpse {
            name: self.contract.name.as_str(),
            stage: &self.stage,
            action,
            elapsed: self.started.elapsed(),
            spend,
        });
    }

    /// Leaves a line for `loops log --follow`.
    fn jot(&self, action: &str) {
        let line = format!(
            "{:>5}s {}{}{action}\n",
            self.started.elapsed().as_secs(),
            self.stage,
            if action.is_empty() { "" } else { ": " }
        );
        let file = self.project.progress_file(&self.contract.name, &self.id);
        // Progress is a courtesy, and never fails a run.
        let _ = std::fs::create_dir_all(&self.dir).and_then(|()| {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(file)?
                .write_all(line.as_bytes())
        });
    }

    /// Keeps transcripts, and nothing of a run that had no agent.
    fn tidy(&self) {
        let _ = crate::git::remove_path(&if self.allowance.is_some() {
            self.dir.join("desks")
        } else {
            self.dir.clone()
        });
        if self.allowance.is_some() {
            self.project.home.forget_old_runs(&self.contract.name);
        }
    }
}
