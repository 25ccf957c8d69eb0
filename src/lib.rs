//! Each module may use those below it, never those above:
//! `cli`; `view`; `engine`; `agent`; `git`, `exec`; `policy`; `model`.

pub mod agent;
pub mod cli;
pub mod clock;
pub mod engine;
pub mod error;
pub mod exec;
pub mod git;
pub mod forge;
pub mod http;
pub mod model;
pub mod notify;
pub mod policy;
pub mod view;
pub mod scheduler;
