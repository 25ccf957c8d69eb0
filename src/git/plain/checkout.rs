//! Filling an empty folder from a tree.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result};
use gix::{
    ObjectId,
    bstr::{BStr, ByteSlice},
    index::{
        self,
        entry::{Flags, Mode, Stat},
    },
    objs::Find,
};
use rustix::fs::{Mode as Rights, OFlags, mkdirat, openat, symlinkat};

use super::{ATTRIBUTES, may_convert};
use crate::{
    git::{Repo, index::Index},
    model::paths,
};

impl Repo {
    /// Writes all of `tree` but the journal, and returns its index. `None` leaves the job to git.
    pub(in crate::git) fn check_out_plainly(
        &self,
        tree: ObjectId,
        dir: &Path,
    ) -> Result<Option<Index>> {
        // This refuses the names that could lead out of `dir`; git then says what is wrong.
        let index = self.has_plain_settings().then(|| self.gix.index_from_tree(&tree).ok());
        let Some(mut index) = index.flatten().filter(|index| self.is_plain(index)) else {
            return Ok(None);
        };
        let mut folder = Folder { root: File::open(dir)?, dir, made: Vec::new() };
        let mut buffer = Vec::new();
        for (entry, path) in index.entries_mut_with_paths() {
            if path.starts_with_str(paths::ROOT) && paths::is_journal(&path.to_str_lossy()) {
                entry.flags = Flags::SKIP_WORKTREE | Flags::EXTENDED;
                continue;
            }
            // Git fetches what a partial clone lacks.
            let Some(blob) = self.gix.objects.try_find(&entry.id, &mut buffer)? else {
                return Ok(None);
            };
            let written = folder.write(path, entry.mode, blob.data);
            entry.stat =
                written.with_context(|| format!("cannot write {}/{path}", dir.display()))?;
        }
        Ok(Some(Index::of(index)))
    }

    fn is_plain(&self, index: &index::State) -> bool {
        index.entries().iter().all(|entry| {
            let has_no_filter = || self.blob(entry.id).is_ok_and(|text| !may_convert(&text));
            !entry.mode.is_submodule()
                && (!entry.path(index).ends_with_str(ATTRIBUTES) || has_no_filter())
        })
    }
}

/// Everything in it is made anew and exclusively, so nothing is written through a link.
struct Folder<'a> {
    root: File,
    dir: &'a Path,
    /// The folder of the last file, with its `/`. Paths come in order.
    made: Vec<u8>,
}

impl Folder<'_> {
    fn write(&mut self, path: &BStr, mode: Mode, content: &[u8]) -> Result<Stat> {
        for end in path.find_iter("/") {
            if !self.made.starts_with(&path[..=end]) {
                mkdirat(&self.root, &**path[..end].as_bstr(), Rights::from_raw_mode(0o777))?;
                self.made = path[..=end].to_vec();
            }
        }
        let found = if mode == Mode::SYMLINK {
            symlinkat(content, &self.root, &**path)?;
            index::fs::Metadata::from_path_no_follow(&self.dir.join(path.to_path()?))?
        } else {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let rights = if mode == Mode::FILE_EXECUTABLE { 0o777 } else { 0o666 };
            let file = openat(&self.root, &**path, flags, Rights::from_raw_mode(rights))?;
            let mut file = File::from(file);
            file.write_all(content)?;
            index::fs::Metadata::from_file(&file)?
        };
        Ok(Stat::from_fs(&found)?)
    }
}
