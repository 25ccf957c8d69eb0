//! Having git squeeze our fresh packs and loose objects into a pack of deltas.
//!
//! Git packs only when a person runs it, so an unattended repository would bloat.

use std::{collections::HashSet, io::Write, path::PathBuf, time::Duration};

use anyhow::Result;
use gix::{ObjectId, odb::pack::index};

use super::remove_pack;
use crate::git::{Repo, open_to_append, read_note, remove_path, replace_file};

/// An empty run writes eight objects, so this is about 130 runs.
const MOST_FRESH: usize = 1024;
/// A pack of this many is never written again, which bounds the time that packing takes.
const FULL_PACK: usize = 200_000;
/// Packs are joined when there are this many of about one size.
const PACKS_PER_JOIN: usize = 4;
const PATIENCE: Duration = Duration::from_mins(1);

struct Pack {
    name: String,
    index: index::File,
}

impl Pack {
    fn objects(&self) -> usize {
        self.index.num_objects() as usize
    }

    fn ids_in_order(&self) -> impl DoubleEndedIterator<Item = ObjectId> + use<> {
        let mut entries: Vec<_> = self.index.iter().collect();
        entries.sort_by_key(|entry| entry.pack_offset);
        entries.into_iter().map(|entry| entry.oid)
    }
}

impl Repo {
    fn loose_list(&self) -> PathBuf {
        self.local_dir().join("unpacked")
    }

    /// Returns how many loose objects of ours there are now.
    pub(in crate::git) fn note_loose(&self, ids: &[ObjectId]) -> Result<usize> {
        if !self.may_pack() {
            return Ok(0);
        }
        let mut list = open_to_append(&self.loose_list())?;
        list.write_all(lines(ids.iter().copied()).as_bytes())?;
        Ok(usize::try_from(list.metadata()?.len())? / (self.gix.object_hash().len_in_hex() + 1))
    }

    /// A failure costs only disk space, so what was to be squeezed is not tried again.
    pub(in crate::git) fn squeeze_if_due(&self, unsqueezed: usize) -> Result<()> {
        let custody = if unsqueezed >= MOST_FRESH { self.take_custody()? } else { None };
        let Some(custody) = custody else { return Ok(()) };
        let squeezed = self.squeeze();
        custody.clear_list()?;
        remove_path(&self.loose_list()).and(squeezed)
    }

    fn squeeze(&self) -> Result<()> {
        let (note, may_replace) = (self.local_dir().join("squeezed"), self.may_replace_packs());
        let listed = if may_replace { self.fresh_packs() } else { Vec::new() };
        self.remove_leftovers(&listed)?;
        let fresh = self.open_packs(listed.iter().map(|(name, _)| name.as_str()));
        let loose: Vec<ObjectId> = (read_note(self.loose_list()).unwrap_or_default().lines())
            .filter_map(|line| line.parse().ok())
            .filter(|id| self.loose_path(*id).exists())
            .collect();
        // Newest first, so that what is read next is stored whole, and the past as changes to it.
        let ids = fresh.iter().flat_map(Pack::ids_in_order).chain(loose.iter().copied()).rev();
        let mut seen = HashSet::new();
        let ids: Vec<_> = ids.filter(|id| seen.insert(*id)).collect();
        if ids.is_empty() {
            return Ok(());
        }
        // Otherwise git would not compare objects that share a pack.
        let mut name = self.repack(&fresh, ids.iter().copied(), &["--no-reuse-object"])?;
        loose.into_iter().try_for_each(|id| remove_path(&self.loose_path(id)))?;

        let mut older = self.open_packs(read_note(&note).unwrap_or_default().lines());
        older.sort_by_key(Pack::objects);
        let sizes: Vec<_> = older.iter().map(Pack::objects).collect();
        let kept = older.split_off(if may_replace { count_to_join(&sizes, ids.len()) } else { 0 });
        if !older.is_empty() {
            let joined: Vec<_> = self.open_packs(name.lines()).into_iter().chain(older).collect();
            name = self.repack(&joined, joined.iter().flat_map(Pack::ids_in_order), &[])?;
        }
        let names: Vec<_> = kept.into_iter().map(|pack| pack.name).chain([name]).collect();
        replace_file(&note, names.join("\n"))
    }

    fn open_packs<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Pack> {
        let open = |name: &str| {
            let index = index::File::at(self.replaceable(name)?, self.gix.object_hash()).ok()?;
            Some(Pack { name: name.to_owned(), index })
        };
        names.filter_map(open).collect()
    }

    /// Packs `ids`, which include all that `packs` hold, and removes those. Returns the new names.
    fn repack(
        &self,
        packs: &[Pack],
        ids: impl Iterator<Item = ObjectId>,
        options: &[&str],
    ) -> Result<String> {
        let usual = ["pack-objects", "-q", "--delta-base-offset", "--threads=1"];
        let git = self.git(&[&usual, options].concat()).arg(self.pack_dir().join("pack"));
        let written = git.stdin(lines(ids)).within(PATIENCE).text()?;
        // Git's housekeeping may have begun meanwhile.
        if self.may_replace_packs() {
            let mut replaced = packs.iter().filter(|pack| !written.contains(&pack.name));
            replaced.try_for_each(|pack| remove_pack(pack.index.path()))?;
        }
        Ok(written)
    }
}

fn lines(ids: impl Iterator<Item = ObjectId>) -> String {
    ids.map(|id| id.to_string() + "\n").collect()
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
