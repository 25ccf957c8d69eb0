//! An HTTP server on loopback that remembers what it was asked.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    /// The path and query as sent.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Asked {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn segments(&self) -> Vec<String> {
        self.path().split('/').skip(1).map(decode).collect()
    }

    pub fn query(&self) -> BTreeMap<String, String> {
        let pairs = self.target.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (decode(name), decode(value))).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn server_url(&self) -> String {
        format!("http://{}", self.headers["host"])
    }
}

fn decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn bytes(status: u16, body: Vec<u8>) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::bytes(status, body.to_string().into()).with("content-type", &"application/json")
    }

    pub fn message(status: u16, message: &str) -> Self {
        Self::json(status, &serde_json::json!({"message": message}))
    }

    pub fn with(mut self, name: &'static str, value: &dyn ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub struct WebServer {
    pub url: String,
    log: Arc<Mutex<Vec<(Asked, Answer)>>>,
    is_stopped: Arc<AtomicBool>,
}

impl WebServer {
    pub fn start(mut respond: impl FnMut(&Asked) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, log: Arc::default(), is_stopped: Arc::default() };
        let (log, is_stopped) = (server.log.clone(), server.is_stopped.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if is_stopped.load(Ordering::SeqCst) {
                    break;
                }
                // A client that is killed in mid-request is part of some tests.
                let Ok(asked) = read(&stream) else { continue };
                let answer = respond(&asked);
                log.lock().unwrap().push((asked, answer.clone()));
                write(&stream, &answer).ok();
            }
        });
        server
    }

    pub fn exchanges(&self) -> Vec<(Asked, Answer)> {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        TcpStream::connect(self.url.trim_start_matches("http://")).ok();
    }
}

fn read(stream: &TcpStream) -> io::Result<Asked> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let mut words = head.first().into_iter().flat_map(|line| line.split(' ')).map(str::to_owned);
    let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::UnexpectedEof)?;
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Asked { method, target, headers, body })
}

fn write(mut stream: &TcpStream, answer: &Answer) -> io::Result<()> {
    let mut message = Vec::new();
    write!(message, "HTTP/1.1 {} \r\nconnection: close\r\n", answer.status)?;
    for (name, value) in &answer.headers {
        write!(message, "{name}: {value}\r\n")?;
    }
    write!(message, "content-length: {}\r\n\r\n", answer.body.len())?;
    stream.write_all(&[&message[..], &answer.body].concat())
}
