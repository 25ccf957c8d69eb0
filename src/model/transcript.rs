//! One call of an agent as it is kept on this machine: the prompt, then the output.

const RULE: &str = "\n======== output ========\n";

pub fn render(prompt: &str, output: &str) -> String {
    format!("{prompt}{RULE}{output}")
}

/// The prompt may quote other transcripts, so the last rule counts.
pub fn output(transcript: &str) -> &str {
    transcript.rsplit_once(RULE).map_or("", |(_, output)| output)
}
