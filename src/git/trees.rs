//! Reading and editing trees.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
};

use anyhow::Result;
use gix::{ObjectId, objs::tree::EntryKind};

use super::Repo;
use crate::model::{paths, text};

/// What a tree holds under one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Item {
    pub fn file(id: ObjectId) -> Self {
        Self { kind: EntryKind::Blob, id }
    }

    pub fn folder(self) -> Option<ObjectId> {
        (self.kind == EntryKind::Tree).then_some(self.id)
    }

    pub fn is_file(self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }
}

/// A file that differs between two trees.
#[derive(Clone, Debug)]
pub struct Delta {
    pub path: String,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

/// The journal's folders in one tree, in the order of [`paths::JOURNAL_FOLDERS`].
pub type JournalFolders = [Option<Item>; 5];

/// Refuses what git would not check out.
fn check_names(path: &str) -> Result<()> {
    use gix::validate::path::component;
    let options = component::Options { protect_windows: false, ..component::Options::default() };
    for name in path.split('/') {
        if let Err(error) = component(name.into(), None, options) {
            anyhow::bail!("git cannot store a file at {path}: {error}");
        }
    }
    Ok(())
}

impl Repo {
    pub fn empty_tree(&self) -> ObjectId {
        self.gix.object_hash().empty_tree()
    }

    pub fn tree_of(&self, commit: ObjectId) -> Result<ObjectId> {
        Ok(self.gix.find_commit(commit)?.tree_id()?.detach())
    }

    /// The tree whose id starts with `prefix`, if this clone has it.
    pub fn find_tree(&self, prefix: &str) -> Option<ObjectId> {
        let id = self
            .gix
            .objects
            .lookup_prefix(gix::hash::Prefix::from_hex(prefix).ok()?, None)
            .ok()??
            .ok()?;
        self.gix.find_tree(id).ok().map(|_| id)
    }

    pub fn has(&self, object: ObjectId) -> bool {
        self.gix.has_object(object)
    }

    pub fn item(&self, tree: ObjectId, path: &str) -> Result<Option<Item>> {
        let found = self.gix.find_tree(tree)?.peel_to_entry(path.split('/').map(str::as_bytes))?;
        Ok(found.map(|entry| Item { kind: entry.mode().kind(), id: entry.object_id() }))
    }

    /// What the folder at `path` holds; nothing if there is no such folder.
    pub fn list(&self, tree: ObjectId, path: &str) -> Result<BTreeMap<String, Item>> {
        self.children(self.item(tree, path)?.and_then(Item::folder))
    }

    pub fn children(&self, tree: Option<ObjectId>) -> Result<BTreeMap<String, Item>> {
        let Some(tree) = tree else { return Ok(BTreeMap::new()) };
        let tree = self.gix.find_tree(tree)?;
        let named = |entry: &gix::objs::tree::EntryRef| {
            (entry.filename.to_string(), Item { kind: entry.mode.kind(), id: entry.oid.to_owned() })
        };
        // These names reach the disk, so the ones that git would refuse to check out are left out.
        let is_safe = |name: &str| {
            !matches!(name, "." | "..") && !name.contains('/') && !name.eq_ignore_ascii_case(".git")
        };
        Ok(tree.decode()?.entries.iter().map(named).filter(|(name, _)| is_safe(name)).collect())
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>> {
        Ok(self.gix.find_blob(id)?.take_data())
    }

    pub fn text(&self, item: Option<Item>) -> Result<Option<String>> {
        item.filter(|item| item.is_file())
            .map(|item| Ok(text::decode(&self.blob(item.id)?)))
            .transpose()
    }

    pub fn read(&self, tree: ObjectId, path: &str) -> Result<Option<String>> {
        self.text(self.item(tree, path)?)
    }

    pub fn hash_blob(&self, content: &[u8]) -> Result<ObjectId> {
        Ok(gix::objs::compute_hash(self.gix.object_hash(), gix::objs::Kind::Blob, content)?)
    }

    pub fn write_blob(&self, content: &[u8]) -> Result<ObjectId> {
        self.store(gix::objs::Kind::Blob, content)
    }

    /// `tree` with each path set, or removed where it has `None`.
    pub fn edit_tree<P: AsRef<str>>(
        &self,
        tree: ObjectId,
        edits: impl IntoIterator<Item = (P, Option<Item>)>,
    ) -> Result<ObjectId> {
        // The attached editor would look for every neighbour of a changed file on the disk.
        let mut editor = self.gix.edit_tree(tree)?.detach();
        for (path, item) in edits {
            let path = path.as_ref();
            match item {
                Some(item) => {
                    check_names(path)?;
                    editor.upsert(path.split('/'), item.kind, item.id)?
                }
                None => editor.remove(path.split('/'))?,
            };
        }
        editor.write(|tree| self.store_object(tree))
    }

    pub fn journal_folders(&self, tree: ObjectId) -> Result<JournalFolders> {
        let mut found = self.list(tree, paths::ROOT)?;
        Ok(paths::JOURNAL_FOLDERS.map(|name| found.remove(name)))
    }

    pub fn with_journal(&self, tree: ObjectId, folders: JournalFolders) -> Result<ObjectId> {
        self.edit_tree(
            tree,
            paths::JOURNAL_FOLDERS
                .map(|name| format!("{}/{name}", paths::ROOT))
                .into_iter()
                .zip(folders),
        )
    }

    /// Every file that differs.
    pub fn deltas(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Delta>> {
        self.deltas_where(old, new, &|_| true)
    }

    pub fn journal_deltas(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Delta>> {
        self.deltas_where(old, new, &|path| path == ".loops/" || paths::is_journal(path))
    }

    /// Journal commits never count as new code.
    pub fn code_deltas(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Delta>> {
        self.deltas_where(old, new, &|path| !paths::is_journal(path))
    }

    /// `is_wanted` sees folders too, with a `/` at the end.
    fn deltas_where(
        &self,
        old: ObjectId,
        new: ObjectId,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Delta>> {
        let mut deltas = Vec::new();
        let mut folders = vec![(String::new(), Some(old), Some(new))];
        while let Some((prefix, old, new)) = folders.pop() {
            if old == new {
                continue;
            }
            let (old, new) = (self.children(old)?, self.children(new)?);
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let sides = [old.get(name).copied(), new.get(name).copied()];
                if sides[0] == sides[1] {
                    continue;
                }
                let (path, folder) = (format!("{prefix}{name}"), format!("{prefix}{name}/"));
                if is_wanted(&folder) {
                    let [old, new] = sides.map(|side| side.and_then(Item::folder));
                    folders.push((folder, old, new));
                }
                let [old, new] = sides.map(|side| side.filter(|item| item.folder().is_none()));
                if old != new && is_wanted(&path) {
                    deltas.push(Delta { path, old, new });
                }
            }
        }
        deltas.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(deltas)
    }

    /// Stores the files below `from` as a tree.
    pub fn import(&self, from: &Path) -> Result<ObjectId> {
        let mut edits = Vec::new();
        for name in super::names_in(from) {
            let (path, found) = (from.join(&name), fs_err::metadata(from.join(&name))?);
            let item = if found.is_dir() {
                Item { kind: EntryKind::Tree, id: self.import(&path)? }
            } else {
                let kind = if found.permissions().mode() & 0o100 == 0 {
                    EntryKind::Blob
                } else {
                    EntryKind::BlobExecutable
                };
                Item { kind, id: self.write_blob(&fs_err::read(path)?)? }
            };
            edits.push((name, Some(item).filter(|item| item.id != self.empty_tree())));
        }
        self.edit_tree(self.empty_tree(), edits)
    }

    /// Writes the files of `tree` below `to`, read-only.
    pub fn export(&self, tree: ObjectId, to: &Path) -> Result<()> {
        fs_err::create_dir_all(to)?;
        for (name, item) in self.children(Some(tree))? {
            let path = to.join(name);
            match item.kind {
                EntryKind::Tree => self.export(item.id, &path)?,
                EntryKind::Link => {
                    fs_err::os::unix::fs::symlink(OsStr::from_bytes(&self.blob(item.id)?), &path)?;
                }
                EntryKind::Commit => {}
                EntryKind::Blob | EntryKind::BlobExecutable => {
                    fs_err::write(&path, self.blob(item.id)?)?;
                    let mode = if item.kind == EntryKind::Blob { 0o444 } else { 0o555 };
                    fs_err::set_permissions(&path, PermissionsExt::from_mode(mode))?;
                }
            }
        }
        Ok(())
    }
}
