//! The sandbox of a run's commands: whether it can hold, and what it allows.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Run, desk::Desk};
use crate::{
    engine::{home::expand, project::Project},
    error::problem,
    exec::{Sandbox, sandbox},
    git::{Repo, read_note},
    model::log::Role,
    policy::secrets::Secrets,
};

/// The file in which git's settings hold a credential, which a sandboxed command could read and
/// push with.
pub fn credential_in_git_config(repo: &Repo) -> Option<PathBuf> {
    let has_login = |line: &str| {
        let host = line
            .split_once("http://")
            .or(line.split_once("https://"))
            .and_then(|(_, rest)| rest.split('/').next());
        host.and_then(|host| host.split_once('@'))
            .is_some_and(|(login, _)| login.contains(':') || login.len() >= 32)
    };
    let holds_one = |line: &str| {
        let lower = line.to_lowercase();
        let is_header = lower.contains("extraheader")
            && ["authorization", "token"].iter().any(|word| lower.contains(word));
        let is_inline_helper = lower.contains("helper")
            && lower
                .split_once("password=")
                .is_some_and(|(_, value)| !value.trim_start_matches(['"', '\\']).starts_with('$'));
        is_header || is_inline_helper || has_login(line) || Secrets::default().find(line).is_some()
    };
    repo.setting_files()
        .into_iter()
        .find(|file| read_note(file).is_some_and(|settings| settings.lines().any(holds_one)))
}

impl Run<'_> {
    /// Refuses, before anything is paid for, if sandboxed commands could not be held.
    pub(super) fn check_sandbox(&self) -> Result<()> {
        if !self.project.trunk.config.is_sandboxed() {
            return Ok(());
        }
        if let Some(file) = credential_in_git_config(&self.project.repo) {
            let cause = format!(
                "git's settings in {} hold a credential, which an agent could read and push with",
                file.display()
            );
            return Err(problem(
                cause,
                "move it to a credential helper or the environment (on GitHub Actions, set persist-credentials: false)",
            ));
        }
        sandbox::probe().map(drop)
    }

    /// `rules` is the loop's folder as the trunk has it.
    pub(super) fn confine(&self, desk: &mut Desk, workdir: &Path, rules: PathBuf) -> Result<()> {
        let Project { home, repo, trunk, .. } = self.project;
        let (tmp, cache) = (desk.dir.join("tmp"), home.cache(self.this.name(), desk.role));
        sandbox::prepare_env(&mut desk.env, &tmp, &cache)?;
        if !trunk.config.is_sandboxed() {
            return Ok(());
        }
        if repo.uses_lfs() {
            // Even `git status` writes there, and the git directory is read-only.
            desk.env.set_for_git("lfs.storage", tmp.join("lfs"));
        }
        let mut writable = vec![desk.dir.clone(), cache];
        for path in self.contract.lane.writable.iter().map(|path| expand(path, repo)) {
            if !path.exists() {
                fs_err::create_dir_all(&path)?;
            }
            writable.push(path);
        }
        let only_reads = desk.role == Role::Orchestrator
            || (desk.role == Role::Executor && !self.contract.changes);
        writable.extend((!only_reads).then(|| workdir.to_owned()));
        let mut sandbox = Sandbox::new(writable);
        sandbox.hidden.extend([home.all.clone()].into_iter().chain(self.variables.file.clone()));
        sandbox.readable.extend([home.bin(), rules, workdir.to_owned()]);
        desk.sandbox = Some(sandbox);
        Ok(())
    }
}
