//! Answers as GitLab does, with the fields that `loops` reads.

use std::{convert::identity, mem};

use serde_json::{Value, json};

use super::{
    forge::Role,
    stand_in::{Pull, Review, TIME, World, page},
    web_server::{Answer, Asked},
};

pub fn rate_limited(seconds: u64) -> Answer {
    Answer::bytes(429, b"Retry later\n".into()).with("retry-after", &seconds)
}

pub fn respond(world: &mut World, asked: &Asked) -> Option<Answer> {
    let segments = asked.segments();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let path = segments.strip_prefix(&["api", "v4", "projects", "writer/project"])?;
    let (query, ok) = (asked.query(), |body| Answer::json(200, &body));
    Some(match (asked.method.as_str(), path) {
        ("GET", []) => ok(json!({"visibility": world.visibility})),
        ("GET", ["members", "all", id]) => {
            let is_stranger = id.parse() == Ok(Role::Stranger as u8);
            ok(json!({"access_level": if is_stranger { 20 } else { 30 }}))
        }
        ("GET", ["merge_requests"]) => {
            let own = world.pulls.iter().rev().filter(|pull| pull.branch == query["source_branch"]);
            let numbers: Vec<_> = own.map(|pull| pull.number).collect();
            page(
                asked,
                numbers.iter().map(|number| edit(asked, world.pull(number).unwrap())),
                identity,
            )
        }
        ("POST", ["merge_requests"]) if mem::take(&mut world.refuses_next_create) => {
            Answer::message(403, "403 Forbidden")
        }
        ("POST", ["merge_requests"]) => {
            match world.create_pull(asked.json()["source_branch"].as_str()?) {
                Ok(pull) => Answer::json(201, &edit(asked, pull)),
                Err(reason) => Answer::json(409, &json!({"message": [reason]})),
            }
        }
        ("GET" | "PUT", ["merge_requests", number]) => ok(edit(asked, world.pull(number)?)),
        ("GET", ["merge_requests", number, "notes"]) if query["sort"] == "asc" => {
            page(asked, world.pull(number)?.reviews.iter().flat_map(notes), identity)
        }
        ("GET", ["issues"]) => {
            let issues = world.issues.iter().filter(|it| it.is_open && it.label == query["labels"]);
            let issues = issues.map(|issue| {
                let url =
                    format!("{}/writer/project/-/issues/{}", asked.server_url(), issue.number);
                json!({"iid": issue.number, "title": issue.title, "description": issue.body,
                    "web_url": url, "updated_at": TIME})
            });
            page(asked, issues, identity)
        }
        ("GET", ["repository", "branches", branch]) => {
            ok(json!({"commit": {"id": world.head(branch)?}}))
        }
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            let job = |name: &str, may_fail| json!({"name": name, "status": "failed", "allow_failure": may_fail});
            let failures = world.failures.iter().filter(|failure| failure.0 == *commit);
            page(
                asked,
                failures.map(|it| job(&it.1, false)).chain([job("optional", true)]),
                identity,
            )
        }
        ("POST", ["uploads"]) => {
            let (name, content) = form_file(asked)?;
            let path = format!("/-/project/1/uploads/0123/{name}");
            world.files.push((name, content));
            Answer::json(201, &json!({"full_path": path}))
        }
        _ => return None,
    })
}

/// Applies what was sent, if anything, and describes the result.
fn edit(asked: &Asked, pull: &mut Pull) -> Value {
    let sent = asked.json();
    if let (Some(title), Some(body)) = (sent["title"].as_str(), sent["description"].as_str()) {
        assert!(!body.lines().any(|line| line.starts_with('/')), "a quick action would run");
        (pull.title, pull.body, pull.is_draft) =
            (title.into(), body.into(), title.starts_with("Draft:"));
    }
    if sent["state_event"] == "close" {
        pull.closed_by = Some(Role::Bot);
    }
    let (state, merged_by, closed_by) = match (pull.closed_by, &pull.merge_commit) {
        (None, _) => ("opened", None, None),
        (by, Some(_)) => ("merged", by, None),
        (by, None) => ("closed", None, by),
    };
    json!({
        "iid": pull.number,
        "web_url": format!("{}/writer/project/-/merge_requests/{}", asked.server_url(), pull.number),
        "state": state,
        "draft": pull.is_draft,
        "sha": pull.head,
        "source_project_id": 1,
        "target_project_id": 1,
        "merge_user": merged_by.map(user),
        "closed_by": closed_by.map(user),
        "merge_commit_sha": null,
        "squash_commit_sha": pull.merge_commit,
    })
}

fn notes(review: &Review) -> Vec<Value> {
    let note = |offset: u64, body: &str, is_system: bool, position: Value| {
        json!({"id": review.id * 10 + offset, "author": user(review.by), "body": body,
            "system": is_system, "position": position})
    };
    let on_line = review.comment.iter().map(|(path, body)| {
        note(0, body, false, json!({"new_path": path, "new_line": 1, "old_line": null}))
    });
    let summary = note(1, &review.body, false, Value::Null);
    on_line.chain([summary, note(2, "requested changes", true, Value::Null)]).collect()
}

fn form_file(asked: &Asked) -> Option<(String, Vec<u8>)> {
    let boundary = asked.headers["content-type"].split_once("boundary=")?.1;
    let part = asked.body.strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes())?;
    let start = part.windows(4).position(|window| window == b"\r\n\r\n")? + 4;
    let head = str::from_utf8(&part[..start]).ok()?;
    let name = head.split_once("name=\"file\"; filename=\"")?.1.split('"').next()?;
    Some((name.into(), part[start..].into()))
}

fn user(role: Role) -> Value {
    json!({"id": role as u8, "username": role.login()})
}
