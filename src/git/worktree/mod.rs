//! The worktrees that `loops` makes: lanes, and benches for discovery and checks.
//!
//! A worktree is ours only if its folder in the git directory carries our mark. Git deletes that
//! folder with the worktree, so neither a path nor an old record can pass for ownership.

mod furniture;
mod work;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;
pub use work::Snapshot;

use super::{
    Repo,
    command::Git,
    index::{Index, IndexLock},
    names_in, read_note, remove_path, replace_file,
    submodules::{Host, Submodule},
};
use crate::model::{ids::EntryId, paths};

pub const LANE: &str = "loops-lane-";
pub const BENCH: &str = "loops-bench-";

/// A pipe in place of a `.gitignore` makes git wait for ever.
const LISTING_PATIENCE: std::time::Duration = std::time::Duration::from_mins(1);

const OWNER: &str = "loops-owner";
/// Present while a sandboxed command, or `relink`, may be replacing the worktree's `.git` file.
const EXPOSED: &str = "loops-exposed";
/// The commit for which `setup` last ran to its end.
const READY: &str = "loops-ready";
/// A copy of the index without the journal's entries, which grow with history.
const CHECKED_OUT: &str = "loops-checked-out";

pub fn lane_name(id: &EntryId) -> String {
    format!("{LANE}{id}")
}

pub(super) fn listed_dir(git_dir: &Path) -> Option<PathBuf> {
    Some(git_dir.join(read_note(git_dir.join("gitdir"))?).parent()?.to_owned())
}

pub(super) fn points_back(dir: &Path, git_dir: &Path) -> bool {
    let target =
        read_note(dir.join(".git")).and_then(|link| Some(dir.join(link.strip_prefix("gitdir: ")?)));
    target.is_some_and(|target| {
        target == git_dir || target.canonicalize().is_ok_and(|target| target == git_dir)
    })
}

pub struct Worktree {
    pub dir: PathBuf,
    git_dir: PathBuf,
    repo: Repo,
    /// It was checked out just now.
    is_new: bool,
}

impl Repo {
    /// Our worktree of that name, if it is still there and still ours.
    pub fn worktree(&self, name: &str) -> Option<Worktree> {
        let git_dir = self.common.join("worktrees").join(name);
        let (owner, dir) = (PathBuf::from(read_note(git_dir.join(OWNER))?), listed_dir(&git_dir)?);
        let is_ours = if owner == self.common {
            points_back(&dir, &git_dir) || (git_dir.join(EXPOSED).exists() && dir.is_dir())
        } else {
            // A repository that moved keeps its worktrees; a copy does not get the original's.
            !owner.exists() && points_back(&dir, &owner.join("worktrees").join(name))
        };
        let worktree =
            is_ours.then(|| Worktree { dir, git_dir, repo: self.clone(), is_new: false })?;
        if owner != self.common {
            // Git does not work there until the link is mended. A run that needs it tries again,
            // aloud.
            let _ = worktree.relink();
        }
        Some(worktree)
    }

    pub fn worktree_names(&self, prefix: &str) -> Vec<String> {
        names_in(&self.common.join("worktrees"))
            .into_iter()
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    /// Checks out `commit`, on `branch` if there is one. It never takes over a folder that holds
    /// something.
    pub fn add_worktree(
        &self,
        name: &str,
        wanted: &Path,
        branch: Option<&str>,
        commit: ObjectId,
    ) -> Result<Worktree> {
        let mut dir = wanted.to_owned();
        for number in 2.. {
            if names_in(&dir).is_empty() {
                break;
            }
            dir = format!("{}-{number}", wanted.display()).into();
        }
        let git_dir = self.common.join("worktrees").join(name);
        remove_path(&git_dir)?;
        fs_err::create_dir_all(&git_dir)?;
        fs_err::create_dir_all(&dir)?;
        let dir = fs_err::canonicalize(dir)?;
        fs_err::write(git_dir.join("commondir"), "../..\n")?;
        fs_err::write(git_dir.join("gitdir"), format!("{}/.git\n", dir.display()))?;
        self.set_head(
            &git_dir,
            branch.map(|branch| format!("refs/heads/{branch}")).as_deref(),
            commit,
        )?;
        let worktree = Worktree { dir, git_dir, repo: self.clone(), is_new: true };
        // The mark and the link come last, so that half a checkout is never taken for work.
        worktree
            .fill(commit)
            .and_then(|()| worktree.relink())
            .inspect_err(|_| drop(worktree.destroy()))?;
        Ok(worktree)
    }
}

impl Worktree {
    fn git(&self, args: &[&str]) -> Git {
        let whole = [
            "-c",
            "core.bare=false",
            "-c",
            "index.sparse=false",
            "-c",
            "core.splitIndex=false",
            "-c",
            "submodule.recurse=false",
        ];
        Git::new(
            &self.git_dir,
            Some(&self.dir),
            &[&whole, self.repo.flush_settings(), args].concat(),
        )
        .reading(&self.repo)
    }

    fn paths(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self
            .git(args)
            .within(LISTING_PATIENCE)
            .text()?
            .split('\0')
            .filter(|path| !path.is_empty())
            .map(String::from)
            .collect())
    }

    /// Checks `commit` out into the empty folder.
    fn fill(&self, commit: ObjectId) -> Result<()> {
        match self.repo.check_out_plainly(self.repo.tree_of(commit)?, &self.dir)? {
            Some(index) => self.replace_index(index),
            None => self.read_tree(commit),
        }
    }

    fn replace_index(&self, index: Index) -> Result<()> {
        self.repo.flush_objects()?;
        let busy = || format!("git is at work in {}", self.dir.display());
        IndexLock::take(&self.git_dir)?.with_context(busy)?.commit(index)
    }

    /// Makes index and files those of `tree`, without the journal, so that a search never finds its
    /// own entries.
    fn read_tree(&self, tree: ObjectId) -> Result<()> {
        let hidden = paths::JOURNAL_FOLDERS.map(|folder| format!("!/{}/{folder}/\n", paths::ROOT));
        replace_file(
            &self.git_dir.join("info/sparse-checkout"),
            format!("/*\n{}", hidden.concat()),
        )?;
        let args = [
            "-c",
            "core.sparseCheckout=true",
            "-c",
            "core.sparseCheckoutCone=false",
            "read-tree",
            "--reset",
            "-u",
        ];
        self.git(&args).arg(tree.to_string()).text()?;
        self.visit_submodules(Submodule::show)
    }

    fn visit_submodules(&self, mut each: impl FnMut(&Submodule) -> Result<()>) -> Result<()> {
        if !self.dir.join(".gitmodules").exists() {
            return Ok(());
        }
        // A bare repository has only linked checkouts, and those of ours are no source.
        let linked = self.repo.workdir().filter(|_| !self.repo.git_dir().join(OWNER).exists());
        let Some(checkout) = self.repo.main_checkout().or(linked.map(Path::to_owned)) else {
            return Ok(());
        };
        let host = Host { dir: &self.dir, git_dir: &self.git_dir, checkout: &checkout };
        host.visit("", self.git(&["ls-files"]), &mut each)
    }

    pub fn head(&self) -> Result<Option<ObjectId>> {
        self.repo.head_in(&self.git_dir)
    }

    pub fn is_on(&self, branch: &str) -> Result<bool> {
        Ok(self.repo.symbolic(&self.git_dir, "HEAD")? == Some(format!("refs/heads/{branch}")))
    }

    pub fn is_locked(&self) -> bool {
        self.git_dir.join("locked").exists()
    }

    /// Discards changes to tracked files and shows `commit`, on `branch` if there is one.
    pub fn switch(&self, branch: Option<&str>, commit: ObjectId) -> Result<()> {
        self.unlock_index()?;
        self.read_tree(commit)?;
        self.repo.set_head(
            &self.git_dir,
            branch.map(|branch| format!("refs/heads/{branch}")).as_deref(),
            commit,
        )
    }

    /// Moves a branch that has no work to `commit`, and the files with it. In between the worktree
    /// is nobody's, since after a crash its old files would pass for work.
    pub fn follow(
        &self,
        branch: &str,
        commit: ObjectId,
        move_branch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.set_ready(None)?;
        remove_path(&self.dir.join(".git"))?;
        move_branch().inspect_err(|_| drop(self.relink()))?;
        self.switch(Some(branch), commit)?;
        self.relink()
    }

    /// For a run that holds the loop's lock, an index lock here is a dead run's.
    pub fn unlock_index(&self) -> Result<()> {
        remove_path(&self.git_dir.join("index.lock"))
    }

    /// Puts `HEAD` back on `branch`, whose tip is `commit`, and leaves the files.
    pub fn attach(&self, branch: &str, commit: ObjectId) -> Result<()> {
        if self.is_on(branch)? {
            Ok(())
        } else {
            self.repo.set_head(&self.git_dir, Some(&format!("refs/heads/{branch}")), commit)
        }
    }

    pub fn note_checkout(&self) -> Result<()> {
        let mut note = Vec::new();
        Index::read(&self.repo, &self.git_dir)?.without_skipped().write_to(&mut note)?;
        replace_file(&self.git_dir.join(CHECKED_OUT), note)
    }

    /// Whether every tracked file still has the size and time that `note_checkout` saw.
    pub fn is_as_checked_out(&self) -> Result<bool> {
        let note = self.git_dir.join(CHECKED_OUT);
        let mut is_same = note.exists()
            && Index::at(&self.repo, note).is_ok_and(|files| files.matches_disk(&self.dir));
        self.visit_submodules(|submodule| {
            is_same = is_same && submodule.is_shown() && submodule.edits("--modified")?.is_empty();
            Ok(())
        })?;
        Ok(is_same)
    }

    /// Makes every tracked file look just written.
    pub fn touch_files(&self) -> Result<()> {
        use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
        // Each file would have to be read again to tell whether it has changed.
        if self.is_new {
            return Ok(());
        }
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        for path in Index::read(&self.repo, &self.git_dir)?.paths_on_disk() {
            // A file that the lane deleted has no time to set.
            let _ = utimensat(
                CWD,
                self.dir.join(path),
                &Timestamps { last_access: now, last_modification: now },
                AtFlags::SYMLINK_NOFOLLOW,
            );
        }
        Ok(())
    }

    /// Runs sandboxed work, and then puts back the `.git` file that it may have replaced.
    pub fn exposed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.mark_exposed()?;
        let result = work();
        self.relink()?;
        result
    }

    fn mark_exposed(&self) -> Result<()> {
        let (owner, mark) = (self.git_dir.join(OWNER), self.git_dir.join(EXPOSED));
        if owner.exists() && !mark.exists() {
            // Any file will do, and a second name costs less than a new one.
            fs_err::hard_link(owner, mark)?;
        }
        Ok(())
    }

    pub fn relink(&self) -> Result<()> {
        let (link, expected) =
            (self.dir.join(".git"), format!("gitdir: {}\n", self.git_dir.display()));
        let is_plain = std::fs::symlink_metadata(&link)
            .is_ok_and(|found| found.is_file() && found.len() == expected.len() as u64);
        if !is_plain || fs_err::read(&link)? != expected.as_bytes() {
            // In this order no crash leaves a worktree that git knows and that is not ours.
            self.mark_exposed()?;
            replace_file(
                &self.git_dir.join(OWNER),
                self.repo.common.as_os_str().as_encoded_bytes(),
            )?;
            remove_path(&link)?;
            fs_err::create_dir_all(&self.dir)?;
            fs_err::write(link, expected)?;
        }
        remove_path(&self.git_dir.join(EXPOSED))
    }

    pub fn ready_for(&self) -> Option<ObjectId> {
        read_note(self.git_dir.join(READY))?.parse().ok()
    }

    pub fn set_ready(&self, commit: Option<ObjectId>) -> Result<()> {
        let note = self.git_dir.join(READY);
        commit.map_or_else(|| remove_path(&note), |commit| replace_file(&note, commit.to_string()))
    }

    /// Deletes it with all that it holds. The caller has made sure that nothing is lost.
    pub fn destroy(&self) -> Result<()> {
        remove_path(&self.dir)?;
        remove_path(&self.git_dir)
    }

    pub fn disk_bytes(&self) -> u64 {
        use std::os::unix::fs::MetadataExt;
        let (mut bytes, mut folders) = (0, vec![self.dir.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(found) = entry.metadata() else { continue };
                bytes += found.blocks() * 512;
                folders.extend(found.is_dir().then(|| entry.path()));
            }
        }
        bytes
    }
}
