//! Webhooks and pings, against a server on loopback.

use loops::{
    error::describe,
    model::notify::NotifySettings,
    notify::{self, Event, Notice},
};
use serde_json::json;

use crate::support::web_server::{Answer, WebServer};

fn send(config: &str, server: &WebServer) -> Result<(), String> {
    let notice = Notice {
        event: Event::Review,
        loop_name: "triage".into(),
        title: "Fix it".into(),
        detail: "Passed.".into(),
        entry_id: Some("k3x9".into()),
        url: None,
    };
    let settings: NotifySettings = toml::from_str(config).unwrap();
    let env = |name: &str| (name == "HOOK").then(|| format!("{}/secret", server.url));
    let sent = notify::send(&settings, &notice, &env).and_then(|()| notify::ping(&settings, &env));
    sent.map_err(|error| describe(&error))
}

#[test]
fn a_webhook_gets_the_notice_and_a_ping_gets_nothing() {
    let server = WebServer::start(|_| Answer::bytes(200, b"ok".into()));
    send("", &server).unwrap();
    send("webhook_env = 'HOOK'\nping_env = 'HOOK'", &server).unwrap();
    let [(hook, _), (ping, _)] = &server.exchanges()[..] else { panic!("two requests are due") };
    let expected = json!({"event": "review", "loop": "triage", "title": "Fix it",
        "detail": "Passed.", "entry": "k3x9", "url": null});
    assert_eq!((hook.method.as_str(), hook.path(), hook.json()), ("POST", "/secret", expected));
    assert_eq!((ping.method.as_str(), ping.body.len()), ("GET", 0));
}

#[test]
fn a_notice_that_does_not_arrive_is_an_error_without_the_url() {
    for (config, status, expected) in [
        ("webhook_env = 'HOOK'", 404, "status 404"),
        ("webhook_env = 'HOOK'\nformat = 'feishu'", 200, "code 19024"),
        ("ping_env = 'UNSET'", 200, "UNSET is not set"),
    ] {
        let server = WebServer::start(move |asked| {
            Answer::json(status, &json!({"code": 19024, "msg": asked.target}))
        });
        let error = send(config, &server).unwrap_err();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
}
