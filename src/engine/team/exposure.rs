//! Drafts quote customers, so their journal stays out of public repositories.

use anyhow::Result;

use crate::{engine::project::Project, error::describe, forge::Forge};

impl Project {
    /// Why the journal may not be pushed. A forge that does not answer may be public.
    pub(super) fn exposure(&self) -> Result<Option<String>> {
        let mut loops = self.folders()?.into_iter().filter(|_| !self.trunk.config.allow_public);
        // The text is searched, so that a contract with a mistake in it still counts.
        let has_actions = |folder: &_| {
            self.contract_text(folder).is_ok_and(|text| {
                text.lines().any(|line| {
                    line.trim_start_matches([' ', '[']).starts_with("actions.")
                        || line.trim() == "[actions]"
                })
            })
        };
        let Some(name) = loops.find(has_actions).map(|folder| folder.name) else { return Ok(None) };
        Ok(match self.forge().and_then(|forge| forge.map_or(Ok(false), Forge::is_public)) {
            Ok(false) => None,
            Ok(true) => Some(format!(
                "{name} has actions, and its drafts would be pushed to a public repository; make it private, or set allow_public = true in .loops/config.toml"
            )),
            Err(error) => Some(format!(
                "{name} has actions, and the forge does not say whether the repository is public: {}",
                describe(&error)
            )),
        })
    }
}
