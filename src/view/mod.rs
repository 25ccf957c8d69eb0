//! What people see. Results go to stdout, commentary to stderr.

pub mod cost;
pub mod dashboard;
pub mod inbox;
pub mod progress;
pub mod prune;
pub mod runs;
pub mod status;
mod table;
pub mod trend;

use std::{fmt::Display, io::Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
pub use table::table;

use crate::{
    error::Problem,
    model::{document::Flaw, log::Outcome, text},
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Outside text may be in it, so its own escape codes are dropped.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", text::printable(&text.to_string()))
}

fn outcome_style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Empty => DIM,
        Outcome::Ok => GOOD,
        Outcome::Held | Outcome::Blocked | Outcome::Stopped => CAUTION,
        Outcome::Failed | Outcome::Interrupted => BAD,
    }
}

pub fn outcome(outcome: Outcome) -> String {
    paint(outcome_style(outcome), outcome)
}

pub fn bytes(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{} kB", bytes / 1_000),
        1_000_000..1_000_000_000 => format!("{}.{} MB", bytes / 1_000_000, bytes / 100_000 % 10),
        _ => format!("{}.{} GB", bytes / 1_000_000_000, bytes / 100_000_000 % 10),
    }
}

/// Prints a result. A reader that has gone away is no error, and must not cut a run short.
pub fn say(result: impl Display) {
    let mut stdout = std::io::stdout();
    // Gathered first, since taking the colours out would make a write of each line.
    let mut text = AutoStream::new(Vec::new(), AutoStream::choice(&stdout));
    let _ = writeln!(text, "{}", result.to_string().trim_end_matches('\n'));
    let _ = stdout.write_all(&text.into_inner());
}

pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn remark(commentary: impl Display) {
    let _ = writeln!(anstream::stderr(), "{commentary}");
}

pub fn warn(warning: impl Display) {
    remark(format!(
        "{} {}",
        paint(CAUTION.bold(), "warning:"),
        text::printable(&warning.to_string())
    ));
}

pub fn error(error: &anyhow::Error) {
    if let Some(flaw) = error.downcast_ref::<Flaw>() {
        return remark(flaw.render());
    }
    remark(format!("{} {}", paint(BAD.bold(), "error:"), text::printable(&format!("{error:#}"))));
    if let Some(problem) = error.downcast_ref::<Problem>() {
        remark(format!("{} {}", paint(BOLD, "help:"), text::printable(&problem.remedy)));
    }
}
