//! Checking out and staging without starting git, where a file on disk is its blob, byte for byte.
//!
//! Starting git costs more than the work in most repositories. Whatever is not plain, such as
//! filters, converted line ends or a nested repository, is left to git.

mod checkout;
mod staging;

use std::path::PathBuf;

use gix::bstr::ByteSlice;

use super::Repo;

const ATTRIBUTES: &str = ".gitattributes";
/// What is read here is held in memory. Git streams.
const MOST_READ_BYTES: u64 = 8 << 20;

/// Errs on the safe side: a comment or a pattern with one of these words counts too.
fn may_convert(attributes: &[u8]) -> bool {
    let words = ["filter", "ident", "crlf", "working-tree-encoding"];
    words.iter().any(|word| attributes.contains_str(word))
}

impl Repo {
    /// The file that a setting names, or else the one in the user's git folder.
    fn users_file(&self, key: &str, name: &str) -> Option<PathBuf> {
        match self.setting(key) {
            Some(_) => self.gix.config_snapshot().trusted_path(key).ok().flatten(),
            None => gix::path::env::xdg_config(name, &mut gix::path::env::var),
        }
    }

    /// Whether git may have other settings in a worktree of ours than here.
    fn has_settings_by_place(&self) -> bool {
        let settings = self.gix.config_snapshot();
        let includes = settings.plumbing().sections_by_name("includeIf").into_iter().flatten();
        let mut conditions = includes
            .filter_map(|section| section.header().subsection_name().map(ToOwned::to_owned));
        conditions.any(|condition| condition.starts_with(b"onbranch:"))
            || self.is_on("extensions.worktreeConfig")
    }

    fn has_plain_settings(&self) -> bool {
        let is = |key, usual: bool| {
            self.gix.config_snapshot().try_boolean(key).ok().flatten() != Some(!usual)
        };
        let attributes = self.users_file("core.attributesFile", "attributes");
        let ignored = self.users_file("core.excludesFile", "ignore");
        // Git would look for a relative one in the worktree.
        let are_absolute = attributes.iter().chain(&ignored).all(|file| file.is_absolute());
        let others = [self.common.join("info/attributes"), "/etc/gitattributes".into()];
        let converts = |file: &PathBuf| std::fs::read(file).is_ok_and(|text| may_convert(&text));
        is("core.symlinks", true)
            && is("core.fileMode", true)
            && is("core.ignoreCase", false)
            && is("core.precomposeUnicode", false)
            && is("core.autocrlf", false)
            && is("core.sparseCheckout", false)
            && self.setting("core.eol").is_none_or(|eol| !eol.eq_ignore_ascii_case("crlf"))
            && self.setting("attr.tree").is_none()
            && !self.has_settings_by_place()
            && are_absolute
            && !attributes.iter().chain(&others).any(converts)
    }
}
