//! Everything that touches a repository: `gix` for objects and refs, the `git` program for the
//! rest.

pub mod checkout;
pub mod command;
pub mod commits;
pub mod diff;
pub mod hooks;
mod index;
pub mod journal;
mod lfs;
pub mod lock;
pub mod merged;
mod objects;
mod packs;
mod plain;
mod ref_locks;
mod refs;
pub mod remote;
mod remote_name;
mod submodules;
pub mod trees;
pub mod trunk;
pub mod worktree;

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    rc::Rc,
    time::SystemTime,
};

use anyhow::Result;

use crate::{clock::Clock, error::problem};

#[derive(Clone)]
pub struct Repo {
    gix: Rc<gix::Repository>,
    /// `None` in a scratch copy.
    writes: Option<Rc<objects::Writes>>,
    /// The git directory that all worktrees share.
    common: PathBuf,
    is_reftable: bool,
    pub clock: Clock,
}

impl Repo {
    pub fn open(dir: &Path, clock: Clock) -> Result<Self> {
        let mut gix = gix::discover(std::path::absolute(dir)?).map_err(|error| {
            let cause = format!("no git repository opens at {}: {error}", dir.display());
            problem(cause, "run `git init` there, or name a repository with `-C DIR`")
        })?;
        if gix.git_dir_trust() != gix::sec::Trust::Full {
            let cause = format!(
                "{} belongs to another user, whose commands a loop would run",
                gix.git_dir().display()
            );
            return Err(problem(
                cause,
                "run `loops` as its owner, or add it to git's `safe.directory`",
            ));
        }
        let writes = objects::Writes::default();
        let cache = writes.cache.clone();
        gix.objects.set_object_cache(move || Box::new(cache.clone()));
        let is_reftable = gix
            .config_snapshot()
            .string("extensions.refStorage")
            .is_some_and(|kind| kind == "reftable");
        let repo = Self {
            common: fs_err::canonicalize(gix.common_dir())?,
            gix: Rc::new(gix.with_object_memory()),
            writes: Some(Rc::new(writes)),
            is_reftable,
            clock,
        };
        repo.drop_outdated_multi_pack_index()?;
        Ok(repo)
    }

    /// The same repository, whose new objects never reach the disk.
    pub fn scratch(&self) -> Self {
        let gix = Rc::new(gix::Repository::clone(&self.gix));
        Self { gix, writes: None, ..self.clone() }
    }

    pub fn common_dir(&self) -> &Path {
        &self.common
    }

    /// The git directory of the worktree in which `loops` was started.
    pub fn git_dir(&self) -> &Path {
        self.gix.git_dir()
    }

    /// The worktree in which `loops` was started.
    pub fn workdir(&self) -> Option<&Path> {
        self.gix.workdir()
    }

    /// Where locks and notes that belong to this clone alone are kept.
    pub fn local_dir(&self) -> PathBuf {
        self.common.join("loops")
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.gix.config_snapshot().string(key).map(|value| value.to_string())
    }

    /// The files that git's settings come from.
    pub fn setting_files(&self) -> std::collections::BTreeSet<PathBuf> {
        self.gix
            .config_snapshot()
            .plumbing()
            .sections()
            .filter_map(|section| section.meta().path.clone())
            .collect()
    }

    fn is_on(&self, key: &str) -> bool {
        self.gix.config_snapshot().boolean(key).unwrap_or(false)
    }
}

/// The trimmed text of a small file that may not exist.
pub fn read_note(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim_end().to_owned())
}

fn modified(path: &Path) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

/// Puts `content` at `path` in one step, so that a crash leaves the old file or the new one.
pub fn replace_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let draft =
        folder.join(format!(".{}.loops-new", path.file_name().unwrap_or_default().display()));
    if std::fs::write(&draft, &content).is_err() {
        fs_err::create_dir_all(folder)?;
        fs_err::write(&draft, &content).inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
    }
    Ok(fs_err::rename(&draft, path)?)
}

/// Creates the file and its folder if need be.
pub fn open_to_append(path: &Path) -> Result<fs_err::File> {
    let open = || fs_err::File::options().create(true).append(true).open(path);
    Ok(open()
        .or_else(|_| fs_err::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open()))?)
}

/// Removes a file, a link or a folder, if there is one.
pub fn remove_path(path: &Path) -> Result<()> {
    match std::fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => Ok(fs_err::remove_dir_all(path).or_else(|_| {
            open_folders(path);
            fs_err::remove_dir_all(path)
        })?),
        Ok(_) => match fs_err::remove_file(path) {
            // Git may be removing it too.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => Ok(result?),
        },
        Err(_) => Ok(()),
    }
}

/// Tests and builds leave read-only folders, which only root can empty as they are.
fn open_folders(path: &Path) {
    if std::fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        let _ = rustix::fs::chmod(path, rustix::fs::Mode::RWXU);
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            open_folders(&entry.path());
        }
    }
}

/// The names in a folder; none if it does not exist.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
