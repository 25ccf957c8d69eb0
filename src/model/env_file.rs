//! The `NAME=value` lines of `env_file`. No error quotes a value, since any may be a secret.

use std::collections::BTreeMap;

use anyhow::Result;
use regex::{Captures, Regex};

use super::text;
use crate::error::problem;

/// Stands on both sides of a `$NAME`. A file that has it is refused.
const MARK: char = '\0';

/// `$NAME` is what `outer` gives, or else what an earlier line set.
pub fn parse(
    file: &[u8],
    outer: impl Fn(&str) -> Option<String>,
) -> Result<BTreeMap<String, String>> {
    let not_utf8 = |what: &str| problem(format!("{what} is not UTF-8 text"), "save it as UTF-8");
    if file.contains(&0) {
        return Err(not_utf8("env_file"));
    }
    let (text, is_utf8) = (mark_references(text::decode(file)), str::from_utf8(file).is_ok());
    let mut variables = BTreeMap::<String, String>::new();
    for line in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = line.map_err(|error| not_an_assignment(&text, &error))?;
        if !is_utf8 && value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(not_utf8(&format!("{name} in env_file")));
        }
        let value = fill_in(&value, |name| outer(name).or_else(|| variables.get(name).cloned()));
        let value = value.ok_or_else(|| {
            problem(
                format!("{name} in env_file has a `$` before a name that is not set"),
                "put the value in single quotes to keep the `$`, or set that variable",
            )
        })?;
        variables.insert(name, value);
    }
    Ok(variables)
}

/// Escapes each `$NAME`, because `dotenvy` ends a name at `_` and drops one that is not set. The
/// backslash comes back only from inside single quotes.
fn mark_references(text: String) -> String {
    if !text.contains('$') {
        return text;
    }
    // An escaped character is matched only to be passed over.
    let pattern = Regex::new(r"\\.|(?<reference>\$(\{[[:word:]]+\}|[{(]|[[:word:]]*))");
    let mark = |found: &Captures| match found.name("reference") {
        Some(reference) => format!("{MARK}\\{}{MARK}", reference.as_str()),
        None => found[0].to_owned(),
    };
    pattern.expect("the pattern is tested").replace_all(&text, mark).into_owned()
}

/// `None` if a variable that it names is not set.
fn fill_in(marked: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let fill = |(position, piece): (usize, &str)| match piece.strip_prefix('\\') {
        _ if position % 2 == 0 || piece == "$" => Some(piece.to_owned()),
        Some(quoted) => Some(quoted.to_owned()),
        None => variable(piece.trim_matches(['$', '{', '}'])),
    };
    marked.split(MARK).enumerate().map(fill).collect()
}

fn not_an_assignment(text: &str, error: &dotenvy::Error) -> anyhow::Error {
    let line = match error {
        dotenvy::Error::LineParse(rest, _) => {
            text.lines().position(|line| line.contains(rest.trim()))
        }
        _ => None,
    };
    let place = line.map_or(String::new(), |line| format!(":{}", line + 1));
    problem(
        format!("env_file{place} is not NAME=value"),
        "correct that line; put a value with a space, $, \\ or \" in single quotes",
    )
}
