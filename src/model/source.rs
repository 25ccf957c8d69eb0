//! `[[discover]]`: where findings come from.

use std::{collections::BTreeMap, num::NonZeroU32, path::Component};

use serde::Deserialize;

use super::{finding::Priority, ids::digest, text};

/// A regular expression whose syntax is sound. It is compiled only when there is output to read.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

impl Pattern {
    pub fn compile(&self) -> Result<regex::Regex, String> {
        regex::Regex::new(&self.0).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let cause = match regex_syntax::parse(&pattern) {
            Ok(_) => return Ok(Self(pattern)),
            Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
            Err(error) => text::one_line(&error.to_string(), 200),
        };
        Err(format!("not a regular expression: {cause}; write one such as '^FAIL (?<key>\\S+)'"))
    }
}

/// A path that stays inside the folder it is relative to.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct InnerPath(pub String);

impl TryFrom<String> for InnerPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let mut parts = std::path::Path::new(&path)
            .components()
            .filter(|part| *part != Component::CurDir)
            .peekable();
        if parts.peek().is_some()
            && parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"))
        {
            Ok(Self(path.trim_start_matches("./").trim_end_matches('/').to_owned()))
        } else {
            Err(format!("`{path}` leaves its folder; use a relative path without `..`"))
        }
    }
}

/// How a command's output becomes keys.
#[derive(Clone, Debug)]
pub enum Reading {
    Match(Pattern),
    Junit(InnerPath),
}

impl Reading {
    pub(super) fn from_keys(
        pattern: Option<Pattern>,
        junit: Option<InnerPath>,
    ) -> Result<Option<Self>, String> {
        match (pattern, junit) {
            (Some(_), Some(_)) => Err("both `match` and `junit` are set; keep one".to_owned()),
            (pattern, junit) => Ok(pattern.map(Self::Match).or(junit.map(Self::Junit))),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// With no reading, each line printed is a finding.
    Command {
        run: String,
        reading: Option<Reading>,
    },
    Commits(Vec<String>),
    /// Labels and their priorities.
    Issues(BTreeMap<String, Priority>),
    Ci,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub struct Source {
    pub origin: Origin,
    pub priority: Priority,
    pub complete: bool,
    pub top: Option<NonZeroU32>,
    pub join: bool,
    /// Keys that are noise, however often they come back.
    pub ignore: Vec<String>,
    pub env: Vec<String>,
}

impl Source {
    /// Tells sources apart when they are reordered.
    pub fn fingerprint(&self) -> String {
        digest(self.identity(), 5)
    }

    pub fn label(&self) -> String {
        text::one_line(&self.identity(), 60)
    }

    fn identity(&self) -> String {
        match &self.origin {
            Origin::Command { run, .. } => run.clone(),
            Origin::Commits(paths) => format!("commits in {}", paths.join(", ")),
            Origin::Issues(labels) => {
                format!("issues {}", labels.keys().cloned().collect::<Vec<_>>().join(", "))
            }
            Origin::Ci => "ci".to_owned(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    run: Option<String>,
    r#match: Option<Pattern>,
    junit: Option<InnerPath>,
    commits: Option<Vec<String>>,
    issues: Option<BTreeMap<String, Priority>>,
    ci: bool,
    priority: Priority,
    complete: Option<bool>,
    top: Option<NonZeroU32>,
    join: bool,
    ignore: Vec<String>,
    env: Vec<String>,
}

impl TryFrom<Keys> for Source {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let reading = Reading::from_keys(keys.r#match, keys.junit)?;
        let run = keys.run.filter(|run| !run.trim().is_empty());
        if reading.is_some() && run.is_none() {
            return Err("`match` and `junit` read a command's results; add `run`".to_owned());
        }
        let mut origins = [
            run.map(|run| Origin::Command { run, reading }),
            keys.commits.map(Origin::Commits),
            keys.issues.map(Origin::Issues),
            keys.ci.then_some(Origin::Ci),
        ]
        .into_iter()
        .flatten();
        let (Some(origin), None) = (origins.next(), origins.next()) else {
            return Err(
                "a source has one origin; set exactly one of `run`, `commits`, `issues` and `ci`"
                    .to_owned(),
            );
        };
        if matches!(origin, Origin::Commits(_)) && keys.complete == Some(true) {
            return Err("`commits` lists only what is new; remove `complete`".to_owned());
        }
        if matches!(&origin, Origin::Issues(labels) if labels.is_empty()) {
            return Err("`issues` names no label; write issues = { bug = 1 }".to_owned());
        }
        let complete = keys.complete.unwrap_or(matches!(origin, Origin::Issues(_) | Origin::Ci));
        Ok(Self {
            origin,
            priority: keys.priority,
            complete,
            top: keys.top,
            join: keys.join,
            ignore: keys.ignore,
            env: keys.env,
        })
    }
}
