//! Sentry's issue endpoints and `PostHog`'s error tracking queries, for the same errors.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Service, page};
use crate::support::web_server::{Answer, Asked};

#[derive(Clone)]
pub struct Crash {
    pub id: u32,
    pub kind: &'static str,
    pub message: &'static str,
    pub function: &'static str,
    pub count: u32,
    pub users: u32,
    pub last_seen: Timestamp,
}

pub type Tracker = Service<Vec<Crash>>;

fn detail(status: u16, detail: &str) -> Answer {
    Answer::json(status, &json!({"detail": detail}))
}

pub fn sentry() -> Tracker {
    Service::serve(detail(401, "Invalid token"), |crashes, asked| {
        let Some(rest) = asked.path().strip_prefix("/api/0/organizations/acme/issues/") else {
            return detail(404, "The requested resource does not exist");
        };
        match crashes.iter().find(|crash| rest == format!("{}/events/latest/", crash.id)) {
            Some(crash) => Answer::json(200, &sentry_event(crash)),
            None if rest.is_empty() => sentry_issues(crashes, asked),
            None => detail(404, "The requested resource does not exist"),
        }
    })
}

fn sentry_issues(crashes: &[Crash], asked: &Asked) -> Answer {
    let query = asked.query();
    let wanted = [("project", "shop"), ("statsPeriod", "24h"), ("environment", "production")];
    if wanted.iter().any(|(name, value)| query.get(*name).is_none_or(|given| given != value)) {
        return detail(400, "Invalid query");
    }
    let start = query.get("cursor").map_or(0, |it| it.split(':').nth(1).unwrap().parse().unwrap());
    let (crashes, next) = page(crashes, start);
    let issue = |crash: &Crash| {
        json!({
            "id": crash.id.to_string(), "title": format!("{}: {}", crash.kind, crash.message),
            "permalink": format!("{}/organizations/acme/issues/{}/", asked.server_url(), crash.id),
            "metadata": {"type": crash.kind, "value": crash.message, "function": crash.function, "filename": "cart.js"},
            "count": crash.count.to_string(), "userCount": crash.users, "lastSeen": format!("{:.6}", crash.last_seen),
        })
    };
    let link = |relation: &str, cursor: String, has_results: bool| {
        let url = format!("{}{}?cursor={cursor}", asked.server_url(), asked.path());
        format!(r#"<{url}>; rel="{relation}"; results="{has_results}"; cursor="{cursor}""#)
    };
    let links = [
        link("previous", "0:0:1".to_owned(), start > 0),
        link("next", format!("0:{}:0", next.unwrap_or(100)), next.is_some()),
    ];
    Answer::json(200, &crashes.iter().map(issue).collect()).with("Link", &links.join(", "))
}

fn sentry_event(crash: &Crash) -> Value {
    let frames = |function: &str, file: &str| json!({"frames": [{"function": function, "filename": file, "lineNo": 1, "context": [[1, "the line"]]}]});
    json!({"user": {"email": "buyer@example.invalid"}, "entries": [
        {"type": "breadcrumbs", "data": {"values": []}},
        {"type": "exception", "data": {"values": [{
            "type": crash.kind, "value": crash.message,
            "stacktrace": frames(crash.function, "cart.js"), "rawStacktrace": frames("t", "app.min.js"),
        }]}},
    ]})
}

pub fn posthog() -> Tracker {
    Service::serve(detail(401, "Invalid personal API key."), |crashes, asked| {
        let (query, name) =
            (asked.json(), asked.path().strip_prefix("/api/projects/42/error_tracking/query/"));
        let uuid = |crash: &Crash| format!("01900000-0000-7000-8000-{:012}", crash.id);
        if asked.method != "POST" || query["dateRange"]["date_from"] != "-24h" {
            return detail(400, "Invalid query");
        }
        let start = usize::try_from(query["offset"].as_u64().unwrap_or(0)).unwrap();
        let issue = |crash: &Crash| {
            json!({
                "id": uuid(crash), "name": crash.kind, "description": crash.message, "status": "active",
                "source": "cart.js?session=buyer", "last_seen": format!("{:.3}", crash.last_seen),
                "aggregations": {"occurrences": f64::from(crash.count), "users": f64::from(crash.users)},
            })
        };
        let event = |crash: &Crash| {
            let frame = json!({"mangled_name": "t", "resolved_name": crash.function, "source": "cart.js", "line": 1});
            let has_stack =
                query["include"].as_array().is_some_and(|it| it.contains(&json!("stacktrace")));
            json!({"distinct_id": "buyer@example.invalid", "properties": {"$exception_list": [{
                "type": crash.kind, "value": crash.message, "stacktrace": has_stack.then(|| json!({"frames": [frame]})),
            }]}})
        };
        let all: Vec<_> = match name {
            Some("issues/") => crashes.iter().map(issue).collect(),
            Some("issue_events/") => {
                crashes.iter().filter(|crash| query["issueId"] == uuid(crash)).map(event).collect()
            }
            _ => return detail(404, "Not found."),
        };
        let (results, next) = page(&all, start);
        let mut body = json!({"results": results, "hasMore": next.is_some(), "limit": query["limit"], "offset": start});
        if let Some(next) = next {
            body["nextOffset"] = next.into();
        }
        Answer::json(200, &body)
    })
}
