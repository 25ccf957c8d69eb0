//! Staging the files of a worktree that differ from its index.
//!
//! An agent wrote them, so only regular files are opened, and no link is followed.

use std::{collections::HashSet, os::unix::ffi::OsStringExt, path::Path};

use anyhow::{Context, Result, ensure};
use gix::{
    bstr::ByteSlice,
    glob::pattern::Case,
    ignore::{Search, search::Ignore},
    index::{
        self,
        entry::{Flags, Stat, stat},
    },
    objs::tree::EntryKind,
};

use super::{ATTRIBUTES, MOST_READ_BYTES, may_convert};
use crate::git::{
    Repo,
    index::{Index, item_of},
    trees::Item,
    worktree::Snapshot,
};

const IGNORES: &str = ".gitignore";
const EXACTLY: stat::Options =
    stat::Options { trust_ctime: true, check_stat: true, use_nsec: true, use_stdev: false };

/// A path, and what is there now, with the stat from before it was read.
struct Change {
    path: String,
    now: Option<(Item, Stat)>,
}

struct Survey<'a> {
    repo: &'a Repo,
    dir: &'a Path,
    index: &'a index::State,
    is_furniture: &'a dyn Fn(&str) -> bool,
    ignores: Search,
    /// The positions in the index of the files that are there.
    found: HashSet<usize>,
    changes: Vec<Change>,
    stored_bytes: u64,
}

impl Repo {
    /// What `git add -A` would make of `index`, but for furniture. `None` leaves the job to git.
    pub(in crate::git) fn stage_plainly(
        &self,
        dir: &Path,
        mut index: Index,
        is_furniture: &dyn Fn(&str) -> bool,
    ) -> Option<Snapshot> {
        let mut paths = Vec::new();
        for Change { path, now } in self.changes(dir, index.state(), is_furniture)? {
            let (item, stat) = now.unzip();
            index.set(&path, item, stat, false);
            paths.push(path);
        }
        let index = index.finish();
        let tree = index.write_tree(self).ok()?;
        Some(Snapshot { tree, index: (!paths.is_empty()).then_some(index), paths })
    }

    fn changes(
        &self,
        dir: &Path,
        index: &index::State,
        is_furniture: &dyn Fn(&str) -> bool,
    ) -> Option<Vec<Change>> {
        let usual = Flags::SKIP_WORKTREE | Flags::EXTENDED;
        let is_plain = |entry: &index::Entry| {
            usual.contains(entry.flags - Flags::PATH_LEN)
                && !(entry.mode.is_submodule() || entry.mode.is_sparse())
                && entry.path(index).is_utf8()
        };
        if !self.has_plain_settings() || !index.entries().iter().all(is_plain) {
            return None;
        }
        let users = self.users_file("core.excludesFile", "ignore");
        let ignores = Search::from_git_dir(&self.common, users, &mut Vec::new(), Ignore::default());
        let survey = Survey {
            repo: self,
            dir,
            index,
            is_furniture,
            ignores: ignores.ok()?,
            found: HashSet::new(),
            changes: Vec::new(),
            stored_bytes: 0,
        };
        // Git copes with the obstacle, or says what it is.
        survey.finish().ok()
    }
}

impl Survey<'_> {
    fn finish(mut self) -> Result<Vec<Change>> {
        self.enter("", false)?;
        for (position, entry) in self.index.entries().iter().enumerate() {
            if !self.found.contains(&position) && !entry.flags.contains(Flags::SKIP_WORKTREE) {
                let path = entry.path(self.index).to_string();
                self.changes.push(Change { path, now: None });
            }
        }
        let is_of_rules = |change: &Change| change.path.ends_with(ATTRIBUTES);
        ensure!(!self.changes.iter().any(is_of_rules), "other files may be converted now");
        Ok(self.changes)
    }

    /// `folder` is empty or ends in `/`. In an ignored one only tracked files count.
    fn enter(&mut self, folder: &str, is_ignored: bool) -> Result<()> {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(self.dir.join(folder))? {
            let entry = entry?;
            let name = entry.file_name().into_string().ok().context("a name is not UTF-8")?;
            names.push((name, entry.file_type()?));
        }
        names.retain(|(name, _)| !folder.is_empty() || name != ".git");
        let outer_ignores = self.ignores.patterns.len();
        for (name, kind) in &names {
            ensure!(!name.eq_ignore_ascii_case(".git"), "a repository is nested");
            if [IGNORES, ATTRIBUTES].contains(&name.as_str()) {
                ensure!(kind.is_file(), "rules are not in a file");
                self.heed(&format!("{folder}{name}"))?;
            }
        }
        for (name, kind) in names {
            let (path, inner) = (format!("{folder}{name}"), format!("{folder}{name}/"));
            let position = self.index.entry_index_by_path(path.as_str().into()).ok();
            let holds_tracked = || self.index.prefixed_entries(inner.as_str().into()).is_some();
            if kind.is_dir() {
                ensure!(position.is_none(), "a folder has taken a file's place");
                let is_ignored = is_ignored || self.is_left_out(&path, true);
                if !is_ignored || holds_tracked() {
                    self.enter(&inner, is_ignored)?;
                }
            } else if let Some(position) = position {
                self.found.insert(position);
                self.compare(path, Some(self.index.entry(position)))?;
            } else {
                ensure!(!holds_tracked(), "a file has taken a folder's place");
                if !is_ignored && !self.is_left_out(&path, false) {
                    self.compare(path, None)?;
                }
            }
        }
        self.ignores.patterns.truncate(outer_ignores);
        Ok(())
    }

    fn heed(&mut self, path: &str) -> Result<()> {
        let file = self.dir.join(path);
        let rules = read(&file, std::fs::symlink_metadata(&file)?.len())?;
        if path.ends_with(IGNORES) {
            self.ignores.add_patterns_buffer(&rules, file, Some(self.dir), Ignore::default())?;
        } else {
            ensure!(!may_convert(&rules), "files are converted");
        }
        Ok(())
    }

    fn is_left_out(&self, path: &str, is_dir: bool) -> bool {
        let rule =
            self.ignores.pattern_matching_relative_path(path.into(), Some(is_dir), Case::Sensitive);
        rule.is_some_and(|rule| !rule.pattern.is_negative()) || (self.is_furniture)(path)
    }

    fn compare(&mut self, path: String, staged: Option<&index::Entry>) -> Result<()> {
        let file = self.dir.join(&path);
        let found = index::fs::Metadata::from_path_no_follow(&file)?;
        let stat = Stat::from_fs(&found)?;
        if staged.is_some_and(|staged| {
            staged.flags.contains(Flags::SKIP_WORKTREE)
                || (staged.stat.matches(&stat, EXACTLY)
                    && !stat.is_racy(self.index.timestamp(), EXACTLY))
        }) {
            return Ok(());
        }
        let (kind, content) = if found.is_symlink() {
            (EntryKind::Link, std::fs::read_link(&file)?.into_os_string().into_vec())
        } else {
            ensure!(found.is_file(), "it is a pipe, a socket or a device");
            let kind =
                if found.is_executable() { EntryKind::BlobExecutable } else { EntryKind::Blob };
            (kind, read(&file, found.len())?)
        };
        let item = Item { kind, id: self.repo.hash_blob(&content)? };
        if staged.and_then(item_of) != Some(item) {
            ensure!(!content.contains_str("\r\n"), "git may convert its line ends");
            ensure!(kind != EntryKind::Link || !path.ends_with(".gitmodules"), "git refuses it");
            self.stored_bytes += found.len();
            ensure!(self.stored_bytes <= MOST_READ_BYTES, "much has changed");
            self.repo.write_blob(&content)?;
            self.changes.push(Change { path, now: Some((item, stat)) });
        }
        Ok(())
    }
}

fn read(file: &Path, length: u64) -> Result<Vec<u8>> {
    ensure!(length <= MOST_READ_BYTES, "a file is large");
    Ok(std::fs::read(file)?)
}
