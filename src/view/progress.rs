//! Following runs on a terminal, and printing each as it ends.

use std::io::{IsTerminal, Write};

use super::{DIM, paint, runs, say};
use crate::{
    engine::run::{Glimpse, RunReport, Watcher},
    model::{span::Span, text},
};

const ERASE_LINE: &str = "\r\x1b[2K";

pub struct Console {
    is_live: bool,
    prints_reports: bool,
}

impl Console {
    pub fn new(prints_reports: bool) -> Self {
        Self {
            is_live: std::io::stderr().is_terminal()
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
            prints_reports,
        }
    }

    fn redraw(&self, line: &str) {
        if self.is_live {
            // The terminal clips the line, so it never wraps and can be erased.
            let _ = write!(std::io::stderr(), "{ERASE_LINE}\x1b[?7l{line}\x1b[?7h");
        }
    }
}

impl Watcher for Console {
    fn glimpse(&self, glimpse: &Glimpse) {
        if self.is_live {
            let spend =
                glimpse.spend.map(|(spent, cap)| format!(" {spent}/{cap}")).unwrap_or_default();
            let elapsed = Span(std::time::Duration::from_secs(glimpse.elapsed.as_secs().max(1)));
            let action = if std::env::var_os("NO_COLOR").is_some() {
                text::printable(glimpse.action)
            } else {
                paint(DIM, glimpse.action)
            };
            self.redraw(&format!(
                "{} {elapsed}{spend} · {} {action}",
                glimpse.name,
                text::one_line(glimpse.stage, 50)
            ));
        }
    }

    fn ended(&self, report: &RunReport) {
        self.redraw("");
        if self.prints_reports {
            say(runs::report(report));
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.redraw("");
    }
}
