//! Remotes, forges, schedulers and notifications.

mod forges;
mod joining;
mod lanes;
mod network;
mod notices;
mod notifications;
mod pull_requests;
mod races;
mod schedulers;
mod team;
mod wip;
mod workflow;
