//! Turning a loop's history into better rules.

mod facts;

pub use facts::read_folder;
