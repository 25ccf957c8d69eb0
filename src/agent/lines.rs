//! Output of any length, read in bounded memory.

use std::io::BufRead;

use serde_json::Value;

use crate::model::json;

/// A longer line is a tool's output, which says nothing about cost or errors.
const LONGEST_LINE: usize = 8 << 20;
const TAIL_BYTES: usize = 256 << 10;

/// Turns chunks of bytes into JSON events, one or an array of them per line.
#[derive(Default)]
pub(super) struct JsonLines {
    line: Vec<u8>,
    is_overlong: bool,
    /// A line began as an event does, and could not be read.
    pub has_lost_event: bool,
}

impl JsonLines {
    pub fn feed(&mut self, mut bytes: &[u8]) -> Vec<Value> {
        let mut found = Vec::new();
        while !bytes.is_empty() {
            let start = bytes;
            let piece = &start[..bytes.skip_until(b'\n').expect("a slice can always be read")];
            self.is_overlong |= self.line.len() + piece.len() > LONGEST_LINE;
            if !self.is_overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                found.extend(self.end_line());
            }
        }
        found
    }

    pub fn end_line(&mut self) -> Vec<Value> {
        let found = if self.is_overlong { Vec::new() } else { events(&self.line) };
        self.has_lost_event |=
            found.is_empty() && !self.is_overlong && self.line.starts_with(b"{\"");
        self.line.clear();
        self.is_overlong = false;
        found
    }
}

pub(super) fn events(line: &[u8]) -> Vec<Value> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if !matches!(line.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return Vec::new();
    }
    match json::parse(line) {
        Ok(Value::Array(events)) => events,
        Ok(event) => vec![event],
        Err(_) => Vec::new(),
    }
}

/// The end of a stream.
#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        if self.0.len() > 2 * TAIL_BYTES {
            self.0.drain(..self.0.len() - TAIL_BYTES);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.trim_ascii()
    }

    /// At most `limit` bytes from the end. The cut avoids the middle of a word, because half of a
    /// secret would get past redaction.
    pub fn text(&self, limit: usize) -> String {
        let all = self.bytes();
        let mut kept = &all[all.len().saturating_sub(limit)..];
        if kept.len() < all.len() {
            let line = kept.iter().position(|&byte| byte == b'\n');
            let word = || kept.iter().position(u8::is_ascii_whitespace);
            kept = &kept[line.or_else(word).unwrap_or(0)..];
        }
        String::from_utf8_lossy(kept.trim_ascii()).into_owned()
    }
}

/// The first words of `text` as one short line that is safe on a terminal. Words are kept whole
/// or not at all, for the same reason as in [`Tail::text`].
pub(super) fn headline(text: &str) -> String {
    const WIDTH: usize = 100;
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()) {
        if line.len() + word.len() > WIDTH {
            return line + "...";
        }
        if !word.is_empty() {
            line.extend([word, " "]);
        }
    }
    line.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endless_line_is_dropped_and_the_next_is_read() {
        let (mut lines, mut tail) = (JsonLines::default(), Tail::default());
        let chunk = vec![b'{'; 1 << 20];
        for _ in 0..64 {
            assert!(lines.feed(&chunk).is_empty());
            tail.feed(&chunk);
        }
        assert!(lines.line.len() <= LONGEST_LINE && tail.0.len() <= 2 * TAIL_BYTES);
        assert_eq!(lines.feed(b"\nprose\n{\"a\":1}\r\n"), [json!({"a": 1})]);
    }

    #[test]
    fn cuts_fall_between_words() {
        let mut tail = Tail::default();
        tail.feed(b"key sk-123456 was refused\n");
        assert_eq!(tail.text(16), "was refused");
        assert_eq!(headline(&format!("echo\n\x1b {}", "x".repeat(200))), "echo ...");
    }
}
