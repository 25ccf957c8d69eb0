//! The packs that hold the objects which `loops` wrote.
//!
//! New objects join a small fresh pack, which is written anew each time: that makes two files and
//! two flushes, however many objects there are. Now and then git squeezes the fresh packs into one
//! of deltas. This reads no history, and leaves the user's own objects and packs alone.

use std::{
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use gix::{ObjectId, odb::pack::index};

use super::{
    Repo, modified,
    pack_file::{Encoded, PackFile},
    read_note, remove_path, replace_file,
};

/// A lock, whose file lists the fresh packs: a line has a name, and how many objects it added.
const FRESH: &str = "packs";
/// A fresh pack of this size is not added to, since each addition copies it.
const FULL_FRESH_BYTES: u64 = 48 << 10;
/// An empty run writes eight objects, so this is about 130 runs.
const MOST_FRESH: usize = 1024;
/// A squeezed pack of this many is never written again, which bounds the time that packing takes.
const FULL_PACK: usize = 50_000;
/// Squeezed packs are joined when there are this many of about one size.
const PACKS_PER_JOIN: usize = 4;
const PATIENCE: Duration = Duration::from_mins(1);
/// After this long, git too takes the mark of its housekeeping for a dead one's.
const LONGEST_HOUSEKEEPING: Duration = Duration::from_hours(12);

impl Repo {
    fn pack_dir(&self) -> PathBuf {
        self.objects_dir().join("pack")
    }

    /// Some git libraries read only the packs that are named like this.
    fn pack_index(&self, name: &str) -> PathBuf {
        self.pack_dir().join(format!("pack-{name}.idx"))
    }

    /// Whether packs may be written and replaced. Git's own housekeeping counts on each to stay.
    pub(super) fn may_pack(&self) -> bool {
        let is_recent =
            |time: SystemTime| time.elapsed().unwrap_or_default() < LONGEST_HOUSEKEEPING;
        let marks = [self.common.join("gc.pid"), self.objects_dir().join("maintenance.lock")];
        self.setting("gc.auto").is_none_or(|limit| limit != "0")
            && !self.is_on("extensions.preciousObjects")
            && !marks.iter().filter_map(|mark| modified(mark)).any(is_recent)
    }

    /// The index of one of our packs, unless it is gone or git has come to count on it.
    fn replaceable(&self, name: &str) -> Option<PathBuf> {
        let index = self.pack_index(name);
        let written = modified(&index)?;
        let is_listed = ["multi-pack-index", "multi-pack-index.d"]
            .iter()
            .any(|list| modified(&self.pack_dir().join(list)).is_some_and(|then| then >= written));
        (!is_listed && !index.with_extension("keep").exists()).then_some(index)
    }

    fn fresh_packs(&self) -> Vec<(String, usize)> {
        let list = read_note(self.lock_path(FRESH)).unwrap_or_default();
        let lines = list.lines().filter_map(|line| line.split_once(' '));
        lines.map(|(name, added)| (name.to_owned(), added.parse().unwrap_or(0))).collect()
    }

    /// Puts the objects on the disk. Returns whether it is time to squeeze.
    pub(super) fn add_to_pack(&self, ids: &[ObjectId]) -> Result<bool> {
        let mut list = self.lock(FRESH)?;
        let (fresh, hash) = (self.fresh_packs(), self.gix.object_hash());
        let has_room = |index: &PathBuf| {
            let pack = std::fs::metadata(index.with_extension("pack"));
            pack.is_ok_and(|pack| pack.len() < FULL_FRESH_BYTES)
        };
        let open = fresh.last().and_then(|(name, _)| self.replaceable(name)).filter(has_room);
        let (mut pack, replaced) = open
            .and_then(|index| Some((PackFile::read(&index, hash).ok()?, Some(index))))
            .unwrap_or_else(|| (PackFile::new(hash), None));
        pack.add(ids.iter().map(|id| Ok(self.gix.find_object(*id)?)))?;
        let encoded = pack.encode()?;
        // The line comes first, so that no crash leaves a pack that is never squeezed.
        list.0.write_all(format!("{} {}\n", encoded.name, ids.len()).as_bytes())?;
        let index = self.write_pack(&encoded)?;
        replaced.filter(|old| *old != index).map_or(Ok(()), |old| remove_pack(&old))?;
        Ok(fresh.iter().map(|(_, added)| added).sum::<usize>() + ids.len() >= MOST_FRESH)
    }

    fn write_pack(&self, encoded: &Encoded) -> Result<PathBuf> {
        let (folder, index) = (self.pack_dir(), self.pack_index(&encoded.name.to_string()));
        if !folder.is_dir() {
            fs_err::create_dir(&folder)?;
        }
        // A scheduler's umask must not shut a group out of a shared repository.
        let readable = fs_err::metadata(&folder)?.permissions().mode() & 0o444;
        // Git takes no notice of a pack until it has an index.
        for (extension, content) in [("pack", &encoded.pack), ("idx", &encoded.index)] {
            let draft = folder.join("tmp_loops");
            remove_path(&draft)?;
            fs_err::write(&draft, content).inspect_err(|_| drop(remove_path(&draft)))?;
            fs_err::set_permissions(&draft, PermissionsExt::from_mode(readable))?;
            self.flush_path(&draft)?;
            fs_err::rename(&draft, index.with_extension(extension))?;
        }
        self.flush_path(&folder).map(|()| index)
    }

    /// A failure costs only disk space, so it does not fail the caller and is not tried again.
    pub(super) fn pack_if_due(&self) {
        if self.writes.as_ref().is_some_and(|writes| writes.is_packing_due.take()) {
            let _ = self.squeeze_fresh();
        }
    }

    fn squeeze_fresh(&self) -> Result<()> {
        self.flush_objects()?;
        let list = self.lock(FRESH)?;
        let fresh = self.open_packs(self.fresh_packs().iter().map(|(name, _)| name.as_str()));
        let squeezed = if fresh.is_empty() { Ok(()) } else { self.squeeze(&fresh) };
        list.0.set_len(0)?;
        squeezed
    }

    fn squeeze(&self, fresh: &[Pack]) -> Result<()> {
        let note = self.local_dir().join("squeezed");
        let mut older = self.open_packs(read_note(&note).unwrap_or_default().lines());
        older.sort_by_key(|(_, pack)| pack.num_objects());
        let sizes: Vec<_> = older.iter().map(|(_, pack)| pack.num_objects() as usize).collect();
        let added = fresh.iter().map(|(_, pack)| pack.num_objects() as usize).sum();
        let kept = older.split_off(count_to_join(&sizes, added));

        // Newest first, so that what is read next is stored whole, and the past as changes to it.
        let ids = fresh.iter().flat_map(|(_, pack)| in_order(pack)).rev();
        // Otherwise git would not compare objects that share a pack.
        let mut name = self.repack(fresh, ids, &["--no-reuse-object"])?;
        if !older.is_empty() {
            let joined: Vec<_> =
                self.open_packs([name.as_str()]).into_iter().chain(older).collect();
            name = self.repack(&joined, joined.iter().flat_map(|(_, pack)| in_order(pack)), &[])?;
        }
        let names: Vec<_> = kept.into_iter().map(|(name, _)| name).chain([name]).collect();
        replace_file(&note, names.join("\n"))
    }

    fn open_packs<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<Pack> {
        let open = |name: &str| {
            let index = index::File::at(self.replaceable(name)?, self.gix.object_hash()).ok()?;
            Some((name.to_owned(), index))
        };
        names.into_iter().filter_map(open).collect()
    }

    /// Replaces `packs`, whose objects are `ids`, with one pack. Returns its name.
    fn repack(
        &self,
        packs: &[Pack],
        ids: impl Iterator<Item = ObjectId>,
        options: &[&str],
    ) -> Result<String> {
        let usual = ["pack-objects", "-q", "--delta-base-offset", "--threads=1"];
        let git = self.git(&[&usual, options].concat()).arg(self.pack_dir().join("pack"));
        let list: String = ids.map(|id| id.to_string() + "\n").collect();
        let written = git.stdin(list).within(PATIENCE).text()?;
        self.flush_path(&self.pack_dir())?;
        for (name, pack) in packs {
            if !written.contains(name) {
                remove_pack(pack.path())?;
            }
        }
        Ok(written)
    }
}

/// A pack's name, and its index.
type Pack = (String, index::File);

fn in_order(pack: &index::File) -> impl DoubleEndedIterator<Item = ObjectId> + use<> {
    let mut entries: Vec<_> = pack.iter().collect();
    entries.sort_by_key(|entry| entry.pack_offset);
    entries.into_iter().map(|entry| entry.oid)
}

fn remove_pack(index: &Path) -> Result<()> {
    ["idx", "rev", "pack"].iter().try_for_each(|kind| remove_path(&index.with_extension(kind)))
}

/// How many of the packs with these rising sizes to join with `total` new objects. It carries as
/// counting does, so an object is written again only a few times.
fn count_to_join(sizes: &[usize], mut total: usize) -> usize {
    let mut count = 0;
    while let Some(peers) = sizes.get(count..count + PACKS_PER_JOIN - 1)
        && peers.iter().all(|size| *size <= 2 * total && *size < FULL_PACK)
    {
        total += peers.iter().sum::<usize>();
        count += peers.len();
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_a_five_minute_loop_leaves_few_packs_and_none_is_huge() {
        let mut sizes = Vec::new();
        for _ in 0..365 * 288 * 8 / MOST_FRESH {
            let joined: usize = sizes.drain(..count_to_join(&sizes, MOST_FRESH)).sum();
            assert!(joined < PACKS_PER_JOIN * FULL_PACK);
            sizes.push(joined + MOST_FRESH);
            sizes.sort_unstable();
            assert!(sizes.len() < 25, "{sizes:?}");
        }
    }
}
