//! Questions about other processes: from `/proc` on Linux, and from `ps` and `lsof` elsewhere.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

const STRAY_PATIENCE: Duration = Duration::from_secs(2);

/// Ends this user's processes that belong to a run whose `loops` and supervisor were both killed.
pub fn end_strays(run_id: &str) {
    let marker = format!("LOOPS_RUN={run_id}");
    let until = Instant::now() + STRAY_PATIENCE;
    // Look again until none is left: one may fork while the others are being ended.
    while Instant::now() < until {
        let strays = system::with_variable(&marker).into_iter().filter(|&pid| pid != getpid());
        if strays.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether another process has its working directory inside `dir`.
pub fn is_in_use(dir: &Path) -> bool {
    fs_err::canonicalize(dir).is_ok_and(|dir| {
        system::working_dirs().iter().any(|(pid, cwd)| *pid != getpid() && cwd.starts_with(&dir))
    })
}

/// Signals everything below this process, which started `command` as the leader of a group.
pub(super) fn signal_descendants(command: Pid, signal: Signal) {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (pid, parent) in system::parents() {
        children.entry(parent).or_default().push(pid);
    }
    // Signalling the group cannot be outrun by forking, and finds orphans that nobody adopted.
    // TERM spares it on Linux only so that no process gets that signal twice.
    if signal == Signal::KILL || !cfg!(target_os = "linux") {
        let _ = kill_process_group(command, signal);
    }
    let mut pending = children.remove(&getpid()).unwrap_or_default();
    while let Some(pid) = pending.pop() {
        let _ = kill_process(pid, signal);
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&raw| raw > 0)?)
}

#[cfg(target_os = "linux")]
mod system {
    use std::{
        os::unix::fs::MetadataExt,
        path::{Path, PathBuf},
    };

    use rustix::process::{Pid, geteuid};

    use super::parse_pid;

    pub fn parents() -> Vec<(Pid, Pid)> {
        read_each(|folder| {
            let stat = fs_err::read(folder.join("stat")).ok()?;
            // The process's name comes first, in brackets, and may hold any character.
            let stat = String::from_utf8_lossy(&stat);
            parse_pid(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?)
        })
    }

    pub fn with_variable(assignment: &str) -> Vec<Pid> {
        let found = read_each(|folder| {
            fs_err::metadata(folder).ok().filter(|it| it.uid() == geteuid().as_raw())?;
            let environ = fs_err::read(folder.join("environ")).ok()?;
            environ.split(|&byte| byte == 0).any(|it| it == assignment.as_bytes()).then_some(())
        });
        found.into_iter().map(|(pid, ())| pid).collect()
    }

    pub fn working_dirs() -> Vec<(Pid, PathBuf)> {
        read_each(|folder| fs_err::read_link(folder.join("cwd")).ok())
    }

    fn read_each<T>(read: impl Fn(&Path) -> Option<T>) -> Vec<(Pid, T)> {
        let entries = fs_err::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|it| Some((parse_pid(it.file_name().to_str()?)?, read(&it.path())?)))
            .collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{path::PathBuf, process::Command};

    use rustix::process::{Pid, geteuid};

    use super::parse_pid;

    pub fn parents() -> Vec<(Pid, Pid)> {
        let table = output_of("/bin/ps", &["-axo", "pid=,ppid="]);
        let rows = table.lines().map(|line| line.split_whitespace().map(parse_pid));
        rows.filter_map(|mut row| row.next()?.zip(row.next()?)).collect()
    }

    pub fn with_variable(assignment: &str) -> Vec<Pid> {
        let user = geteuid().as_raw().to_string();
        output_of("/bin/ps", &["-Eww", "-U", &user, "-o", "pid=,command="])
            .lines()
            .filter(|line| line.split_whitespace().any(|word| word == assignment))
            .filter_map(|line| parse_pid(line.split_whitespace().next()?))
            .collect()
    }

    pub fn working_dirs() -> Vec<(Pid, PathBuf)> {
        let mut pid = None;
        output_of("/usr/sbin/lsof", &["-w", "-d", "cwd", "-Fpn"])
            .lines()
            .filter_map(|line| {
                pid = line.strip_prefix('p').map_or(pid, parse_pid);
                Some((pid?, line.strip_prefix('n')?.into()))
            })
            .collect()
    }

    /// Not a job, because the supervisor itself asks.
    fn output_of(program: &str, arguments: &[&str]) -> String {
        let output = Command::new(program).args(arguments).current_dir("/").output();
        output.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
    }
}
