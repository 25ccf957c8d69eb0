//! Remotes, forges, schedulers and notifications.

mod forges;
mod notifications;
mod schedulers;
