//! People's checkouts of a branch that `loops` moves. Files and index follow, so `git status` stays
//! as it was.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use gix::{ObjectId, objs::tree::EntryKind};
use rustix::fs::OFlags;

use super::{
    Repo,
    index::{Index, IndexLock, stat_of},
    names_in, read_note, remove_path, replace_file,
    trees::{Delta, Item},
    worktree,
};
use crate::model::{
    paths::{self, JournalFile},
    text,
};

/// Each is compared with every entry of an index.
const FEW_FILES: usize = 8;

/// For files that differ from the branch: the blob that the copy on disk is, or started from.
pub type Shown = BTreeMap<String, Option<ObjectId>>;

#[derive(Clone, Debug)]
pub struct Checkout {
    pub dir: PathBuf,
    git_dir: PathBuf,
}

/// Where a branch is checked out.
#[derive(Default)]
pub struct Checkouts {
    pub all: Vec<Checkout>,
    /// A merge, rebase or commit is under way on it, so it must not move.
    pub is_busy: bool,
}

impl Repo {
    /// The checkout of the repository itself, which a bare one lacks.
    pub fn main_checkout(&self) -> Option<PathBuf> {
        if self.gix.git_dir() == self.gix.common_dir() {
            return self.workdir().and_then(|dir| std::path::absolute(dir).ok());
        }
        self.gix.main_repo().ok()?.workdir().and_then(|dir| fs_err::canonicalize(dir).ok())
    }

    pub fn checkouts_of(&self, branch: &str) -> Result<Checkouts> {
        let linked = self.common.join("worktrees");
        let linked = names_in(&linked)
            .into_iter()
            .filter(|name| !name.starts_with(worktree::BENCH))
            .map(|name| linked.join(name));
        let mut found = Checkouts::default();
        for git_dir in [self.common.clone()].into_iter().chain(linked) {
            let is_rebased = ["rebase-merge/head-name", "rebase-apply/head-name"]
                .iter()
                .any(|note| read_note(git_dir.join(note)).as_deref() == Some(branch));
            if !is_rebased && self.symbolic(&git_dir, "HEAD")?.as_deref() != Some(branch) {
                continue;
            }
            let dir = if git_dir == self.common {
                self.main_checkout()
            } else {
                // A copied repository still lists the worktrees of the original.
                worktree::listed_dir(&git_dir).filter(|dir| worktree::points_back(dir, &git_dir))
            };
            if let Some(dir) = dir {
                found.is_busy |= is_rebased || self.is_under_way(&git_dir)?;
                found.all.push(Checkout { dir, git_dir });
            }
        }
        Ok(found)
    }

    fn is_under_way(&self, git_dir: &Path) -> Result<bool> {
        let mut is_marked = ["CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply"]
            .iter()
            .any(|mark| git_dir.join(mark).exists());
        if let Some(merged) = read_note(git_dir.join("MERGE_HEAD")) {
            // The post-merge hook runs after the merge is committed and before git clears this
            // mark.
            let parents = self
                .head_in(git_dir)?
                .map(|head| self.commit(head))
                .transpose()?
                .map(|head| head.parents)
                .unwrap_or_default();
            is_marked |=
                !parents.iter().skip(1).any(|parent| merged.starts_with(&parent.to_string()));
        }
        let committer = read_note(git_dir.join("loops-committing"))
            .and_then(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?));
        let is_recent = || -> Result<bool> {
            Ok(fs_err::metadata(git_dir.join("loops-committing"))?
                .modified()?
                .elapsed()
                .is_ok_and(|age| age.as_secs() < 3600))
        };
        Ok(is_marked
            || (committer.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
                && is_recent()?))
    }

    /// Notes that the git process `pid` is committing here. While its editor is open it holds no
    /// lock, and it would fail if the branch moved.
    pub fn note_committer(&self, pid: u32) -> Result<()> {
        replace_file(&self.git_dir().join("loops-committing"), pid.to_string())
    }

    /// Moves `branch` and its checkouts. `taken` has, for each checkout, the files on disk that may
    /// be replaced although they differ from `from`. Returns false if it has to wait.
    pub fn advance(
        &self,
        branch: &str,
        from: Option<ObjectId>,
        to: ObjectId,
        taken: &BTreeMap<PathBuf, Shown>,
    ) -> Result<bool> {
        self.flush_objects()?;
        let (old, new) =
            (from.map_or(Ok(self.empty_tree()), |from| self.tree_of(from))?, self.tree_of(to)?);
        let mut locked = Vec::new();
        for checkout in self.checkouts_of(branch)?.all {
            let taken = taken.get(&checkout.dir).cloned().unwrap_or_default();
            let step = Step::between(self, (old, new), taken)?;
            let Some(lock) = IndexLock::take(&checkout.git_dir)? else { return Ok(false) };
            locked.push((step.read_index(self, &checkout.git_dir)?, lock, checkout, step));
        }
        let has_changed = || -> Result<bool> {
            let now = self.checkouts_of(branch)?;
            Ok(now.is_busy || now.all.len() != locked.len() || self.resolve(branch)? != from)
        };
        if has_changed()? || locked.iter().any(|(index, ..)| index.has_conflicts()) {
            return Ok(false);
        }
        // The ref moves last. A crash before then shows the change as staged, which loses nothing;
        // the other order would show it reversed, for the next `git commit -a` to undo.
        for (index, lock, checkout, step) in locked {
            lock.commit(checkout.follow(self, index, step)?)?;
        }
        let subject = self.commit(to)?.message.to_string();
        self.swap_ref(
            branch,
            from,
            Some(to),
            &format!("loops: {}", subject.lines().next().unwrap_or_default()),
        )
    }
}

/// What a checkout has to follow.
struct Step {
    trees: (ObjectId, ObjectId),
    deltas: Vec<Delta>,
    taken: Shown,
}

impl Step {
    fn between(repo: &Repo, (old, new): (ObjectId, ObjectId), taken: Shown) -> Result<Self> {
        let mut deltas = repo.deltas(old, new)?;
        for path in taken.keys() {
            if !deltas.iter().any(|delta| delta.path == *path) {
                let item = repo.item(new, path)?;
                deltas.push(Delta { path: path.clone(), old: item, new: item });
            }
        }
        Ok(Self { trees: (old, new), deltas, taken })
    }

    fn read_index(&self, repo: &Repo, git_dir: &Path) -> Result<Index> {
        let is_replacement = |delta: &Delta| delta.old.is_some() && delta.new.is_some();
        if self.deltas.len() <= FEW_FILES && self.deltas.iter().all(is_replacement) {
            let paths: Vec<_> = self.deltas.iter().map(|delta| delta.path.as_str()).collect();
            Index::read_to_replace(repo, git_dir, &paths)
        } else {
            Index::read(repo, git_dir)
        }
    }
}

impl Checkout {
    /// The file as git would store it, so Windows line ends alone are no edit.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let bytes = std::fs::read(self.dir.join(path)).ok()?;
        Some(if path.rsplit('.').next() == Some("md") {
            text::decode(&bytes).into_bytes()
        } else {
            bytes
        })
    }

    pub fn has_journal(&self) -> bool {
        self.dir.join(paths::ROOT).is_dir()
    }

    /// Those of `absent` that nobody deleted: a sparse checkout leaves them out.
    pub fn left_out(&self, repo: &Repo, mut absent: Vec<String>) -> Result<Vec<String>> {
        if !absent.is_empty() {
            let index = Index::read(repo, &self.git_dir)?;
            absent.retain(|path| index.skips(path));
        }
        Ok(absent)
    }

    /// Frees an `index.lock` that a killed `loops` left.
    pub fn clear_lock(&self) -> Result<()> {
        IndexLock::clear(&self.git_dir)
    }

    pub fn shown(&self) -> Shown {
        let note = read_note(self.git_dir.join("loops-shown")).unwrap_or_default();
        note.lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(id, path)| (path.to_owned(), id.parse().ok()))
            .collect()
    }

    pub fn set_shown(&self, shown: &Shown) -> Result<()> {
        let line = |(path, id): (&String, &Option<ObjectId>)| {
            format!("{} {path}\n", id.map_or("-".to_owned(), |id| id.to_string()))
        };
        let note = self.git_dir.join("loops-shown");
        if shown.is_empty() {
            remove_path(&note)
        } else {
            replace_file(&note, shown.iter().map(line).collect::<String>())
        }
    }

    fn follow(&self, repo: &Repo, mut index: Index, step: Step) -> Result<Index> {
        let Step { trees: (old, tree), deltas, taken } = step;
        index.distrust_racy_entries(repo, &self.dir);
        let is_sparse = index.skips(paths::CONFIG);
        let is_removed = !self.has_journal() && repo.item(old, paths::ROOT)?.is_some();
        let (before, mut shown) = (self.shown(), self.shown());
        for Delta { path, old, new } in deltas {
            if let Some(folder) = index.collapsed_over(&path) {
                index.set(folder, repo.item(tree, folder.trim_end_matches('/'))?, None, true);
                continue;
            }
            let is_skipped = (is_sparse || index.skips(&path)) && !self.dir.join(&path).exists();
            if is_skipped || is_removed {
                index.set(&path, new, None, is_skipped);
                continue;
            }
            let [old_id, new_id] = [old, new].map(|item| item.map(|item| item.id));
            let on_disk = self.read(&path).map(|content| repo.hash_blob(&content)).transpose()?;
            if [Some(&old_id), Some(&new_id), taken.get(&path)].contains(&Some(&on_disk)) {
                self.write(repo, &path, new)?;
                let stat = new.map(|_| stat_of(&self.dir.join(&path))).transpose()?;
                index.set(&path, new, stat, false);
                shown.remove(&path);
            } else {
                // Someone's edit: it stays, and is merged later from the version that it started
                // from.
                index.set(&path, new, None, false);
                shown.entry(path).or_insert(old_id);
            }
        }
        if shown != before {
            self.set_shown(&shown)?;
        }
        Ok(index.finish())
    }

    fn write(&self, repo: &Repo, path: &str, item: Option<Item>) -> Result<()> {
        let file = self.dir.join(path);
        let Some(item) = item else {
            remove_path(&file)?;
            let folders = file.ancestors().skip(1).take(path.matches('/').count());
            let _ = folders.into_iter().try_for_each(std::fs::remove_dir);
            return Ok(());
        };
        let content = repo.blob(item.id)?;
        if JournalFile::at(path) == Some(JournalFile::Log) && extend_to(&file, &content) {
            return Ok(());
        }
        replace_file(&file, content)?;
        if item.kind == EntryKind::BlobExecutable {
            fs_err::set_permissions(&file, PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// Appends what `file` lacks of `content`, which costs less than a new file. False if it has to be
/// replaced.
fn extend_to(file: &Path, content: &[u8]) -> bool {
    let no_link = OFlags::NOFOLLOW.bits().cast_signed();
    let opened = std::fs::File::options().read(true).append(true).custom_flags(no_link).open(file);
    let Ok(mut file) = opened else { return false };
    let mut start = Vec::new();
    let rest =
        file.read_to_end(&mut start).ok().and_then(|_| content.strip_prefix(start.as_slice()));
    // Half a line would pass for an edit.
    rest.is_some_and(|rest| {
        file.write_all(rest).inspect_err(|_| drop(file.set_len(start.len() as u64))).is_ok()
    })
}
