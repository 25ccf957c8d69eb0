//! The `NAME=value` lines of `env_file`.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::error::problem;

/// No error quotes the file, since any line may hold a secret.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    if text.contains('\0') {
        return Err(problem("env_file is not UTF-8 text", "save it as UTF-8"));
    }
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        let line = match &error {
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
    })
}
