//! Reading what a command printed, and the report that it wrote.

use std::path::Path;

use anyhow::Result;

use super::desk::{MOST_OUTPUT_BYTES, read_untrusted};
use crate::{
    exec::Output,
    git::remove_path,
    model::{
        junit,
        source::{InnerPath, Reading},
        text,
    },
};

/// Both streams as one clean text.
pub fn printed(output: &Output) -> String {
    let (out, err) = (text::decode(&output.stdout), text::decode(&output.stderr));
    text::printable(&if out.is_empty() || out.ends_with('\n') {
        out + &err
    } else {
        format!("{out}\n{err}")
    })
}

/// Removes an old report, so that only this command's can count. Links on the way are not followed.
pub fn clear_report(dir: &Path, reading: Option<&Reading>) -> Result<()> {
    match reading {
        Some(Reading::Junit(path)) => {
            report_path(dir, path).map_or(Ok(()), |path| remove_path(&path))
        }
        _ => Ok(()),
    }
}

fn report_path(dir: &Path, InnerPath(path): &InnerPath) -> Option<std::path::PathBuf> {
    let path = dir.join(path);
    let folder = path.parent()?.canonicalize().ok().filter(|folder| folder.starts_with(dir))?;
    Some(folder.join(path.file_name()?))
}

pub fn read_report(dir: &Path, path: &InnerPath) -> Result<junit::Report, String> {
    let xml =
        report_path(dir, path).and_then(|path| read_untrusted(&path, MOST_OUTPUT_BYTES as u64));
    let xml = xml.ok_or_else(|| format!("it wrote no report at {}", path.0))?;
    junit::parse(&text::decode(&xml))
        .map_err(|cause| format!("{} is no JUnit report: {cause}", path.0))
}

pub(super) fn last_words(output: &Output) -> String {
    let words =
        text::decode(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines: Vec<_> = words.lines().filter(|line| !line.trim().is_empty()).collect();
    let first_error = lines.iter().position(|line| line.to_lowercase().starts_with("error"));
    let shown: Vec<_> = lines
        .iter()
        .skip(first_error.unwrap_or(lines.len().saturating_sub(3)))
        .take(3)
        .copied()
        .collect();
    if shown.is_empty() {
        format!("it {}", output.ending)
    } else {
        format!("it {}: {}", output.ending, shown.join(" "))
    }
}
