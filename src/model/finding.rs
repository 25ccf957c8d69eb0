//! Findings, and reading them from what a command prints.

use std::{cmp::Ordering, collections::BTreeMap, fmt, ops::Add};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::{json, source::Pattern, text};

const EXCERPT_LINES: usize = 25;

/// The higher goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Priority(f64);

impl Priority {
    pub fn rank(self, other: Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let number = text.trim().parse::<f64>().ok().filter(|number| number.abs() < 1e15);
        number
            .map(|number| Self(number + 0.0))
            .ok_or_else(|| format!("the priority `{text}` is not a number"))
    }
}

impl Add for Priority {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-9e14, 9e14))
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Priority {
    #[expect(clippy::cast_possible_truncation, reason = "whole, and far inside the range")]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            to.serialize_i64(self.0 as i64)
        } else {
            to.serialize_f64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Priority {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&f64::deserialize(from)?.to_string()).map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub key: String,
    pub title: String,
    pub body: String,
    pub priority: Option<Priority>,
    pub url: Option<String>,
    pub rev: Option<String>,
    pub last_seen: Option<Timestamp>,
    /// For the agent's eyes; never committed.
    pub private: Option<String>,
    /// The cursor with which the source gives `private` again, if not the one that it was given.
    pub private_cursor: Option<String>,
}

impl Finding {
    pub fn titled(
        key: impl Into<String>,
        title: impl Into<String>,
        body: impl Into<String>,
    ) -> Self {
        Self { key: key.into(), title: title.into(), body: body.into(), ..Self::default() }
    }

    fn from_fields(field: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let field = |name| field(name).filter(|value| !value.trim().is_empty());
        let key =
            field("key").or_else(|| field("title")).ok_or("it has neither `key` nor `title`")?;
        Ok(Self {
            title: field("title").unwrap_or_else(|| key.clone()),
            key,
            body: field("body").unwrap_or_default(),
            priority: field("priority").map(|priority| Priority::parse(&priority)).transpose()?,
            url: field("url"),
            rev: field("rev"),
            last_seen: field("last_seen").map(|time| instant(&time)).transpose()?,
            private: field("private"),
            private_cursor: field("private_cursor").map(|cursor| text::one_line(&cursor, 4096)),
        })
    }
}

fn instant(text: &str) -> Result<Timestamp, String> {
    (text.parse().ok()).or_else(|| Timestamp::from_second(text.parse().ok()?).ok()).ok_or_else(
        || {
            format!(
                "`last_seen` is `{text}`, not a time with an offset such as 2027-01-04T06:00:00Z"
            )
        },
    )
}

/// All that one source said.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub findings: Vec<Finding>,
    pub metrics: BTreeMap<String, f64>,
    pub cursor: Option<String>,
}

impl Listing {
    /// Reads plain lines and JSON lines, in any mix.
    pub fn from_lines(output: &str) -> Result<Self, String> {
        let mut listing = Self::default();
        for (number, line) in (1..).zip(output.lines().map(str::trim)) {
            listing
                .read_line(line)
                .map_err(|cause| format!("line {number} of its output: {cause}"))?;
        }
        Ok(listing)
    }

    fn read_line(&mut self, line: &str) -> Result<(), String> {
        let opens = |bracket: char, next: [char; 2]| {
            line.strip_prefix(bracket)
                .map(str::trim_start)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(next))
        };
        if line.is_empty() || line == "[]" {
            return Ok(());
        }
        if opens('[', ['{', '{']) {
            return Err("a JSON array; print one object per line, as `jq -c '.[]'` does".to_owned());
        }
        if !opens('{', ['"', '\'']) {
            self.findings.push(Finding::titled(line, line, ""));
            return Ok(());
        }
        let object: serde_json::Map<String, Value> =
            json::parse(line.as_bytes()).map_err(|error| {
                format!("broken JSON ({error}); print each object on one line, as `jq -c` does")
            })?;
        let field = |name: &str| match object.get(name)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        if let Some(metric) = field("metric") {
            let value = field("value")
                .and_then(|value| value.parse::<f64>().ok())
                .filter(|value| value.is_finite());
            self.metrics.insert(
                text::one_line(&metric, 60),
                value.ok_or("a metric needs a number as its `value`")?,
            );
        }
        self.cursor = field("cursor").or(self.cursor.take());
        let has = |names: [&str; 2]| names.iter().any(|name| object.contains_key(*name));
        if has(["key", "title"]) || !has(["metric", "cursor"]) {
            self.findings.push(Finding::from_fields(field)?);
        }
        Ok(())
    }
}

/// A finding for each line that `pattern` matches. Its named groups fill the fields.
pub fn matches(pattern: &Pattern, output: &str) -> Result<Vec<Finding>, String> {
    if output.is_empty() {
        return Ok(Vec::new());
    }
    let regex = pattern.compile()?;
    let lines: Vec<_> = output.lines().collect();
    let hits: Vec<_> = lines.iter().map(|line| regex.captures(line)).collect();
    let mut findings = Vec::new();
    for (at, groups) in hits.iter().enumerate().filter_map(|(at, hit)| Some((at, hit.as_ref()?))) {
        let line = lines[at];
        let group = |name: &str| groups.name(name).map(|found| found.as_str().to_owned());
        let field =
            |name: &str| group(name).or_else(|| (name == "key").then(|| line.trim().to_owned()));
        let mut finding = Finding::from_fields(field)
            .map_err(|cause| format!("`{}`: {cause}", text::one_line(line, 80)))?;
        if finding.body.is_empty() {
            // The search is per finding, so it is spent on the first ones only.
            let is_hit = |at: usize| hits[at].is_some();
            let detail = (findings.len() < 100)
                .then(|| excerpt(&lines, &finding.key, is_hit))
                .filter(|detail| !detail.is_empty());
            format!("{line}\n\n{}", detail.unwrap_or_else(|| indented_below(&lines, at, is_hit)))
                .trim()
                .clone_into(&mut finding.body);
        }
        findings.push(finding);
    }
    Ok(findings)
}

/// What Jest and TAP print about a failure: the deeper lines that follow it.
fn indented_below(lines: &[&str], hit: usize, is_hit: impl Fn(usize) -> bool) -> String {
    let depth = |at: usize| lines[at].len() - lines[at].trim_start().len();
    let belongs =
        |&at: &usize| !is_hit(at) && (lines[at].trim().is_empty() || depth(at) > depth(hit));
    let block = (hit + 1..lines.len()).take_while(belongs).take(EXCERPT_LINES);
    block.map(|at| lines[at]).collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned()
}

/// What a test runner prints about `key` under a rule such as `---- key ----`.
fn excerpt(lines: &[&str], key: &str, is_hit: impl Fn(usize) -> bool) -> String {
    let is_rule = |line: &str| ["---", "___", "==="].iter().any(|rule| line.starts_with(rule));
    let name = key.rsplit("::").next().unwrap_or(key);
    let find = |name| {
        (0..lines.len())
            .find(|&at| is_rule(lines[at]) && !is_hit(at) && text::names(lines[at], name))
    };
    let Some(start) = find(key).or_else(|| find(name)) else { return String::new() };
    let block =
        lines[start + 1..].iter().take_while(|line| !is_rule(line) && **line != "failures:");
    // Which failure gets this hint depends on the order of threads.
    let block = block.filter(|line| !line.starts_with("note: run with `RUST_BACKTRACE"));
    block.take(EXCERPT_LINES).copied().collect::<Vec<_>>().join("\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_mix_of_plain_and_json_lines() {
        let output = "plain\n\n{\"key\": 7, \"priority\": \"2\", \"url\": null}\n{\"metric\":\"m\",\"value\":1}\n{\"cursor\":9}\n{x} y";
        let listing = Listing::from_lines(output).unwrap();
        let keys: Vec<_> = listing.findings.iter().map(|finding| finding.key.as_str()).collect();
        assert_eq!(keys, ["plain", "7", "{x} y"]);
        assert_eq!(listing.findings[1].priority, Some(Priority(2.0)));
        assert_eq!((listing.metrics.len(), listing.cursor.as_deref()), (1, Some("9")));
    }

    #[test]
    fn json_that_is_not_one_object_per_line_is_refused() {
        for output in
            ["{\n  \"key\": 1\n}", "[{\"key\":1}]", "{\"key\": ", "{\"body\":\"x\"}", "{'key': 1}"]
        {
            assert!(Listing::from_lines(output).unwrap_err().starts_with("line 1"), "{output}");
        }
    }
}
