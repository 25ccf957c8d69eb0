//! `JUnit` XML reports, as test runners write them.

use roxmltree::{Node, ParsingOptions};

use super::{finding::Finding, text};

#[derive(Debug, Default)]
pub struct Report {
    pub failed: Vec<Finding>,
    pub passed: Vec<String>,
}

pub fn parse(xml: &str) -> Result<Report, String> {
    if xml.starts_with(char::REPLACEMENT_CHARACTER) && xml.contains('\0') {
        return Err("it is UTF-16; have it written as UTF-8".to_owned());
    }
    // Runners copy colour codes into it, which XML forbids.
    let xml = text::printable(xml);
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = roxmltree::Document::parse_with_options(xml.trim_start(), options)
        .map_err(|error| format!("it is not XML: {error}"))?;
    let root = document.root_element().tag_name().name();
    if !matches!(root, "testsuites" | "testsuite") {
        return Err(format!("it starts with <{root}>, not <testsuites> or <testsuite>"));
    }
    let mut report = Report::default();
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let child = |tag: &str| case.children().find(|node| node.has_tag_name(tag));
        let key = key(case);
        if let Some(failure) = child("failure").or_else(|| child("error")) {
            let texts = [
                failure.text(),
                failure.attribute("message"),
                child("system-err").and_then(|node| node.text()),
            ];
            let body = texts.into_iter().flatten().map(str::trim).find(|text| !text.is_empty());
            report.failed.push(Finding::titled(&key, &key, body.unwrap_or_default()));
        } else if child("skipped").is_none() {
            report.passed.push(key);
        }
    }
    Ok(report)
}

fn key(case: Node) -> String {
    let name = case.attribute("name").unwrap_or("unnamed").trim();
    match case.attribute("classname").map(str::trim) {
        Some(class) if !class.is_empty() && class != name => format!("{class}::{name}"),
        _ => name.to_owned(),
    }
}
