//! The `[notify]` table of `config.toml`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotifySettings {
    /// A command that gets the notice as JSON on stdin.
    pub run: Option<String>,
    /// Variables for that command.
    #[serde(default)]
    pub env: Vec<String>,
    pub webhook: Option<String>,
    /// The variable that holds the webhook's URL.
    pub webhook_env: Option<String>,
    /// Guessed from the webhook's host if absent.
    pub format: Option<Format>,
    /// Telegram's name for the recipient.
    pub chat_id: Option<ChatId>,
    /// A URL to fetch on each tick.
    pub ping: Option<String>,
    pub ping_env: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Slack,
    #[serde(alias = "lark")]
    Feishu,
    Telegram,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a chat's number or \"@name\"")]
pub enum ChatId {
    Number(i64),
    Name(String),
}

impl NotifySettings {
    /// Whether there is nobody to tell.
    pub fn is_silent(&self) -> bool {
        self.run.is_none() && self.webhook.is_none() && self.webhook_env.is_none()
    }

    /// The variables that hold URLs, which are secrets.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        [&self.webhook_env, &self.ping_env].into_iter().filter_map(Option::as_deref)
    }
}
