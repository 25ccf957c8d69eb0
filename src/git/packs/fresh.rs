//! Adding new objects to the fresh pack.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::OpenOptionsExt;
use gix::{ObjectId, odb::pack::multi_index};
use gix_fs::dir::create::Retries;

use super::{
    MULTI_PACK_INDEX,
    file::{Encoded, PackFile},
    remove_pack,
};
use crate::git::{Repo, lock::Lock, read_note, remove_path};

/// A lock, whose file lists the fresh packs: a line has a name, and the weight that it added.
const LIST: &str = "packs";
/// A fresh pack of this size is not added to, since each addition copies it.
const FULL_BYTES: usize = 48 << 10;
/// An object weighs one, and large ones more, so that squeezing comes before there are so many
/// packs that git starts its own housekeeping.
const BYTES_PER_WEIGHT: usize = 768;

/// The right to change our packs, held until refs lead to all that was added.
///
/// Until then `git repack -ad` would drop those objects, so their packs are marked to be kept.
pub struct Custody {
    list: Lock,
    marks: Vec<PathBuf>,
}

impl Custody {
    pub(super) fn clear_list(&self) -> Result<()> {
        Ok(self.list.0.set_len(0)?)
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        for mark in &self.marks {
            // One that stays goes with its pack.
            let _ = std::fs::remove_file(mark);
        }
    }
}

impl Repo {
    /// `None` if another `loops` has it, or packs are to be left alone.
    pub(in crate::git) fn take_custody(&self) -> Result<Option<Custody>> {
        let list = if self.may_pack() { self.try_lock(LIST)? } else { None };
        Ok(list.map(|list| Custody { list, marks: Vec::new() }))
    }

    pub(super) fn fresh_packs(&self) -> Vec<(String, usize)> {
        let list = read_note(self.lock_path(LIST)).unwrap_or_default();
        let lines = list.lines().filter_map(|line| line.split_once(' '));
        lines.map(|(name, added)| (name.to_owned(), added.parse().unwrap_or(0))).collect()
    }

    /// Returns the weight of all fresh packs, or `None` if they cannot take these.
    pub(in crate::git) fn add_to_pack(
        &self,
        custody: &mut Custody,
        ids: &[ObjectId],
    ) -> Result<Option<usize>> {
        if !self.may_replace_packs() {
            return Ok(None);
        }
        let (fresh, hash) = (self.fresh_packs(), self.gix.object_hash());
        // The last addition wrote one pack, and removed the one before it.
        self.remove_leftovers(&fresh[fresh.len().saturating_sub(2)..])?;
        let has_room = |index: &PathBuf| {
            let pack = std::fs::metadata(index.with_extension("pack"));
            pack.is_ok_and(|pack| pack.len() < FULL_BYTES as u64)
        };
        let open = fresh.last().and_then(|(name, _)| self.replaceable(name)).filter(has_room);
        let (mut pack, replaced) = open
            .and_then(|index| Some((PackFile::read(&index, hash).ok()?, Some(index))))
            .unwrap_or_else(|| (PackFile::new(hash), None));
        let before = pack.bytes();
        pack.add(ids.iter().map(|id| Ok(self.gix.find_object(*id)?)))?;
        let weight = ids.len().max((pack.bytes() - before).min(FULL_BYTES) / BYTES_PER_WEIGHT);
        let encoded = pack.encode()?;
        // The line comes first, so that no crash leaves a pack that is never squeezed.
        custody.list.0.write_all(format!("{} {weight}\n", encoded.name).as_bytes())?;
        let index = self.write_pack(custody, &encoded)?;
        // Git's housekeeping may have begun while the disk was busy.
        let replaced = replaced.filter(|old| *old != index && self.may_replace_packs());
        replaced.map_or(Ok(()), |old| remove_pack(&old))?;
        Ok(Some(fresh.iter().map(|(_, added)| added).sum::<usize>() + weight))
    }

    fn write_pack(&self, custody: &mut Custody, encoded: &Encoded) -> Result<PathBuf> {
        let (folder, index) = (self.pack_dir(), self.pack_index(&encoded.name.to_string()));
        let sharing = self.gix.objects.shared_repository_permissions;
        if !folder.is_dir() {
            gix_fs::dir::create::all(&folder, Retries::default(), sharing)?;
        }
        let draft = folder.join("tmp_loops");
        let write = |content: &[u8]| {
            let create =
                || fs_err::File::options().write(true).create_new(true).mode(0o444).open(&draft);
            let mut new =
                create().or_else(|_| fs_err::remove_file(&draft).and_then(|()| create()))?;
            new.write_all(content).inspect_err(|_| drop(remove_path(&draft)))?;
            gix_fs::set_shared_repository_permissions(&draft, sharing)?;
            self.flush_file(&new)
        };
        write(&encoded.pack)?;
        // Git must never see the pack without its mark.
        let mark = index.with_extension("keep");
        if !mark.exists() {
            fs_err::hard_link(&draft, &mark)?;
            custody.marks.push(mark);
        }
        fs_err::rename(&draft, index.with_extension("pack"))?;
        write(&encoded.index)?;
        fs_err::rename(&draft, &index)?;
        Ok(index)
    }

    /// Git may have been writing its first one while we replaced a pack. It would then go on
    /// looking for objects in that pack. The file is only a cache.
    pub(in crate::git) fn drop_outdated_multi_pack_index(&self) -> Result<()> {
        let path = self.pack_dir().join(MULTI_PACK_INDEX);
        let Ok(all) = multi_index::File::at(&path, None) else { return Ok(()) };
        let is_missed = |index: PathBuf| {
            all.index_names().iter().any(|listed| index.ends_with(listed)) && !index.exists()
        };
        if self.fresh_packs().iter().map(|(name, _)| self.pack_index(name)).any(is_missed) {
            remove_path(&path)?;
        }
        Ok(())
    }
}
