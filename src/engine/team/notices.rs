//! Telling people that something needs them. An empty run tells nobody.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use crate::{
    engine::{project::Project, run::RunReport, variables::Variables},
    error::describe,
    exec::{Env, Job},
    git::{journal::Txn, replace_file},
    model::{
        entry::{Entry, Kind, Status},
        ids::{EntryId, LoopName},
        log::Outcome,
        text,
    },
    notify::{self, Event, Notice},
};

const PATIENCE: Duration = Duration::from_secs(30);
/// A run that files hundreds of things must not send hundreds of messages.
const MOST_NOTICES: usize = 10;

/// What of one loop's needed a person before a run.
pub struct Attention {
    name: LoopName,
    needs: BTreeMap<EntryId, Event>,
    was_paused: bool,
    was_failing: bool,
}

/// `is_for_people` is for a loop with no executor, whose lanes wait for a person.
fn need(entry: &Entry, is_for_people: bool) -> Option<Event> {
    match (entry.kind, entry.status) {
        (_, Status::Review) => Some(Event::Review),
        (_, Status::Blocked) => Some(Event::Blocked),
        (Kind::Question, Status::Open) => Some(Event::Question),
        (Kind::Alert, Status::Open) => Some(Event::Alert),
        (_, Status::Open) if is_for_people && entry.lane.is_some() => Some(Event::Review),
        _ => None,
    }
}

impl Project {
    /// `None` if nobody is to be told.
    pub fn attention(&self, view: &Txn, name: &LoopName) -> Result<Option<Attention>> {
        if self.trunk.config.notify.is_silent() {
            return Ok(None);
        }
        let state = view.stored_state(name).ok().flatten().unwrap_or_default();
        let needs =
            self.needs(view, name)?.into_iter().map(|(entry, event)| (entry.id(), event)).collect();
        Ok(Some(Attention {
            name: name.clone(),
            needs,
            was_paused: state.paused.is_some(),
            was_failing: state.failures > 0,
        }))
    }

    fn needs(&self, view: &Txn, name: &LoopName) -> Result<Vec<(Entry, Event)>> {
        let is_for_people = self.named(name).is_ok_and(|this| this.contract.executor.is_none());
        let own = view.inbox()?.entries.into_iter().filter(|entry| entry.owner == *name);
        Ok(own
            .filter_map(|entry| need(&entry, is_for_people).map(|event| (entry, event)))
            .collect())
    }

    /// Sends what is new since `before`. A notice that cannot be sent is a warning: the journal has
    /// it all.
    pub fn notify(&self, before: Option<Attention>, report: &RunReport) {
        if before.is_some() && self.unreachable().is_none() {
            drop(std::fs::remove_file(self.outage_note()));
        }
        let sent = before.map(|before| {
            self.notices(&before, report).and_then(|notices| {
                notices.iter().take(MOST_NOTICES).try_for_each(|notice| self.send(notice))
            })
        });
        if let Some(Err(error)) = sent {
            self.warn(format!("cannot notify: {}", describe(&error)));
        }
    }

    /// Exists from the notice that the remote failed until a run gets through.
    fn outage_note(&self) -> PathBuf {
        self.repo.local_dir().join("outage")
    }

    /// With the remote out of reach, a due loop keeps its slot: another machine may serve it, or
    /// this one later.
    pub fn put_off(&self, name: &LoopName, is_dry: bool) -> Option<RunReport> {
        let cause = self.unreachable()?;
        if !is_dry && !self.trunk.config.notify.is_silent() && !self.outage_note().exists() {
            let told = replace_file(&self.outage_note(), "").and_then(|()| {
                self.send(&Notice {
                    event: Event::Failed,
                    loop_name: name.to_string(),
                    title: format!("{name} waits for the remote"),
                    detail: self.secrets()?.redact(&cause).into_owned(),
                    entry_id: None,
                    url: None,
                })
            });
            told.unwrap_or_else(|error| self.warn(format!("cannot notify: {}", describe(&error))));
        }
        Some(RunReport::failure(
            name.as_str(),
            "it stays due until the journal can be shared".to_owned(),
        ))
    }

    fn notices(&self, before: &Attention, report: &RunReport) -> Result<Vec<Notice>> {
        let (view, name, secrets) = (self.journal.view()?, &before.name, self.secrets()?);
        let notice = |event, title: &str, detail: &str, entry: Option<&Entry>| Notice {
            event,
            loop_name: name.to_string(),
            title: secrets.redact(title).into_owned(),
            detail: text::abridge(&secrets.redact(detail), 2000),
            entry_id: entry.map(|entry| entry.id().to_string()),
            url: entry.and_then(|entry| entry.offer.as_ref()?.url.clone().or(entry.url.clone())),
        };
        let paused = view
            .stored_state(name)
            .ok()
            .flatten()
            .and_then(|state| state.paused)
            .filter(|_| !before.was_paused);
        let mut notices = Vec::new();
        for (entry, event) in self
            .needs(&view, name)?
            .iter()
            .filter(|(entry, event)| before.needs.get(&entry.id()) != Some(event))
        {
            let event =
                if *event == Event::Alert && paused.is_some() { Event::Paused } else { *event };
            let detail = match event {
                Event::Review | Event::Blocked => entry
                    .history
                    .notes()
                    .iter()
                    .rev()
                    .find(|note| {
                        !["offered at ", "pushed "].iter().any(|it| note.text.starts_with(it))
                    })
                    .map(|note| note.text.clone())
                    .unwrap_or_default(),
                _ => entry.body.clone(),
            };
            notices.push(notice(event, &entry.title, &detail, Some(entry)));
        }
        let is_told =
            notices.iter().any(|notice| matches!(notice.event, Event::Alert | Event::Paused));
        match paused {
            _ if is_told => {}
            Some(why) => {
                notices.insert(0, notice(Event::Paused, &format!("{name} is paused"), &why, None));
            }
            // Later failures in a row lead to an alert, which is the next notice.
            None if report.outcome >= Outcome::Failed && !before.was_failing => {
                notices.insert(
                    0,
                    notice(
                        Event::Failed,
                        &format!("{name}: {}", report.outcome),
                        &report.reason,
                        None,
                    ),
                );
            }
            None => {}
        }
        Ok(notices)
    }

    fn send(&self, notice: &Notice) -> Result<()> {
        let (settings, variables) =
            (&self.trunk.config.notify, Variables::load(&self.repo, &self.trunk.config)?);
        let posted = notify::send(settings, notice, &|name| variables.text(name));
        let Some(command) = &settings.run else { return posted };
        let mut env = Env::allow_listed();
        variables.pass_session(&mut env);
        variables.pass(
            &mut env,
            settings.env.iter().map(String::as_str).chain(["DISPLAY", "WAYLAND_DISPLAY"]),
        );
        env.set("LOOPS_NAME", &notice.loop_name);
        let dir = self.repo.main_checkout().unwrap_or_else(|| self.repo.common_dir().to_owned());
        let mut job = Job::shell(command, &dir, env, Instant::now() + PATIENCE);
        (job.stdin, job.survives_interrupt) = (format!("{}\n", notice.to_json()).into(), true);
        let output = job.capture(4096)?;
        if !output.ending.is_success() {
            bail!(
                "[notify] run {}: {}",
                output.ending,
                text::one_line(&self.secrets()?.redact(&text::decode(&output.stderr)), 200)
            );
        }
        posted
    }

    /// Lets an outside monitor notice when the ticks stop.
    pub fn ping(&self) {
        let settings = &self.trunk.config.notify;
        if settings.ping.is_some() || settings.ping_env.is_some() {
            let pinged = Variables::load(&self.repo, &self.trunk.config)
                .and_then(|variables| notify::ping(settings, &|name| variables.text(name)));
            pinged.unwrap_or_else(|error| self.warn(describe(&error)));
        }
    }
}
