//! One transaction settles, files and decides what is next. A run with nothing to start ends in it.

use anyhow::Result;

use super::{Halt, Request, Run, RunReport, Trigger, discover::Discovery};
use crate::{
    engine::{ledger::Ledger, settle::settle, tick},
    git::journal::Txn,
    model::{
        entry::{Entry, Kind, Lane, Status},
        history::Voice,
        ids::{CommitId, EntryId},
        log::{Facts, LogLine, Outcome, Role},
        money::{Cost, Money},
        paths,
        span::Span,
        state::Lease,
        text,
    },
    policy::{
        books::Books,
        budget::{self, Allowance, Cap},
        filing::{self, Filing},
    },
};

pub const EVENT: &str = "event ";
pub const SLOT: &str = "slot ";
/// Time to save the work and push, after the run's own deadline.
const LEASE_MARGIN: Span = Span::minutes(2);

pub enum Plan {
    Done(Option<RunReport>),
    /// The run holds the lease.
    Agents {
        orchestrate: bool,
    },
}

enum Step {
    Decided(Plan),
    /// Lanes take time, so they are opened with no transaction held, and the plan is made again.
    OpenLanes(Vec<Entry>),
}

impl Run<'_> {
    pub(super) fn plan(&mut self, discovery: &Discovery) -> Result<Plan> {
        self.results.extend(discovery.failures.iter().cloned());
        let mut lanes = None;
        loop {
            let (project, Request { is_dry, is_local, .. }, before) =
                (self.project, self.request, self.checkpoint());
            let mut decide = |txn: &mut Txn| {
                self.rewind(before.clone());
                self.decide(txn, discovery, lanes.as_deref())
            };
            let step = if is_dry {
                decide(&mut project.journal.view()?)
            } else if is_local {
                project.journal.transact(decide)
            } else {
                project.agree(decide)
            };
            match step? {
                Step::Decided(plan) => return Ok(plan),
                Step::OpenLanes(entries) => {
                    self.rewind(before);
                    lanes = Some(self.open_lanes(&entries));
                }
            }
        }
    }

    pub(super) fn open_lanes(&mut self, entries: &[Entry]) -> Vec<(EntryId, Lane)> {
        let mut lanes = Vec::new();
        for entry in entries {
            self.enter(format!("open a lane for {}", entry.label()));
            match self.open_lane(entry) {
                Ok((_, lane)) => lanes.push((entry.id(), lane)),
                Err(error) => {
                    self.results.push(Halt::of(&error));
                    break;
                }
            }
        }
        lanes
    }

    fn decide(
        &mut self,
        txn: &mut Txn,
        discovery: &Discovery,
        lanes: Option<&[(EntryId, Lane)]>,
    ) -> Result<Step> {
        let mut ledger = Ledger::open(self.project, txn, self.contract)?;
        let (state, now) = (&ledger.books.state, ledger.books.now);
        if matches!(self.trigger, Trigger::Schedule)
            && self.shares()
            && (!tick::is_due(self.contract, state, now) || self.project.unreachable().is_some())
        {
            return Ok(Step::Decided(Plan::Done(None)));
        }
        if let Some(cause) = self.project.unreachable().filter(|_| self.shares()) {
            self.results.push(Halt(Outcome::Failed, cause));
        }
        self.bury_lease(txn, &mut ledger.books)?;
        settle(self.project, self.this, &mut ledger.books)?;
        self.file(txn, &mut ledger, discovery)?;
        self.hear_reports(txn, &mut ledger)?;
        ledger.fetch(txn, ledger.books.answered_findings())?;
        ledger.books.recheck_drafts();
        let books = &mut ledger.books;
        let (line, may_start) = (
            books.next_in_line(self.limits.max_lanes),
            self.results.iter().all(|result| result.0.is_success()) && !discovery.is_finished,
        );
        let has_agents = self.contract.executor.is_some() || self.contract.orchestrator.is_some();
        let has_mail = may_start && !self.contract.actions.is_empty() && self.has_mail(books);
        if !has_agents && self.contract.changes {
            let imagined: Vec<_> = line.iter().map(|id| (id.clone(), self.fresh_lane())).collect();
            // With a remote, a lane's worktree may be in another clone.
            let is_homeless = |id: &EntryId| {
                let branch = format!("refs/heads/{}", paths::lane_branch(&books.name, id));
                self.project.remote().is_none()
                    && self.project.worktree_of(id).is_none()
                    && self
                        .project
                        .repo
                        .checkouts_of(&branch)
                        .is_ok_and(|found| found.all.is_empty())
            };
            let homeless: Vec<_> = books.resumable().into_iter().filter(is_homeless).collect();
            match lanes {
                None if !may_start || (line.is_empty() && homeless.is_empty()) => {}
                None if self.request.is_dry => give_lanes(books, &imagined),
                None => {
                    return Ok(Step::OpenLanes(
                        homeless.iter().chain(&line).map(|id| books.entries[id].clone()).collect(),
                    ));
                }
                Some(lanes) => give_lanes(books, lanes),
            }
        }
        if may_start {
            let line = if has_agents { line } else { Vec::new() };
            let line =
                if !line.is_empty() && self.was_passed_over(books) { Vec::new() } else { line };
            let resumed =
                if self.contract.executor.is_some() { books.resumable() } else { Vec::new() };
            let orchestrate = self.contract.orchestrator.is_some() && !line.is_empty();
            let picks = if orchestrate { resumed } else { [resumed, line].concat() };
            if orchestrate || !picks.is_empty() || (has_mail && self.contract.verifier.is_some()) {
                match self
                    .allowance_for(txn, books)?
                    .and_then(|allowance| self.ready_to_start(allowance))
                {
                    Ok(allowance) => {
                        return self
                            .take_lease(txn, ledger, allowance, &picks, orchestrate)
                            .map(Step::Decided);
                    }
                    Err(halt) => self.results.push(halt),
                }
            }
            // Sending costs nothing, so no budget holds it back.
            let is_free_to_send = books.state.lease.is_none()
                && self.results.iter().all(|result| result.0.is_success());
            if has_mail
                && is_free_to_send
                && (self.contract.verifier.is_none() || !books.drafts(Status::Approved).is_empty())
            {
                let nothing = Allowance { money: Money::ZERO, limit: Cap::DailyCost };
                return self.take_lease(txn, ledger, nothing, &[], false).map(Step::Decided);
            }
        }
        self.note_waiting(books);
        self.note_blocked_slot(books);
        Ok(Step::Decided(Plan::Done(Some(self.conclude(txn, ledger, None)?))))
    }

    /// An orchestrator that picked nothing is not paid to look at the same findings again, unless a
    /// person asks.
    fn was_passed_over(&self, books: &mut Books) -> bool {
        let is_same = books
            .state
            .passed_over
            .as_ref()
            .is_some_and(|then| *then == books.outlook(&self.this.version()));
        let stands = is_same && matches!(self.trigger, Trigger::Schedule);
        books.notes.extend(
            stands.then(|| "nothing has changed since the orchestrator picked nothing".to_owned()),
        );
        stands
    }

    /// A lease that ran out belongs to a run that died on another machine. What it reserved stays
    /// charged.
    fn bury_lease(&self, txn: &mut Txn, books: &mut Books) -> Result<()> {
        let now = books.now;
        let Some(lease) = books.state.lease.take_if(|lease| lease.until <= now) else {
            return Ok(());
        };
        let mut facts = Facts::of(&lease.run, None);
        // A run that only sends drafts reserves nothing.
        if books.state.spent.get(&lease.run) != Some(&Money::ZERO) {
            facts.costs.insert(Role::Executor, Cost::UNKNOWN);
        }
        books.notes.push(format!("the lease of run {} ran out", lease.run));
        self.block_exhausted(books);
        txn.append_log(
            &books.name,
            &LogLine {
                outcome: Outcome::Interrupted,
                summary: "its lease ran out before it reported".to_owned(),
                facts,
            },
        )
    }

    fn fresh_lane(&self) -> Lane {
        Lane { base: CommitId(self.project.trunk.tip), tip: None }
    }

    fn file(&mut self, txn: &Txn, ledger: &mut Ledger, discovery: &Discovery) -> Result<()> {
        let (contract, repo) = (self.contract, &self.project.repo);
        let candidates = filing::candidates(&contract.name, &discovery.hauls);
        let is_watching =
            ledger.books.entries.values().any(|entry| entry.status == Status::Watching);
        let filing = Filing {
            candidates: &candidates,
            // A trial's sources may list less, and must not close or unmute the loop's entries.
            is_whole: discovery.failures.is_empty()
                && !discovery.is_partial
                && !self.request.is_local,
            is_current: !is_watching
                || repo.code_deltas(self.project.trunk.tree, repo.trunk()?.tree)?.is_empty(),
            watch: contract.watch,
            batch: contract.batch.then(|| format!("batch {}", self.id)),
            has_work: &|entry| self.has_work(entry),
        };
        ledger.fetch(txn, filing.concerns(&ledger.books))?;
        let books = &mut ledger.books;
        filing.apply(books);
        if contract.sources.is_empty() && contract.until.is_none() {
            self.file_occasion(books);
        }
        if discovery.is_finished && !self.request.is_local {
            books.state.paused = Some("finished: `until` passes on the trunk".to_owned());
            self.results.push(Halt(
                Outcome::Empty,
                "finished: `until` passes on the trunk, so the loop is paused".to_owned(),
            ));
        }
        if !self.request.is_local {
            let state = &mut books.state;
            state.move_cursors(&contract.sources, &discovery.cursors);
            state.since = discovery.failures.is_empty().then_some(self.began).or(state.since);
            // A run that cannot reach the remote starts nothing, so the loop stays due.
            if self.project.unreachable().is_none() {
                state.served =
                    tick::timetable(contract).map(|table| table.serve(state.served, self.began));
                (state.wanted, state.retry) = (None, None);
            }
        }
        Ok(())
    }

    /// With no sources, the event or the slot is itself the work.
    fn file_occasion(&self, books: &mut Books) {
        let entry = |key: String, title: String, body: &str| {
            Entry::new(&books.name, Kind::Finding, &key, &title, body, books.now)
        };
        let when = self.contract.zone.show(self.began);
        let is_slot = match self.trigger {
            Trigger::Schedule => tick::timetable(self.contract)
                .is_some_and(|table| table.is_due(books.state.served, self.began)),
            _ => true,
        };
        let one_waits = books.entries.values().any(|entry| {
            entry.key.starts_with(SLOT) && matches!(entry.status, Status::Open | Status::Blocked)
        });
        if let Trigger::Event(event) = self.trigger {
            let body = text::abridge(&self.scrub(&text::decode(&event.payload)), 32 << 10);
            let entry = entry(
                format!("{EVENT}{}", self.id),
                format!("Event {} on {when}", event.name),
                &body,
            );
            books.notes.push(format!("filed {}", entry.label()));
            books.add(entry, "filed from an event");
            books.tally.filed += 1;
        } else if is_slot && !one_waits && self.contract.agents().next().is_some() {
            let entry = entry(
                format!("{SLOT}{}", self.id),
                format!("Run of {} on {when}", books.name),
                "Do what the contract says.",
            );
            books.add(entry, "filed for the slot");
        }
    }

    pub(super) fn allowance_for(
        &self,
        txn: &Txn,
        books: &Books,
    ) -> Result<Result<Allowance, Halt>> {
        if let Some(lease) = &books.state.lease {
            return Ok(Err(Halt(
                Outcome::Held,
                format!(
                    "run {} holds the lease until {}",
                    lease.run,
                    self.contract.zone.show(lease.until)
                ),
            )));
        }
        let config = &self.project.trunk.config;
        let mut shared = None;
        if let Some(cap) = config.daily_cost {
            let mut spent = Money::ZERO;
            for name in txn
                .names(paths::STATE)?
                .iter()
                .filter_map(|file| file.strip_suffix(".md")?.parse().ok())
            {
                // An unreadable state may have spent anything.
                spent = spent
                    + txn.stored_state(&name)?.map_or(Money::ZERO, |state| {
                        budget::today(&state, &config.zone(), books.now).0
                    });
            }
            shared = Some((cap, spent));
        }
        let mut state = books.state.clone();
        // A person who asks for a run has looked at the failure.
        state.hold.take_if(|hold| {
            matches!(self.trigger, Trigger::Person) && hold.reason == budget::BACK_OFF
        });
        Ok(budget::allowance(&state, &self.limits, &self.contract.zone, shared, books.now)
            .map_err(|why| Halt(Outcome::Held, why)))
    }

    pub(super) fn ready_to_start(&self, allowance: Allowance) -> Result<Allowance, Halt> {
        self.check_time()
            .and_then(|()| self.check_sandbox())
            // If the run dies, its folder shows which agents it had started.
            .and_then(|()| Ok(fs_err::create_dir_all(&self.dir)?))
            .map(|()| allowance)
            .map_err(|error| Halt::of(&error))
    }

    pub(super) fn reserve(&self, books: &mut Books, allowance: Allowance) {
        budget::forget_old_charges(&mut books.state, books.now);
        books.state.spent.insert(self.id.clone(), allowance.money);
        books.state.lease = Some(Lease {
            run: self.id.clone(),
            until: LEASE_MARGIN.after(self.limits.max_duration.after(books.now)),
        });
        books.state.hold.take_if(|_| allowance.money > Money::ZERO);
    }

    /// Commits the filing, the lease and the reserved budget before anything is paid for.
    fn take_lease(
        &mut self,
        txn: &mut Txn,
        mut ledger: Ledger,
        allowance: Allowance,
        picks: &[EntryId],
        orchestrate: bool,
    ) -> Result<Plan> {
        let books = &mut ledger.books;
        self.reserve(books, allowance);
        self.claim(books, picks);
        if !orchestrate {
            self.note_waiting(books);
        }
        let start = if orchestrate {
            "the orchestrator starts".to_owned()
        } else if picks.is_empty() {
            "drafts are due".to_owned()
        } else {
            format!("the executor starts on {}", text::count(picks.len(), "entry"))
        };
        let subject = [books.headline(), vec![start]].concat().join(", ");
        books.notes.push(format!("reserved {} by {}", allowance.money, allowance.limit));
        self.commit(txn, &mut ledger, &subject, None)?;
        if self.request.is_dry {
            return self
                .preview(txn, &ledger.books, subject, orchestrate)
                .map(|report| Plan::Done(Some(report)));
        }
        let news = ledger.books.tally.filed + ledger.books.tally.reopened;
        self.results
            .extend((news > 0).then(|| {
                Halt(Outcome::Ok, format!("{} discovered", text::count(news, "finding")))
            }));
        self.allowance = Some(allowance);
        Ok(Plan::Agents { orchestrate })
    }

    /// The lane and the attempt are recorded first, so that a run that dies has still used them.
    pub(super) fn claim(&mut self, books: &mut Books, picks: &[EntryId]) {
        let fresh: Vec<_> = picks.iter().map(|id| (id.clone(), self.fresh_lane())).collect();
        if self.contract.changes {
            give_lanes(books, &fresh);
        }
        for id in picks {
            books.entries.entry(id.clone()).and_modify(|entry| {
                (entry.attempts, entry.is_trial) = (entry.attempts + 1, self.request.is_local);
            });
            self.claimed.push(id.clone());
        }
    }

    /// A blocked slot keeps all later ones from being filed, which is not "nothing to do".
    fn note_blocked_slot(&mut self, books: &Books) {
        let blocked =
            books.ranked(|entry| entry.key.starts_with(SLOT) && entry.status == Status::Blocked);
        self.results.extend(blocked.first().map(|slot| {
            Halt(
                Outcome::Held,
                format!("{} is blocked; answer or reject it, and the loop goes on", slot.id()),
            )
        }));
    }

    /// Says which rule holds the waiting entries back.
    pub(super) fn note_waiting(&mut self, books: &mut Books) {
        let waiting: Vec<_> = books
            .waiting()
            .iter()
            .take(10)
            .map(|entry| format!("waiting {} (priority {})", entry.label(), entry.priority))
            .collect();
        if !waiting.is_empty() && books.lanes_in_use() >= self.limits.max_lanes {
            books.notes.extend(waiting);
            let rule = format!(
                "max_lanes = {} is reached; merge or reject a lane to free one",
                self.limits.max_lanes
            );
            books.notes.push(rule.clone());
            if books.tally.filed + books.tally.reopened + books.tally.opened == 0
                && self.claimed.is_empty()
                && self.allowance.is_none()
            {
                self.results.push(Halt(Outcome::Held, rule));
            }
        }
    }
}

/// Records lanes for those of the entries that still wait for one.
pub fn give_lanes(books: &mut Books, lanes: &[(EntryId, Lane)]) {
    for (id, lane) in lanes {
        let Some(entry) = books.entries.get_mut(id).filter(|entry| entry.is_waiting()) else {
            continue;
        };
        entry.lane = Some(*lane);
        entry.history.add(
            books.now,
            Voice::Loops,
            &format!("lane opened from {}", lane.base.short()),
        );
        let why = if entry.approved.is_some() {
            "approved".to_owned()
        } else {
            format!("priority {}", entry.priority)
        };
        books.notes.push(format!(
            "lane {} from {} for {} ({why})",
            entry.branch().unwrap_or_default(),
            lane.base.short(),
            text::one_line(&entry.title, 72)
        ));
        books.tally.opened += 1;
    }
}
