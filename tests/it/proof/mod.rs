//! Checks, evidence, the three roles, and what happens after a merge.
