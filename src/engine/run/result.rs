//! Writing the result of the executor's work into its entry.

use anyhow::Result;

use super::{
    Halt, Run,
    execute::{End, Work},
};
use crate::{
    engine::ledger::Ledger,
    git::journal::Txn,
    model::{
        entry::{Entry, Status, Verdict},
        history::Voice,
        log::Outcome,
        text,
    },
};

impl Run<'_> {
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
            && ((said(entry) == said(&work.entry) && entry.rev == work.entry.rev)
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
                (
                    Some(Status::Done),
                    Halt(
                        Outcome::Ok,
                        [
                            if self.contract.changes { "no change needed" } else { "handled" },
                            &summary,
                        ]
                        .join(": ")
                        .trim_end_matches(": ")
                        .to_owned(),
                    ),
                )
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
        Ok(Halt(
            result.0,
            format!("{id}{} {account}", if result.0.is_success() { "" } else { ":" }),
        ))
    }
}
