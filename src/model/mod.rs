//! What `loops` stores, and its Markdown. Nothing here does I/O.

pub mod agent;
pub mod money;
