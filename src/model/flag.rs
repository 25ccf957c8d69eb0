//! The flags that agents raise. The others follow from a commit, and are made anew with each verdict.

use std::fmt::Display;

use super::text;

const SAYS: &str = " says: ";

pub fn raised_by(who: impl Display, words: &str) -> String {
    format!("the {who}{SAYS}{}", text::one_line(words, 300))
}

pub fn is_an_agent_s(flag: &str) -> bool {
    let speaker = flag.strip_prefix("the ").and_then(|rest| rest.split_once(SAYS));
    speaker.is_some_and(|(who, _)| !who.contains(' '))
}
