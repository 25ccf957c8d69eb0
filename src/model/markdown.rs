//! Finding sections in Markdown that people wrote, and putting outside text into Markdown.

use std::ops::Range;

use comrak::{Arena, Options, nodes::NodeValue};

use super::text;

/// A heading and what stands under it, in lines counted from zero.
pub struct Section {
    pub title: String,
    pub lines: Range<usize>,
    heading_line: usize,
}

impl Section {
    /// Headings carry emoji, suffixes and any letter case: `🎯 GOAL (this week)` is `goal`.
    pub fn is(&self, word: &str) -> bool {
        let title = self.title.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
        title.starts_with(word) && text::names(&title, word)
    }
}

pub fn sections(markdown: &str) -> Vec<Section> {
    let arena = Arena::new();
    let headings: Vec<_> = comrak::parse_document(&arena, markdown, &Options::default())
        .children()
        .filter_map(|node| {
            let data = node.data.borrow();
            let NodeValue::Heading(heading) = &data.value else { return None };
            Some((heading.level, data.sourcepos, node.collect_text()))
        })
        .collect();
    let last = markdown.lines().count();
    let section =
        |(index, (level, at, title)): (usize, &(u8, comrak::nodes::Sourcepos, String))| {
            let next = headings[index + 1..].iter().find(|(other, ..)| other <= level);
            Section {
                title: title.clone(),
                heading_line: at.start.line - 1,
                lines: at.end.line..next.map_or(last, |(_, at, _)| at.start.line - 1),
            }
        };
    headings.iter().enumerate().map(section).collect()
}

/// The text under the first heading that is `word`.
pub fn section_text(markdown: &str, word: &str) -> Option<String> {
    let section = sections(markdown).into_iter().find(|section| section.is(word))?;
    let lines: Vec<_> =
        markdown.lines().skip(section.lines.start).take(section.lines.len()).collect();
    Some(lines.join("\n").trim().to_owned())
}

/// `markdown` without the first heading that is `word`, and what stands under it.
pub fn without_section(markdown: &str, word: &str) -> String {
    let section = sections(markdown).into_iter().find(|section| section.is(word));
    let cut = section.map_or(0..0, |section| section.heading_line..section.lines.end);
    let lines = markdown.split_inclusive('\n').enumerate();
    lines.filter(|(number, _)| !cut.contains(number)).map(|(_, line)| line).collect()
}

/// Outside text as a code block that nothing in it can close.
pub fn fenced(label: &str, content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{label}\n{}\n{fence}\n", content.trim_end())
}

const MARGIN: &str = "    ";

/// Outside text as an indented block, which stays text wherever Markdown is shown.
pub fn code_block(content: &str) -> String {
    text::indent(content, MARGIN)
}

/// Undoes [`code_block`]. A line that a person added needs no margin.
pub fn from_code_block<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines: Vec<_> = lines.map(|line| line.strip_prefix(MARGIN).unwrap_or(line)).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}

/// One line of outside text that makes no link, image or tag.
pub fn inert(line: &str) -> String {
    // A backslash that is there already would cancel ours.
    with_backslashes(line, |count| count * 2 + 1)
}

/// Undoes [`inert`].
pub fn plain(line: &str) -> String {
    with_backslashes(line, |count| count / 2)
}

/// Changes the number of backslashes before each `<`, and between each `]` and `(`.
fn with_backslashes(line: &str, change: impl Fn(usize) -> usize) -> String {
    let mut changed = String::with_capacity(line.len());
    for piece in line.split_inclusive(['<', '(']) {
        let before = piece.strip_suffix(['<', '(']).unwrap_or(piece);
        let (text, mark) = (before.trim_end_matches('\\'), &piece[before.len()..]);
        if mark == "<" || (mark == "(" && text.ends_with(']')) {
            changed.extend([text, &"\\".repeat(change(before.len() - text.len())), mark]);
        } else {
            changed.push_str(piece);
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_does_not_revive_a_tag() {
        let html = comrak::markdown_to_html(&inert(r"\<b> [a]\(b) [a](b)"), &Options::default());
        assert_eq!(html, "<p>\\&lt;b&gt; [a]\\(b) [a](b)</p>\n");
    }

    #[test]
    fn finds_a_decorated_heading_and_skips_code() {
        let body =
            "```\n# State\n```\n## 🧠 STATE（初始）\nremember\n### more\nthis\n## Statement\nno";
        assert_eq!(section_text(body, "state").unwrap(), "remember\n### more\nthis");
        assert_eq!(section_text(body, "goal"), None);
    }
}
