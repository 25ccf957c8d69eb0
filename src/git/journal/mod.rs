//! The journal: every change is one transaction, and ends as a commit on one branch.
//!
//! A commit first goes onto a private ref, which always has the latest journal. From there it
//! lands on the branch, at once or when the branch is free. So neither a rebase nor a reset can
//! make a loop forget.

mod edits;
mod replay;
mod shared;
mod txn;

use std::{cell::RefCell, collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use gix::ObjectId;
pub use shared::Unshared;
pub use txn::{Inbox, Txn};

use super::{
    Repo,
    checkout::{Checkouts, Shown},
    read_note,
    remote::Remote,
    replace_file,
    trunk::Trunk,
};
use crate::{
    error::describe,
    model::{history::Voice, message::Message, paths::JOURNAL_BRANCH},
};

pub struct Journal {
    repo: Repo,
    pub branch: String,
    /// The trunk's name and tip. A branch of its own starts from the journal there.
    trunk: (String, ObjectId),
    remote: Option<Remote>,
    /// Why commits could not land, for reasons that a person has to mend.
    trouble: RefCell<Option<String>>,
}

/// A transaction, and where it started.
struct Opened {
    txn: Txn,
    tip: Option<ObjectId>,
    latest: Option<ObjectId>,
    /// The newest commit that others may have seen, and that must not be rewritten.
    published: Option<ObjectId>,
    /// If they were busy, the transaction is not built on the branch's tip and cannot land.
    checkouts: Checkouts,
    taken: BTreeMap<PathBuf, Shown>,
}

fn private_ref(branch: &str) -> String {
    format!("refs/loops/latest/{branch}")
}

impl Journal {
    pub fn of(repo: &Repo, trunk: &Trunk) -> Self {
        let remote = trunk.config.remote.as_ref().map(|name| repo.remote(name));
        let branch = match trunk.config.journal_branch() {
            // The trunk is never pushed.
            Some(branch) if remote.is_some() && branch == trunk.name => JOURNAL_BRANCH,
            branch => branch.unwrap_or(&trunk.name),
        }
        .to_owned();
        Self {
            repo: repo.clone(),
            branch,
            trunk: (trunk.name.clone(), trunk.tip),
            remote,
            trouble: RefCell::default(),
        }
    }

    /// The journal with people's edits taken in. Whatever is done to it stays in memory.
    pub fn view(&self) -> Result<Txn> {
        Ok(self.open(self.repo.scratch())?.txn)
    }

    /// Runs `change` on the newest journal, with no other `loops` in between, and publishes what it
    /// commits.
    pub fn transact<T>(&self, change: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let _lock = self.repo.lock("journal")?;
        let mut opened = self.open(self.repo.clone())?;
        let result = change(&mut opened.txn)?;
        let tip = opened.tip;
        if !self.publish(opened)? && self.repo.branch_tip(&self.branch)? != tip {
            // A person committed at the same moment.
            self.publish(self.open(self.repo.clone())?)?;
        }
        self.repo.tidy_objects();
        Ok(result)
    }

    /// Lands the commits that are waiting, if the branch is free.
    pub fn land(&self) -> Result<()> {
        self.transact(|_| Ok(()))
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    fn open(&self, repo: Repo) -> Result<Opened> {
        let (tip, latest) =
            (repo.branch_tip(&self.branch)?, repo.resolve(&private_ref(&self.branch))?);
        let checkouts = repo.checkouts_of(&self.full_name())?;
        let shared =
            self.remote.as_ref().map(|remote| remote.tip(&self.branch)).transpose()?.flatten();
        let mut txn = match (tip, latest) {
            (Some(tip), Some(latest)) if !checkouts.is_busy => replay::onto(repo, tip, latest)?,
            (_, Some(start)) | (Some(start), None) => Txn::at(repo, start)?,
            (None, None) => self.start(&repo, shared)?,
        };
        if let Some(shared) = shared {
            txn = shared::rebase(txn, shared)?;
        }
        self.take_over(&mut txn)?;
        txn.is_waiting = tip.is_none() && latest.is_some();
        let mut taken = BTreeMap::new();
        if let (Some(tip), false) = (tip, checkouts.is_busy) {
            txn.is_waiting = txn.head != tip;
            for checkout in &checkouts.all {
                let shown = edits::take_uncommitted(&mut txn, checkout, tip)?;
                taken.insert(checkout.dir.clone(), shown);
            }
        }
        Ok(Opened { txn, tip, latest, published: shared.or(tip), checkouts, taken })
    }

    /// Says on which branch this clone last wrote the journal.
    fn whereabouts(&self) -> PathBuf {
        self.repo.local_dir().join("journal-branch")
    }

    /// When the settings move the journal to a branch that has an older copy, the newest one comes
    /// along.
    fn take_over(&self, txn: &mut Txn) -> Result<()> {
        let earlier = read_note(self.whereabouts())
            .filter(|earlier| *earlier != self.branch && self.remote.is_none());
        let Some(earlier) = earlier else { return Ok(()) };
        let newest = self
            .repo
            .resolve(&private_ref(&earlier))?
            .filter(|newest| !txn.repo.is_ancestor(*newest, txn.head));
        let Some(newest) =
            newest.filter(|_| txn.repo.branch_tip(&self.branch).is_ok_and(|tip| tip.is_some()))
        else {
            return Ok(());
        };
        let tree = txn
            .repo
            .with_journal(txn.tree, txn.repo.journal_folders(txn.repo.tree_of(newest)?)?)?;
        if tree != txn.tree {
            let message =
                Message::new("loops", &format!("take the journal over from {earlier}")).to_string();
            (txn.head, txn.tree) =
                (txn.repo.write_commit(tree, Some(txn.head), Voice::Loops, &message)?, tree);
        }
        Ok(())
    }

    /// A branch of its own starts from the journal that the trunk has.
    fn start(&self, repo: &Repo, shared: Option<ObjectId>) -> Result<Txn> {
        let (trunk, tip) = &self.trunk;
        // A CI checkout may have the trunk's commit and no branch for it.
        if *trunk == self.branch {
            return Txn::at(repo.clone(), *tip);
        }
        let old = Self {
            repo: repo.clone(),
            branch: trunk.clone(),
            trunk: self.trunk.clone(),
            remote: None,
            trouble: RefCell::default(),
        };
        let on_trunk = if repo.branch_tip(trunk)?.is_some() {
            old.open(repo.clone())?.txn
        } else {
            Txn::at(repo.clone(), *tip)?
        };
        if let Some(shared) = shared {
            return shared::join(&on_trunk, shared, *tip);
        }
        // In a view, objects that the trunk's transaction wrote are in its own memory only.
        let repo = on_trunk.repo.clone();
        let tree = repo.with_journal(repo.empty_tree(), repo.journal_folders(on_trunk.tree)?)?;
        let message = Message::new("loops", &format!("start the journal from {trunk}"));
        let root = repo.write_commit(tree, None, Voice::Loops, &message.to_string())?;
        Txn::at(repo, root)
    }

    /// Returns whether the branch has everything now.
    fn publish(
        &self,
        Opened { txn, tip, latest, published, checkouts, taken }: Opened,
    ) -> Result<bool> {
        let private = private_ref(&self.branch);
        if Some(txn.head) == tip && taken.values().all(Shown::is_empty) {
            return Ok(true);
        }
        // What was taken in from a checkout is needed later, even if no commit holds it.
        self.repo.flush_objects()?;
        self.repo.swap_ref(&private, latest, Some(txn.head), "journal")?;
        if read_note(self.whereabouts()).as_ref() != Some(&self.branch) {
            replace_file(&self.whereabouts(), &self.branch)?;
        }
        for checkout in &checkouts.all {
            checkout.clear_lock()?;
            // Until the files follow, what was taken in must not be taken for a new edit.
            if let Some(taken) = taken.get(&checkout.dir).filter(|taken| !taken.is_empty()) {
                checkout.set_shown(&checkout.shown().into_iter().chain(taken.clone()).collect())?;
            }
        }
        if checkouts.is_busy || self.trouble().is_some() {
            return Ok(false);
        }
        let landed = self.repo.signed(published, txn.head).and_then(|head| {
            self.repo.swap_ref(&private, Some(txn.head), Some(head), "sign")?;
            self.repo.advance(&self.full_name(), tip, head, &taken)
        });
        Ok(landed.unwrap_or_else(|error| {
            let cause = format!(
                "journal commits are kept on {private} and cannot land on {}: {}",
                self.branch,
                describe(&error)
            );
            self.trouble.replace(Some(cause));
            false
        }))
    }
}
