//! New objects stay in memory until something needs them, and then reach the disk together.

use std::{
    cell::{Cell, RefCell},
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use gix::{
    ObjectId,
    objs::{Kind, Write, WriteTo},
    odb::pack::cache::{Object, object::MemoryCappedHashmap},
};

use super::{Repo, packs::Custody};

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
#[derive(Default)]
pub struct Writes {
    pub cache: SharedCache,
    /// Oldest first.
    unflushed: RefCell<Vec<ObjectId>>,
    /// The newest object on the disk, which as a rule is a commit that leads to all the others.
    flushed_last: Cell<Option<ObjectId>>,
    custody: RefCell<Option<Custody>>,
    /// As the last flush found it.
    unsqueezed: Cell<usize>,
}

impl Repo {
    pub(super) fn store(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let held = self.gix.objects.num_objects_in_memory();
        let id = self.gix.write_buf(kind, data)?;
        if let Some(writes) = &self.writes
            && self.gix.objects.num_objects_in_memory() > held
        {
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

    /// Git leaves loose objects unflushed by default. An unattended tool does so only if told to.
    fn skips_flushing(&self) -> bool {
        self.setting("core.fsync").is_some_and(|parts| parts.trim() == "none")
    }

    /// The settings with which `git` does the same.
    pub(super) fn flush_settings(&self) -> &'static [&'static str] {
        match self.setting("core.fsync") {
            Some(_) => &[],
            None => &["-c", "core.fsync=loose-object"],
        }
    }

    /// Waits until the disk has the file.
    pub(super) fn flush_file(&self, file: &fs_err::File) -> Result<()> {
        if self.skips_flushing() { Ok(()) } else { Ok(file.sync_all()?) }
    }

    /// To be called before a ref, an index or the `git` program may name a new object.
    pub(super) fn flush_objects(&self) -> Result<()> {
        let Some(writes) = &self.writes else { return Ok(()) };
        let (mut unflushed, mut custody) =
            (writes.unflushed.borrow_mut(), writes.custody.borrow_mut());
        if unflushed.is_empty() {
            return Ok(());
        }
        if custody.is_none() {
            *custody = self.take_custody()?;
        }
        let packed = custody.as_mut().map(|custody| self.add_to_pack(custody, &unflushed));
        let unsqueezed = if let Some(count) = packed.transpose()?.flatten() {
            count
        } else {
            unflushed.iter().try_for_each(|id| self.write_loose(*id))?;
            self.note_loose(&unflushed)?
        };
        writes.unsqueezed.set(unsqueezed);
        writes.flushed_last.set(unflushed.pop());
        unflushed.clear();
        self.gix.objects.reset_object_memory();
        Ok(())
    }

    /// Notes that a ref has moved to `tip`.
    pub(super) fn note_reachable(&self, tip: Option<ObjectId>) {
        if let Some(writes) = self.writes.as_ref().filter(|writes| writes.flushed_last.get() == tip)
        {
            writes.custody.take();
        }
    }

    /// For the end of a transaction, when refs lead to every object that is to stay.
    pub(super) fn tidy_objects(&self) {
        let Some(writes) = &self.writes else { return };
        writes.custody.take();
        if writes.unflushed.borrow().is_empty() {
            // This saves only disk space, so it fails no transaction.
            let _ = self.squeeze_if_due(writes.unsqueezed.take());
        }
    }

    pub(super) fn loose_path(&self, id: ObjectId) -> PathBuf {
        let hex = id.to_string();
        self.objects_dir().join(&hex[..2]).join(&hex[2..])
    }

    fn write_loose(&self, id: ObjectId) -> Result<()> {
        let (object, on_disk) = (self.gix.find_object(id)?, &*self.gix.objects);
        let write = || on_disk.write_buf_with_known_id(object.kind, &object.data, id);
        // Git's housekeeping removes empty folders, and packs what it finds.
        write().or_else(|_| write())?;
        match fs_err::File::open(self.loose_path(id)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => self.flush_file(&file?),
        }
    }
}
