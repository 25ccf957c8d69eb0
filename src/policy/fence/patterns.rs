//! Path patterns in `.gitignore` syntax.

use gix::{
    glob::pattern::Case,
    ignore::{Search, search::Ignore},
};

#[derive(Clone, Debug)]
pub struct Patterns(Search);

impl Patterns {
    pub fn new(patterns: &[String]) -> Self {
        Self(Search::from_overrides(patterns, Ignore::default()))
    }

    /// Whether git would ignore this file. As in git, `!` cannot take back a file whose folder
    /// has matched.
    pub fn matches(&self, path: &str) -> bool {
        let path = path.trim_start_matches('/');
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.any(|folder| self.selects(folder, true)) || self.selects(path, false)
    }

    fn selects(&self, path: &str, is_dir: bool) -> bool {
        let last =
            self.0.pattern_matching_relative_path(path.into(), Some(is_dir), Case::Sensitive);
        last.is_some_and(|found| !found.pattern.is_negative())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn agrees_with_git() {
        let repository = tempfile::tempdir().unwrap();
        let git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            git.args(["-c", "core.ignoreCase=false"]).args(arguments).current_dir(&repository);
            String::from_utf8(git.output().unwrap().stdout).unwrap()
        };
        git(&["init"]);
        let paths = "a.md A.MD docs/a.md docs/legal/b.txt src/docs/c.rs src/docs.rs lib/docs $x";
        for lines in [
            "*.md",
            "/*.md",
            "docs",
            "docs/",
            "docs/*",
            "** !*.rs",
            "**/docs/*.rs #a.md",
            "docs/ !docs/a.md",
            "docs/** !docs/legal/**",
            "docs/* !docs/legal",
            "* !*/ !*.md",
            "[a-b].?d $x",
        ] {
            fs_err::write(repository.path().join(".gitignore"), lines.replace(' ', "\n")).unwrap();
            let ignored =
                git(&["check-ignore"].into_iter().chain(paths.split(' ')).collect::<Vec<_>>());
            let patterns = Patterns::new(&lines.split(' ').map(String::from).collect::<Vec<_>>());
            let matched: Vec<_> = paths.split(' ').filter(|path| patterns.matches(path)).collect();
            assert_eq!(matched, ignored.lines().collect::<Vec<_>>(), "{lines}");
        }
    }
}
