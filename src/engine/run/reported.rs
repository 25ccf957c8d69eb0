//! Putting what commands reported into the books.

use anyhow::Result;

use super::{Halt, Run};
use crate::{
    engine::ledger::Ledger,
    git::journal::Txn,
    model::{
        entry::{Entry, Kind, Status, clean_key},
        history::{Incident, Voice},
        ids::{EntryId, LoopName},
        log::Outcome,
        report::{Filing, Report},
    },
    policy::merge,
};

pub const FINISHED_KEY: &str = "finished";
const MEMORY_ALERT: &str = "state";

impl Run<'_> {
    /// Returns the findings that were picked, in order.
    pub(super) fn hear_reports(
        &mut self,
        txn: &mut Txn,
        ledger: &mut Ledger,
    ) -> Result<Vec<EntryId>> {
        let mut picks = Vec::new();
        let heard = std::mem::take(&mut self.reports);
        for (about, report) in heard.iter().cloned() {
            let own = self.this.name();
            match report {
                Report::Finding { filing, to: Some(other) } if other != *own => {
                    self.hand_over(txn, ledger, &other, &filing)?;
                }
                Report::Finding { filing, .. } => {
                    Self::file_reported(txn, ledger, self.reported(own, Kind::Finding, &filing))?;
                }
                Report::Question(filing) => Self::file_reported(
                    txn,
                    ledger,
                    Entry { about, ..self.reported(own, Kind::Question, &filing) },
                )?,
                Report::Finished { text } => {
                    let title = format!("Is {own} finished? Approve to pause it");
                    let filing = Filing {
                        key: Some(FINISHED_KEY.to_owned()),
                        title: Some(title),
                        body: text,
                    };
                    Self::file_reported(txn, ledger, self.reported(own, Kind::Question, &filing))?;
                }
                Report::Signal(filing) => {
                    self.count_signal(txn, ledger, &filing, about.as_ref())?;
                }
                Report::Draft { filing, action, tier } => {
                    let draft = self.draft_from([action, tier], about.as_ref(), &heard);
                    self.file_draft(txn, ledger, &filing, draft, about)?;
                }
                Report::FollowUp { key, when } => {
                    self.follow_up(txn, ledger, &key, &when, about.as_ref())?;
                }
                Report::Dismiss { key, reason } => {
                    // What a person approved, or what has a lane, is not an agent's to drop.
                    let id = ledger.books.named(&key).filter(|id| {
                        ledger.books.entries[id].is_waiting()
                            && ledger.books.entries[id].approved.is_none()
                    });
                    if let Some(id) = id {
                        ledger.books.turn(
                            &id,
                            Status::Rejected,
                            &Incident::Dismissal.note(&self.scrub(&reason)),
                        );
                        ledger.books.tally.muted += 1;
                    }
                }
                Report::Pick { key, brief } => {
                    match ledger.books.named(&key).and_then(|id| ledger.books.entries.get_mut(&id))
                    {
                        Some(entry) if entry.is_waiting() && !picks.contains(&entry.id()) => {
                            let brief = brief
                                .map(|brief| format!(": {}", self.scrub(&brief)))
                                .unwrap_or_default();
                            entry.history.add(
                                ledger.books.now,
                                Voice::Loops,
                                &format!("picked{brief}"),
                            );
                            picks.push(entry.id());
                        }
                        Some(_) => {}
                        None => ledger.books.notes.push(format!(
                            "the agent picked `{}`, which is no open finding",
                            self.scrub(&key)
                        )),
                    }
                }
                _ => {}
            }
        }
        self.hear_memory(txn, ledger);
        for published in std::mem::take(&mut self.published) {
            published.apply(&mut ledger.books);
        }
        Ok(picks)
    }

    pub(super) fn reported(&self, owner: &LoopName, kind: Kind, filing: &Filing) -> Entry {
        let [key, title, body] =
            [filing.key(), filing.title(), &filing.body].map(|text| self.scrub(text));
        Entry::new(owner, kind, &clean_key(&key), &title, &body, self.project.repo.clock.now())
    }

    /// A known key stays as it is, so a rejected one stays muted. A question that was answered may
    /// be asked again.
    fn file_reported(txn: &Txn, ledger: &mut Ledger, mut entry: Entry) -> Result<()> {
        ledger.fetch(txn, [entry.id()])?;
        let books = &mut ledger.books;
        match books.entries.get(&entry.id()) {
            Some(known) if known.kind == Kind::Question && known.status == Status::Done => {
                entry.history = known.history.clone();
            }
            Some(known) => {
                books.tally.muted += usize::from(known.status == Status::Rejected);
                return Ok(());
            }
            None if books.unreadable.contains(&entry.id()) => return Ok(()),
            None => {}
        }
        entry.order = books.entries.len();
        books.tally.filed += usize::from(entry.kind == Kind::Finding);
        books.notes.push(format!("filed {} {}", entry.kind, entry.label()));
        books.add(entry, "reported during a run");
        Ok(())
    }

    fn hand_over(
        &self,
        txn: &mut Txn,
        ledger: &mut Ledger,
        other: &LoopName,
        filing: &Filing,
    ) -> Result<()> {
        let Ok(receiver) = self.project.named(other) else {
            ledger
                .books
                .notes
                .push(format!("there is no working loop `{other}`, so its finding stays here"));
            return Self::file_reported(
                txn,
                ledger,
                self.reported(self.this.name(), Kind::Finding, filing),
            );
        };
        let mut theirs = Ledger::open(self.project, txn, &receiver.contract)?;
        Self::file_reported(txn, &mut theirs, self.reported(other, Kind::Finding, filing))?;
        if theirs.books.tally.filed > 0 && receiver.contract.schedule.is_none() {
            theirs.books.state.wanted = Some(format!("{} handed it a finding", self.this.name()));
        }
        ledger
            .books
            .notes
            .extend(theirs.books.notes.iter().map(|note| format!("{note} for {other}")));
        theirs.store(txn);
        Ok(())
    }

    /// A person's edit to the state during the run wins over the run's.
    fn hear_memory(&mut self, txn: &mut Txn, ledger: &mut Ledger) {
        let (name, state) = (self.this.name(), &mut ledger.books.state);
        if self.memory != self.recorded_memory {
            let merged = merge::lines(&self.recorded_memory, &state.memory, &self.memory);
            if merged.has_conflict {
                self.refused_memory = Some((
                    "it conflicts with an edit by hand, which was kept".to_owned(),
                    self.memory.clone(),
                ));
            }
            state.memory = merged.text;
        }
        self.memory.clone_from(&state.memory);
        self.recorded_memory.clone_from(&state.memory);
        if let Some((why, memory)) = self.refused_memory.take() {
            let note = format!("the run's state was not saved: {why}");
            txn.raise_alert(
                name,
                MEMORY_ALERT,
                &format!("{name}: {note}"),
                &format!("The earlier state is kept. This is what the run wrote:\n\n{memory}"),
            );
            self.results.push(Halt(Outcome::Ok, note));
        }
    }
}
