//! The packs that hold the objects which `loops` wrote.
//!
//! New objects join a small fresh pack, which is written anew each time: that makes two files,
//! however many objects there are. Now and then git squeezes the fresh packs into one of deltas.
//! None of this reads history, or touches the user's own objects and packs.

mod file;
mod fresh;
mod squeeze;

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
pub use fresh::Custody;

use super::{Repo, modified, remove_path};

/// After this long, git too takes the mark of its housekeeping for a dead one's.
const LONGEST_HOUSEKEEPING: Duration = Duration::from_hours(12);
const MULTI_PACK_INDEX: &str = "multi-pack-index";

impl Repo {
    fn pack_dir(&self) -> PathBuf {
        self.objects_dir().join("pack")
    }

    /// Some git libraries read only the packs that are named like this.
    fn pack_index(&self, name: &str) -> PathBuf {
        self.pack_dir().join(format!("pack-{name}.idx"))
    }

    fn may_pack(&self) -> bool {
        self.setting("gc.auto").is_none_or(|limit| limit != "0")
            && !self.is_on("extensions.preciousObjects")
    }

    /// Git's housekeeping, and its index of all packs, count on every pack to stay.
    fn may_replace_packs(&self) -> bool {
        let is_recent =
            |time: SystemTime| time.elapsed().unwrap_or_default() < LONGEST_HOUSEKEEPING;
        let index = self.pack_dir().join(MULTI_PACK_INDEX);
        let marks = [
            self.common.join("gc.pid"),
            self.objects_dir().join("maintenance.lock"),
            index.with_extension("lock"),
        ];
        !marks.iter().filter_map(|mark| modified(mark)).any(is_recent)
            && !index.exists()
            && !index.with_extension("d").exists()
    }

    /// The index of one of our packs, unless it is gone or someone has marked it to be kept.
    fn replaceable(&self, name: &str) -> Option<PathBuf> {
        let index = self.pack_index(name);
        let size = |kind| std::fs::metadata(index.with_extension(kind)).ok().map(|it| it.len());
        // Our own mark is a second name of the pack.
        let is_kept = size("keep").is_some_and(|mark| Some(mark) != size("pack"));
        (index.exists() && !is_kept).then_some(index)
    }

    /// A crash can leave a pack without its index, which some git libraries trip over.
    fn remove_leftovers(&self, listed: &[(String, usize)]) -> Result<()> {
        let indexes = listed.iter().map(|(name, _)| self.pack_index(name));
        indexes.filter(|index| !index.exists()).try_for_each(|index| remove_pack(&index))
    }
}

fn remove_pack(index: &Path) -> Result<()> {
    let kinds = ["idx", "rev", "pack", "keep"];
    kinds.iter().try_for_each(|kind| remove_path(&index.with_extension(kind)))
}
