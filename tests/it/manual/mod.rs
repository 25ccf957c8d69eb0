//! What a new user meets first: the example, the first tick, and a manual that is up to date.

mod example;
mod first_tick;
mod long_logs;
mod mistakes;
mod reference;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
