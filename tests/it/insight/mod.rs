//! Learning from the log: cost, the dashboard and evolve.
