//! Installing and removing the git hooks, with respect for those already there.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Repo, names_in, read_note, remove_path, replace_file};
use crate::error::problem;

const COMMON: &str = include_str!("../../hooks/common.sh");
const MARK: &str = "# Installed by loops.";
pub const HOOKS: [(&str, &str); 3] = [
    ("pre-commit", include_str!("../../hooks/pre-commit")),
    ("post-merge", include_str!("../../hooks/post-merge")),
    ("pre-push", include_str!("../../hooks/pre-push")),
];

pub enum Installed {
    /// With the names of the earlier hooks that keep running.
    Yes(Vec<&'static str>),
    /// `core.hooksPath` names this folder, which is not ours to write.
    Elsewhere(String),
}

pub struct Hooks {
    dir: PathBuf,
    /// Beside `hooks`, so that an earlier hook keeps its name and its relative links.
    earlier: PathBuf,
    configured: Option<String>,
}

impl Hooks {
    pub fn of(repo: &Repo) -> Self {
        let dir = repo.common.join("hooks");
        let is_elsewhere = |path: &String| {
            repo.main_checkout().unwrap_or_default().join(path).canonicalize().ok().as_ref()
                != Some(&dir)
        };
        let configured = repo.setting("core.hooksPath").filter(is_elsewhere);
        // A link may lead into the checkout, whose files are not ours to change either.
        let linked = std::fs::read_link(&dir).ok().map(|target| target.display().to_string());
        Self {
            earlier: repo.common.join("hooks.before-loops"),
            configured: configured.or(linked),
            dir,
        }
    }

    pub fn configured_elsewhere(&self) -> Option<&str> {
        self.configured.as_deref()
    }

    pub fn are_installed(&self) -> bool {
        HOOKS.iter().all(|(name, _)| is_ours(&self.dir.join(name)))
    }

    pub fn install(&self, binary: &Path) -> Result<Installed> {
        if let Some(folder) = &self.configured {
            return Ok(Installed::Elsewhere(folder.clone()));
        }
        let binary = shlex::try_quote(&binary.to_string_lossy())?.into_owned();
        for (name, script) in HOOKS {
            let hook = self.dir.join(name);
            if exists(&hook) && !is_ours(&hook) {
                self.set_aside(name)?;
            }
            let common = COMMON.replace("loops=loops", &format!("loops={binary}"));
            let own: Vec<_> =
                script.lines().skip_while(|line| !line.starts_with(". ")).skip(1).collect();
            replace_file(
                &hook,
                format!(
                    "#!/bin/sh\n{MARK} `loops hooks uninstall` removes it.\nhook={name}\n{common}{}\n",
                    own.join("\n")
                ),
            )?;
            fs_err::set_permissions(&hook, PermissionsExt::from_mode(0o755))?;
        }
        Ok(Installed::Yes(
            HOOKS
                .iter()
                .map(|(name, _)| *name)
                .filter(|name| exists(&self.earlier.join(name)))
                .collect(),
        ))
    }

    fn set_aside(&self, name: &str) -> Result<()> {
        let (hook, kept) = (self.dir.join(name), self.earlier.join(name));
        if exists(&kept) && std::fs::read(&kept).ok() != std::fs::read(&hook).ok() {
            let cause = format!(
                "{} replaced the hook of `loops`, and an older one is kept at {}",
                hook.display(),
                kept.display()
            );
            return Err(problem(
                cause,
                "remove the one that you no longer want, then run `loops hooks install`",
            ));
        }
        fs_err::create_dir_all(&self.earlier)?;
        fs_err::rename(hook, kept)?;
        // Hooks find their helpers beside themselves.
        let is_helper = |other: &String| {
            !other.ends_with(".sample") && HOOKS.iter().all(|(name, _)| name != other)
        };
        for helper in names_in(&self.dir)
            .into_iter()
            .filter(is_helper)
            .filter(|helper| !exists(&self.earlier.join(helper)))
        {
            fs_err::os::unix::fs::symlink(
                Path::new("../hooks").join(&helper),
                self.earlier.join(&helper),
            )?;
        }
        Ok(())
    }

    /// Returns how many hooks it removed.
    pub fn uninstall(&self) -> Result<usize> {
        let mut removed = 0;
        for (name, _) in HOOKS {
            let (hook, kept) = (self.dir.join(name), self.earlier.join(name));
            if is_ours(&hook) {
                remove_path(&hook)?;
                removed += 1;
            }
            if exists(&kept) && !exists(&hook) {
                fs_err::rename(kept, hook)?;
            }
        }
        for name in names_in(&self.earlier) {
            if std::fs::read_link(self.earlier.join(&name))
                .is_ok_and(|target| target == Path::new("../hooks").join(&name))
            {
                remove_path(&self.earlier.join(name))?;
            }
        }
        let _ = std::fs::remove_dir(&self.earlier);
        Ok(removed)
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_ours(hook: &Path) -> bool {
    read_note(hook).is_some_and(|script| script.contains(MARK))
}
