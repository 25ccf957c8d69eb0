//! The shell commands in an agent's transcript.

use serde_json::Value;

use crate::model::{text, transcript};

/// The agent CLIs all call the field `command`. A plain program's count if it traces them, as `sh
/// -x` does.
pub fn in_transcript(transcript: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in transcript::output(transcript).lines() {
        match serde_json::from_str::<Value>(line) {
            Ok(event) => collect(&event, &mut found),
            Err(_) => found.extend(line.strip_prefix("+ ").map(String::from)),
        }
    }
    let mut found: Vec<_> =
        found.iter().map(|command| text::one_line(&unwrapped(command), 200)).collect();
    found.retain(|command| !command.is_empty() && !command.starts_with("loops report"));
    found.sort();
    found.dedup();
    found
}

fn collect(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            found.extend(fields.get("command").and_then(Value::as_str).map(String::from));
            fields.values().for_each(|field| collect(field, found));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        _ => {}
    }
}

/// `codex` shows each command inside `bash -lc`.
fn unwrapped(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flag, script])
            if shell.ends_with("sh") && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            script.clone()
        }
        _ => command.to_owned(),
    }
}
