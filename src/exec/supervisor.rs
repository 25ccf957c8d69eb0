//! The process between `loops` and a command, which sees to it that nothing outlives the job.
//!
//! It is a fork of `loops`, so it holds the run's lock until the job's processes are gone. It has a
//! session of its own, so whatever kills `loops` or its process group misses it, and on Linux it
//! adopts every orphan below it, so nothing can detach.

use std::{
    io::{self, PipeReader, PipeWriter, Read},
    os::unix::{net::UnixStream, process::CommandExt},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags},
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};
use signal_hook::consts::SIGCHLD;

use super::{Ending, Job, SoftStop, processes, protocol::Report, signals};
use crate::error::Problem;

/// For the command to wind up after the soft stop.
const SOFT_GRACE: Duration = Duration::from_secs(2);
/// For whatever is left to act on TERM; git removes its lock files then.
const TERM_GRACE: Duration = Duration::from_millis(200);
/// Only a process of another user, or one stuck in the kernel, outlasts this.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
/// No signal announces the death of a process that is not a direct child.
const RECHECK: Duration = Duration::from_millis(20);
pub(super) const LONGEST_STOP: Duration =
    SOFT_GRACE.saturating_add(TERM_GRACE).saturating_add(KILL_PATIENCE);

/// The command's ends of its standard streams.
pub(super) struct Streams {
    pub stdin: PipeReader,
    pub stdout: PipeWriter,
    pub stderr: PipeWriter,
}

/// All that the supervisor's process does.
pub(super) fn main(job: &Job, program: &Path, streams: Streams, control: &UnixStream) {
    let report = match supervise(job, program, streams, control) {
        Ok(ending) => Report::Ended(ending),
        Err(error) => {
            let remedy = error.downcast_ref::<Problem>().map(|problem| problem.remedy.clone());
            Report::Failed { cause: format!("{error:#}"), remedy }
        }
    };
    report.send(control);
}

fn supervise(job: &Job, program: &Path, streams: Streams, control: &UnixStream) -> Result<Ending> {
    process::setsid().context("cannot start a session")?;
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid())).context("cannot adopt orphans")?;
        super::fork::rename_process(c"loopkeeper");
    }
    let wakeups = wakeups()?;
    control.set_nonblocking(true)?;

    let mut tree = Tree { command: spawn(job, program, streams)?, ending: None, wakeups };
    Report::Started { pid: tree.command.as_raw_nonzero().get() }.send(control);
    let ending = tree.watch(control, job.deadline, job.soft_stop);
    tree.end();
    ending
}

/// A socket that turns readable when a child ends or this process is told to.
fn wakeups() -> Result<UnixStream> {
    // A signal from before was meant for `loops`, which says if the job is to stop.
    signals::forget();
    signals::install()?;
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for signal in signals::interrupts().chain([SIGCHLD]) {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

fn spawn(job: &Job, program: &Path, streams: Streams) -> Result<Pid> {
    let (name, arguments) = job.argv.split_first().context("the command is empty")?;
    let mut command = match job.sandbox {
        Some(sandbox) => sandbox.command(program.as_os_str())?,
        None => Command::new(program),
    };
    let child = command
        .args(arguments)
        .current_dir(job.dir)
        .env_clear()
        .envs(job.env.iter())
        .env("PWD", std::path::absolute(job.dir)?)
        .stdin(streams.stdin)
        .stdout(streams.stdout)
        .stderr(streams.stderr)
        // A script's `kill 0` must not reach the supervisor.
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot start `{}`", name.display()))?;
    Ok(Pid::from_child(&child))
}

/// The command and everything that descends from it.
struct Tree {
    command: Pid,
    /// Set once the command itself has been reaped.
    ending: Option<Ending>,
    wakeups: UnixStream,
}

impl Tree {
    fn watch(
        &mut self,
        mut control: &UnixStream,
        deadline: Instant,
        soft_stop: SoftStop,
    ) -> Result<Ending> {
        let reason = loop {
            self.wait(Some(control), deadline)?;
            self.reap();
            if let Some(ending) = self.ending {
                return Ok(ending);
            }
            match control.read(&mut [0]) {
                Ok(1) => break Ending::Stopped,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // `loops` is dead, so nobody would read the command's last words.
                _ => return Ok(Ending::Interrupted),
            }
            if signals::interrupted() {
                break Ending::Interrupted;
            }
            if Instant::now() >= deadline {
                break Ending::TimedOut;
            }
        };
        self.ask_to_wind_up(soft_stop)?;
        Ok(reason)
    }

    fn ask_to_wind_up(&mut self, soft_stop: SoftStop) -> io::Result<()> {
        let signal = match soft_stop {
            SoftStop::Term => Signal::TERM,
            SoftStop::Int => Signal::INT,
        };
        let _ = process::kill_process(self.command, signal);
        // It may have been stopped, by touching a terminal for one.
        let _ = process::kill_process(self.command, Signal::CONT);
        let until = Instant::now() + SOFT_GRACE;
        while self.ending.is_none() && Instant::now() < until {
            self.wait(None, until)?;
            self.reap();
        }
        Ok(())
    }

    fn end(&mut self) {
        if self.is_gone() {
            return;
        }
        processes::signal_descendants(self.command, Signal::TERM);
        let kill_from = Instant::now() + TERM_GRACE;
        while !self.is_gone() && Instant::now() < kill_from + KILL_PATIENCE {
            if Instant::now() >= kill_from {
                processes::signal_descendants(self.command, Signal::KILL);
            }
            // A failed wait only brings the next round sooner.
            let _ = self.wait(None, Instant::now() + RECHECK);
        }
    }

    fn is_gone(&mut self) -> bool {
        let has_children = self.reap();
        // Where orphans cannot be adopted, the process group is all there is to go by.
        !has_children
            && (cfg!(target_os = "linux")
                || process::test_kill_process_group(self.command).is_err())
    }

    /// Collects the children that have ended. True if any are still alive.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command && self.ending.is_none() => {
                    let signalled = status.terminating_signal().map(Ending::Signalled);
                    self.ending = status.exit_status().map(Ending::Exited).or(signalled);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn wait(&mut self, control: Option<&UnixStream>, until: Instant) -> io::Result<()> {
        let mut watched = vec![PollFd::new(&self.wakeups, PollFlags::IN)];
        watched.extend(control.map(|socket| PollFd::new(socket, PollFlags::IN)));
        signals::poll_until(&mut watched, until)?;
        while let Ok(1..) = self.wakeups.read(&mut [0; 64]) {}
        Ok(())
    }
}
