//! Making outside text safe to store and to show.

use std::fmt::Write;

use super::spelling::composed;

/// A file's text without a byte-order mark, and with LF for its line ends.
pub fn decode(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    // Beside LF, a lone CR ends no line: a progress bar wrote it.
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    text.trim_start_matches('\u{feff}').replace(line_end, "\n")
}

/// `text` without escape codes, control characters or direction overrides.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Line by line, so that an unfinished escape code cannot swallow the rest.
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string());
    let mut clean = lines.collect::<Vec<_>>().join("\n");
    clean.retain(|c| !is_hidden(c));
    clean
}

/// `text` on one printable line of at most `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= most {
        return line;
    }
    line.chars().take(most.saturating_sub(1)).chain(['…']).collect()
}

/// The start and the end of `text` in about `most` bytes, saying what was left out.
pub fn abridge(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(most / 3);
    let tail = text.ceil_char_boundary(text.len() - most * 2 / 3);
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..])
}

pub fn indent(text: &str, margin: &str) -> String {
    text.lines().fold(String::new(), |mut all, line| {
        let _ = writeln!(all, "{}{line}", if line.is_empty() { margin.trim_end() } else { margin });
        all
    })
}

/// "1 lane", "2 lanes".
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) if !stem.ends_with(['a', 'e']) => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// Whether `text` holds `key` as a whole, not as part of a longer name.
pub fn names(text: &str, key: &str) -> bool {
    let [text, key] = [text, key].map(|it| if key.is_ascii() { it.into() } else { composed(it) });
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let continues = |mut rest: Box<dyn Iterator<Item = char> + '_>| match rest.next() {
        Some('-') => rest.next().is_some_and(is_word),
        next => next.is_some_and(|c| c.is_ascii() && is_word(c)),
    };
    !key.is_empty()
        && text.match_indices(&*key).any(|(at, _)| {
            !continues(Box::new(text[..at].chars().rev()))
                && !continues(Box::new(text[at + key.len()..].chars()))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_do_not_survive() {
        assert_eq!(printable("\x1b[31mred\x1b[0m\x07\n\x1b]0;title\nnext\u{202e}"), "red\n\nnext");
    }

    #[test]
    fn a_key_is_named_only_as_a_whole() {
        assert!(names("see `tests::add`.", "tests::add"));
        assert!(names("测试tests::add失败", "tests::add"));
        assert!(names("see cafe\u{301}.", "café") && names("see café.", "cafe\u{301}"));
        assert!(!names("tests::add_two fails", "tests::add"));
        assert!(!names("bug-12 and bug-1-b", "bug-1"));
    }
}
