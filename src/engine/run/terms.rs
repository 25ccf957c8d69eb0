//! What a run is asked, and what it answers.

use super::Evolution;
use crate::{
    error::describe,
    model::{
        limits::StatedLimits,
        log::Outcome,
        money::{Cost, Money},
    },
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub limits: StatedLimits,
    /// Decide, and record nothing.
    pub is_dry: bool,
    /// The contract is the checkout's, so no cursor moves and no slot is served.
    pub is_local: bool,
}

pub struct Event {
    pub name: String,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    Schedule,
    Event(&'a Event),
    Person,
    /// The run improves the loop, instead of doing its work.
    Evolve(Evolution),
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct RunReport {
    pub name: String,
    pub outcome: Outcome,
    pub reason: String,
    pub cost: Cost,
    /// The decisions, as the commits' bodies give them.
    pub notes: Vec<String>,
    /// For a dry run: the presets that it would start, and their prompts.
    pub agents: Vec<String>,
    pub prompts: Vec<String>,
}

impl RunReport {
    pub fn failure(name: &str, reason: String) -> Self {
        Self {
            name: name.to_owned(),
            outcome: Outcome::Failed,
            reason,
            cost: Cost::FREE,
            notes: Vec::new(),
            agents: Vec::new(),
            prompts: Vec::new(),
        }
    }
}

/// What a run is doing at this moment.
pub struct Glimpse<'a> {
    pub name: &'a str,
    pub stage: &'a str,
    pub action: &'a str,
    pub elapsed: std::time::Duration,
    /// What is spent, and the cap, once an agent is at work.
    pub spend: Option<(Money, Money)>,
}

pub trait Watcher {
    fn glimpse(&self, glimpse: &Glimpse);
    fn ended(&self, report: &RunReport);
}

/// Ends a stage early, for a reason that is an outcome and not a fault.
#[derive(Clone, Debug)]
pub struct Halt(pub Outcome, pub String);

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Halt {}

impl Halt {
    pub(super) fn of(error: &anyhow::Error) -> Self {
        error
            .downcast_ref::<Self>()
            .cloned()
            .unwrap_or_else(|| Self(Outcome::Failed, describe(error)))
    }

    pub(super) fn fuse(key: &str, value: impl std::fmt::Display) -> anyhow::Error {
        Self(Outcome::Stopped, format!("{key} = {value} was reached")).into()
    }
}
