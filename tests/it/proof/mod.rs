//! Checks, evidence, the three roles, and what happens after a merge.

mod checks;
mod evidence;
mod feedback;
mod project;
mod real_cargo;
mod roles;
mod verify;
mod watching;
mod web;
mod wrong_verdicts;
