//! One marked line in the user's crontab.

use anyhow::Result;

use super::{Plan, Setup, Step, path_text};
use crate::error::problem;

/// Vixie cron and its heirs refuse or cut a command of 1,000 bytes.
const LONGEST_LINE: usize = 990;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    mark: String,
    /// `None` removes it.
    line: Option<String>,
}

impl Edit {
    /// The crontab with this repository's line set or removed, and every other line as it was.
    pub fn apply(&self, crontab: &str) -> String {
        let mut own = self.line.as_deref();
        let lines = crontab.split_terminator('\n');
        let mut lines: Vec<_> = lines
            .filter_map(
                |line| if line.trim_end().ends_with(&self.mark) { own.take() } else { Some(line) },
            )
            .collect();
        lines.extend(own);
        lines.into_iter().flat_map(|line| [line, "\n"]).collect()
    }
}

pub(super) fn plan(setup: &Setup) -> Result<Plan> {
    let env = setup.local_env(|name, value| format!("{name}={}", quote(value)))?.join(" ");
    let tick = setup.tick_argv()?.map(quote).join(" ");
    let log = quote(path_text(&setup.log_file)?);
    let mark = format!(" # {}", setup.job_name());
    // Without the folder the redirection would fail, and no tick would ever start.
    let folder = quote(path_text(setup.log_dir())?);
    let line = format!("* * * * * mkdir -pm 700 {folder}; {env} {tick} >>{log} 2>&1{mark}");
    if line.len() > LONGEST_LINE {
        return Err(problem(
            format!("the line would have {} bytes, more than cron reads", line.len()),
            "run this again with a PATH of only the folders that the loops need",
        ));
    }
    Ok(Plan {
        text: format!("{line}\n"),
        uninstall: vec![Step::EditCrontab(Edit { mark: mark.clone(), line: None })],
        install: vec![Step::EditCrontab(Edit { mark, line: Some(line) })],
        notes: Vec::new(),
    })
}

/// Quotes for cron and then the shell. Cron ends the command at a bare `%`, and crons disagree on
/// what else a backslash escapes, so one is only ever followed by `%` or a quote.
fn quote(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/:._-".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r#"'"'"'"#).replace('\\', r"\''").replace('%', r"'\%'"))
}
