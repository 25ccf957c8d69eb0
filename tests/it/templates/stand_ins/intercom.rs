//! Searching, reading and answering conversations, as version 2.14 of Intercom's API describes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Service, page};
use crate::support::web_server::{Answer, Asked};

pub const LOOP_S_SEAT: &str = "900";

#[derive(Clone, Copy)]
pub enum Part {
    Customer,
    Bot,
    Teammate,
    /// A teammate's remark that the customer does not see.
    Note,
}

#[derive(Default)]
pub struct Workspace {
    conversations: BTreeMap<u32, Conversation>,
    /// The conversation and the body of each reply that came through the API.
    pub replies: Vec<(u32, String)>,
}

#[derive(Default)]
struct Conversation {
    updated_at: i64,
    parts: Vec<Value>,
}

pub type Intercom = Service<Workspace>;

pub fn error(status: u16, code: &str) -> Answer {
    Answer::json(
        status,
        &json!({"type": "error.list", "errors": [{"code": code, "message": code}]}),
    )
}

pub fn intercom() -> Intercom {
    Service::serve(error(401, "unauthorized"), Workspace::respond)
}

impl Workspace {
    pub fn add(&mut self, id: u32, part: Part, body: &str, at: Timestamp) {
        let (part_type, author) = match part {
            Part::Customer => {
                ("comment", json!({"type": "user", "id": "5", "email": "buyer@example.invalid"}))
            }
            Part::Bot => ("comment", json!({"type": "bot", "id": "6", "from_ai_agent": true})),
            Part::Teammate => ("comment", json!({"type": "admin", "id": "7"})),
            Part::Note => ("note", json!({"type": "admin", "id": "7"})),
        };
        let conversation = self.conversations.entry(id).or_default();
        conversation.updated_at = at.as_second();
        conversation.push(part_type, &author, body);
    }

    fn respond(&mut self, asked: &Asked) -> Answer {
        let (segments, request) = (asked.segments(), asked.json());
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        if asked.headers.get("intercom-version").is_none_or(|version| version != "2.14") {
            return error(400, "intercom_version_invalid");
        }
        if (asked.method.as_str(), &segments[..]) == ("POST", &["conversations", "search"]) {
            return self.search(&request);
        }
        let ["conversations", id, rest @ ..] = &segments[..] else {
            return error(404, "not_found");
        };
        let id = id.parse().unwrap_or_default();
        let Some(conversation) = self.conversations.get_mut(&id) else {
            return error(404, "not_found");
        };
        let is_reply = request["type"] == "admin"
            && request["message_type"] == "comment"
            && request["admin_id"] == LOOP_S_SEAT;
        match (asked.method.as_str(), rest, request["body"].as_str()) {
            ("GET", [], _) => {}
            ("POST", ["reply"], Some(body)) if is_reply => {
                conversation.push("comment", &json!({"type": "admin", "id": LOOP_S_SEAT}), body);
                // Tests reply within the hour, and the next search must see that.
                conversation.updated_at += 3600;
                self.replies.push((id, body.to_owned()));
            }
            _ => return error(400, "parameter_invalid"),
        }
        let mut source = conversation.parts[0].clone();
        source.as_object_mut().unwrap().remove("part_type");
        let assignment = json!({"id": "1", "part_type": "assignment", "body": null, "author": {"type": "bot", "id": "6"}});
        let parts = [&conversation.parts[1..], &[assignment]].concat();
        Answer::json(
            200,
            &json!({
                "type": "conversation", "id": id.to_string(), "state": "open", "source": source,
                "conversation_parts": {"type": "conversation_part.list", "conversation_parts": parts},
            }),
        )
    }

    /// Results have no parts.
    fn search(&self, request: &Value) -> Answer {
        let query = &request["query"];
        let is_known = query["field"] == "updated_at" && query["operator"] == ">";
        let Some(since) = query["value"].as_i64().filter(|_| is_known) else {
            return error(400, "invalid_query");
        };
        let changed = self.conversations.iter().filter(|(_, it)| it.updated_at > since);
        let all: Vec<_> =
            changed.map(|(id, _)| json!({"type": "conversation", "id": id.to_string()})).collect();
        let start = request["pagination"]["starting_after"].as_str();
        let (conversations, next) = page(&all, start.map_or(0, |start| start.parse().unwrap()));
        let next = next.map(|next| json!({"starting_after": next.to_string()}));
        Answer::json(
            200,
            &json!({"type": "conversation.list", "conversations": conversations, "total_count": all.len(), "pages": {"type": "pages", "next": next}}),
        )
    }
}

impl Conversation {
    fn push(&mut self, part_type: &str, author: &Value, body: &str) {
        let id = (100 + self.parts.len()).to_string();
        self.parts.push(json!({"id": id, "part_type": part_type, "author": author, "body": body, "attachments": []}));
    }
}
