//! Locks that the operating system holds, so a dead run never blocks the next.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
};

use anyhow::Result;

use super::{Repo, open_to_append};

pub struct Lock(pub File);

impl Repo {
    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.local_dir().join("locks").join(name)
    }

    pub fn lock(&self, name: &str) -> Result<Lock> {
        let file = open_to_append(&self.lock_path(name))?.into_file();
        file.lock()?;
        Ok(Lock(file))
    }

    /// `None` if another process holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let file = open_to_append(&self.lock_path(name))?.into_file();
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}
