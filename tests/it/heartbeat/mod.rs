//! The core: set-up, ticks, the journal, discovery, lanes, the inbox and the hooks.
