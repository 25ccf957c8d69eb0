//! Packing the objects that `loops` wrote, now and then.
//!
//! Git packs only when a person runs it, so an unattended repository would fill with small files.
//! This reads no history, and leaves the user's own objects and packs alone.

use std::{
    collections::HashSet,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use gix::{ObjectId, odb::pack::index};

use super::{Repo, names_in, read_note, remove_path};

/// An empty run writes eight, so this is about 130 runs.
const MOST_LOOSE: usize = 1024;
/// A pack of this many is never written again, which bounds the time that packing takes.
const FULL_PACK: usize = 50_000;
/// Packs are joined when there are this many of about one size.
const PACKS_PER_JOIN: usize = 4;
const PREFIX: &str = "loops";
const PATIENCE: Duration = Duration::from_mins(1);

struct Pack {
    index: index::File,
    objects: usize,
}

impl Repo {
    fn unpacked_list(&self) -> PathBuf {
        self.local_dir().join("unpacked")
    }

    /// An object that misses the list stays loose until git's own housekeeping.
    pub(super) fn note_unpacked(&self, ids: &[ObjectId]) {
        let list = std::fs::File::options().create(true).append(true).open(self.unpacked_list());
        let _ = list.and_then(|mut list| list.write_all(lines(ids).as_bytes()));
    }

    /// The caller holds the journal's lock. A failure costs only disk space, and is not tried
    /// again.
    pub(super) fn pack_if_due(&self) {
        let (list, line) = (self.unpacked_list(), self.gix.object_hash().len_in_hex() + 1);
        if !std::fs::metadata(&list).is_ok_and(|found| found.len() >= (MOST_LOOSE * line) as u64) {
            return;
        }
        let is_forbidden = self.setting("gc.auto").is_some_and(|limit| limit == "0")
            || self.is_on("extensions.preciousObjects");
        if !is_forbidden {
            let _ = self.pack(&read_note(&list).unwrap_or_default());
        }
        let _ = remove_path(&list);
    }

    fn pack(&self, list: &str) -> Result<()> {
        let mut seen = HashSet::new();
        // Newest first, so that what is read next is stored whole, and the past as changes to it.
        let loose: Vec<ObjectId> = (list.lines().rev())
            .filter_map(|line| line.parse().ok())
            .filter(|id| seen.insert(*id) && self.loose_path(*id).exists())
            .collect();
        if loose.is_empty() {
            return Ok(());
        }
        let folder = self.objects_dir().join("pack");
        let old = self.packs_to_join(&folder, loose.len());
        let mut ids = loose.clone();
        for pack in &old {
            let mut entries: Vec<_> = pack.index.iter().collect();
            entries.sort_by_key(|entry| entry.pack_offset);
            ids.extend(entries.iter().map(|entry| entry.oid));
        }
        let git = self.git(&["pack-objects", "-q", "--delta-base-offset", "--threads=1"]);
        let written = git.arg(folder.join(PREFIX)).stdin(lines(&ids)).within(PATIENCE).text()?;
        for index in old.iter().map(|pack| pack.index.path()) {
            if !written.lines().any(|name| index.ends_with(format!("{PREFIX}-{name}.idx"))) {
                for extension in ["idx", "rev", "pack"] {
                    remove_path(&index.with_extension(extension))?;
                }
            }
        }
        loose.into_iter().try_for_each(|id| remove_path(&self.loose_path(id)))
    }

    /// Our packs that go into the new one, smallest first.
    fn packs_to_join(&self, folder: &Path, new_objects: usize) -> Vec<Pack> {
        // Both count on every pack to stay.
        if folder.join("multi-pack-index").exists() || self.common.join("gc.pid").exists() {
            return Vec::new();
        }
        let open = |name: &String| {
            let path = folder.join(name);
            let is_ours = name.starts_with(PREFIX)
                && path.extension()? == "idx"
                && !path.with_extension("keep").exists();
            let index = is_ours.then(|| index::File::at(path, self.gix.object_hash()).ok())??;
            Some(Pack { objects: index.num_objects() as usize, index })
        };
        let mut packs: Vec<_> = names_in(folder).iter().filter_map(open).collect();
        packs.sort_by_key(|pack| pack.objects);
        let sizes: Vec<_> = packs.iter().map(|pack| pack.objects).collect();
        packs.truncate(count_to_join(&sizes, new_objects));
        packs
    }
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

fn lines(ids: &[ObjectId]) -> String {
    ids.iter().map(|id| id.to_string() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_a_five_minute_loop_leaves_few_packs_and_none_is_huge() {
        let mut sizes = Vec::new();
        for _ in 0..365 * 288 * 8 / MOST_LOOSE {
            let joined: usize = sizes.drain(..count_to_join(&sizes, MOST_LOOSE)).sum();
            assert!(joined < PACKS_PER_JOIN * FULL_PACK);
            sizes.push(joined + MOST_LOOSE);
            sizes.sort_unstable();
            assert!(sizes.len() < 25, "{sizes:?}");
        }
    }
}
