//! Judges a lane's diff: what must not be offered, and what deserves a closer look.

mod conventions;
mod inline_tests;
mod patterns;

pub use conventions::is_test;
pub use inline_tests::edits_inline_tests;
pub use patterns::Patterns;

#[derive(Clone, Debug, Default)]
pub struct Rules<'a> {
    /// Empty allows everything.
    pub allow: &'a [String],
    pub deny: &'a [String],
    pub review: &'a [String],
    pub max_lines: Option<u32>,
    pub review_lines: Option<u32>,
    /// For a proposal, the loop's name. It may change `.loops/<name>/` and nothing else.
    pub own_folder: Option<&'a str>,
    pub check_commands: Vec<&'a str>,
}

/// One file of a diff. A rename is a deletion and an addition.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
    pub added: u32,
    pub removed: u32,
    /// See [`edits_inline_tests`].
    pub touches_tests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// Any of these blocks the entry.
    pub breaches: Vec<String>,
    pub flags: Vec<String>,
}

pub fn judge(rules: &Rules, changes: &[Change]) -> Judgement {
    let fence = Fence::new(rules);
    let mut judgement = Judgement::default();
    for change in changes {
        match fence.refusal(&change.path) {
            Some(breach) => judgement.breaches.push(breach),
            None => judgement.flags.extend(fence.flag(change)),
        }
    }
    let lines: u64 = changes.iter().map(|it| u64::from(it.added) + u64::from(it.removed)).sum();
    let over = |key: &str, limit: Option<u32>| {
        let limit = limit.filter(|&limit| lines > u64::from(limit))?;
        Some(format!("{lines} lines changed, and fence.{key} is {limit}"))
    };
    judgement.breaches.extend(over("max_lines", rules.max_lines));
    judgement.flags.extend(over("review_lines", rules.review_lines));
    judgement
}

/// Why this path, relative to the repository's root, may not be changed.
pub fn refuses(rules: &Rules, path: &str) -> Option<String> {
    Fence::new(rules).refusal(path.trim_start_matches("./"))
}

struct Fence<'a> {
    rules: &'a Rules<'a>,
    allow: Patterns,
    deny: Patterns,
    review: Patterns,
    check_words: Vec<String>,
}

impl<'a> Fence<'a> {
    fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            allow: Patterns::new(rules.allow),
            deny: Patterns::new(rules.deny),
            review: Patterns::new(rules.review),
            check_words: rules.check_commands.iter().flat_map(|it| words_of(it)).collect(),
        }
    }

    fn refusal(&self, path: &str) -> Option<String> {
        // Letter case is ignored wherever a file system that ignores it would offer a way around.
        let lower_case = path.to_lowercase();
        let reason = if lower_case.split('/').any(|part| matches!(part, "" | "." | ".." | ".git")) {
            "is not a file of the repository"
        } else if let Some(name) = self.rules.own_folder {
            let folder = format!(".loops/{name}/");
            return (!path.starts_with(&folder))
                .then(|| format!("{path} is outside {folder}, all that a proposal may change"));
        } else if lower_case.split('/').next() == Some(".loops") {
            "is under .loops/, which agents may not change"
        } else if self.deny.matches(path) {
            "matches fence.deny"
        } else if conventions::ci_marker(&lower_case).is_some_and(|it| !self.allow_names(path, it))
        {
            "configures CI, and fence.allow does not name it"
        } else if !self.rules.allow.is_empty() && !self.allow.matches(path) {
            "is outside fence.allow"
        } else {
            return None;
        };
        Some(format!("{path} {reason}"))
    }

    fn allow_names(&self, path: &str, marker: &str) -> bool {
        self.rules.allow.iter().any(|pattern| {
            pattern.to_lowercase().contains(marker)
                && Patterns::new(std::slice::from_ref(pattern)).matches(path)
        })
    }

    fn flag(&self, change: &Change) -> Option<String> {
        let path = &change.path;
        let is_test = conventions::is_test(path);
        let reason = match change.kind {
            ChangeKind::Deleted if is_test || change.touches_tests => "held tests and was deleted",
            ChangeKind::Modified if change.touches_tests || (is_test && change.removed > 0) => {
                "has changes to existing tests"
            }
            _ if self.is_used_by_a_check(path) => "is used by a check",
            _ if conventions::configures_tests(path) => "configures how tests run",
            _ if self.review.matches(path) => "matches fence.review",
            _ => return None,
        };
        Some(format!("{path} {reason}"))
    }

    fn is_used_by_a_check(&self, path: &str) -> bool {
        self.check_words.iter().any(|word| word == path || conventions::is_run_by(word, path))
    }
}

/// The words of a shell command that could be paths or programs, those in a quoted script too.
fn words_of(command: &str) -> Vec<String> {
    let quoted = shlex::split(command).unwrap_or_default();
    let bare = command.split(|it: char| it.is_whitespace() || ";&|()<>=\"'`".contains(it));
    let words = quoted.iter().map(String::as_str).chain(bare);
    words.map(|word| word.trim_start_matches("$PWD/").trim_start_matches("./").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::{
        ChangeKind::{Added, Deleted, Modified},
        *,
    };

    fn list(patterns: &[&str]) -> Vec<String> {
        patterns.iter().map(ToString::to_string).collect()
    }

    fn change(path: &str, kind: ChangeKind, removed: u32) -> Change {
        Change { path: path.into(), kind, added: 1, removed, touches_tests: false }
    }

    #[test]
    fn deny_wins_over_allow_and_an_empty_allow_is_everything() {
        let (allow, deny) = (list(&["docs/**", "*.md"]), list(&["docs/legal/"]));
        let rules = Rules { allow: &allow, deny: &deny, ..Rules::default() };
        assert_eq!(refuses(&rules, "./docs/a.txt"), None);
        assert_eq!(refuses(&rules, "src/a.rs").unwrap(), "src/a.rs is outside fence.allow");
        assert_eq!(refuses(&rules, "docs/legal/a").unwrap(), "docs/legal/a matches fence.deny");
        assert_eq!(refuses(&Rules::default(), "src/a.rs"), None);
    }

    #[test]
    fn nothing_opens_the_loops_folder() {
        let allow = list(&["**", ".loops/**"]);
        let rules = Rules { allow: &allow, ..Rules::default() };
        for path in [".loops", ".loops/a/loop.md", ".LOOPS/x", "src/../.loops/x", "/etc/x", ".git"]
        {
            assert!(refuses(&rules, path).is_some(), "{path}");
        }
        assert_eq!(refuses(&rules, ".loops-notes.md"), None);
    }

    #[test]
    fn a_proposal_changes_its_own_folder_only() {
        let allow = list(&["src/**"]);
        let rules = Rules { allow: &allow, own_folder: Some("docs"), ..Rules::default() };
        assert_eq!(refuses(&rules, ".loops/docs/loop.md"), None);
        for path in [".loops/docs2/loop.md", ".loops/config.toml", ".loops/docs/../x", "src/a"] {
            assert!(refuses(&rules, path).is_some(), "{path}");
        }
    }

    #[test]
    fn ci_files_have_to_be_named() {
        let workflow = ".github/workflows/ci.yml";
        for (allow, path, is_refused) in [
            (&[][..], workflow, true),
            (&[], ".GitLab-CI.yml", true),
            (&["**", "*.yml", ".github/**"], workflow, true),
            (&["**", ".github/workflows/docs.yml"], workflow, true),
            (&[".github/workflows/*", "!ci.yml"], workflow, true),
            (&[".github/workflows/"], workflow, false),
            (&[".gitlab-ci.yml"], ".gitlab-ci.yml", false),
            (&[], ".github/CONTRIBUTING.md", false),
        ] {
            let allow = list(allow);
            let refusal = refuses(&Rules { allow: &allow, ..Rules::default() }, path);
            assert_eq!(refusal.is_some(), is_refused, "{allow:?} {path}");
        }
    }

    #[test]
    fn line_limits_count_both_directions() {
        let rules = Rules { max_lines: Some(5), review_lines: Some(4), ..Rules::default() };
        let at_limit = judge(&rules, &[change("a", Modified, 4)]);
        assert!(at_limit.breaches.is_empty());
        assert_eq!(at_limit.flags, ["5 lines changed, and fence.review_lines is 4"]);
        let over = judge(&rules, &[change("a", Modified, 4), change("b", Added, 0)]);
        assert_eq!(over.breaches, ["6 lines changed, and fence.max_lines is 5"]);
    }

    #[test]
    fn whatever_could_weaken_a_check_is_flagged() {
        let review = list(&["api/"]);
        let check_commands = vec!["sh -c './ci/check.sh;make test'"];
        let rules = Rules { review: &review, check_commands, ..Rules::default() };
        let changes = [
            change("tests/new.rs", Added, 0),
            change("tests/longer.rs", Modified, 0),
            change("src/contest.rs", Modified, 3),
            change("package.json", Modified, 1),
            change("web/a.spec.ts", Modified, 1),
            change("pkg/a_test.go", Deleted, 9),
            Change { touches_tests: true, ..change("src/lib.rs", Modified, 0) },
            change("ci/check.sh", Modified, 0),
            change("Makefile", Modified, 0),
            change("conftest.py", Added, 0),
            change("api/v1.md", Added, 0),
        ];
        assert_eq!(
            judge(&rules, &changes).flags,
            [
                "web/a.spec.ts has changes to existing tests",
                "pkg/a_test.go held tests and was deleted",
                "src/lib.rs has changes to existing tests",
                "ci/check.sh is used by a check",
                "Makefile is used by a check",
                "conftest.py configures how tests run",
                "api/v1.md matches fence.review",
            ]
        );
    }
}
