//! The executor's iterations on one entry.

use std::collections::HashSet;

use anyhow::Result;
use gix::ObjectId;

use super::{
    Halt, Run,
    call::Answer,
    evidence::Dossier,
    inspect::{Inspection, inspect},
};
use crate::{
    agent::prompt::{Briefing, LOG_LINES},
    engine::ledger::Ledger,
    git::{journal::Txn, worktree::Worktree},
    model::{
        entry::{Entry, Lane, Status, Verdict},
        history::Voice,
        ids::{CommitId, EntryId},
        log::{Outcome, Role},
        message::Message,
        money::Cost,
        paths, text,
    },
};

/// How the work on an entry ended.
#[derive(Clone)]
enum End {
    Offered,
    NothingToChange,
    Halted(Halt),
}

pub struct Work {
    /// The entry as the run took it, with the lane and the summary kept up to date.
    pub entry: Entry,
    pub flags: Vec<String>,
    pub cost: Cost,
    pub dossier: Dossier,
    pub is_blameless: bool,
    end: End,
}

impl Work {
    pub(super) fn on(entry: &Entry) -> Self {
        let end = End::Halted(Halt(Outcome::Interrupted, "the run died".to_owned()));
        Self {
            entry: entry.clone(),
            flags: Vec::new(),
            cost: Cost::FREE,
            dossier: Dossier::default(),
            is_blameless: false,
            end,
        }
    }

    /// Whether the run may go on to another entry.
    pub fn leaves_room(&self) -> bool {
        !matches!(
            self.end,
            End::Halted(Halt(Outcome::Failed | Outcome::Interrupted | Outcome::Held, _))
        )
    }

    pub(super) fn hear(&mut self, answer: &Answer, scrub: impl Fn(&str) -> String) {
        self.cost = self.cost + answer.cost;
        self.is_blameless = answer.is_blameless;
        self.flags.extend(answer.reports.flags().map(|flag| {
            format!("the {} says: {}", answer.desk.role, text::one_line(&scrub(flag), 300))
        }));
    }
}

fn blocked(why: String) -> anyhow::Error {
    Halt(Outcome::Blocked, why).into()
}

impl Run<'_> {
    pub(super) fn briefed<T>(&self, txn: &Txn, write: impl FnOnce(&Briefing) -> T) -> Result<T> {
        let log = txn.recent_log(self.this.name(), LOG_LINES)?;
        let decided: Vec<_> = self
            .found
            .decided
            .iter()
            .filter_map(|id| txn.entry(id).ok()?)
            .filter(|entry| entry.status.is_closed())
            .collect();
        Ok(write(&Briefing {
            contract: self.contract,
            memory: &self.memory,
            log: &log,
            decided: &decided,
        }))
    }

    /// What the last run's checks said, if they failed.
    pub(super) fn last_feedback(txn: &Txn, entry: &Entry) -> Result<String> {
        let has_failed = entry
            .evidence
            .as_ref()
            .is_some_and(|evidence| evidence.checks.iter().any(|check| !check.passed));
        let report = if has_failed {
            txn.read(&format!("{}/{}", paths::evidence(&entry.id()), super::evidence::REPORT))?
        } else {
            None
        };
        Ok(report.unwrap_or_default())
    }

    /// `None` if a person has decided otherwise since the entry was claimed.
    pub(super) fn execute(&mut self, id: &EntryId) -> Result<Option<Work>> {
        let view = self.project.journal.view()?;
        let Some(entry) = view.entry(id)?.filter(|entry| entry.status == Status::Open) else {
            return Ok(None);
        };
        let mut work = Work::on(&entry);
        work.end =
            self.iterate(&view, &mut work).unwrap_or_else(|error| End::Halted(Halt::of(&error)));
        Ok(Some(work))
    }

    fn iterate(&mut self, view: &Txn, work: &mut Work) -> Result<End> {
        let Some(agent) = &self.contract.executor else { return Ok(End::NothingToChange) };
        let private = self.private_text(&work.entry);
        if private.is_none() && work.entry.listed.as_ref().is_some_and(|listed| listed.private) {
            return Err(blocked("its private text is not on this machine".to_owned()));
        }
        self.enter(format!("open a lane for {}", work.entry.label()));
        let (lane, record) = self.open_lane(&work.entry)?;
        work.entry.lane = Some(record);
        let mut feedback = Self::last_feedback(view, &work.entry)?;
        let mut seen =
            HashSet::from([self.project.repo.tree_of(record.tip.unwrap_or(record.base).0)?]);
        let (mut stalls, mut judged) = (0, None);
        for iteration in 1..=self.limits.max_runs {
            self.enter(format!(
                "executor {iteration}/{} on {}",
                self.limits.max_runs,
                work.entry.label()
            ));
            let prompt = self.briefed(view, |briefing| {
                briefing.executor(&work.entry, private.as_deref(), &feedback)
            })?;
            let answer = self.call(Role::Executor, agent, &lane, Some(&work.entry), &prompt);
            if let Ok(answer) = &answer {
                work.hear(answer, |text| self.scrub(text));
                work.entry.summary = Some(answer.summary.clone())
                    .filter(|summary| !summary.is_empty() && answer.halt.is_none())
                    .or(work.entry.summary.take());
                work.dossier.gather(&answer.desk, "agent-");
            }
            // The work is saved whatever ended the call.
            let (tree, inspection) = self.save(&lane, work)?;
            let answer = answer?;
            if let Some(halt) = answer.halt.clone() {
                return Err(halt.into());
            }
            if let Some(why) = answer.reports.blocked() {
                return Err(blocked(format!("the agent needs a person: {}", self.scrub(why))));
            }
            stalls = if seen.insert(tree) { 0 } else { stalls + 1 };
            if judged != Some(tree) || inspection.changes.is_empty() {
                let objection = if inspection.changes.is_empty() {
                    self.doubt_no_change(work, &answer)?
                } else {
                    self.judge(view, work, &inspection)?
                };
                let Some(objection) = objection else {
                    return self.finish(&lane, work, inspection);
                };
                (feedback, judged) = (objection, Some(tree));
            }
            if let Some(question) = answer.reports.question() {
                return Err(blocked(format!("it waits for an answer: {}", self.scrub(question))));
            }
            if stalls >= self.limits.stall_threshold {
                return Err(Halt::fuse("stall_threshold", self.limits.stall_threshold));
            }
        }
        Err(Halt::fuse("max_runs", self.limits.max_runs))
    }

    fn finish(&self, lane: &Worktree, work: &mut Work, inspection: Inspection) -> Result<End> {
        if !inspection.changes.is_empty() {
            work.flags.extend(inspection.judgement.flags);
            return Ok(End::Offered);
        }
        lane.destroy()?;
        self.project.repo.set_ref(
            &format!("refs/heads/{}", paths::lane_branch(self.this.name(), &work.entry.id())),
            None,
            "",
        )?;
        Ok(End::NothingToChange)
    }

    /// An agent that changes nothing is believed only with a reason, and with no check against it.
    fn doubt_no_change(&mut self, work: &mut Work, answer: &Answer) -> Result<Option<String>> {
        if !answer.denied.is_empty() {
            return Err(blocked(format!(
                "the agent changed nothing, and was denied {}",
                text::one_line(&answer.denied.join(", "), 200)
            )));
        }
        if let Some(question) = answer.reports.question() {
            return Err(blocked(format!("it waits for an answer: {}", self.scrub(question))));
        }
        if !self.run_checks(work, None)? {
            return Ok(Some(format!(
                "You changed nothing, and the problem remains.\n\n{}",
                work.dossier.report()
            )));
        }
        if answer.summary.is_empty() && answer.reports.finished().is_none() {
            return Err(blocked(
                "no report: the agent changed nothing and gave no reason".to_owned(),
            ));
        }
        Ok(None)
    }

    /// Checks first, then the verifier. Returns what stands against the change.
    fn judge(
        &mut self,
        view: &Txn,
        work: &mut Work,
        inspection: &Inspection,
    ) -> Result<Option<String>> {
        let passes = self.run_checks(work, Some(inspection))? && self.ask_verifier(view, work)?;
        Ok((!passes).then(|| work.dossier.report()))
    }

    /// Commits what is in the lane, unless it holds a secret. A breach is committed, and then blocks the entry.
    fn save(&self, lane: &Worktree, work: &mut Work) -> Result<(ObjectId, Inspection)> {
        let (repo, entry) = (&self.project.repo, &mut work.entry);
        let branch = paths::lane_branch(&entry.owner, &entry.id());
        let (Some(record), Some(tip)) = (entry.lane, repo.branch_tip(&branch)?) else {
            anyhow::bail!("{branch} was deleted during the run")
        };
        let tree = lane.snapshot()?;
        // With no sandbox the agent can commit, on this branch or another; its commits stay under ours.
        let parent =
            lane.head()?.filter(|head| *head == tip || repo.is_ancestor(tip, *head)).unwrap_or(tip);
        let known = record.tip.unwrap_or(record.base).0;
        let base = if parent == known {
            record.base.0
        } else {
            repo.merge_base(parent, self.project.trunk.tip).unwrap_or(record.base.0)
        };
        let inspection = inspect(repo, self.contract, &self.secrets, repo.tree_of(base)?, tree)?;
        let move_to = |commit| {
            repo.swap_ref(
                &format!("refs/heads/{branch}"),
                Some(tip),
                Some(commit),
                "commit: by loops",
            )
        };
        if let Some(secret) = &inspection.secret {
            if tip != known {
                move_to(known)?;
            }
            lane.unstage()?;
            return Err(blocked(format!(
                "{secret}; the work stays uncommitted in the lane's worktree"
            )));
        }
        let mut head = parent;
        if tree != repo.tree_of(parent)? {
            let summary = entry
                .summary
                .iter()
                .flat_map(|summary| summary.lines())
                .filter(|line| !line.trim().is_empty());
            let message = Message::new(&entry.owner, &entry.title)
                .because(summary.map(|line| line.trim_start_matches("- ")));
            let message = message
                .trailer("Loop", &entry.owner)
                .trailer("Entry", entry.id())
                .trailer("Run", &self.id);
            head = repo.write_commit(tree, Some(parent), Voice::Loops, &message.to_string())?;
        }
        let signed = if head == parent { Ok(head) } else { repo.signed(Some(parent), head) };
        head = signed.as_ref().copied().unwrap_or(head);
        if !move_to(head)? {
            anyhow::bail!(
                "{branch} moved while its work was being committed; the work stays in the lane's worktree"
            );
        }
        lane.attach(&branch, head)?;
        entry.lane =
            Some(Lane { base: CommitId(base), tip: (head != base).then_some(CommitId(head)) });
        signed?;
        if !inspection.judgement.breaches.is_empty() {
            return Err(blocked(format!(
                "the fence: {}",
                text::one_line(&inspection.judgement.breaches.join("; "), 300)
            )));
        }
        Ok((tree, inspection))
    }

    /// Commits what the agent of a dead run left in the entry's lane.
    pub(super) fn salvage(&self, entry: &Entry) -> Option<Work> {
        let lane = entry
            .lane
            .filter(|_| entry.attempts > 0)
            .and_then(|_| self.project.worktree_of(&entry.id()))?;
        let mut work = Work::on(entry);
        if let Err(error) = lane
            .relink()
            .and_then(|()| lane.unlock_index())
            .and_then(|()| self.save(&lane, &mut work))
        {
            work.end = End::Halted(Halt::of(&error));
        }
        Some(work)
    }

    /// Writes the work into its entry. What a person decided in the meantime stands.
    pub(super) fn apply_work(
        &self,
        txn: &mut Txn,
        ledger: &mut Ledger,
        work: Work,
    ) -> Result<Halt> {
        let (id, label) = (work.entry.id(), work.entry.label());
        ledger.fetch(txn, [id.clone()])?;
        let books = &mut ledger.books;
        let summary = work
            .entry
            .summary
            .as_deref()
            .map(|summary| text::one_line(summary, 300))
            .unwrap_or_default();
        let Some(entry) = books.entries.get_mut(&id) else {
            return Ok(Halt(Outcome::Ok, format!("{label}: its entry is gone")));
        };
        let said = |entry: &Entry| {
            entry.history.notes().iter().filter(|note| note.voice == Voice::Person).count()
        };
        let is_undecided = entry.status == Status::Open
            && (said(entry) == said(&work.entry)
                || !matches!(work.end, End::Offered | End::NothingToChange));
        (entry.lane, entry.summary, entry.cost) =
            (work.entry.lane, work.entry.summary.clone(), entry.cost + work.cost);
        self.file_evidence(txn, entry, &work)?;
        let (status, result) = match work.end {
            End::Offered => {
                entry.attempts = 0;
                let tier = if entry.flags.is_empty() {
                    "ready for review"
                } else {
                    "flagged for a closer look"
                };
                (Some(Status::Review), Halt(Outcome::Ok, format!("{tier}, {}", entry.verdict)))
            }
            End::NothingToChange => {
                entry.drop_lane();
                (Some(Status::Done), Halt(Outcome::Ok, format!("no change needed: {summary}")))
            }
            End::Halted(Halt(outcome, why)) => {
                entry.attempts = entry.attempts.saturating_sub(work.is_blameless.into());
                if entry.verdict == Verdict::Passed {
                    entry.verdict = Verdict::Stale;
                }
                (
                    (outcome == Outcome::Blocked).then_some(Status::Blocked),
                    Halt(outcome, self.scrub(&why)),
                )
            }
        };
        let account = if status == Some(Status::Review) && !summary.is_empty() {
            format!("{}: {summary}", result.1)
        } else {
            result.1.clone()
        };
        let details: Vec<_> = work
            .dossier
            .lines()
            .into_iter()
            .chain(entry.flags.iter().map(|flag| format!("flag: {flag}")))
            .collect();
        match status.filter(|_| is_undecided) {
            Some(status) => books.turn(&id, status, &account),
            None => entry.history.add(books.now, Voice::Loops, &format!("{}: {account}", result.0)),
        }
        books.notes.extend(details);
        Ok(Halt(result.0, format!("{id} {account}")))
    }
}
