//! What the stand-ins for GitHub and GitLab share: the state behind the API, and a bare repository.

use std::{
    collections::VecDeque,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    forge::{self, Role, SeenPull, TRUNK, TestForge, git, try_git, write_script},
    github, gitlab,
    web_server::{Answer, Asked, WebServer},
};

const TOKEN: &str = "stand-in-token-0123456789";
/// Small, so that every list in a test needs paging.
const PAGE: usize = 2;
pub const TIME: &str = "2026-01-02T03:04:05Z";

pub struct World {
    repo: TempDir,
    last_id: u64,
    pub issues: Vec<Issue>,
    pub pulls: Vec<Pull>,
    /// A commit and a job.
    pub failures: Vec<(String, String)>,
    /// A name and its content.
    pub files: Vec<(String, Vec<u8>)>,
    /// GitHub's release for evidence.
    pub release: Option<Value>,
    /// Whether GitHub's plan for this repository lacks draft pull requests.
    pub lacks_drafts: bool,
    pub refuses_next_create: bool,
    pub visibility: &'static str,
    /// Sent instead of the next answers.
    pub faults: VecDeque<Answer>,
}

pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub label: String,
    pub is_open: bool,
}

#[derive(Default)]
pub struct Pull {
    pub number: u64,
    pub branch: String,
    pub head: String,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
    pub closed_by: Option<Role>,
    pub merge_commit: Option<String>,
    pub reviews: Vec<Review>,
}

pub struct Review {
    pub id: u64,
    pub by: Role,
    pub body: String,
    pub comment: Option<(String, String)>,
}

impl World {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn head(&self, branch: &str) -> Option<String> {
        try_git(self.repo.path(), &["rev-parse", "--verify", &format!("refs/heads/{branch}")]).ok()
    }

    pub fn pull(&mut self, number: &(impl ToString + ?Sized)) -> Option<&mut Pull> {
        let number = number.to_string();
        let index = self.pulls.iter().position(|pull| pull.number.to_string() == number)?;
        if self.pulls[index].closed_by.is_none()
            && let Some(head) = self.head(&self.pulls[index].branch)
        {
            self.pulls[index].head = head;
        }
        Some(&mut self.pulls[index])
    }

    pub fn create_pull(&mut self, branch: &str) -> Result<&mut Pull, &'static str> {
        let head = self.head(branch).ok_or("The branch does not exist")?;
        if self.pulls.iter().any(|pull| pull.branch == branch && pull.closed_by.is_none()) {
            return Err("A pull request already exists for this branch");
        }
        let number = self.next_id();
        Ok(self.pulls.push_mut(Pull { number, branch: branch.into(), head, ..Pull::default() }))
    }
}

/// The page that was asked for, put in its wrapping, with a link to the next.
pub fn page(
    asked: &Asked,
    items: impl Iterator<Item = Value>,
    wrap: impl FnOnce(Value) -> Value,
) -> Answer {
    let number: usize = asked.query().get("page").map_or(1, |page| page.parse().unwrap());
    let mut items = items.skip((number - 1) * PAGE);
    let answer = Answer::json(200, &wrap(items.by_ref().take(PAGE).collect()));
    if items.next().is_none() {
        return answer;
    }
    let url = asked.server_url() + asked.target.split("&page=").next().unwrap();
    let link = format!("<{url}&page=1>; rel=\"first\", <{url}&page={}>; rel=\"next\"", number + 1);
    answer.with("link", &link)
}

pub struct StandIn {
    kind: &'static str,
    world: Arc<Mutex<World>>,
    pub server: WebServer,
    rate_limited: fn(u64) -> Answer,
}

impl StandIn {
    pub fn github() -> Self {
        Self::start("github", github::respond, github::rate_limited)
    }

    pub fn gitlab() -> Self {
        Self::start("gitlab", gitlab::respond, gitlab::rate_limited)
    }

    fn start(
        kind: &'static str,
        respond: fn(&mut World, &Asked) -> Option<Answer>,
        rate_limited: fn(u64) -> Answer,
    ) -> Self {
        let repo = TempDir::new().unwrap();
        git(repo.path(), &["init", "--bare", "--initial-branch", TRUNK]);
        let protect = format!("[ \"$1\" != refs/heads/{TRUNK} ] || ! echo 'protected branch' >&2");
        write_script(&repo.path().join("hooks/update"), &protect);
        let world = Arc::new(Mutex::new(World {
            repo,
            last_id: 0,
            issues: Vec::new(),
            pulls: Vec::new(),
            failures: Vec::new(),
            files: Vec::new(),
            release: None,
            lacks_drafts: false,
            refuses_next_create: false,
            visibility: "private",
            faults: VecDeque::new(),
        }));
        let shared = world.clone();
        let server = WebServer::start(move |asked| {
            let mut world = shared.lock().unwrap();
            if asked.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
                return Answer::message(401, "Bad credentials");
            }
            let answer = world.faults.pop_front().or_else(|| respond(&mut world, asked));
            answer.unwrap_or_else(|| Answer::message(404, "Not Found"))
        });
        Self { kind, world, server, rate_limited }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// The next request meets a rate limit that ends after `seconds`.
    pub fn limit_rate(&self, seconds: u64) {
        self.world().faults.push_back((self.rate_limited)(seconds));
    }
}

impl TestForge for StandIn {
    fn remote_url(&self) -> String {
        format!("file://{}", self.world().repo.path().display())
    }

    fn config(&self) -> String {
        forge::config(self.kind, &self.server.url)
    }

    fn token(&self) -> String {
        TOKEN.into()
    }

    fn push_trunk(&self, checkout: &Path) {
        let refspec = format!("HEAD:refs/heads/{TRUNK}");
        git(self.world().repo.path(), &["fetch", checkout.to_str().unwrap(), &refspec]);
    }

    fn open_issue(&self, title: &str, body: &str, label: &str) -> u64 {
        let mut world = self.world();
        let (number, title, body, label) =
            (world.next_id(), title.into(), body.into(), label.into());
        world.issues.push(Issue { number, title, body, label, is_open: true });
        number
    }

    fn request_changes(&self, number: u64, by: Role, body: &str, comment: Option<(&str, &str)>) {
        let mut world = self.world();
        let (id, comment) =
            (world.next_id(), comment.map(|(path, text)| (path.into(), text.into())));
        world.pull(&number).unwrap().reviews.push(Review { id, by, body: body.into(), comment });
    }

    fn squash_merge(&self, number: u64) {
        let mut world = self.world();
        let repo = world.repo.path().to_owned();
        let pull = world.pull(&number).unwrap();
        assert!(!pull.is_draft && pull.closed_by.is_none(), "it cannot be merged");
        let tree = git(&repo, &["merge-tree", "--write-tree", TRUNK, &pull.head]);
        let commit = git(&repo, &["commit-tree", &tree, "-p", TRUNK, "-m", &pull.title]);
        git(&repo, &["update-ref", &format!("refs/heads/{TRUNK}"), &commit]);
        git(&repo, &["branch", "-D", &pull.branch]);
        (pull.closed_by, pull.merge_commit) = (Some(Role::Writer), Some(commit));
        let body = pull.body.clone();
        for closing in Regex::new(r"(?i)(?:closes|fixes) #(\d+)").unwrap().captures_iter(&body) {
            for issue in &mut world.issues {
                issue.is_open &= issue.number.to_string() != closing[1];
            }
        }
    }

    fn close(&self, number: u64, by: Role) {
        self.world().pull(&number).unwrap().closed_by = Some(by);
    }

    fn fail_ci(&self, branch: &str, job: &str) {
        let mut world = self.world();
        let commit = world.head(branch).unwrap();
        world.failures.push((commit, job.into()));
    }

    fn fail_next_create(&self) {
        self.world().refuses_next_create = true;
    }

    fn pull_requests(&self) -> Vec<SeenPull> {
        let seen = |pull: &Pull| SeenPull {
            number: pull.number,
            branch: pull.branch.clone(),
            title: pull.title.clone(),
            body: pull.body.clone(),
            is_open: pull.closed_by.is_none(),
            is_draft: pull.is_draft,
        };
        self.world().pulls.iter().map(seen).collect()
    }

    fn download(&self, url: &str) -> Vec<u8> {
        assert!(url.starts_with(&self.server.url), "{url}");
        self.world().files.iter().find(|file| url.ends_with(&file.0)).unwrap().1.clone()
    }
}
