//! Vetting drafts, and sending those that are approved. Nothing is ever sent twice unasked.

use anyhow::Result;

use super::{
    Halt, Run,
    desk::{MOST_OUTPUT_BYTES, Trust},
    discover::printed,
};
use crate::{
    engine::ledger::Ledger,
    exec::{Job, Output},
    git::{journal::Txn, remove_path, replace_file},
    model::{
        action::Action,
        entry::{Entry, Status, Verdict},
        ids::{EntryId, digest},
        log::{Outcome, Role},
        report::Ruling,
        text,
    },
    policy::books::Books,
};

impl Run<'_> {
    /// Whether drafts wait to be vetted or sent. Those that `daily_max` holds back are noted.
    pub(super) fn has_mail(&mut self, books: &Books) -> bool {
        let day = self.contract.zone.day(books.now);
        let rooms: Vec<_> = books
            .drafts(Status::Approved)
            .iter()
            .map(|id| books.room_for(id, &self.contract.actions, day))
            .collect();
        let has_mail = rooms.contains(&Ok(())) || !books.drafts(Status::Open).is_empty();
        if let Some(Err(limit)) = rooms.into_iter().find(Result::is_err).filter(|_| !has_mail) {
            self.results.push(Halt(Outcome::Held, limit));
        }
        has_mail && !self.request.is_local
    }

    fn books_now(&self) -> Result<Books> {
        Ok(Ledger::open(self.project, &self.project.journal.view()?, self.contract)?.books)
    }

    pub(super) fn vet_drafts(&mut self) -> Result<()> {
        let books = self.books_now()?;
        for id in books.drafts(Status::Open) {
            if self.contract.verifier.is_some() && self.check_fuses().is_err() {
                self.results.push(Halt(
                    Outcome::Held,
                    "drafts wait for the verifier's next run".to_owned(),
                ));
                return Ok(());
            }
            let draft = &books.entries[&id];
            let (status, verdict, why) = self.vet(draft)?;
            self.update(|run, txn, mut ledger, _| {
                // A person may have decided or edited in the meantime.
                let Some(entry) = ledger
                    .books
                    .entries
                    .get_mut(&id)
                    .filter(|entry| entry.status == Status::Open && entry.body == draft.body)
                else {
                    return Ok(());
                };
                entry.verdict = verdict;
                if status == Status::Approved {
                    entry.seal_draft(false);
                } else {
                    run.results.push(Halt(Outcome::Ok, format!("draft {id} waits for a person")));
                }
                ledger.books.turn(&id, status, &why);
                run.commit(txn, &mut ledger, &format!("{status}, draft {}", draft.label()), None)
            })?;
        }
        Ok(())
    }

    fn action_of(&self, draft: &Entry) -> Result<&Action, String> {
        let name = draft.draft.as_ref().map_or("", |draft| &draft.action);
        self.contract
            .actions
            .get(name)
            .ok_or_else(|| format!("the contract has no action `{name}`"))
    }

    fn vet(&mut self, draft: &Entry) -> Result<(Status, Verdict, String)> {
        let action = match self.action_of(draft) {
            Ok(action) => action.clone(),
            Err(why) => return Ok((Status::Blocked, Verdict::Unverified, why)),
        };
        if let Some(objection) = self.check_draft(&action, draft)? {
            return Ok((Status::Blocked, Verdict::Failed, objection));
        }
        let mut doubts = draft.flags.clone();
        let verdict = match self.ask_verifier_about(draft)? {
            Some((Some(Ruling::Pass), _)) => Verdict::Passed,
            Some((ruling, why)) => {
                doubts.push(if ruling.is_some() {
                    format!("the verifier objects: {why}")
                } else {
                    "the verifier gave no verdict".to_owned()
                });
                if ruling.is_some() { Verdict::Failed } else { Verdict::Unverified }
            }
            None if action.check.is_some() => Verdict::Passed,
            None => Verdict::Unverified,
        };
        let (tier, was_sent) = draft
            .draft
            .as_ref()
            .map_or((None, false), |draft| (draft.tier.as_deref(), draft.sent.is_some()));
        doubts.extend(was_sent.then(|| "it was sent before".to_owned()));
        Ok(match tier {
            _ if !doubts.is_empty() => (Status::Review, verdict, doubts.join("; ")),
            Some(tier)
                if verdict == Verdict::Passed && action.auto.iter().any(|auto| auto == tier) =>
            {
                (Status::Approved, verdict, format!("tier `{tier}` goes out unattended"))
            }
            Some(tier) => {
                (Status::Review, verdict, format!("tier `{tier}` needs a person's approval"))
            }
            None => (
                Status::Review,
                verdict,
                "it has no tier, so it needs a person's approval".to_owned(),
            ),
        })
    }

    /// `None` with no verifier.
    fn ask_verifier_about(&mut self, draft: &Entry) -> Result<Option<(Option<Ruling>, String)>> {
        let Some(judge) = &self.contract.verifier else { return Ok(None) };
        self.enter(format!("verifier on draft {}", draft.label()));
        let (view, instructions) = (self.project.journal.view()?, self.instructions(judge)?);
        let finding = draft.about.as_ref().map(|id| view.entry(id)).transpose()?.flatten();
        let private =
            finding.as_ref().map(|finding| self.private_for(finding)).transpose()?.flatten();
        let prompt = self.briefed(&view, |briefing| {
            briefing.draft_verifier(&instructions, draft, finding.as_ref(), private.as_deref())
        })?;
        let bench = self.bench(Role::Verifier, self.project.trunk.tip)?;
        let answer = self.call(Role::Verifier, &judge.agent, &bench, Some(draft), &prompt)?;
        if let Some(halt) = answer.halt {
            return Err(halt.into());
        }
        let verdict = answer.reports.verdict(&draft.key);
        Ok(Some((
            verdict.map(|(ruling, _)| ruling),
            verdict.map(|(_, why)| self.scrub(why)).unwrap_or_default(),
        )))
    }

    /// The action's own commands are the trunk's code, and they alone get its variables.
    fn act(&mut self, command: &str, action: &Action, draft: &Entry) -> Result<Output> {
        let bench = self.bench(Role::Discover, self.project.trunk.tip)?;
        let mut desk = self.desk(Role::Action, Trust::Trunk, &bench.dir, Some(draft))?;
        self.variables.pass(&mut desk.env, &action.env);
        let mut job =
            self.job(Job::shell(command, &bench.dir, desk.env.clone(), self.deadline()), &desk);
        job.stdin = format!("{}\n", draft.body).into();
        let output = job.capture(MOST_OUTPUT_BYTES)?;
        self.clear_desk(&desk, Some(draft));
        Ok(output)
    }

    fn complaint(&self, what: &str, output: &Output) -> String {
        format!("{what} {}: {}", output.ending, text::one_line(&self.scrub(&printed(output)), 300))
    }

    fn check_draft(&mut self, action: &Action, draft: &Entry) -> Result<Option<String>> {
        let Some(check) = &action.check else { return Ok(None) };
        self.enter(format!("check draft {}", draft.label()));
        let output = self.act(check, action, draft)?;
        self.check_time()?;
        Ok((!output.ending.is_success()).then(|| self.complaint("its check", &output)))
    }

    pub(super) fn send_drafts(&mut self) -> Result<()> {
        let (books, mut sent) = (self.books_now()?, 0);
        let result = books.drafts(Status::Approved).iter().try_for_each(|id| {
            self.send(&books.entries[id]).map(|is_sent| sent += usize::from(is_sent))
        });
        if sent > 0 {
            self.results.push(Halt(Outcome::Ok, format!("{} sent", text::count(sent, "draft"))));
        }
        result
    }

    fn send(&mut self, draft: &Entry) -> Result<bool> {
        self.check_time()?;
        let id = draft.id();
        if let Err(limit) = self.books_now()?.room_for(
            &id,
            &self.contract.actions,
            self.contract.zone.day(self.project.repo.clock.now()),
        ) {
            if !self.results.iter().any(|result| result.1 == limit) {
                self.results.push(Halt(Outcome::Held, limit));
            }
            return Ok(false);
        }
        let receipt = self.receipt(draft);
        if receipt.exists() && draft.draft.as_ref().is_some_and(|draft| draft.sent.is_none()) {
            let why = "this machine has sent it, and an older copy of its entry was restored; approve it to send it again";
            self.settle_draft(&id, Outcome::Blocked, why)?;
            return remove_path(&receipt).map(|()| false);
        }
        // The check has the last word, also over a person: the text or the world may have changed.
        let action = self.action_of(draft).cloned();
        let objection = match &action {
            Ok(action) => self.check_draft(action, draft)?,
            Err(why) => Some(why.clone()),
        };
        let (Ok(action), None) = (action, &objection) else {
            return self
                .settle_draft(&id, Outcome::Blocked, &objection.unwrap_or_default())
                .map(|()| false);
        };
        self.bench(Role::Discover, self.project.trunk.tip)?;
        let project = self.project;
        if !project.agree(|txn| self.begin_sending(txn, draft))? {
            return Ok(false);
        }
        replace_file(&receipt, "")?;
        self.enter(format!("send {}", draft.label()));
        let (outcome, why) = match self.act(&action.run, &action, draft) {
            Ok(output) if output.ending.is_success() => (Outcome::Ok, "sent".to_owned()),
            Ok(output) => (
                Outcome::Failed,
                format!(
                    "{}; it may have gone out, so it is not sent again unasked",
                    self.complaint("its action", &output)
                ),
            ),
            Err(error) => (
                Outcome::Failed,
                format!(
                    "its action broke off, and it may have gone out: {}",
                    self.scrub(&format!("{error:#}"))
                ),
            ),
        };
        self.settle_draft(&id, outcome, &why).map(|()| outcome == Outcome::Ok)
    }

    /// Notes a send where restoring old files of the journal cannot undo it.
    fn receipt(&self, draft: &Entry) -> std::path::PathBuf {
        let message = format!("{} {:?} {}", draft.id(), draft.rev, draft.body);
        self.project.repo.local_dir().join("sent").join(digest(message, 20))
    }

    /// Commits `sending`, on the remote too. Returns false if the draft may not go after all.
    fn begin_sending(&mut self, txn: &mut Txn, draft: &Entry) -> Result<bool> {
        if let Some(cause) = self.project.unreachable() {
            return Err(Halt(Outcome::Failed, cause).into());
        }
        let (mut ledger, id) = (Ledger::open(self.project, txn, self.contract)?, draft.id());
        ledger.fetch(txn, ledger.books.answered_findings())?;
        ledger.books.recheck_drafts();
        let may_go = ledger.books.state.paused.is_none()
            && ledger.books.entries.get(&id).is_some_and(|now| {
                now.status == Status::Approved
                    && (&now.body, &now.title) == (&draft.body, &draft.title)
            });
        if may_go {
            ledger.books.begin_sending(&id, self.contract.zone.day(txn.now()));
        }
        self.commit(
            txn,
            &mut ledger,
            &format!("{} {}", if may_go { "sending" } else { "not sending" }, draft.label()),
            None,
        )
        .map(|()| may_go)
    }

    fn settle_draft(&mut self, id: &EntryId, outcome: Outcome, why: &str) -> Result<()> {
        self.update(|run, txn, mut ledger, _| {
            ledger.fetch(txn, [id.clone()])?;
            ledger.books.entries.entry(id.clone()).and_modify(|draft| {
                if outcome != Outcome::Ok {
                    draft.unseal_draft();
                }
            });
            ledger.books.turn(
                id,
                if outcome == Outcome::Ok { Status::Done } else { Status::Blocked },
                why,
            );
            run.results.extend(
                (outcome != Outcome::Ok).then(|| Halt(outcome, format!("draft {id}: {why}"))),
            );
            run.commit(txn, &mut ledger, &format!("draft {id}: {why}"), None)
        })
    }
}
