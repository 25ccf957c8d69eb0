//! The agents beside the executor: the orchestrator, who chooses, and the verifier, who judges.

use std::time::Instant;

use anyhow::Result;

use super::{
    Halt, Run, RunReport,
    evidence::VERIFIER,
    execute::Work,
    fuses::millis_since,
    plan::{SLOT, give_lanes},
};
use crate::{
    engine::ledger::Ledger,
    error::problem,
    git::journal::Txn,
    model::{
        contract::Judge,
        entry::{Entry, Status},
        log::{Outcome, Role},
        report::Ruling,
        text,
    },
    policy::books::Books,
};

impl Run<'_> {
    pub(super) fn instructions(&self, judge: &Judge) -> Result<String> {
        let Some(path) = &judge.prompt else { return Ok(String::new()) };
        let found = self.project.repo.read(self.this.folder, &path.0)?;
        found.ok_or_else(|| {
            problem(
                format!("the prompt {} is not in the loop's folder", path.0),
                "commit it, or correct `prompt`",
            )
        })
    }

    fn orchestrator_prompt(&self, txn: &Txn, judge: &Judge, books: &Books) -> Result<String> {
        let (instructions, room) =
            (self.instructions(judge)?, self.limits.max_lanes.saturating_sub(books.lanes_in_use()));
        self.briefed(txn, |briefing| briefing.orchestrator(&instructions, &books.waiting(), room))
    }

    /// What a dry run shows in place of starting agents.
    pub(super) fn preview(
        &self,
        txn: &Txn,
        books: &Books,
        reason: String,
        orchestrate: bool,
    ) -> Result<RunReport> {
        let mut prompts = Vec::new();
        if let Some(judge) = self.contract.orchestrator.as_ref().filter(|_| orchestrate) {
            prompts.push(self.orchestrator_prompt(txn, judge, books)?);
        }
        for entry in self.claimed.iter().map(|id| &books.entries[id]) {
            let feedback = Self::last_feedback(txn, entry)?;
            prompts.push(self.briefed(txn, |briefing| {
                briefing.executor(entry, self.private_text(entry).as_deref(), &feedback)
            })?);
        }
        let agents = if prompts.is_empty() && self.contract.verifier.is_none() {
            Vec::new()
        } else {
            self.contract.presets()
        };
        Ok(RunReport {
            outcome: Outcome::Ok,
            notes: self.notes.clone(),
            agents,
            prompts,
            ..RunReport::failure(self.this.name().as_str(), reason)
        })
    }

    /// Lets the orchestrator add, dismiss and pick. What a person approved goes first all the same.
    pub(super) fn orchestrate(&mut self) -> Result<()> {
        let Some(judge) = &self.contract.orchestrator else { return Ok(()) };
        self.enter("orchestrator".to_owned());
        let view = self.project.journal.view()?;
        let prompt = self.orchestrator_prompt(
            &view,
            judge,
            &Ledger::open(self.project, &view, self.contract)?.books,
        )?;
        let trunk = self.bench(Role::Orchestrator, self.project.trunk.tip)?;
        let answer = self.call(Role::Orchestrator, &judge.agent, &trunk, None, &prompt)?;
        if let Some(halt) = answer.halt {
            return Err(halt.into());
        }
        if let Some(why) = answer.reports.blocked() {
            return Err(
                Halt(Outcome::Blocked, format!("the orchestrator needs a person: {why}")).into()
            );
        }
        if answer.reports.0.is_empty() && answer.summary.is_empty() {
            return Err(Halt(
                Outcome::Blocked,
                "no report: the orchestrator picked nothing and gave no reason".to_owned(),
            )
            .into());
        }
        let summary = text::one_line(&answer.summary, 300);
        let for_a_person = self.update(|run, txn, mut ledger, picked| {
            let books = &mut ledger.books;
            let mut picks: Vec<_> = books
                .waiting()
                .into_iter()
                .filter(|entry| entry.approved.is_some())
                .map(Entry::id)
                .collect();
            picks.extend(picked.into_iter().filter(|id| {
                books.entries[id].is_waiting() && books.entries[id].approved.is_none()
            }));
            picks.truncate(run.limits.max_lanes.saturating_sub(books.lanes_in_use()));
            if picks.is_empty() {
                let slots: Vec<_> = books
                    .waiting()
                    .into_iter()
                    .filter(|entry| entry.key.starts_with(SLOT))
                    .map(Entry::id)
                    .collect();
                for slot in &slots {
                    books.turn(slot, Status::Done, "the orchestrator found nothing to do");
                }
            }
            books.state.passed_over = picks.is_empty().then(|| books.outlook(&run.this.version()));
            let subject = format!(
                "the orchestrator picked {}",
                if picks.is_empty() {
                    "nothing".to_owned()
                } else {
                    text::count(picks.len(), "finding")
                }
            );
            run.results.push(Halt(
                Outcome::Ok,
                if summary.is_empty() || !picks.is_empty() {
                    subject.clone()
                } else {
                    format!("{subject}: {summary}")
                },
            ));
            books.notes.extend((!summary.is_empty()).then(|| format!("it says: {summary}")));
            let mut for_a_person = Vec::new();
            if run.contract.executor.is_some() {
                run.claim(books, &picks);
            } else {
                for_a_person.extend(picks.iter().map(|id| books.entries[id].clone()));
            }
            run.commit(txn, &mut ledger, &subject, None).map(|()| for_a_person)
        })?;
        if !for_a_person.is_empty() {
            let lanes = self.open_lanes(&for_a_person);
            self.facts.by_products += lanes.len();
            self.update(|run, txn, mut ledger, _| {
                give_lanes(&mut ledger.books, &lanes);
                run.commit(
                    txn,
                    &mut ledger,
                    &format!("{} opened", text::count(lanes.len(), "lane")),
                    None,
                )
            })?;
        }
        Ok(())
    }

    /// Returns whether the change passes. Only this call's own verdict counts, and silence is never
    /// a pass.
    pub(super) fn ask_verifier(&mut self, view: &Txn, work: &mut Work) -> Result<bool> {
        let (Some(judge), Some(lane)) = (&self.contract.verifier, work.entry.lane) else {
            return Ok(true);
        };
        self.check_fuses()?;
        self.enter(format!("verifier on {}", work.entry.label()));
        let (instructions, tip, started) =
            (self.instructions(judge)?, lane.tip.unwrap_or(lane.base), Instant::now());
        let diff = self.project.repo.patch(lane.base.0, tip.0)?;
        let private = self.private_text(&work.entry);
        let prompt = self.briefed(view, |briefing| {
            briefing.verifier(
                &instructions,
                &work.entry,
                private.as_deref(),
                &work.dossier.lines().join("\n"),
                &diff,
            )
        })?;
        let bench = self.bench(Role::Verifier, tip.0)?;
        let answer = self.call(Role::Verifier, &judge.agent, &bench, Some(&work.entry), &prompt)?;
        work.hear(&answer, |text| self.scrub(text));
        work.dossier.gather(&answer.desk, "verifier-");
        if let Some(halt) = answer.halt {
            return Err(halt.into());
        }
        let Some((ruling, why)) = answer.reports.verdict(&work.entry.key) else {
            return Err(match answer.reports.blocked() {
                Some(why) => Halt(Outcome::Blocked, format!("the verifier needs a person: {why}")),
                None => Halt(
                    Outcome::Failed,
                    "the verifier gave no verdict; it must run `loops report verdict pass|fail`"
                        .to_owned(),
                ),
            }
            .into());
        };
        let why = if why.is_empty() { answer.summary.clone() } else { self.scrub(why) };
        work.dossier.judged(VERIFIER, ruling == Ruling::Pass, &why, millis_since(started));
        Ok(ruling == Ruling::Pass)
    }
}
