//! Writing objects, and seeing to it that they are on the disk before a ref points at them.

use std::{
    cell::RefCell,
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use gix::{
    ObjectId,
    objs::{Kind, Write, WriteTo},
    odb::pack::cache::{Object, object::MemoryCappedHashmap},
};

use super::Repo;

const CACHE_BYTES: usize = 1 << 20;

/// One cache for a repository and its scratch copies. `gix` would give each its own.
#[derive(Clone)]
pub struct SharedCache(Arc<Mutex<MemoryCappedHashmap>>);

impl Default for SharedCache {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(MemoryCappedHashmap::new(CACHE_BYTES))))
    }
}

impl Object for SharedCache {
    fn put(&mut self, id: ObjectId, kind: Kind, data: &[u8]) {
        if let (Ok(mut cache), true) = (self.0.lock(), data.len() < CACHE_BYTES) {
            cache.put(id, kind, data);
        }
    }

    fn get(&mut self, id: &ObjectId, out: &mut Vec<u8>) -> Option<Kind> {
        self.0.lock().ok()?.get(id, out)
    }
}

/// What a repository that writes to the disk keeps track of.
pub struct Writes {
    pub cache: SharedCache,
    pub unflushed: RefCell<Vec<ObjectId>>,
}

impl Repo {
    pub(super) fn store(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let id = self.gix.write_buf(kind, data)?;
        if let Some(writes) = &self.writes {
            writes.cache.clone().put(id, kind, data);
            writes.unflushed.borrow_mut().push(id);
        }
        Ok(id)
    }

    pub(super) fn store_object(&self, object: &dyn WriteTo) -> Result<ObjectId> {
        let mut data = Vec::new();
        object.write_to(&mut data)?;
        self.store(object.kind(), &data)
    }

    pub(super) fn objects_dir(&self) -> PathBuf {
        self.common.join("objects")
    }

    pub(super) fn loose_path(&self, id: ObjectId) -> PathBuf {
        let hex = id.to_string();
        self.objects_dir().join(&hex[..2]).join(&hex[2..])
    }

    /// Git leaves loose objects unflushed by default. An unattended tool does so only if told to.
    fn flushes_objects(&self) -> bool {
        self.setting("core.fsync").is_none_or(|parts| {
            let covering = ["loose-object", "objects", "committed", "added", "all"];
            parts.split(',').any(|part| covering.contains(&part.trim()))
        })
    }

    /// The settings with which `git` does the same.
    pub(super) fn flush_settings(&self) -> &'static [&'static str] {
        match self.setting("core.fsync") {
            Some(_) => &[],
            None => &["-c", "core.fsync=loose-object"],
        }
    }

    pub(super) fn flush_objects(&self) -> Result<()> {
        let Some(writes) = &self.writes else { return Ok(()) };
        let mut unflushed = writes.unflushed.borrow_mut();
        if unflushed.is_empty() {
            return Ok(());
        }
        if self.flushes_objects() {
            for path in unflushed.iter().map(|id| self.loose_path(*id)) {
                match fs_err::File::open(&path) {
                    Ok(file) => rustix::fs::fsync(file.file())
                        .with_context(|| format!("cannot flush {}", path.display()))?,
                    // A pack has it.
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        self.note_unpacked(&std::mem::take(&mut *unflushed));
        Ok(())
    }
}
