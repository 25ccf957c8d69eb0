//! The side of a job that stays in `loops`: start a supervisor, feed stdin, pass output on.

use std::{
    io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write},
    ops::ControlFlow,
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags},
    io::{ioctl_fionbio, retry_on_intr},
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid},
};

use super::{
    Ending, Job, Observer, Stream, end_strays,
    fork::{Side, fork},
    protocol::{self, Report},
    signals,
    supervisor::{self, Streams},
};
use crate::error::problem;

const TICK: Duration = Duration::from_millis(200);
const CHUNK: usize = 64 * 1024;
/// Enough reads to empty the largest pipe, and a bound in case something still writes to it.
const LAST_READS: usize = 64;

pub struct Running<'a> {
    job: &'a Job<'a>,
    supervisor: Pid,
    control: UnixStream,
    reports: Vec<u8>,
    stdin: Option<PipeWriter>,
    unwritten: &'a [u8],
    outputs: Vec<(Stream, PipeReader)>,
    buffer: Vec<u8>,
    stop_reason: Option<Ending>,
    /// A supervisor that is still there by then is stuck.
    give_up_at: Instant,
}

impl<'a> Running<'a> {
    pub fn start(job: &'a Job<'a>, program: &Path) -> Result<Self> {
        let (control, their_control) = UnixStream::pair()?;
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        for pipe in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            ioctl_fionbio(pipe, true)?;
        }
        let supervisor = match fork().context("cannot start a supervisor process")? {
            Side::Parent { child } => child,
            Side::Child(exit) => exit.after(|| {
                // With these open, the supervisor would not notice when `loops` closes them or dies.
                drop((control, stdin, stdout, stderr));
                let streams =
                    Streams { stdin: their_stdin, stdout: their_stdout, stderr: their_stderr };
                supervisor::main(job, program, streams, &their_control);
            }),
        };
        control.set_nonblocking(true)?;
        Ok(Self {
            job,
            supervisor,
            control,
            reports: Vec::new(),
            stdin: Some(stdin),
            unwritten: &job.stdin,
            outputs: vec![(Stream::Out, stdout), (Stream::Err, stderr)],
            buffer: Vec::with_capacity(CHUNK),
            stop_reason: None,
            give_up_at: job.deadline + 2 * supervisor::LONGEST_STOP,
        })
    }

    pub fn follow(mut self, observer: &mut dyn Observer) -> Result<Ending> {
        let mut next_tick = Instant::now() + TICK;
        loop {
            self.feed_stdin();
            self.wait_for_activity(next_tick)?;
            self.pass_output_on(observer);
            if self.read_reports().is_break() {
                break;
            }
            if self.job.is_interrupted() {
                self.stop(Ending::Interrupted);
            }
            let now = Instant::now();
            if now >= next_tick {
                next_tick = now + TICK;
                if observer.tick().is_break() {
                    self.stop(Ending::Stopped);
                }
            }
            if now >= self.give_up_at {
                kill_process(self.supervisor, Signal::KILL)?;
            }
        }
        // This fails if `loops` was started with SIGCHLD ignored, which leaves nothing to collect.
        let _ = retry_on_intr(|| waitpid(Some(self.supervisor), WaitOptions::empty()));
        for _ in 0..LAST_READS {
            if !self.pass_output_on(observer) {
                break;
            }
        }
        self.ending()
    }

    fn wait_for_activity(&self, until: Instant) -> io::Result<()> {
        let mut watched = vec![PollFd::new(&self.control, PollFlags::IN)];
        watched.extend(self.outputs.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        watched.extend(self.stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        signals::poll_until(&mut watched, until)
    }

    fn feed_stdin(&mut self) {
        let Some(pipe) = &mut self.stdin else { return };
        match pipe.write(self.unwritten) {
            Ok(written) => self.unwritten = &self.unwritten[written..],
            Err(error) if is_transient(&error) => {}
            // A command is free not to read its input.
            Err(_) => self.unwritten = &[],
        }
        if self.unwritten.is_empty() {
            self.stdin = None;
        }
    }

    /// Reads each stream once, so that a flood cannot starve the rest. True if anything came.
    fn pass_output_on(&mut self, observer: &mut dyn Observer) -> bool {
        let (mut has_read, mut wants_stop) = (false, false);
        self.outputs.retain(|(stream, pipe)| {
            self.buffer.clear();
            match rustix::io::read(pipe, spare_capacity(&mut self.buffer)) {
                Ok(0) => false,
                Ok(_) => {
                    has_read = true;
                    wants_stop |= observer.output(*stream, &self.buffer).is_break();
                    true
                }
                Err(error) => is_transient(&error.into()),
            }
        });
        if wants_stop {
            self.stop(Ending::Stopped);
        }
        has_read
    }

    /// Breaks once the supervisor has exited.
    fn read_reports(&mut self) -> ControlFlow<()> {
        match self.control.read_to_end(&mut self.reports) {
            Err(error) if is_transient(&error) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }

    fn stop(&mut self, reason: Ending) {
        if self.stop_reason.is_none() {
            self.stop_reason = Some(reason);
            self.give_up_at = Instant::now() + 2 * supervisor::LONGEST_STOP;
            protocol::ask_to_stop(&self.control);
        }
    }

    fn ending(&self) -> Result<Ending> {
        match Report::last_in(&self.reports) {
            Some(Report::Ended(Ending::TimedOut)) => Ok(Ending::TimedOut),
            Some(Report::Ended(ending)) => Ok(self.stop_reason.unwrap_or(ending)),
            Some(Report::Failed { cause, remedy: Some(remedy) }) => Err(problem(cause, remedy)),
            Some(Report::Failed { cause, remedy: None }) => Err(anyhow!(cause)),
            Some(Report::Started { pid }) => {
                self.end_orphans(pid);
                Err(anyhow!("the command was ended because its supervisor process was killed"))
            }
            // Ctrl-C reaches a supervisor that has not left the terminal's session yet.
            None if signals::interrupted() => Ok(Ending::Interrupted),
            None => Err(anyhow!("the supervisor process ended before it started the command")),
        }
    }

    fn end_orphans(&self, command: i32) {
        if let Some(group) = Pid::from_raw(command) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        if let Some(run_id) = self.job.env.get("LOOPS_RUN") {
            end_strays(&run_id.to_string_lossy());
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
