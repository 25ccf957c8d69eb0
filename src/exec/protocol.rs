//! What `loops` and a supervisor say to each other on their control socket.
//!
//! `loops` may send one byte, which means "stop". The end of the stream tells the supervisor that
//! `loops` is dead. It answers with [`Report`]s, one on a line.

use std::{io::Write, os::unix::net::UnixStream};

use serde::{Deserialize, Serialize};

use super::Ending;

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started { pid: i32 },
    Ended(Ending),
    Failed { cause: String, remedy: Option<String> },
}

impl Report {
    /// A report that cannot be sent has nobody left to read it.
    pub fn send(&self, mut socket: &UnixStream) {
        if let Ok(line) = serde_json::to_string(self) {
            let _ = socket.write_all((line + "\n").as_bytes());
        }
    }

    pub fn last_in(received: &[u8]) -> Option<Self> {
        received.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok())
    }
}

pub fn ask_to_stop(mut socket: &UnixStream) {
    // This fails only if the supervisor has already gone.
    let _ = socket.write_all(b"!");
}
