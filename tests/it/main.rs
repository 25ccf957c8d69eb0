//! The one integration-test binary. Tests drive the `loops` program in a sealed [`support::World`].
//!
//! Those marked `ignore` need outside tools; `.ci/run` installs the tools and runs them.

mod drafts;
mod faults;
mod guards;
mod heartbeat;
mod insight;
mod manual;
mod proof;
mod support;
mod teams;
mod templates;
