//! Git's lock on an index.

use std::{
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use super::Index;
use crate::git::remove_path;

/// `index.lock`, made as a second name of a file of ours. That proves whose it is after a crash.
pub struct IndexLock {
    git_dir: PathBuf,
}

impl IndexLock {
    /// `None` if git holds it. The caller's own lock keeps any other `loops` away from this index.
    pub fn take(git_dir: &Path) -> Result<Option<Self>> {
        Self::clear(git_dir)?;
        let (ours, lock) = (git_dir.join("loops-index"), git_dir.join("index.lock"));
        fs_err::File::create(&ours)?;
        // A prompt or an editor that runs `git status` holds the lock for a moment only.
        for pause in [0, 10, 40, 100] {
            std::thread::sleep(Duration::from_millis(pause));
            match fs_err::hard_link(&ours, &lock) {
                Ok(()) => return Ok(Some(Self { git_dir: git_dir.to_owned() })),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error.into()),
            }
        }
        remove_path(&ours).map(|()| None)
    }

    pub fn clear(git_dir: &Path) -> Result<()> {
        let (ours, lock) = (git_dir.join("loops-index"), git_dir.join("index.lock"));
        let inode = |path: &Path| std::fs::metadata(path).map(|found| found.ino()).ok();
        let Some(our_inode) = inode(&ours) else { return Ok(()) };
        if inode(&lock) == Some(our_inode) {
            remove_path(&lock)?;
        }
        remove_path(&ours)
    }

    /// Replaces the index, which also frees the lock.
    pub fn commit(self, index: Index) -> Result<()> {
        let lock = self.git_dir.join("index.lock");
        index.write_to(fs_err::File::options().write(true).open(&lock)?)?;
        // A scheduler's umask must not shut a group out of a shared repository.
        if let Ok(old) = std::fs::metadata(self.git_dir.join("index")) {
            fs_err::set_permissions(&lock, old.permissions())?;
        }
        Ok(fs_err::rename(lock, self.git_dir.join("index"))?)
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        let _ = Self::clear(&self.git_dir);
    }
}
