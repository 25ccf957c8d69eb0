//! Discovery: asking the sources, with no model.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::{
    Halt, Run,
    desk::{MOST_OUTPUT_BYTES, Trust, read_untrusted},
};
use crate::{
    error::problem,
    exec::{Ending, Output},
    git::{commits::Follow, journal::Txn, remove_path, replace_file, worktree::Worktree},
    model::{
        entry::{Kind, Listed, clean_key},
        finding::{self, Finding, Listing},
        ids::{CommitId, EntryId},
        junit,
        log::{Outcome, Role},
        money::Cost,
        paths,
        source::{InnerPath, Origin, Reading, Source},
        spelling::{self, Spellings},
        state::{Cursor, State},
        text,
    },
    policy::{
        fence::Patterns,
        filing::{Haul, Nature},
    },
};

const MOST_FINDINGS: usize = 10_000;
pub const UNTIL_KEY: &str = "until";

#[derive(Default)]
pub struct Discovery {
    pub hauls: Vec<Haul>,
    /// One for each source; `None` leaves it where it is.
    pub cursors: Vec<Option<String>>,
    pub failures: Vec<Halt>,
    /// A source cannot tell yet whether what it does not list is gone.
    pub is_partial: bool,
    /// `until` passes on the trunk.
    pub is_finished: bool,
    /// Read when the first key comes that could have another spelling.
    known: Option<(Txn, Spellings)>,
}

/// Both streams as one clean text.
pub fn printed(output: &Output) -> String {
    let (out, err) = (text::decode(&output.stdout), text::decode(&output.stderr));
    text::printable(&if out.is_empty() || out.ends_with('\n') {
        out + &err
    } else {
        format!("{out}\n{err}")
    })
}

/// Removes an old report, so that only this command's can count. Links on the way are not followed.
pub fn clear_report(dir: &Path, reading: Option<&Reading>) -> Result<()> {
    match reading {
        Some(Reading::Junit(path)) => {
            report_path(dir, path).map_or(Ok(()), |path| remove_path(&path))
        }
        _ => Ok(()),
    }
}

fn report_path(dir: &Path, InnerPath(path): &InnerPath) -> Option<std::path::PathBuf> {
    let path = dir.join(path);
    let folder = path.parent()?.canonicalize().ok().filter(|folder| folder.starts_with(dir))?;
    Some(folder.join(path.file_name()?))
}

pub fn read_report(dir: &Path, path: &InnerPath) -> Result<junit::Report, String> {
    let xml =
        report_path(dir, path).and_then(|path| read_untrusted(&path, MOST_OUTPUT_BYTES as u64));
    let xml = xml.ok_or_else(|| format!("it wrote no report at {}", path.0))?;
    junit::parse(&text::decode(&xml))
        .map_err(|cause| format!("{} is no JUnit report: {cause}", path.0))
}

fn last_words(output: &Output) -> String {
    let words =
        text::decode(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines: Vec<_> = words.lines().filter(|line| !line.trim().is_empty()).collect();
    let first_error = lines.iter().position(|line| line.to_lowercase().starts_with("error"));
    let shown: Vec<_> = lines
        .iter()
        .skip(first_error.unwrap_or(lines.len().saturating_sub(3)))
        .take(3)
        .copied()
        .collect();
    if shown.is_empty() {
        format!("it {}", output.ending)
    } else {
        format!("it {}: {}", output.ending, shown.join(" "))
    }
}

/// The findings that lost characters say why.
fn note_encoding(findings: &mut [Finding], output: &Output) {
    const NOTE: &str = "The source printed bytes that are not UTF-8, each shown here as \u{fffd}. \
                        Keys that differ only there count as one; make it print UTF-8.";
    if [&output.stdout, &output.stderr].iter().all(|stream| str::from_utf8(stream).is_ok()) {
        return;
    }
    for Finding { key, title, body, .. } in findings {
        if [&key, &title, &body].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            *body = format!("{body}\n\n{NOTE}");
        }
    }
}

impl Run<'_> {
    /// A source that fails contributes nothing, and does not keep the others from being filed.
    pub(super) fn discover(&mut self) -> Discovery {
        let mut discovery = Discovery::default();
        for (position, source) in self.contract.sources.iter().enumerate() {
            // What joins a missing source's findings would be filed on its own.
            let listing = (discovery.failures.is_empty() || !source.join)
                .then(|| self.ask(source, position, &mut discovery));
            let listing =
                listing.and_then(|listing| self.or_note(listing, &source.label(), &mut discovery));
            discovery.cursors.push(listing.as_ref().and_then(|listing| listing.cursor.clone()));
            let Some(listing) = listing else { continue };
            self.facts.metrics.extend(listing.metrics);
            discovery.hauls.push(Haul {
                source: source.fingerprint(),
                label: source.label(),
                findings: listing.findings,
                priority: source.priority,
                complete: source.complete,
                join: source.join,
                window: (
                    self.found.cursor(&self.contract.sources, position).map(String::from),
                    self.found.since,
                ),
                top: source.top.map(|top| top.get() as usize),
                nature: match source.origin {
                    Origin::Command { reading: Some(_), .. } => Nature::Runner,
                    Origin::Issues(_) | Origin::Ci => Nature::Forge,
                    _ => Nature::Plain,
                },
            });
        }
        if let Some(until) = &self.contract.until {
            let (label, finding) = (text::one_line(until, 60), self.finish_line(until));
            if let Some(finding) = self.or_note(finding, &label, &mut discovery) {
                discovery.is_finished = finding.is_none();
                let findings = Vec::from_iter(finding);
                discovery.hauls.push(Haul {
                    source: UNTIL_KEY.to_owned(),
                    label,
                    findings,
                    complete: true,
                    nature: Nature::Runner,
                    ..Haul::default()
                });
            }
        }
        discovery
    }

    /// Asks a source what it was asked when it listed an entry, for the private text alone.
    pub(super) fn ask_again(&mut self, listed: &Listed) -> Result<()> {
        let sources = &self.contract.sources;
        let Some(position) =
            sources.iter().position(|source| source.fingerprint() == listed.source)
        else {
            return Ok(());
        };
        let cursor =
            listed.cursor.clone().map(|value| (listed.source.clone(), Cursor { position, value }));
        let then = State {
            since: listed.since,
            cursors: cursor.into_iter().collect(),
            ..State::default()
        };
        let now = (
            std::mem::replace(&mut self.found, then),
            std::mem::take(&mut self.privacy),
            self.reports.len(),
        );
        let asked = self.ask(&sources[position], position, &mut Discovery::default());
        (self.found, self.privacy) = (now.0, now.1);
        self.reports.truncate(now.2);
        asked.map(drop)
    }

    fn or_note<T>(&self, result: Result<T>, label: &str, discovery: &mut Discovery) -> Option<T> {
        let note = |error: anyhow::Error| {
            let Halt(outcome, why) = Halt::of(&error);
            // A source that does not answer in time is broken.
            let outcome = if outcome == Outcome::Interrupted { outcome } else { Outcome::Failed };
            discovery.failures.push(Halt(
                outcome,
                text::one_line(&self.scrub(&format!("source `{label}`: {why}")), 500),
            ));
        };
        result.map_err(note).ok()
    }

    fn ask(
        &mut self,
        source: &Source,
        position: usize,
        discovery: &mut Discovery,
    ) -> Result<Listing> {
        self.check_time()?;
        self.enter(format!("discover `{}`", source.label()));
        let cursor = self.found.cursor(&self.contract.sources, position).map(String::from);
        let mut listing = match &source.origin {
            Origin::Command { run, reading } => {
                self.ask_command(source, run, reading.as_ref(), cursor.as_deref())?
            }
            Origin::Commits(patterns) => self.new_commits(patterns, cursor.as_deref())?,
            Origin::Issues(labels) => self.project.open_issues(labels)?,
            Origin::Ci => {
                let (listing, is_pending) = self.project.failing_ci()?;
                discovery.is_partial |= is_pending;
                listing
            }
        };
        if listing.findings.len() > MOST_FINDINGS && source.top.is_none() {
            return Err(problem(
                format!(
                    "it lists {} findings, over the limit of {MOST_FINDINGS}",
                    listing.findings.len()
                ),
                "narrow it, or set `top`",
            ));
        }
        if let Some(cursor) = &listing.cursor
            && (cursor.contains(char::is_control)
                || cursor.len() > 4096
                || self.secrets.find(cursor).is_some())
        {
            return Err(problem(
                "its cursor cannot be committed",
                "print one line of at most 4096 bytes that holds no secret",
            ));
        }
        for finding in &mut listing.findings {
            for field in [&mut finding.key, &mut finding.title, &mut finding.body]
                .into_iter()
                .chain(&mut finding.url)
                .chain(&mut finding.rev)
                .chain(&mut finding.private_cursor)
            {
                *field = self.scrub(field);
            }
            if !finding.key.is_ascii() {
                finding.key = self.stored_spelling(&finding.key, discovery)?;
            }
            if let Some(private) = finding.private.as_ref().filter(|_| !self.request.is_dry) {
                replace_file(
                    &self.project.home.private(&EntryId::of(
                        self.this.name(),
                        Kind::Finding,
                        &clean_key(&finding.key),
                    )),
                    format!(
                        "{}\n{private}",
                        text::one_line(finding.rev.as_deref().unwrap_or_default(), 2000)
                    ),
                )?;
            }
        }
        listing.findings.retain(|finding| {
            !source.ignore.iter().any(|noise| spelling::is_same(noise, &clean_key(&finding.key)))
        });
        Ok(listing)
    }

    /// `key` as its entry spells it, if it has one.
    fn stored_spelling(&self, key: &str, discovery: &mut Discovery) -> Result<String> {
        let name = self.this.name();
        let (journal, spellings) = match &mut discovery.known {
            Some(known) => known,
            unread => {
                let journal = self.project.journal.view()?;
                let open = journal.inbox()?.entries.into_iter();
                let own = open.filter(|entry| entry.owner == *name && entry.kind == Kind::Finding);
                unread.insert((journal, Spellings::new(own.map(|entry| entry.key).collect())))
            }
        };
        let is_closed = |key: &str| {
            let path = paths::closed_entry(&EntryId::of(name, Kind::Finding, key));
            journal.version_of(&path).is_ok_and(|found| found.is_some())
        };
        Ok(spellings.settle(clean_key(key), is_closed))
    }

    fn on_trunk(
        &mut self,
        command: &str,
        reading: Option<&Reading>,
        source: Option<(&Source, Option<&str>)>,
    ) -> Result<(Worktree, Output)> {
        let bench = self.bench(Role::Discover, self.project.trunk.tip)?;
        let mut desk = self.desk(Role::Discover, Trust::Trunk, &bench.dir, None)?;
        if let Some((source, cursor)) = source {
            self.variables.pass(&mut desk.env, &source.env);
            desk.env.set("LOOPS_CURSOR", cursor.unwrap_or_default());
        }
        clear_report(&bench.dir, reading)?;
        let output = self.shell(command, &desk, &bench)?;
        if let Some(cost) = self.clear_desk(&desk, None).cost() {
            self.charge(Role::Discover, Cost::Known(cost));
            self.spent = self.spent + cost;
        }
        Ok((bench, output))
    }

    fn ask_command(
        &mut self,
        source: &Source,
        command: &str,
        reading: Option<&Reading>,
        cursor: Option<&str>,
    ) -> Result<Listing> {
        let (bench, output) = self.on_trunk(command, reading, Some((source, cursor)))?;
        if output.truncated {
            return Err(problem(
                format!("it printed more than {} MiB", MOST_OUTPUT_BYTES >> 20),
                "make it print less",
            ));
        }
        let is_silent = output.ending == Ending::Exited(1)
            && output.stdout.is_empty()
            && output.stderr.is_empty();
        let is_fine = output.ending.is_success() || is_silent;
        let findings = match reading {
            None if !is_fine => bail!(last_words(&output)),
            None if output.stdout.contains(&0) => {
                return Err(problem("its output is not UTF-8 text", "make it print UTF-8 lines"));
            }
            None => {
                let lines = text::printable(&text::decode(&output.stdout));
                let mut listing = Listing::from_lines(&lines).map_err(|cause| anyhow!(cause))?;
                note_encoding(&mut listing.findings, &output);
                return Ok(listing);
            }
            Some(Reading::Match(pattern)) => {
                let mut findings =
                    finding::matches(pattern, &printed(&output)).map_err(|cause| anyhow!(cause))?;
                note_encoding(&mut findings, &output);
                findings
            }
            Some(Reading::Junit(path)) => match read_report(&bench.dir, path) {
                Ok(report) => report.failed,
                Err(cause) if output.ending.is_success() => bail!(cause),
                Err(cause) => bail!("{cause}, and {}", last_words(&output)),
            },
        };
        // A runner that was killed has listed only some of its failures.
        if !is_fine && (findings.is_empty() || !matches!(output.ending, Ending::Exited(0..=125))) {
            bail!(last_words(&output));
        }
        Ok(Listing { findings, ..Listing::default() })
    }

    /// The finding that stands for `until`, or `None` once it passes.
    fn finish_line(&mut self, command: &str) -> Result<Option<Finding>> {
        self.enter(format!("try `{}`", text::one_line(command, 60)));
        let (_, output) = self.on_trunk(command, None, None)?;
        if matches!(output.ending, Ending::Exited(126 | 127)) {
            bail!(last_words(&output));
        }
        let body = text::abridge(&self.scrub(&printed(&output)), 6000);
        Ok((!output.ending.is_success())
            .then(|| Finding::titled(UNTIL_KEY, format!("Make `{command}` pass"), body)))
    }

    /// The first run only sets the cursor: history from before the loop is not new.
    fn new_commits(&self, patterns: &[String], cursor: Option<&str>) -> Result<Listing> {
        let (repo, tip) = (&self.project.repo, self.project.trunk.tip);
        let mut listing = Listing { cursor: Some(tip.to_string()), ..Listing::default() };
        let Some(cursor) = cursor else { return Ok(listing) };
        let known = cursor.parse::<CommitId>().ok().map(|id| id.0).filter(|id| repo.has(*id));
        let wanted = Patterns::new(patterns);
        for id in repo
            .commits_since(known, tip, Follow::AllParents)
            .context("cannot read the trunk's history")?
            .into_iter()
            .rev()
        {
            let commit = repo.commit(id)?;
            // History was rewritten and the cursor's commit is gone, so the time has to do.
            let is_old = known.is_none()
                && self
                    .found
                    .since
                    .is_some_and(|since| commit.committer.time.seconds < since.as_second());
            if commit.parents.len() > 1 || is_old {
                continue;
            }
            let deltas = repo.code_deltas(repo.tree_before(&commit)?, commit.tree)?;
            let paths: Vec<_> = deltas
                .iter()
                .map(|delta| delta.path.as_str())
                .filter(|path| patterns.is_empty() || wanted.matches(path))
                .collect();
            if !paths.is_empty() {
                let message = commit.message.to_string();
                let body = format!(
                    "{}\n\nChanged:\n{}",
                    message.trim_end(),
                    text::abridge(&paths.join("\n"), 4000)
                );
                listing.findings.push(Finding::titled(
                    id.to_string(),
                    message.lines().next().unwrap_or("(no message)"),
                    body,
                ));
            }
        }
        Ok(listing)
    }
}
