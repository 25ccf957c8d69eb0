//! Agents inside guard rails: fuses, supervisor, sandbox, fence and secrets.

mod builds;
mod dead_runs;
mod doctor;
mod executor;
mod failures;
mod fence;
mod fuses;
mod memory;
mod real_clis;
mod sandbox;
pub mod scripted;
mod secrets;
mod supervisor;
