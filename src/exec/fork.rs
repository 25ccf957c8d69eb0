//! Making the supervisor's process. A copy of this one costs a third of starting the program again.

#![expect(unsafe_code, reason = "the standard library cannot fork without starting a program")]

use std::{io, panic::AssertUnwindSafe};

use rustix::process::Pid;

pub enum Side {
    Parent { child: Pid },
    Child(Exit),
}

/// The only way for the copy to end, so that it never goes on with the original's work.
pub struct Exit(());

pub fn fork() -> io::Result<Side> {
    // SAFETY: `loops` has one thread, except for a lookup of a host name that timed out. That
    // holds no lock but the resolver's, which the copy does not use, and the allocator's, which
    // the C library hands over at a fork.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Pid::from_raw(pid).map_or(Side::Child(Exit(())), |child| Side::Parent { child }))
}

impl Exit {
    #[expect(clippy::unused_self, reason = "it proves that this is the copy")]
    pub fn after(self, work: impl FnOnce()) -> ! {
        let has_panicked = std::panic::catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it runs no destructor and flushes no buffer, which are the original's.
        unsafe { libc::_exit(has_panicked.into()) }
    }
}

/// Changes what `ps` shows, so that `pkill loops` and `pkill -f "loops tick"` miss this process.
#[cfg(target_os = "linux")]
pub fn rename_process(name: &std::ffi::CStr) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let _ = rustix::thread::set_name(name);
    let length = std::env::args_os().map(|argument| argument.len() + 1).sum();
    // SAFETY: this is `argv[0]`. The kernel puts the arguments end to end in writable memory, and
    // nothing holds a reference to them.
    let arguments = unsafe { std::slice::from_raw_parts_mut(program_invocation_name, length) };
    arguments.fill(0);
    let shown = name.count_bytes().min(length.saturating_sub(1));
    arguments[..shown].copy_from_slice(&name.to_bytes()[..shown]);
}
