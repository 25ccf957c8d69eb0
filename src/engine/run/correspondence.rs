//! The reports of loops that talk to people: drafts, follow-ups and signals.

use anyhow::Result;

use super::Run;
use crate::{
    engine::ledger::Ledger,
    git::journal::Txn,
    model::{
        action::Draft,
        entry::{Entry, Kind, Status, clean_body},
        flag,
        history::Voice,
        ids::EntryId,
        report::{Filing, Report},
        signal::{self, Signal},
        text,
    },
};

impl Run<'_> {
    /// `heard` is all that was reported with it: a flag on the same entry sends a draft to a
    /// person.
    pub(super) fn draft_from(
        &self,
        [action, tier]: [Option<String>; 2],
        at_hand: Option<&EntryId>,
        heard: &[(Option<EntryId>, Report)],
    ) -> (Draft, Vec<String>) {
        let action = action.or_else(|| self.contract.actions.keys().next().cloned());
        let [action, tier] =
            [action, tier].map(|name| name.map(|name| text::one_line(&self.scrub(&name), 60)));
        let doubt = |(about, report): &(Option<EntryId>, Report)| match report {
            Report::Flag { text } | Report::Blocked { text } if about.as_ref() == at_hand => {
                Some(flag::raised_by("agent", &self.scrub(text)))
            }
            _ => None,
        };
        let draft = Draft {
            action: action.unwrap_or_default(),
            tier,
            about_key: None,
            approval: None,
            approved_by_person: false,
            sent: None,
        };
        // Its finding is worked on again, and a second draft may have another key.
        let is_cut_short = at_hand.is_some_and(|id| self.cut_short.contains(id));
        let cut_short = is_cut_short.then(|| "the agent that wrote it did not finish".to_owned());
        (draft, heard.iter().filter_map(doubt).chain(cut_short).collect())
    }

    pub(super) fn count_signal(
        &self,
        txn: &mut Txn,
        ledger: &mut Ledger,
        filing: &Filing,
        about: Option<&EntryId>,
    ) -> Result<()> {
        let books = &mut ledger.books;
        let slug = signal::slug(&self.scrub(filing.key()));
        let known = txn.read(&signal::path(&slug))?.map(|text| Signal::parse(&slug, &text));
        let fresh = || {
            Ok(Signal::new(
                slug.clone(),
                &self.scrub(filing.title()),
                &self.scrub(&filing.body),
                books.now,
            ))
        };
        match known.unwrap_or_else(fresh) {
            Ok(mut signal) => {
                let finding = about.map(|id| txn.entry(id)).transpose()?.flatten();
                signal.repeat(
                    &format!(
                        "{}: {}",
                        books.name,
                        finding.map_or_else(|| self.id.to_string(), |finding| finding.key)
                    ),
                    books.now,
                );
                books.notes.push(format!(
                    "signal {slug}, seen {}",
                    text::count(signal.count as usize, "time")
                ));
                txn.write(signal::path(&slug), signal.render());
            }
            Err(flaw) => books.notes.push(format!("signal {slug} is not counted: {flaw}")),
        }
        Ok(())
    }

    /// A draft is the one place where a customer's words may be committed, so only secrets are
    /// taken out.
    pub(super) fn file_draft(
        &self,
        txn: &Txn,
        ledger: &mut Ledger,
        filing: &Filing,
        (draft, doubts): (Draft, Vec<String>),
        at_hand: Option<EntryId>,
    ) -> Result<()> {
        let mut entry = self.reported(self.this.name(), Kind::Draft, filing);
        entry.body = clean_body(&self.secrets.redact(&filing.body));
        entry.flags.extend(
            self.secrets
                .find(&filing.body)
                .map(|what| format!("it held {what}, which was taken out")),
        );
        entry.flags.extend(doubts);
        entry
            .flags
            .extend(self.request.is_local.then(|| "a trial with --local wrote it".to_owned()));
        let same_key = EntryId::of(&entry.owner, Kind::Finding, &entry.key);
        ledger.fetch(txn, [entry.id(), same_key.clone()].into_iter().chain(at_hand.clone()))?;
        let books = &mut ledger.books;
        let finding =
            [Some(same_key), at_hand].into_iter().flatten().find_map(|id| books.entries.get(&id));
        // Another machine may have filed a newer revision than the one that was answered.
        let answered =
            |finding: &Entry| self.revisions.get(&finding.id()).unwrap_or(&finding.rev).clone();
        (entry.about, entry.rev) = (finding.map(Entry::id), finding.and_then(answered));
        let is_set_aside = finding.is_some_and(|finding| {
            matches!(finding.status, Status::Rejected | Status::Snoozed)
                && finding.history.notes().last().is_some_and(|note| note.voice == Voice::Person)
        });
        entry.flags.extend(is_set_aside.then(|| "a person set its finding aside".to_owned()));
        entry.draft =
            Some(Draft { about_key: finding.map(|finding| finding.key.clone()), ..draft });
        let known = books.entries.get(&entry.id());
        if known.is_some_and(|known| !known.gives_way_to(entry.rev.as_deref()))
            || books.unreadable.contains(&entry.id())
        {
            books
                .notes
                .push(format!("draft {} is known already, so it is not made again", entry.label()));
            return Ok(());
        }
        (entry.history, entry.order) =
            (known.map(|known| known.history.clone()).unwrap_or_default(), books.entries.len());
        books.notes.push(format!("drafted {}", entry.label()));
        books.add(entry, "drafted");
        Ok(())
    }

    pub(super) fn follow_up(
        &self,
        txn: &Txn,
        ledger: &mut Ledger,
        key: &str,
        when: &str,
        at_hand: Option<&EntryId>,
    ) -> Result<()> {
        let Ok(when) = self.contract.zone.moment(when, ledger.books.now) else { return Ok(()) };
        let key = self.scrub(key);
        let fresh = Entry::new(
            self.this.name(),
            Kind::Finding,
            &key,
            &format!("Follow up on {key}"),
            "",
            ledger.books.now,
        );
        ledger.fetch(txn, [fresh.id()])?;
        let id = ledger.books.named(&key).unwrap_or_else(|| fresh.id());
        if ledger.books.unreadable.contains(&id) {
            return Ok(());
        }
        let entry = ledger.books.entries.entry(id.clone()).or_insert(fresh);
        entry.follow_up = Some(when);
        // It is parked once it is done; the entry at hand gets there by its own result.
        let is_parked = entry.status == Status::Snoozed && entry.lane.is_none();
        if (entry.is_waiting() || is_parked) && at_hand != Some(&id) {
            entry.status = Status::Done;
        }
        Ok(())
    }
}
