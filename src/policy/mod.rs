//! Pure decisions.

pub mod fence;
pub mod secrets;
