//! `[[verify]]`: the checks that `loops` runs itself, and what they showed.

use serde::{Deserialize, Serialize};

use super::{
    ids::{CommitId, Version},
    source::{InnerPath, Pattern, Reading},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub struct Check {
    pub run: String,
    /// With a reading the check is relative: it compares failing keys with the base.
    pub reading: Option<Reading>,
    /// The lane's files with which the check must fail on the base.
    pub proof: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    run: String,
    r#match: Option<Pattern>,
    junit: Option<InnerPath>,
    #[serde(default)]
    proof: Vec<String>,
}

impl TryFrom<Keys> for Check {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        if keys.run.trim().is_empty() {
            return Err("an empty `run` would pass every change; give it a command".to_owned());
        }
        Ok(Self {
            run: keys.run,
            reading: Reading::from_keys(keys.r#match, keys.junit)?,
            proof: keys.proof,
        })
    }
}

/// One command that ran, or one judgement of the verifier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckRecord {
    pub run: String,
    pub passed: bool,
    pub note: String,
    pub exit: Option<i32>,
    pub millis: u64,
}

/// A file that a check or an agent left in `LOOPS_EVIDENCE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    pub name: String,
    pub bytes: u64,
    /// Videos and large files stay on the machine that made them.
    pub in_journal: bool,
    pub url: Option<String>,
}

/// What a verdict rests on. It holds for this commit and this contract only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    pub commit: CommitId,
    pub contract: Version,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Artifact>,
}
