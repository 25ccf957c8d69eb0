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
    objs::{FindExt, FindHeader},
    odb::pack::cache::lru::MemoryCappedHashmap,
};
use rustix::fs::{Mode as Rights, OFlags, openat, symlinkat};

use super::{ATTRIBUTES, MOST_READ_BYTES, may_convert};
use crate::{
    git::{
        Repo,
        index::{Index, stat_of},
    },
    model::paths,
};

const DELTA_BASE_BYTES: usize = 8 << 20;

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
        let mut folder = Folder { open: File::open(dir)?, dir, made: Vec::new() };
        let (mut objects, mut buffer) = (self.gix.objects.clone(), Vec::new());
        // Each file is read once, but many are deltas of the same few.
        objects.unset_object_cache();
        objects.set_pack_cache(|| Box::new(MemoryCappedHashmap::new(DELTA_BASE_BYTES)));
        for (entry, path) in index.entries_mut_with_paths() {
            if path.starts_with_str(paths::ROOT) && paths::is_journal(&path.to_str_lossy()) {
                entry.flags = Flags::SKIP_WORKTREE | Flags::EXTENDED;
                continue;
            }
            // Git also fetches what a partial clone lacks.
            if objects.try_header(&entry.id)?.is_none_or(|blob| blob.size > MOST_READ_BYTES) {
                return Ok(None);
            }
            let blob = objects.find_blob(&entry.id, &mut buffer)?;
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
    dir: &'a Path,
    /// The folder of the last file, with its `/`. Paths come in order.
    made: Vec<u8>,
    open: File,
}

impl Folder<'_> {
    fn write(&mut self, path: &BStr, mode: Mode, content: &[u8]) -> Result<Stat> {
        let name = path.rfind_byte(b'/').map_or(0, |slash| slash + 1);
        if self.made != path[..name] {
            self.enter(&path[..name])?;
        }
        let (folder, name): (_, &[u8]) = (&self.open, &path[name..]);
        if mode == Mode::SYMLINK {
            symlinkat(content, folder, name)?;
            return stat_of(&self.dir.join(path.to_path()?));
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let rights = if mode == Mode::FILE_EXECUTABLE { 0o777 } else { 0o666 };
        let mut file = File::from(openat(folder, name, flags, Rights::from_raw_mode(rights))?);
        file.write_all(content)?;
        Ok(Stat::from_fs(&index::fs::Metadata::from_file(&file)?)?)
    }

    fn enter(&mut self, folder: &[u8]) -> Result<()> {
        for end in folder.find_iter("/") {
            if !self.made.starts_with(&folder[..=end]) {
                fs_err::create_dir(self.dir.join(folder[..end].to_path()?))?;
            }
        }
        (self.made, self.open) = (folder.to_vec(), File::open(self.dir.join(folder.to_path()?))?);
        Ok(())
    }
}
