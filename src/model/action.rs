//! `[actions.NAME]`: an effect outside git, which agents can only draft.

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::{ids::digest, is_default};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    pub run: String,
    pub check: Option<String>,
    #[serde(default)]
    pub env: Vec<String>,
    /// The tiers that go out unattended.
    #[serde(default)]
    pub auto: Vec<String>,
    #[serde(default = "usual_daily_max")]
    pub daily_max: u32,
}

fn usual_daily_max() -> u32 {
    20
}

/// What a draft has beside its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub action: String,
    pub tier: Option<String>,
    /// The key of the finding that it answers.
    pub about_key: Option<String>,
    /// The fingerprint of what was approved.
    pub approval: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved_by_person: bool,
    /// When sending last began.
    pub sent: Option<Timestamp>,
}

impl Draft {
    /// An approval belongs to this exact text, and to this action.
    pub fn fingerprint(&self, title: &str, body: &str) -> String {
        digest(format!("{}\0{title}\0{body}", self.action), 20)
    }
}

/// How many drafts one action sent on its latest day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    pub day: Date,
    pub count: u32,
}
