//! Choosing the lines of a check's output that a reviewer wants to read.

use std::cmp::Reverse;

use crate::model::text;

/// Stands for lines that were left out.
pub const GAP: &str = "[…]";

/// How a line starts that only says what the runner is busy with.
const CHATTER: &str = "Compiling |Downloading |Downloaded |Updating |Locking |Blocking |Finished `|\
    Running unittests|Running tests/|Doc-tests |running |failures:|note: run with `RUST_BACKTRACE|\
    error: test failed, to rerun|=== RUN|[…]";
const TALLY_WORDS: &str = "passed failed passing failing pass fail tests examples failures";
const ALARM_WORDS: &str = "error panicked fail assert exception expected";
/// After an alarm, the lines that usually explain it.
const CONTEXT: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Chatter,
    Plain,
    Cause,
    /// The entry's own test, or the runner's summary.
    Headline,
}

fn is_chatter(line: &str) -> bool {
    let line = line.trim_start();
    !line.contains(char::is_alphanumeric)
        || line.contains(" 0 passed; 0 failed")
        || CHATTER.split('|').any(|start| line.starts_with(start))
}

/// Such as "3 passed, 1 failed" or "# pass 3".
fn is_tally(line: &str) -> bool {
    let words: Vec<_> =
        line.split_whitespace().map(|word| word.trim_end_matches([',', ';', '.'])).collect();
    let counts = |number: &str, word: &str| {
        number.parse::<u32>().is_ok() && TALLY_WORDS.split(' ').any(|known| known == word)
    };
    words.windows(2).any(|pair| counts(pair[0], pair[1]))
        || matches!(words[..], [_, word, number] if counts(number, word))
}

fn is_alarm(line: &str) -> bool {
    let line = line.to_lowercase();
    !line.ends_with("ok") && ALARM_WORDS.split(' ').any(|word| line.contains(word))
}

/// The places of the lines with their worth, best first.
fn ranked(lines: &[&str], key: &str, has_failed: bool) -> Vec<(usize, Worth)> {
    let useful = || (0..lines.len()).filter(|&at| !is_chatter(lines[at]));
    let own = useful().find(|&at| text::names(lines[at], key));
    let tallies: Vec<_> = useful().filter(|&at| is_tally(lines[at])).collect();
    // Cargo sums up each test program: the summary that follows the entry's test is the one to
    // show.
    let red_tally = tallies.iter().find(|&&at| has_failed && lines[at].contains("FAILED"));
    let own_tally = tallies.iter().find(|&&at| own.is_some_and(|own| at > own));
    let tally = red_tally.or(own_tally).or(tallies.last()).copied();
    let mut last_alarm = None;
    let worth = |at: usize| {
        if is_chatter(lines[at]) {
            return Worth::Chatter;
        }
        if has_failed && is_alarm(lines[at]) && !tallies.contains(&at) {
            last_alarm = Some(at);
        }
        if [own, tally].contains(&Some(at)) {
            Worth::Headline
        } else if last_alarm.is_some_and(|alarm| at <= alarm + CONTEXT)
            && !lines[at].ends_with("ok")
            && !lines[at].starts_with("----")
        {
            Worth::Cause
        } else {
            Worth::Plain
        }
    };
    let mut ranked: Vec<_> = (0..lines.len()).map(worth).enumerate().collect();
    // The first cause explains the later ones; of plain lines, the last say most.
    ranked.sort_by_key(|&(at, worth)| {
        (Reverse(worth), if worth == Worth::Cause { at } else { lines.len() - at })
    });
    ranked
}

fn filled_lines(output: &str) -> Vec<&str> {
    output.lines().filter(|line| !line.trim().is_empty()).collect()
}

/// For the record: at most `most` lines, with the gaps marked.
pub fn useful_part(output: &str, key: &str, has_failed: bool, most: usize) -> String {
    let lines = filled_lines(output);
    let ranked = ranked(&lines, key, has_failed).into_iter();
    let mut kept = vec![GAP; lines.len()];
    for (at, _) in
        ranked.filter(|(_, worth)| lines.len() <= most || *worth != Worth::Chatter).take(most)
    {
        kept[at] = &lines[at][..lines[at].floor_char_boundary(400)];
    }
    kept.dedup_by(|one, other| [*one, *other] == [GAP; 2]);
    kept.join("\n")
}

/// For a glance: the entry's test, the cause and the summary, or else the last lines.
pub fn highlights<'a>(output: &'a str, key: &str, has_failed: bool, most: usize) -> Vec<&'a str> {
    let lines = filled_lines(output);
    let mut ranked = ranked(&lines, key, has_failed);
    let is_told = |wanted| ranked.iter().any(|(_, worth)| *worth == wanted);
    let is_explained = is_told(if has_failed { Worth::Cause } else { Worth::Headline });
    let least = if is_explained { Worth::Cause } else { Worth::Plain };
    ranked.retain(|(_, worth)| *worth >= least);
    ranked.truncate(most);
    ranked.sort_unstable();
    ranked.into_iter().map(|(at, _)| lines[at]).collect()
}
