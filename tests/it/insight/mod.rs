//! Learning from the log: cost, the dashboard and evolve.

mod browser;
mod cost;
mod dashboard;
mod evolve;
mod proposals;
mod scripted;
