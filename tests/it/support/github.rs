//! Answers as GitHub Enterprise Server does, with the fields that `loops` reads.

use std::{convert::identity, mem};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    forge::{Role, TRUNK},
    stand_in::{Pull, TIME, World, page},
    web_server::{Answer, Asked},
};

const NO_DRAFTS: &str = "Draft pull requests are not supported in this repository.";

pub fn rate_limited(seconds: u64) -> Answer {
    let reset = Timestamp::now().as_second().unsigned_abs() + seconds;
    Answer::message(403, "API rate limit exceeded")
        .with("x-ratelimit-remaining", &0)
        .with("x-ratelimit-reset", &reset)
}

pub fn respond(world: &mut World, asked: &Asked) -> Option<Answer> {
    let segments = asked.segments();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let method = asked.method.as_str();
    match segments[..] {
        ["api", "graphql"] => set_draft(world, &asked.json()),
        ["api", "uploads", "repos", "writer", "project", "releases", "1", "assets"] => {
            let name = asked.query().remove("name")?;
            let asset = asset(asked, &name);
            world.release.as_mut()?["assets"].as_array_mut()?.push(asset.clone());
            world.files.push((name, asked.body.clone()));
            Some(Answer::json(201, &asset))
        }
        ["api", "v3", "repos", "writer", "project", "pulls", ref rest @ ..] => {
            pulls(world, asked, method, rest)
        }
        ["api", "v3", "repos", "writer", "project", ref rest @ ..] => {
            repo(world, asked, method, rest)
        }
        _ => None,
    }
}

fn pulls(world: &mut World, asked: &Asked, method: &str, path: &[&str]) -> Option<Answer> {
    let sent = asked.json();
    Some(match (method, path) {
        ("GET", []) => {
            let query = asked.query();
            let is_listed = |pull: &&Pull| {
                query["head"] == format!("writer:{}", pull.branch)
                    && (query["state"] == "all" || pull.closed_by.is_none())
            };
            page(
                asked,
                world.pulls.iter().rev().filter(is_listed).map(|p| summary(asked, p)),
                identity,
            )
        }
        ("POST", []) if mem::take(&mut world.refuses_next_create) => Answer::message(
            403,
            "GitHub Actions is not permitted to create or approve pull requests.",
        ),
        ("POST", []) if sent["draft"] == true && world.lacks_drafts => invalid(NO_DRAFTS),
        ("POST", []) if sent["body"].as_str()?.chars().count() > 65_536 => {
            invalid("body is too long")
        }
        ("POST", []) => match world.create_pull(sent["head"].as_str()?) {
            Ok(pull) => {
                pull.is_draft = sent["draft"] == true;
                Answer::json(201, &edit(asked, pull))
            }
            Err(reason) => invalid(reason),
        },
        ("GET" | "PATCH", [number]) => Answer::json(200, &edit(asked, world.pull(number)?)),
        ("GET", [number, "reviews"]) => {
            let reviews = world.pull(number)?.reviews.iter().map(|review| {
                json!({"id": review.id, "user": user(review.by), "body": review.body,
                    "state": "CHANGES_REQUESTED", "submitted_at": TIME})
            });
            page(asked, reviews, identity)
        }
        ("GET", [number, "comments"]) => {
            let comments = world.pull(number)?.reviews.iter().filter_map(|review| {
                let (path, body) = review.comment.as_ref()?;
                Some(json!({"pull_request_review_id": review.id, "path": path, "line": 1,
                    "original_line": 1, "body": body}))
            });
            page(asked, comments, identity)
        }
        _ => return None,
    })
}

fn repo(world: &mut World, asked: &Asked, method: &str, path: &[&str]) -> Option<Answer> {
    let ok = |body| Answer::json(200, &body);
    Some(match (method, path) {
        ("GET", []) => ok(json!({"private": world.visibility == "private"})),
        ("GET", ["collaborators", login, "permission"]) => ok(
            json!({"permission": if *login == Role::Stranger.login() { "read" } else { "write" }}),
        ),
        ("GET", ["issues", number]) => {
            ok(json!({"closed_by": world.pull(number)?.closed_by.map(user)}))
        }
        ("GET", ["issues"]) => {
            let label = asked.query().remove("labels")?;
            let url = |number| format!("{}/writer/project/issues/{number}", asked.server_url());
            let listed = |number, title: &str, body: &str| {
                json!({"number": number, "title": title, "body": body, "html_url": url(number),
                    "updated_at": TIME, "labels": [{"name": label}]})
            };
            let issues = world.issues.iter().filter(|issue| issue.is_open && issue.label == label);
            let issues = issues.map(|issue| listed(issue.number, &issue.title, &issue.body));
            // GitHub lists pull requests among the issues; here they carry every label.
            let pulls = world.pulls.iter().filter(|pull| pull.closed_by.is_none()).map(|pull| {
                let mut issue = listed(pull.number, &pull.title, &pull.body);
                issue["pull_request"] = json!({"html_url": url(pull.number)});
                issue
            });
            page(asked, issues.chain(pulls), identity)
        }
        ("GET", ["branches", branch]) => ok(json!({"commit": {"sha": world.head(branch)?}})),
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = world.failures.iter().filter(|failure| failure.0 == *commit).map(|failure| {
                json!({"name": failure.1, "conclusion": "failure", "html_url": asked.server_url(),
                    "output": {"title": null, "summary": "It failed."}})
            });
            page(asked, runs, |runs| json!({"check_runs": runs}))
        }
        ("GET", ["commits", _, "status"]) => ok(json!({"statuses": [
            {"context": "preview", "state": "success", "description": null, "target_url": null},
        ]})),
        ("GET", ["releases"]) => page(asked, world.release.iter().cloned(), identity),
        ("POST", ["releases"]) => {
            let (sent, server) = (asked.json(), asked.server_url());
            let url = format!(
                "{server}/api/uploads/repos/writer/project/releases/1/assets{{?name,label}}"
            );
            let release = json!({"id": 1, "name": sent["name"], "draft": sent["draft"],
                "upload_url": url, "assets": []});
            Answer::json(201, world.release.insert(release))
        }
        _ => return None,
    })
}

fn set_draft(world: &mut World, sent: &Value) -> Option<Answer> {
    let is_draft = sent["query"].as_str()?.contains("convertPullRequestToDraft");
    if is_draft && world.lacks_drafts {
        return Some(Answer::json(200, &json!({"errors": [{"message": NO_DRAFTS}]})));
    }
    world.pull(sent["variables"]["id"].as_str()?.strip_prefix("PR_")?)?.is_draft = is_draft;
    Some(Answer::json(200, &json!({"data": {}})))
}

/// Applies what was sent, if anything, and describes the result.
fn edit(asked: &Asked, pull: &mut Pull) -> Value {
    let sent = asked.json();
    if let (Some(title), Some(body)) = (sent["title"].as_str(), sent["body"].as_str()) {
        (pull.title, pull.body) = (title.into(), body.into());
    }
    if sent["state"] == "closed" {
        pull.closed_by = Some(Role::Bot);
    }
    let mut whole = summary(asked, pull);
    whole["merged_by"] = json!(pull.merge_commit.as_ref().and(pull.closed_by).map(user));
    whole
}

fn summary(asked: &Asked, pull: &Pull) -> Value {
    json!({
        "number": pull.number,
        "node_id": format!("PR_{}", pull.number),
        "html_url": format!("{}/writer/project/pull/{}", asked.server_url(), pull.number),
        "state": if pull.closed_by.is_some() { "closed" } else { "open" },
        "draft": pull.is_draft,
        "merged_at": pull.merge_commit.as_ref().map(|_| TIME),
        "merge_commit_sha": pull.merge_commit,
        "head": {"ref": pull.branch, "sha": pull.head},
        "base": {"ref": TRUNK, "sha": "0".repeat(40)},
    })
}

fn asset(asked: &Asked, name: &str) -> Value {
    let url = format!("{}/writer/project/releases/download/untagged-1/{name}", asked.server_url());
    json!({"id": 1, "name": name, "state": "uploaded", "browser_download_url": url})
}

fn user(role: Role) -> Value {
    json!({"login": role.login()})
}

fn invalid(reason: &str) -> Answer {
    let errors = json!([{"resource": "PullRequest", "code": "custom", "message": reason}]);
    Answer::json(422, &json!({"message": "Validation Failed", "errors": errors}))
}
