//! The one way to start a child process: supervised, bounded in time and, if asked, sandboxed.
//!
//! ```text
//! loops --control socket--> supervisor (own session) --> command (own process group, sandbox)
//!   ^------------------- stdin, stdout, stderr ------------'
//! ```

mod capture;
pub mod env;
mod fork;
mod job;
mod processes;
mod protocol;
mod running;
pub mod sandbox;
pub mod signals;
mod supervisor;

pub use capture::Output;
pub use env::Env;
pub use job::{Ending, Job, Observer, SoftStop, Stream};
pub use processes::{end_strays, is_in_use};
pub use sandbox::Sandbox;
