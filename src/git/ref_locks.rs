//! Freeing git's lock files after `loops` was killed while it moved a ref.

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::Result;

use super::{Repo, lock::Lock, modified, read_note, remove_path};

const NOTE: &str = "refs";
/// A lock file that appeared later than this after our note is not ours.
const REACH: Duration = Duration::from_secs(5);
/// Git holds a ref's lock for a moment, so one that lasts this long has no living owner.
const LIFETIME: Duration = Duration::from_secs(2);

impl Repo {
    fn ref_note(&self) -> PathBuf {
        self.lock_path(NOTE)
    }

    /// Runs `edit` with the ref's name noted in a lock of ours, which the system frees at death.
    pub(super) fn editing_ref(&self, name: &str, edit: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut lock = self.lock(NOTE)?;
        self.clean_up_after_edit(&lock)?;
        lock.0.write_all(name.as_bytes())?;
        let result = edit();
        lock.0.set_len(0)?;
        result
    }

    /// It writes nothing unless an edit was cut short.
    pub fn free_dead_ref_locks(&self) -> Result<()> {
        if read_note(self.ref_note()).is_some_and(|name| !name.is_empty()) {
            self.clean_up_after_edit(&self.lock(NOTE)?)?;
        }
        Ok(())
    }

    fn clean_up_after_edit(&self, lock: &Lock) -> Result<()> {
        let note = lock.0.metadata()?;
        if note.len() == 0 {
            return Ok(());
        }
        let (name, noted) = (read_note(self.ref_note()).unwrap_or_default(), note.modified()?);
        for file in [&name, "packed-refs"].map(|name| self.common.join(format!("{name}.lock"))) {
            let Some(made) = modified(&file).filter(|made| (noted..noted + REACH).contains(made))
            else {
                continue;
            };
            std::thread::sleep(LIFETIME.saturating_sub(made.elapsed().unwrap_or_default()));
            if modified(&file) == Some(made) {
                remove_path(&file)?;
            }
        }
        Ok(lock.0.set_len(0)?)
    }
}
