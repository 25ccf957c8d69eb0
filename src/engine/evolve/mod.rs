//! Turning a loop's history into better rules.

mod facts;
mod study;

pub use study::{Assessment, Study, is_due};
