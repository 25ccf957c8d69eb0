//! INT, TERM and HUP set a flag, so that a run can save its work before `loops` exits.

use std::{
    ffi::c_int,
    io,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, Timespec, poll},
    io::Errno,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Bounds the delay when a signal lands between a look at the flag and the wait that follows.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub fn install() -> Result<()> {
    for signal in interrupts() {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))
            .context("cannot handle signals")?;
    }
    Ok(())
}

pub(super) fn forget() {
    INTERRUPTED.store(false, Ordering::SeqCst);
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// Returns false, at once, if `loops` is interrupted.
pub fn sleep(duration: Duration) -> bool {
    let until = Instant::now() + duration;
    while !interrupted() && Instant::now() < until {
        // With nothing to watch, the only failure is the signal that the loop looks for.
        let _ = poll_until(&mut [], until);
    }
    !interrupted()
}

/// Waits for one of the files, a signal or the time, and may return early.
pub(super) fn poll_until(files: &mut [PollFd], until: Instant) -> io::Result<()> {
    let timeout = until.saturating_duration_since(Instant::now()).min(LONGEST_WAIT);
    match poll(files, Some(&Timespec::try_from(timeout).map_err(io::Error::other)?)) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn interrupts() -> impl Iterator<Item = c_int> {
    static IS_UNDER_NOHUP: LazyLock<bool> = LazyLock::new(|| is_ignored(SIGHUP) == Some(true));
    [SIGINT, SIGTERM].into_iter().chain((!*IS_UNDER_NOHUP).then_some(SIGHUP))
}

fn is_ignored(signal: c_int) -> Option<bool> {
    let status = fs_err::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(mask.trim(), 16).ok()? & (1 << (signal - 1)) != 0)
}
