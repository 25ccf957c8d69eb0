//! Reading what the checks printed back out of an entry's `checks.md`.

const MARGIN: &str = "    ";
const WITHOUT_FIX: &str = "\nWithout the fix:\n";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Printed {
    pub output: String,
    /// On the base, for a check with a `proof`.
    pub without_fix: String,
}

/// One for each check, in the order of the entry's evidence.
pub fn printed(report: &str) -> Vec<Printed> {
    let starts = report.match_indices("\n## ").map(|(at, mark)| at + mark.len());
    // A command may run over several lines, and have comments.
    let starts: Vec<_> = starts
        .filter(|at| ["Passed: ", "Failed: "].iter().any(|word| report[*at..].starts_with(word)))
        .collect();
    let ends = starts.iter().skip(1).map(|next| next - "## ".len()).chain([report.len()]);
    let read = |section: &str| {
        let (own, base) = section.split_once(WITHOUT_FIX).unwrap_or((section, ""));
        Printed { output: closing_block(own), without_fix: closing_block(base) }
    };
    starts.iter().zip(ends).map(|(start, end)| read(&report[*start..end])).collect()
}

/// The indented lines with which `text` ends.
fn closing_block(text: &str) -> String {
    let lines = text.lines().rev();
    let mut lines: Vec<_> = lines
        .map_while(|line| line.strip_prefix(MARGIN).or(line.is_empty().then_some(line)))
        .collect();
    lines.reverse();
    lines.join("\n").trim_matches('\n').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_of_several_lines_is_neither_a_check_nor_output() {
        let report = "# Checks on 1\n\n## Passed: if true; then\n    make\n## all\nfi\n\n1s: ok\n\n    \
                      one\n\n    two\n\nWithout the fix:\n\n    red\n\n## Failed: b\n\n1s: silent\n";
        let first = Printed { output: "one\n\ntwo".to_owned(), without_fix: "red".to_owned() };
        assert_eq!(printed(report), [first, Printed::default()]);
    }
}
