//! Following an agent while it works.

use std::ops::ControlFlow;

use super::{Run, desk::Desk};
use crate::{
    agent::Session,
    exec::{Observer, Stream},
    model::{money::Money, text},
};

const TRANSCRIPT_HALF: usize = 1 << 20;

/// Follows the agent's output, and stops it at the budget.
pub(super) struct Listener<'a> {
    run: &'a Run<'a>,
    desk: &'a Desk,
    pub session: Box<dyn Session>,
    budget: Money,
    reported: Money,
    action: String,
    pub transcript: Transcript,
}

/// The start of an agent's output, and its end.
#[derive(Default)]
pub struct Transcript {
    bytes: Vec<u8>,
    has_gap: bool,
}

impl Transcript {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 3 * TRANSCRIPT_HALF {
            self.bytes.drain(TRANSCRIPT_HALF..self.bytes.len() - TRANSCRIPT_HALF);
            self.has_gap = true;
        }
    }

    pub fn text(&self) -> String {
        if !self.has_gap {
            return text::decode(&self.bytes);
        }
        // The words at the cuts go too: half of a secret would not be recognised.
        let (head, tail) = self.bytes.split_at(TRANSCRIPT_HALF);
        let end = head.iter().rposition(u8::is_ascii_whitespace).unwrap_or_default();
        let start = tail.iter().position(u8::is_ascii_whitespace).unwrap_or(tail.len());
        format!("{}\n[…]{}", text::decode(&head[..end]), text::decode(&tail[start..]))
    }
}

impl<'a> Listener<'a> {
    pub fn new(run: &'a Run<'a>, desk: &'a Desk, session: Box<dyn Session>, budget: Money) -> Self {
        let (action, transcript) = Default::default();
        Self { run, desk, session, budget, reported: Money::ZERO, action, transcript }
    }

    pub fn spent(&self) -> Money {
        self.session.spent().max(self.reported)
    }

    fn verdict(&self) -> ControlFlow<()> {
        if self.spent() > self.budget { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Observer for Listener<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        match stream {
            Stream::Out => self.session.stdout(bytes),
            Stream::Err => self.session.stderr(bytes),
        }
        self.transcript.add(bytes);
        self.verdict()
    }

    fn tick(&mut self) -> ControlFlow<()> {
        self.session.poll();
        self.reported = self.desk.reports().cost().unwrap_or_default();
        if let Some(action) = self.session.activity() {
            let action = text::one_line(&self.run.scrub(action), 160);
            if action != self.action {
                self.run.jot(&action);
                self.action = action;
            }
        }
        self.run.show(&self.action, self.spent());
        self.verdict()
    }
}
