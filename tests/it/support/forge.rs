//! A forge for tests, and what people do on it.

use std::{path::Path, process::Command};

use loops::{
    forge::{self, Forge},
    model::forge::ForgeSettings,
};

pub const TOKEN_VARIABLE: &str = "TEST_FORGE_TOKEN";
pub const TRUNK: &str = "main";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Writer,
    /// May read and comment.
    Stranger,
    /// The account whose token `loops` has. It may write, but not to the trunk.
    Bot,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Writer, Self::Stranger, Self::Bot];

    pub fn login(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::Stranger => "stranger",
            Self::Bot => "bot",
        }
    }
}

#[derive(Clone, Debug)]
pub struct SeenPull {
    pub number: u64,
    pub branch: String,
    /// With the draft's prefix, where the forge uses one.
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub is_draft: bool,
}

/// Holds one private repository, `writer/project`, which starts empty and whose trunk is protected.
pub trait TestForge {
    /// Git pushes to it as the bot.
    fn remote_url(&self) -> String;
    /// The `[forge]` table of `config.toml`.
    fn config(&self) -> String;
    /// The value for [`TOKEN_VARIABLE`].
    fn token(&self) -> String;

    /// The writer fast-forwards the trunk to the `HEAD` of `checkout`.
    fn push_trunk(&self, checkout: &Path);
    fn open_issue(&self, title: &str, body: &str, label: &str) -> u64;
    /// `comment` is a path, and a remark on its first line.
    fn request_changes(&self, number: u64, by: Role, body: &str, comment: Option<(&str, &str)>);
    /// The writer merges, and deletes the branch.
    fn squash_merge(&self, number: u64);
    fn close(&self, number: u64, by: Role);
    fn fail_ci(&self, branch: &str, job: &str);
    /// The next attempt to open a pull request is refused.
    fn fail_next_create(&self);

    /// Oldest first.
    fn pull_requests(&self) -> Vec<SeenPull>;
    /// What the writer gets by following the link to an upload.
    fn download(&self, url: &str) -> Vec<u8>;

    /// The library's client, set up as the binary would do it.
    fn client(&self) -> Box<dyn Forge> {
        client(&self.config(), &self.token())
    }
}

pub fn config(kind: &str, url: &str) -> String {
    format!(
        "[forge]\nkind = '{kind}'\nurl = '{url}'\nrepo = 'writer/project'\ntoken_env = '{TOKEN_VARIABLE}'\n"
    )
}

pub fn client(config: &str, token: &str) -> Box<dyn Forge> {
    let settings: ForgeSettings = toml::from_str(config.trim_start_matches("[forge]")).unwrap();
    let env = |name: &str| (name == TOKEN_VARIABLE).then(|| token.to_owned());
    let location = forge::locate_with(&settings, "", &env).unwrap().unwrap();
    forge::connect(&location, forge::find_token(&settings, &location, &env, |_| None).unwrap())
        .unwrap()
}

/// Runs git with none of this machine's settings; the error is what it printed.
pub fn try_git(dir: &Path, args: &[&str]) -> Result<String, String> {
    let output = Command::new("git")
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"])
        .args(args)
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub fn git(dir: &Path, args: &[&str]) -> String {
    try_git(dir, args).unwrap()
}

pub fn write_script(path: &Path, body: &str) {
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    // Written by a child: a descriptor of ours could leak into another test's fork and make it
    // busy.
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(path).arg(body).status().unwrap().success());
}
