//! Turning a loop's history into better rules.

mod facts;
mod study;

pub use facts::read_folder;
pub use study::{Assessment, Study, is_due};
