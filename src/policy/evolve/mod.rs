//! Learning from a loop's history, with no model. Each result shows itself as plain text.

pub mod commands;
pub mod compare;
pub mod diagnosis;
pub mod effect;
pub mod mechanical;
pub mod replay;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;

use super::fence::Change;
use crate::model::{
    entry::{Entry, Kind, Status},
    ids::{EntryId, RunId},
    log::LogLine,
    span::Span,
    text,
};

/// All that is recorded of one loop.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Every run, oldest first.
    pub log: Vec<LogLine>,
    /// Closed ones too.
    pub entries: Vec<Entry>,
    pub memory_bytes: usize,
    /// What the agents ran, for the runs whose transcripts are on this machine.
    pub commands: std::collections::BTreeMap<RunId, Vec<String>>,
    /// What merged and rejected entries changed, where the commits still exist.
    pub diffs: std::collections::BTreeMap<EntryId, Vec<Change>>,
    pub now: Timestamp,
}

impl Record {
    pub fn last(&self, runs: usize) -> &[LogLine] {
        &self.log[self.log.len().saturating_sub(runs)..]
    }

    /// The entries whose change a person has merged or rejected.
    pub fn decided(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| {
            entry.kind == Kind::Finding
                && entry.lane.is_some_and(|lane| lane.tip.is_some())
                && (entry.is_accepted() || entry.status == Status::Rejected)
        })
    }
}

fn median(mut spans: Vec<Span>) -> Option<Span> {
    spans.sort();
    spans.get(spans.len() / 2).copied()
}

/// Writes a titled list, or nothing for an empty one. Outside text stays on its line.
fn list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl IntoIterator<Item = impl fmt::Display>,
) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}:")?;
        }
        writeln!(f, "- {}", text::one_line(&item.to_string(), 500))?;
    }
    Ok(())
}
