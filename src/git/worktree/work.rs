//! The work in a worktree: finding it, and staging it.

use anyhow::Result;
use gix::ObjectId;

use super::Worktree;
use crate::git::index::Index;

pub struct Snapshot {
    pub tree: ObjectId,
    /// The paths that differed from the index.
    pub paths: Vec<String>,
    /// `None` if the index on the disk has them.
    pub(in crate::git) index: Option<Index>,
}

impl Worktree {
    /// The files on disk that differ from the index. Unlike `git status`, this enters no nested
    /// repository, whose settings could name a program.
    fn unstaged(&self) -> Result<Vec<String>> {
        let furniture = self.furniture();
        let tagged =
            self.paths(&["ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard"])?;
        let tagged = tagged.iter().filter_map(|line| line.split_once(' '));
        let work = tagged.filter(|(tag, path)| *tag != "?" || !self.is_furniture(&furniture, path));
        Ok(work.map(|(_, path)| path.to_owned()).collect())
    }

    /// The paths that hold work which is in no commit.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let mut paths = self.unstaged()?;
        paths.extend(self.paths(&["diff-index", "-z", "--cached", "--name-only", "HEAD"])?);
        paths.extend(self.edited_submodules()?);
        Ok(paths)
    }

    /// Each ends in `/`, as git lists a nested repository.
    fn edited_submodules(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        self.visit_submodules(|submodule| {
            let mut added = submodule.edits("--others")?;
            added.retain(|path| !self.is_furniture(&self.furniture(), path));
            if !added.is_empty() || !submodule.edits("--modified")?.is_empty() {
                paths.push(format!("{}/", submodule.path));
            }
            Ok(())
        })?;
        Ok(paths)
    }

    /// Edits that `uncommitted` cannot see, because git was told to assume that there are none.
    pub fn hidden_edits(&self) -> Result<Vec<String>> {
        Index::read(&self.repo, &self.git_dir)?.hidden_edits(&self.dir)
    }

    pub fn ignored(&self) -> Result<Vec<String>> {
        self.paths(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])
    }

    /// Whether a folder has taken this file's place, or a link that of its folder.
    fn is_displaced(&self, path: &str) -> bool {
        let file = self.dir.join(path);
        (file.is_dir() && !file.is_symlink() && !file.join(".git").exists())
            || path.match_indices('/').any(|(at, _)| self.dir.join(&path[..at]).is_symlink())
    }

    /// Stores the work as a tree.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let (index, furniture) = (Index::read(&self.repo, &self.git_dir)?, self.furniture());
        let is_furniture = |path: &str| self.is_furniture(&furniture, path);
        let snapshot = self.repo.stage_plainly(&self.dir, index, &is_furniture);
        snapshot.map_or_else(|| self.snapshot_by_git(), Ok)
    }

    /// Makes the index agree with a snapshot. Once that is committed, this takes no further flush.
    pub fn stage(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.index.take().map_or(Ok(()), |index| self.replace_index(index))
    }

    fn snapshot_by_git(&self) -> Result<Snapshot> {
        let paths = [self.unstaged()?, self.edited_submodules()?].concat();
        let files = paths.iter().filter(|path| !path.ends_with('/'));
        let (displaced, rest): (Vec<_>, Vec<_>) = files.partition(|path| self.is_displaced(path));
        for (paths, how) in [(displaced, "--force-remove"), (rest, "--remove")] {
            let list: String = paths.iter().flat_map(|path| [path, "\0"]).collect();
            if !list.is_empty() {
                self.git(&["update-index", "--add", how, "--replace", "-z", "--stdin"])
                    .stdin(list)
                    .text()?;
            }
        }
        Ok(Snapshot { tree: self.git(&["write-tree"]).text()?.parse()?, paths, index: None })
    }

    /// Takes what `snapshot` may have staged out of the index again, and leaves the files.
    pub fn unstage(&self) -> Result<()> {
        self.git(&["reset", "-q"]).text().map(drop)
    }
}
