//! A scripted model on loopback, speaking the Anthropic, `OpenAI` Responses and Gemini protocols.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
};

use loops::model::agent::Tokens;
use serde_json::{Value, json};

/// The answer to one request. The script's last turn repeats for ever.
#[derive(Clone)]
pub struct Turn {
    action: Action,
    usage: Tokens,
    headers: Vec<(String, String)>,
}

#[derive(Clone)]
enum Action {
    Text(String),
    Shell(String),
    Write(PathBuf, String),
    Error(u16, Value),
}

impl Turn {
    /// What a turn uses unless told otherwise.
    pub const USAGE: Tokens = Tokens { input: 1000, output: 200, cache_read: 500, cache_write: 0 };

    fn new(action: Action) -> Self {
        Self { action, usage: Self::USAGE, headers: Vec::new() }
    }

    pub fn text(text: &str) -> Self {
        Self::new(Action::Text(text.into()))
    }

    pub fn shell(command: &str) -> Self {
        Self::new(Action::Shell(command.into()))
    }

    /// Writes a new file with the CLI's own file tool. A path `$NAME/rest` starts at what an
    /// earlier shell turn printed as `NAME=/some/path`.
    pub fn write(path: impl Into<PathBuf>, content: &str) -> Self {
        Self::new(Action::Write(path.into(), content.into()))
    }

    pub fn error(status: u16) -> Self {
        let kind = match status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        Self::new(Action::Error(status, json!({"type": kind, "message": "the script says no"})))
    }

    /// A subscription's limit as Anthropic and `OpenAI` send it, until a Unix time.
    pub fn usage_limit(resets: i64) -> Self {
        let error = json!({"type": "usage_limit_reached", "message": "spent", "resets_at": resets});
        Self::new(Action::Error(429, error))
            .header("anthropic-ratelimit-unified-status", "rejected")
            .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            .header("anthropic-ratelimit-unified-reset", &resets.to_string())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn usage(self, usage: Tokens) -> Self {
        Self { usage, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    /// Whether the prompt, a tool's result or a header holds this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(text) || self.headers.values().any(|it| it.contains(text))
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        let Some(named) = path.to_str().unwrap().strip_prefix('$') else { return path.to_owned() };
        let (name, rest) = named.split_once('/').unwrap();
        let printed = regex::Regex::new(&format!(r"{name}=(/[\w/.-]+)")).unwrap();
        Path::new(&printed.captures(&self.body.to_string()).unwrap()[1]).join(rest)
    }

    /// Codex lists its tools among the input. Side requests, such as for a title, offer none.
    fn offers_tools(&self) -> bool {
        let input = self.body["input"].as_array().into_iter().flatten();
        input.chain([&self.body]).any(|holder| holder["tools"][0].is_object())
    }
}

pub struct ModelServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ModelServer {
    /// Serves until the test process ends.
    pub fn start(script: impl Into<Vec<Turn>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default() };
        let (script, requests) = (script.into(), server.requests.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (script, requests) = (script.clone(), requests.clone());
                thread::spawn(move || serve(stream, &script, &requests));
            }
        });
        server
    }

    /// The requests that took a turn of the script.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut stream: TcpStream, script: &[Turn], log: &Mutex<Vec<Request>>) -> io::Result<()> {
    let request = read_request(&stream)?;
    let protocol: fn(&Turn, &str, &Request) -> Vec<Value> = match request.path.as_str() {
        // This status makes codex give up on WebSocket at once.
        _ if request.headers.contains_key("upgrade") => return refuse(&mut stream, 426),
        "/oauth/token" => {
            let tokens = json!({"access_token": REFRESHED_TOKEN, "refresh_token": REFRESHED_TOKEN});
            return respond(&mut stream, 200, "application/json", &[], &tokens.to_string());
        }
        path if path.ends_with("/messages") => anthropic,
        path if path.ends_with("/responses") => openai,
        path if path.ends_with(":streamGenerateContent") => gemini,
        _ => return refuse(&mut stream, 404),
    };
    let (mut turn, id) = if request.offers_tools() {
        let mut log = log.lock().unwrap();
        log.push(request.clone());
        (script[log.len().min(script.len()) - 1].clone(), log.len().to_string())
    } else {
        (Turn::text("ok").usage(Tokens::default()), "aside".into())
    };
    if let Action::Write(path, _) = &mut turn.action {
        *path = request.resolve(path);
    }
    if let Action::Error(status, mut error) = turn.action {
        if request.headers.contains_key("x-goog-api-key") {
            error["code"] = status.into();
        }
        let body = json!({"type": "error", "error": error}).to_string();
        return respond(&mut stream, status, "application/json", &turn.headers, &body);
    }
    let mut body = String::new();
    for event in protocol(&turn, &id, &request) {
        if let Some(kind) = event["type"].as_str() {
            writeln!(body, "event: {kind}").unwrap();
        }
        writeln!(body, "data: {event}\n").unwrap();
    }
    respond(&mut stream, 200, "text/event-stream", &turn.headers, &body)
}

/// What `/oauth/token` issues.
pub const REFRESHED_TOKEN: &str = "dummy-refreshed-token";

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next().unwrap_or_default();
    let path = first.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
    let headers: BTreeMap<_, _> = lines
        .filter_map(|line| line.split_once(':').map(|(k, v)| (k.to_lowercase(), v.trim().into())))
        .collect();
    let length = headers.get("content-length").and_then(|it: &String| it.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn refuse(stream: &mut TcpStream, status: u16) -> io::Result<()> {
    respond(stream, status, "text/plain", &[], "")
}

fn respond(
    stream: &mut TcpStream,
    status: u16,
    kind: &str,
    headers: &[(String, String)],
    body: &str,
) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-type: {kind}\r\n")?;
    for (name, value) in headers {
        write!(stream, "{name}: {value}\r\n")?;
    }
    write!(stream, "content-length: {}\r\n\r\n{body}", body.len())
}

fn anthropic(turn: &Turn, id: &str, request: &Request) -> Vec<Value> {
    let is_opencode = request.headers.get("user-agent").is_some_and(|it| it.contains("opencode"));
    let [shell, write, path_field] =
        if is_opencode { ["bash", "write", "filePath"] } else { ["Bash", "Write", "file_path"] };
    let call = |name: &str, input: Value| {
        let block =
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop) = match &turn.action {
        Action::Shell(command) => call(shell, json!({"command": command, "description": "Run"})),
        Action::Write(path, content) => call(write, json!({path_field: path, "content": content})),
        Action::Text(text) => {
            let delta = json!({"type": "text_delta", "text": text});
            (json!({"type": "text", "text": ""}), delta, "end_turn")
        }
        Action::Error(..) => unreachable!("errors are not streamed"),
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "content": [],
        "model": request.body["model"],
        "usage": {
            "input_tokens": turn.usage.input,
            "output_tokens": 1,
            "cache_read_input_tokens": turn.usage.cache_read,
            "cache_creation_input_tokens": turn.usage.cache_write,
        },
    });
    let usage = json!({"output_tokens": turn.usage.output});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

/// Codex's default model calls tools from JavaScript.
fn openai(turn: &Turn, id: &str, _: &Request) -> Vec<Value> {
    let call = |tool: &str, input: Value| {
        let script = format!("text(await tools.{tool}({input}))");
        json!({"type": "custom_tool_call", "call_id": format!("call_{id}"), "name": "exec", "input": script})
    };
    let item = match &turn.action {
        Action::Shell(command) => call("exec_command", json!({"cmd": command})),
        Action::Write(path, content) => {
            let added = content.lines().collect::<Vec<_>>().join("\n+");
            let file = format!("*** Add File: {}\n+{added}", path.display());
            call("apply_patch", format!("*** Begin Patch\n{file}\n*** End Patch").into())
        }
        Action::Text(text) => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content})
        }
        Action::Error(..) => unreachable!("errors are not streamed"),
    };
    let usage = json!({
        "input_tokens": turn.usage.total() - turn.usage.output,
        "input_tokens_details": {"cached_tokens": turn.usage.cache_read},
        "output_tokens": turn.usage.output,
        "total_tokens": turn.usage.total(),
    });
    let id = format!("resp_{id}");
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn gemini(turn: &Turn, _: &str, _: &Request) -> Vec<Value> {
    let call = |name: &str, args: Value| json!({"functionCall": {"name": name, "args": args}});
    let part = match &turn.action {
        Action::Shell(command) => call("run_shell_command", json!({"command": command})),
        Action::Write(path, content) => {
            call("write_file", json!({"file_path": path, "content": content}))
        }
        Action::Text(text) => json!({"text": text}),
        Action::Error(..) => unreachable!("errors are not streamed"),
    };
    vec![json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": turn.usage.total() - turn.usage.output,
            "cachedContentTokenCount": turn.usage.cache_read,
            "candidatesTokenCount": turn.usage.output,
            "totalTokenCount": turn.usage.total(),
        },
    })]
}
