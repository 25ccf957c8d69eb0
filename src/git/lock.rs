//! Locks that the operating system holds, so a dead run never blocks the next.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::Repo;

pub struct Lock(pub File);

impl Lock {
    fn open(path: &Path) -> Result<File> {
        let open = || fs_err::File::options().create(true).append(true).open(path);
        let file = open().or_else(|_| {
            fs_err::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open())
        })?;
        Ok(file.into_parts().0)
    }
}

impl Repo {
    pub(super) fn lock_path(&self, name: &str) -> PathBuf {
        self.local_dir().join("locks").join(name)
    }

    pub fn lock(&self, name: &str) -> Result<Lock> {
        let file = Lock::open(&self.lock_path(name))?;
        file.lock()?;
        Ok(Lock(file))
    }

    /// `None` if another process holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let file = Lock::open(&self.lock_path(name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}
