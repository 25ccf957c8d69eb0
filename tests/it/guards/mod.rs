//! Agents inside guard rails: fuses, supervisor, sandbox, fence and secrets.

mod real_clis;
