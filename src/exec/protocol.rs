//! What `loops` and a supervisor say to each other on their control socket.
//!
//! `loops` sends one [`Request`], and later perhaps one byte that means "stop". The end of the
//! stream tells the supervisor that `loops` is dead. It answers with [`Report`]s, one on a line.

use std::{
    ffi::OsString,
    io::{IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    io::{FdFlags, fcntl_setfd, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize};

use super::{Ending, Sandbox, SoftStop};

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub program: OsString,
    pub argv: Vec<OsString>,
    pub dir: OsString,
    pub env: Vec<(OsString, OsString)>,
    pub time_left: Duration,
    pub soft_stop: SoftStop,
    pub sandbox: Option<Sandbox>,
}

/// The open files that travel with a request.
pub struct Files {
    pub stdin: OwnedFd,
    pub hold: Option<OwnedFd>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started { pid: i32 },
    Ended(Ending),
    Failed { cause: String, remedy: Option<String> },
}

const FILES_SPACE: usize = rustix::cmsg_space!(ScmRights(2));

impl Request {
    pub fn send(
        &self,
        mut socket: &UnixStream,
        stdin: BorrowedFd,
        hold: Option<BorrowedFd>,
    ) -> Result<()> {
        let body = serde_json::to_vec(self)?;
        let length = body.len().to_ne_bytes();
        let files: Vec<_> = std::iter::once(stdin).chain(hold).collect();
        let mut space = [MaybeUninit::uninit(); FILES_SPACE];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&files));
        let header = [IoSlice::new(&length)];
        let sent = retry_on_intr(|| sendmsg(socket, &header, &mut attached, SendFlags::empty()))?;
        Ok(socket.write_all(&[&length[sent..], &body].concat())?)
    }

    pub fn receive(mut socket: &UnixStream) -> Result<(Self, Files)> {
        let mut length = [0; size_of::<usize>()];
        let mut space = [MaybeUninit::uninit(); FILES_SPACE];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let header = retry_on_intr(|| {
            recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut attached, RecvFlags::empty())
        })?;
        socket.read_exact(&mut length[header.bytes..])?;

        let Some(RecvAncillaryMessage::ScmRights(mut received)) = attached.drain().next() else {
            anyhow::bail!("the request came without files");
        };
        let stdin = received.next().context("the request came without stdin")?;
        let hold = received.next();
        for file in std::iter::once(&stdin).chain(&hold) {
            fcntl_setfd(file, FdFlags::CLOEXEC)?;
        }

        let mut body = vec![0; usize::from_ne_bytes(length)];
        socket.read_exact(&mut body)?;
        Ok((serde_json::from_slice(&body)?, Files { stdin, hold }))
    }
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
