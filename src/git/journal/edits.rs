//! Hand edits. Each is validated and merged three-way; none is overwritten.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gix::ObjectId;

use super::Txn;
use crate::{
    git::{
        checkout::{Checkout, Shown},
        commits::Follow,
        names_in,
        trees::Item,
    },
    model::{
        document::{self, Flaw},
        entry::{Entry, Kind, Status},
        history::Voice,
        ids::{EntryId, LoopName},
        message::Message,
        paths::{self, JournalFile},
        state::State,
        text,
    },
    policy::merge,
};

/// Commits the edits in a checkout of `tip`. Returns the files there that the journal may now
/// replace.
pub fn take_uncommitted(txn: &mut Txn, checkout: &Checkout, tip: ObjectId) -> Result<Shown> {
    let (repo, mut taken) = (txn.repo.clone(), Shown::new());
    if !checkout.has_journal() {
        return Ok(taken);
    }
    let (tip_tree, shown) = (repo.tree_of(tip)?, checkout.shown());
    let mut committed = Shown::new();
    for folder in [paths::STATE, paths::INBOX] {
        let on_disk = names_in(&checkout.dir.join(folder)).into_iter().map(|name| (name, None));
        let stored =
            repo.list(tip_tree, folder)?.into_iter().map(|(name, item)| (name, Some(item.id)));
        let files = on_disk.chain(stored).map(|(name, id)| (format!("{folder}/{name}"), id));
        committed.extend(files.filter(|(path, _)| {
            matches!(JournalFile::at(path), Some(JournalFile::State(_) | JournalFile::Entry(_)))
        }));
    }
    for path in shown.keys() {
        committed.insert(path.clone(), repo.item(tip_tree, path)?.map(|item| item.id));
    }
    let mut files: BTreeMap<_, _> = committed
        .into_iter()
        .map(|(path, id)| (path.clone(), (id, checkout.read(&path))))
        .collect();
    let absent = files.iter().filter(|(_, (_, content))| content.is_none());
    for path in checkout.left_out(&repo, absent.map(|(path, _)| path.clone()).collect())? {
        files.remove(&path);
    }
    let open = txn.names(paths::INBOX)?;
    let (mut edited, mut refused) = (Vec::new(), Vec::new());
    for (path, (committed, content)) in files {
        let id = content.as_ref().map(|content| repo.hash_blob(content)).transpose()?;
        let base = shown
            .get(&path)
            .copied()
            .filter(|base| base.is_none_or(|base| repo.has(base)))
            .unwrap_or(committed);
        let was_refused = || {
            let owner = owner(&path, content.as_deref());
            open.contains(&format!("{}.md", EntryId::of(&owner, Kind::Alert, &invalid_key(&path))))
        };
        if id == committed && !shown.contains_key(&path) && (open.is_empty() || !was_refused()) {
            continue;
        }
        if id == committed || id == base || is_from_journal(txn, tip, &path, id)? {
            if validate(&path, content.as_deref()).is_ok() {
                txn.resolve_alert(&owner(&path, content.as_deref()), &invalid_key(&path))?;
            }
        } else {
            let base = base.map(|base| repo.blob(base)).transpose()?;
            // `content` is decoded already, and does not show what that lost.
            let saved = std::fs::read(checkout.dir.join(&path)).unwrap_or_default();
            let encoding = document::check_utf8(&path, &saved);
            if let Err(flaw) = encoding.and_then(|()| validate(&path, content.as_deref())) {
                refused.push((owner(&path, base.as_deref()), flaw));
                continue;
            }
            take(txn, &path, base.as_deref(), content.as_deref())?;
            edited.push(format!(
                "{path} was {} by hand",
                if content.is_some() { "edited" } else { "deleted" }
            ));
        }
        taken.insert(path, content.map(|content| repo.write_blob(&content)).transpose()?);
    }
    let subject = if edited.is_empty() {
        "a refused edit was undone".to_owned()
    } else {
        format!("take in {}", text::count(edited.len(), "hand edit"))
    };
    txn.commit(
        Voice::Person,
        &Message::new("loops", &subject).because(edited).trailer("Decision", "edit"),
    )?;
    for (owner, flaw) in refused {
        raise_invalid(txn, &owner, &flaw);
        txn.commit(
            Voice::Loops,
            &Message::new(&owner, "a hand edit is not valid").because([flaw.to_string()]),
        )?;
    }
    Ok(taken)
}

/// After a mixed reset or a crash, the disk is ahead of the branch. That is no edit.
fn is_from_journal(
    txn: &Txn,
    tip: ObjectId,
    path: &str,
    on_disk: Option<ObjectId>,
) -> Result<bool> {
    for commit in txn.repo.commits_since(Some(tip), txn.head, Follow::FirstParent)? {
        if txn.repo.item(txn.repo.tree_of(commit)?, path)?.map(|item| item.id) == on_disk {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Checks what people committed since the journal was `known`, and draws the consequences.
pub fn vet_committed(txn: &mut Txn, known: ObjectId) -> Result<()> {
    let repo = txn.repo.clone();
    let mut paths = Vec::new();
    // Removing the whole journal, as removing `.loops` does, says nothing about any one entry.
    let is_wiped = repo.journal_folders(txn.tree)?.iter().all(Option::is_none);
    for delta in repo.journal_deltas(known, txn.tree)? {
        let (path, [old, new]) = (delta.path, [repo.text(delta.old)?, repo.text(delta.new)?]);
        let [old_bytes, new_bytes] = [&old, &new].map(|text| text.as_ref().map(String::as_bytes));
        let saved = delta.new.filter(|item| item.is_file()).map(|item| repo.blob(item.id));
        if let Err(flaw) = validate(&path, saved.transpose()?.as_deref()) {
            raise_invalid(txn, &owner(&path, old_bytes), &flaw);
        } else {
            txn.resolve_alert(&owner(&path, new_bytes), &invalid_key(&path))?;
            match (JournalFile::at(&path), old, new) {
                (Some(JournalFile::Log), Some(old), new)
                    if !old
                        .lines()
                        .all(|line| new.as_ref().is_some_and(|new| new.contains(line))) =>
                {
                    txn.write(&path, merge::log(&old, &new.unwrap_or_default()));
                }
                (Some(JournalFile::State(_)), Some(old), new)
                    if !new.as_ref().is_some_and(|new| new.starts_with("+++")) =>
                {
                    txn.write(&path, merge::document(&old, &new.unwrap_or_default(), &old).text);
                }
                (Some(JournalFile::Entry(_)), Some(old), None) if is_wiped => txn.write(&path, old),
                (Some(JournalFile::Entry(id)), Some(old), None)
                    if txn.entry_file(&id)?.is_none() =>
                {
                    dismiss(txn, &path, &old);
                }
                (Some(JournalFile::Entry(id)), _, Some(new)) => put_entry(txn, &id, new),
                _ => {}
            }
        }
        paths.push(format!("{path} was changed by a commit"));
    }
    txn.commit(Voice::Loops, &Message::new("loops", "follow up on hand edits").because(paths))
        .map(drop)
}

/// Merges the journal's change from tree `old` to tree `new` into `txn`.
pub fn merge_change(txn: &mut Txn, old: ObjectId, new: ObjectId, wins: bool) -> Result<()> {
    let repo = txn.repo.clone();
    let mut entries = BTreeSet::new();
    for delta in repo.journal_deltas(old, new)? {
        let blob = |item: Option<Item>| item.map(|item| repo.blob(item.id)).transpose();
        match JournalFile::at(&delta.path) {
            Some(JournalFile::Entry(id)) => drop(entries.insert(id)),
            _ => merge_file(
                txn,
                &delta.path,
                blob(delta.old)?.as_deref(),
                blob(delta.new)?.as_deref(),
                wins,
            )?,
        }
    }
    // An entry moves when it closes, so it is merged by id and not by path.
    for id in entries {
        let text = |tree| -> Result<_> {
            Ok(repo
                .read(tree, &paths::open_entry(&id))?
                .or(repo.read(tree, &paths::closed_entry(&id))?))
        };
        if let Some(new) = text(new)? {
            merge_file(
                txn,
                &paths::open_entry(&id),
                text(old)?.as_ref().map(String::as_bytes),
                Some(new.as_bytes()),
                wins,
            )?;
        }
    }
    Ok(())
}

fn take(txn: &mut Txn, path: &str, base: Option<&[u8]>, edit: Option<&[u8]>) -> Result<()> {
    txn.resolve_alert(&owner(path, edit.or(base)), &invalid_key(path))?;
    match (JournalFile::at(path), edit) {
        (Some(JournalFile::Entry(_)), None) => {
            if let Some(text) = txn.read(path)? {
                dismiss(txn, path, &text);
            }
            Ok(())
        }
        _ => merge_file(txn, path, base, edit, true),
    }
}

fn merge_file(
    txn: &mut Txn,
    path: &str,
    base: Option<&[u8]>,
    new: Option<&[u8]>,
    wins: bool,
) -> Result<()> {
    let [base_text, new_text] = [base, new].map(|bytes| text::decode(bytes.unwrap_or_default()));
    let file = JournalFile::at(path);
    let here = match &file {
        Some(JournalFile::Entry(id)) => txn.entry_file(id)?.map(|(_, text)| text),
        Some(JournalFile::State(_) | JournalFile::Log) => txn.read(path)?,
        _ => {
            match new {
                Some(content) => txn.write(path, content),
                None => txn.remove(path),
            }
            return Ok(());
        }
    };
    let merged = match here {
        Some(here) if file == Some(JournalFile::Log) => merge::log(&here, &new_text),
        Some(here) if here != base_text || !new_text.starts_with("+++") => {
            let (winner, loser) = if wins { (&new_text, &here) } else { (&here, &new_text) };
            let merged = merge::document(&base_text, winner, loser);
            if merged.has_conflict {
                let body = format!(
                    "Two changes to {path} conflict. One is in the file. Copy what you want to keep from the other:\n\n{loser}"
                );
                txn.raise_alert(
                    &owner(path, new),
                    &format!("conflict:{path}"),
                    &format!("Conflicting edits to {path}"),
                    &body,
                );
            }
            merged.text
        }
        _ => new_text,
    };
    match file {
        Some(JournalFile::Entry(id)) => put_entry(txn, &id, merged),
        _ => txn.write(path, merged),
    }
    Ok(())
}

/// Puts the text, as it is, where its status says that it belongs.
fn put_entry(txn: &mut Txn, id: &EntryId, text: String) {
    let path = paths::open_entry(id);
    match Entry::parse(&path, &text) {
        Ok(entry) => txn.put_entry_text(&entry, text),
        Err(_) => txn.write(path, text),
    }
}

/// Deleting an open entry dismisses it. Left deleted, its source would file it again.
fn dismiss(txn: &mut Txn, path: &str, text: &str) {
    txn.remove(path);
    if let Some(mut entry) = Entry::parse(path, text).ok().filter(|entry| !entry.status.is_closed())
    {
        entry.turn(Status::Rejected, txn.now(), Voice::Person, "deleted by hand");
        txn.put_entry(&entry);
    }
}

fn validate(path: &str, content: Option<&[u8]>) -> Result<(), Box<Flaw>> {
    let Some(content) = content else { return Ok(()) };
    let text = || document::check_utf8(path, content).map(|()| text::decode(content));
    match JournalFile::at(path) {
        Some(JournalFile::State(_)) => State::parse(path, &text()?).map(drop),
        Some(JournalFile::Entry(_)) => Entry::parse(path, &text()?).map(drop),
        _ => Ok(()),
    }
}

/// The loop that a file belongs to, even if it does not parse as a whole.
fn owner(path: &str, content: Option<&[u8]>) -> LoopName {
    if let Some(JournalFile::State(name)) = JournalFile::at(path) {
        return name;
    }
    let text = text::decode(content.unwrap_or_default());
    let named = text
        .lines()
        .find_map(|line| line.strip_prefix("loop = \"")?.strip_suffix('"')?.parse().ok());
    named.unwrap_or_else(|| "loops".parse().expect("a valid name"))
}

fn invalid_key(path: &str) -> String {
    format!("invalid:{path}")
}

fn raise_invalid(txn: &mut Txn, owner: &LoopName, flaw: &Flaw) {
    let body =
        format!("{flaw}\n\nThe file is left as it is. The edit counts as soon as it is valid.");
    txn.raise_alert(
        owner,
        &invalid_key(&flaw.path),
        &format!("The edit to {} is not valid", flaw.path),
        &body,
    );
}
