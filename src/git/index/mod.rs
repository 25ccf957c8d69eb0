//! Reading an index, and changing a few of its entries.

mod excerpt;
mod lock;

use std::{
    io::{BufWriter, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use gix::{
    bstr::{BStr, ByteSlice},
    index::{
        self,
        entry::{Flags, Mode, Stat},
    },
};
pub use lock::IndexLock;

use super::{
    Repo,
    command::Git,
    trees::{Delta, Item},
};

pub struct Index {
    file: index::File,
    added: Vec<(String, Item, Stat, Flags)>,
    removed: Vec<usize>,
    /// Set if `file` is only an excerpt.
    original: Option<excerpt::Original>,
}

impl Index {
    pub fn read(repo: &Repo, git_dir: &Path) -> Result<Self> {
        Self::at(repo, git_dir.join("index"))
    }

    /// Enough of the index to give `paths` other contents. The caller holds its lock.
    pub fn read_to_replace(repo: &Repo, git_dir: &Path, paths: &[&str]) -> Result<Self> {
        let file = git_dir.join("index");
        let Some((state, original)) = excerpt::take(&file, repo.gix.object_hash(), paths) else {
            return Self::at(repo, file);
        };
        Ok(Self { original: Some(original), ..Self::of(index::File::from_state(state, file)) })
    }

    pub fn at(repo: &Repo, file: PathBuf) -> Result<Self> {
        let (hash, options) = (repo.gix.object_hash(), index::decode::Options::default());
        Ok(Self::of(index::File::at_or_default(file, hash, true, options)?))
    }

    pub fn of(file: index::File) -> Self {
        Self { file, added: Vec::new(), removed: Vec::new(), original: None }
    }

    pub fn write_to(self, file: impl Write) -> Result<()> {
        // `File::write_to` would hash each field of each entry by itself, which is much slower.
        let hashing = gix::hash::io::Write::new(file, self.file.object_hash());
        let mut out = BufWriter::with_capacity(64 << 10, hashing);
        match self.original {
            Some(original) => original.write_with(&self.file, &mut out)?,
            None => drop(index::State::write_to(
                &self.file,
                &mut out,
                index::write::Options::default(),
            )?),
        }
        let mut done = out.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        Ok(done.inner.write_all(done.hash.try_finalize()?.as_bytes())?)
    }

    /// Only the entries of the files that are on the disk.
    pub fn without_skipped(mut self) -> Self {
        self.file.remove_entries(|_, _, entry| entry.flags.contains(Flags::SKIP_WORKTREE));
        self.file.remove_tree();
        self
    }

    pub fn state(&self) -> &index::State {
        &self.file
    }

    /// Stores the tree that a commit of this index would have.
    pub fn write_tree(&self, repo: &Repo) -> Result<gix::ObjectId> {
        let entries = self.file.entries().iter();
        let files = entries.map(|entry| (entry.path(&self.file).to_str_lossy(), item_of(entry)));
        repo.edit_tree(repo.empty_tree(), files)
    }

    /// A file edited in the second that this index was written would look clean beside a newer
    /// index, since git may compare whole seconds. A size of zero makes git read it.
    pub fn distrust_racy_entries(&mut self, repo: &Repo, dir: &Path) {
        let written = self.file.timestamp().unix_seconds();
        for (entry, path) in self.file.entries_mut_with_paths() {
            let is_edited = || {
                let content = std::fs::read(dir.join(std::ffi::OsStr::from_bytes(path)));
                !content
                    .is_ok_and(|content| repo.hash_blob(&content).is_ok_and(|id| id == entry.id))
            };
            if i64::from(entry.stat.mtime.secs) >= written && is_edited() {
                entry.stat.size = 0;
            }
        }
    }

    fn on_disk(&self) -> impl Iterator<Item = (&Path, Stat)> {
        let files = self.file.entries().iter().filter(|entry| {
            !entry.flags.contains(Flags::SKIP_WORKTREE) && !entry.mode.is_submodule()
        });
        files.map(|entry| (self.path_of(entry), entry.stat))
    }

    fn path_of(&self, entry: &index::Entry) -> &Path {
        Path::new(std::ffi::OsStr::from_bytes(entry.path(&self.file)))
    }

    pub fn paths_on_disk(&self) -> impl Iterator<Item = &Path> {
        self.on_disk().map(|(path, _)| path)
    }

    pub fn matches_disk(&self, dir: &Path) -> bool {
        let Ok(dir) = std::fs::File::open(dir) else { return false };
        self.on_disk().all(|(path, stat)| is_unchanged(&dir, path, stat) == Some(true))
    }

    /// The changed files that git was told not to look at, so that `git status` omits them.
    pub fn hidden_edits(&self, dir: &Path) -> Result<Vec<String>> {
        let dir = std::fs::File::open(dir)?;
        let is_hidden = |entry: &&index::Entry| {
            entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
                && is_unchanged(&dir, self.path_of(entry), entry.stat) == Some(false)
        };
        let hidden = self.file.entries().iter().filter(is_hidden);
        Ok(hidden.map(|entry| self.path_of(entry).display().to_string()).collect())
    }

    pub fn has_conflicts(&self) -> bool {
        self.file.entries().iter().any(|entry| entry.stage_raw() != 0)
    }

    /// Whether a sparse checkout leaves `path` off the disk. A new file goes with its neighbours.
    pub fn skips(&self, path: &str) -> bool {
        let neighbour = |folder| self.file.prefixed_entries(BStr::new(folder))?.first();
        let nearest = self.file.entry_by_path(path.into()).or_else(|| {
            let in_journal = |folder: &&str| folder.matches('/').count() > 1;
            folders_of(path).rev().filter(in_journal).find_map(neighbour)
        });
        self.collapsed_over(path).is_some()
            || nearest.is_some_and(|entry| entry.flags.contains(Flags::SKIP_WORKTREE))
    }

    /// A sparse index has one entry for a whole folder that is off the disk. Its name ends in `/`.
    pub fn collapsed_over<'a>(&self, path: &'a str) -> Option<&'a str> {
        folders_of(path).find(|folder| self.file.entry_by_path((*folder).into()).is_some())
    }

    /// `stat` is the file's, if that is known to hold `item`.
    pub fn set(&mut self, path: &str, item: Option<Item>, stat: Option<Stat>, is_skipped: bool) {
        let stat = stat.unwrap_or_default();
        let flags =
            if is_skipped { Flags::SKIP_WORKTREE | Flags::EXTENDED } else { Flags::empty() };
        match (self.file.entry_index_by_path(path.into()), item) {
            (Ok(at), Some(item)) => {
                let entry = &mut self.file.entries_mut()[at];
                (entry.id, entry.stat, entry.mode, entry.flags) =
                    (item.id, stat, mode(item), flags);
            }
            (Ok(at), None) => self.removed.push(at),
            (Err(_), Some(item)) => self.added.push((path.to_owned(), item, stat, flags)),
            (Err(_), None) => {}
        }
        let mut cached = self.file.tree_mut();
        let mut names = path.split('/');
        while let Some(tree) = cached {
            tree.num_entries = None;
            let name = names.next().unwrap_or_default().as_bytes();
            cached = tree.children.iter_mut().find(|child| child.name.as_slice() == name);
        }
    }

    /// Applies the additions and removals that `set` noted.
    pub fn finish(mut self) -> Self {
        self.removed.sort_unstable();
        let removed = std::mem::take(&mut self.removed);
        if !removed.is_empty() {
            self.file.remove_entries(|at, _, _| removed.binary_search(&at).is_ok());
        }
        if !self.added.is_empty() {
            for (path, item, stat, flags) in std::mem::take(&mut self.added) {
                self.file.dangerously_push_entry(
                    stat,
                    item.id,
                    flags,
                    mode(item),
                    BStr::new(&path),
                );
            }
            self.file.sort_entries();
        }
        self
    }
}

/// The folders that `path` is in, outermost first, each with its `/`.
fn folders_of(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..=at])
}

/// Judges by size and time. `None` if there is no such file.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "git keeps the low 32 bits"
)]
fn is_unchanged(dir: &std::fs::File, path: &Path, stat: Stat) -> Option<bool> {
    let found = rustix::fs::statat(dir, path, rustix::fs::AtFlags::SYMLINK_NOFOLLOW).ok()?;
    // Git zeroes the size of an entry that it wants to read again.
    let has_size = stat.size == 0 || stat.size == found.st_size as u32;
    Some(
        has_size
            && stat.mtime.secs == found.st_mtime as u32
            && [0, found.st_mtime_nsec as u32].contains(&stat.mtime.nsecs),
    )
}

pub fn stat_of(file: &Path) -> Result<Stat> {
    Ok(Stat::from_fs(&index::fs::Metadata::from_path_no_follow(file)?)?)
}

pub fn item_of(entry: &index::Entry) -> Option<Item> {
    Some(Item { kind: entry.mode.to_tree_entry_mode()?.kind(), id: entry.id })
}

fn mode(item: Item) -> Mode {
    gix::objs::tree::EntryMode::from(item.kind).into()
}

impl Repo {
    /// The staged files under `.loops` that differ from `HEAD`, with their staged content.
    pub fn staged_loop_files(&self) -> Result<Vec<Delta>> {
        let mut git = Git::new(
            &std::path::absolute(self.git_dir())?,
            self.workdir().map(std::path::absolute).transpose()?.as_deref(),
            &["diff", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev", "--", ".loops"],
        );
        // `git commit -a` stages into an index of its own.
        if let Some(index) = std::env::var_os("GIT_INDEX_FILE") {
            git = git.env("GIT_INDEX_FILE", std::path::absolute(index)?);
        }
        let listing = git.text()?;
        let fields: Vec<_> = listing.split('\0').collect();
        let delta = |pair: &[&str]| {
            let mut ids = pair[0].split(' ').skip(2).map(|hex| {
                hex.parse::<gix::ObjectId>().ok().filter(|id| !id.is_null()).map(Item::file)
            });
            Delta { path: pair[1].to_owned(), old: ids.next().flatten(), new: ids.next().flatten() }
        };
        Ok(fields.chunks_exact(2).map(delta).collect())
    }
}
