//! What `loops` stores, and its Markdown. Nothing here does I/O.

pub mod money;
