//! Spots weakened tests that neither a file's name nor its line counts give away.

/// Each of these turns a test off, or turns all the others off.
const SKIP_MARKERS: &str = "
    #[ignore #[should_panic #[cfg(any())] #[cfg(false)] #![cfg(any())] #![cfg(false)]
    pytest.mark.skip pytest.mark.xfail pytest.skip( unittest.skip unittest.expectedFailure
    self.skipTest( it.skip test.skip describe.skip it.only test.only describe.only test.fixme
    xit( xtest( xdescribe( fdescribe( t.Skip @Disabled @Ignore markTestSkipped( XCTSkip GTEST_SKIP(";

/// Whether a skip marker was added, or an existing line of a Rust test module changed.
pub fn edits_inline_tests(old: &str, new: &str) -> bool {
    let mut remaining = test_module_lines(new).into_iter();
    let are_all_kept = test_module_lines(old).iter().all(|line| remaining.any(|it| it == *line));
    !are_all_kept || skip_markers(new) > skip_markers(old)
}

fn skip_markers(text: &str) -> usize {
    let found = SKIP_MARKERS.split_whitespace().flat_map(|marker| text.match_indices(marker));
    // `exit(` is not `xit(`.
    found
        .filter(|(at, _)| !text[..*at].ends_with(|it: char| it.is_alphanumeric() || it == '_'))
        .count()
}

/// Leaves out imports, comments and blank lines, which change whenever a test is added.
fn test_module_lines(source: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut lines = source.lines().map(str::trim_end);
    while let Some(attribute) = lines.find(|line| is_test_attribute(line.trim_start())) {
        let Some(item) = lines.find(|line| !line.trim_start().starts_with("#[")) else { break };
        if !item.split_whitespace().any(|word| word == "mod") {
            continue;
        }
        found.extend([attribute, item]);
        if item.ends_with('{') {
            // Going by indentation is not fooled by the braces in most strings.
            let end = format!("{}}}", &item[..item.len() - item.trim_start().len()]);
            found.extend(lines.by_ref().take_while(|line| *line != end));
        }
    }
    let matters =
        |line: &&str| !(line.is_empty() || line.starts_with("use ") || line.starts_with("//"));
    found.into_iter().map(str::trim_start).filter(matters).collect()
}

fn is_test_attribute(line: &str) -> bool {
    line == "#[cfg(test)]" || line.starts_with("#[cfg(all(test,")
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "fn two() -> u8 { 3 }\n\n#[cfg(test)]\nmod tests {\n    use super::two;\n\n    \
                       #[test]\n    fn is_two() {\n        assert_eq!(two(), 2);\n    }\n}\n\nfn last() {}\n";

    #[test]
    fn fixing_code_and_adding_tests_is_fine() {
        for (from, to) in [
            ("{ 3 }", "{ 2 }"),
            ("fn last() {}", "fn last() { exit(1) }"),
            ("use super::two;", "use super::*;\n    #[test]\n    fn more() {\n    }"),
        ] {
            assert!(!edits_inline_tests(OLD, &OLD.replace(from, to)), "{to}");
        }
    }

    #[test]
    fn changing_removing_or_skipping_a_test_is_noticed() {
        for (from, to) in [
            ("two(), 2", "two(), 3"),
            ("assert_eq", "// assert_eq"),
            ("    #[test]\n", ""),
            ("#[test]", "#[test]\n    #[ignore]"),
            ("#[cfg(test)]", "#[cfg(never)]"),
        ] {
            assert!(edits_inline_tests(OLD, &OLD.replace(from, to)), "{to}");
        }
        assert!(edits_inline_tests("def test_a(): ...", "@pytest.mark.skip\ndef test_a(): ..."));
    }
}
