//! `JUnit` XML reports, as test runners write them.

use roxmltree::Node;

use super::finding::Finding;

#[derive(Debug, Default)]
pub struct Report {
    pub failed: Vec<Finding>,
    pub passed: Vec<String>,
    pub skipped: Vec<String>,
}

pub fn parse(xml: &str) -> Result<Report, String> {
    let document = roxmltree::Document::parse(xml.trim_start())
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
        } else if child("skipped").is_some() {
            report.skipped.push(key);
        } else {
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
