//! Putting journal commits on top of a branch that has moved.

use std::collections::HashSet;

use anyhow::Result;
use gix::{ObjectId, bstr::ByteSlice, objs::Commit};

use super::{Txn, edits};
use crate::git::{Repo, commits::Follow};

/// A transaction on `tip` that has everything from `latest`, and people's edits since.
pub fn onto(repo: Repo, tip: ObjectId, latest: ObjectId) -> Result<Txn> {
    let mut txn = Txn::at(repo, tip)?;
    let known = txn.repo.tree_of(latest)?;
    if tip == latest || txn.repo.journal_folders(known)? == txn.repo.journal_folders(txn.tree)? {
        return Ok(txn);
    }
    apply_missing(&mut txn, latest)?;
    edits::vet_committed(&mut txn, known)?;
    Ok(txn)
}

/// Applies the journal changes that lead up to `latest` and that `txn` lacks, each as its own
/// commit.
pub fn apply_missing(txn: &mut Txn, latest: ObjectId) -> Result<()> {
    let repo = txn.repo.clone();
    for (id, commit) in missing(&repo, txn.head, latest)? {
        let before = repo.tree_before(&commit)?;
        if commit.parents.as_slice() == [txn.head]
            && repo.code_deltas(before, commit.tree)?.is_empty()
        {
            (txn.head, txn.tree) = (id, commit.tree);
            continue;
        }
        // What a run wrote gives way to what is there; what a person decided does not.
        let is_decision =
            commit.author.name != "loops" || commit.message.contains_str("\nDecision: ");
        edits::merge_change(txn, before, commit.tree, is_decision)?;
        txn.commit_with(|repo, tree, parent| {
            repo.write_commit_as(tree, Some(parent), commit.author, commit.message)
        })?;
    }
    Ok(())
}

/// Oldest first. A commit that an amend or a rebase carried over is not missing.
fn missing(repo: &Repo, tip: ObjectId, latest: ObjectId) -> Result<Vec<(ObjectId, Commit)>> {
    let ours = repo.commits_since(Some(tip), latest, Follow::FirstParent)?;
    if ours.is_empty() {
        return Ok(Vec::new());
    }
    let (mut journals, mut copies) = (HashSet::new(), HashSet::new());
    for id in repo.commits_since(Some(latest), tip, Follow::AllParents)? {
        let commit = repo.commit(id)?;
        journals.insert(repo.journal_folders(commit.tree)?);
        copies.insert((commit.author.time.seconds, commit.message));
    }
    let mut missing = Vec::new();
    for id in ours {
        let commit = repo.commit(id)?;
        let journal = repo.journal_folders(commit.tree)?;
        if journals.contains(&journal) {
            break;
        }
        let is_copied = copies.contains(&(commit.author.time.seconds, commit.message.clone()));
        if !is_copied
            && (commit.parents.is_empty()
                || journal != repo.journal_folders(repo.tree_before(&commit)?)?)
        {
            missing.push((id, commit));
        }
    }
    missing.reverse();
    Ok(missing)
}
