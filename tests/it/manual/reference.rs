//! The manual says what the program accepts.

use std::path::Path;

use clap::{Arg, Command, CommandFactory, builder::Resettable};
use loops::{
    cli::Cli,
    model::{config::Config, contract::Contract, document::Flaw},
};

use super::ROOT;

fn page(path: &str) -> String {
    fs_err::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn parse_contract(text: &str, config: &Config) -> Result<(), Box<Flaw>> {
    let text =
        if text.starts_with("+++") { text.to_owned() } else { format!("+++\n{text}\n+++\n") };
    Contract::parse(&"example".parse().unwrap(), &text, config).map(drop)
}

/// `clap_markdown` would miss the arguments that a command gets only when it is built.
fn unfolded(mut root: Command) -> Command {
    root = root.disable_help_flag(true).disable_version_flag(true).disable_help_subcommand(true);
    root.build();
    without_inherited(&root, &[])
}

fn without_inherited(built: &Command, inherited: &[&Arg]) -> Command {
    let all: Vec<_> = built.get_arguments().collect();
    let own = all.iter().filter(|arg| !(arg.is_global_set() && inherited.contains(arg)));
    let name: &str = built.get_name().to_owned().leak();
    Command::new(name)
        .about(built.get_about().cloned().map_or(Resettable::Reset, Resettable::Value))
        .long_about(built.get_long_about().cloned().map_or(Resettable::Reset, Resettable::Value))
        .hide(built.is_hide_set())
        .subcommand_required(built.is_subcommand_required_set())
        .args(own.copied().cloned())
        .subcommands(built.get_subcommands().map(|inner| without_inherited(inner, &all)))
}

#[test]
fn the_page_of_commands_is_current() {
    let options = clap_markdown::MarkdownOptions::new()
        .title("Commands".to_owned())
        .show_footer(false)
        .show_table_of_contents(false);
    let current = clap_markdown::help_markdown_command_custom(&unfolded(Cli::command()), &options);
    let current = current.replace("\n\n  Default value: `false`", "").trim_end().to_owned() + "\n";
    if std::env::var_os("REWRITE_DOCS").is_some() {
        fs_err::write(Path::new(ROOT).join("docs/commands.md"), &current).unwrap();
    }
    assert!(
        page("docs/commands.md") == current,
        "run `REWRITE_DOCS=1 cargo test --test it manual::reference`"
    );
}

/// The paths of all keys in `table` and below. The parser lists them when it refuses an unknown
/// one.
fn accepted_keys(table: &str, refusal: &dyn Fn(&str) -> Option<Box<Flaw>>) -> Vec<String> {
    const UNKNOWN: &str = "no_such_key_anywhere";
    let headers = [format!("[{table}]"), format!("[[{table}]]"), format!("[{table}.any_name]")];
    let listed = headers.iter().find_map(|header| {
        let header = if table.is_empty() { "" } else { header };
        let flaw = refusal(&format!("{header}\n{UNKNOWN} = 1"))?;
        (flaw.cause == format!("unknown key `{UNKNOWN}`")).then_some((header, flaw.remedy))
    });
    let Some((header, remedy)) = listed else { return Vec::new() };
    let keys = remedy.split('`').skip(1).step_by(2).flat_map(|key| {
        let path = format!("{}.{key}", header.trim_matches(['[', ']']));
        let path = path.trim_start_matches('.');
        [vec![path.to_owned()], accepted_keys(path, refusal)].concat()
    });
    keys.collect()
}

#[test]
fn every_setting_is_on_the_page_of_contracts() {
    let keys = [
        accepted_keys("", &|text| parse_contract(text, &Config::default()).err()),
        accepted_keys("", &|text| Config::parse(text).err()),
    ]
    .concat();
    for deep in ["discover.junit", "verifier.agent.argv", "prices.any_name.cache_read"] {
        assert!(keys.iter().any(|key| key == deep), "the search missed {deep}: {keys:?}");
    }
    let page = page("docs/contracts.md");
    let is_missing = |path: &&String| {
        let key = path.rsplit('.').next().unwrap();
        let spellings = [format!("`{key}`"), format!("[{key}]"), format!("[{key}.")];
        !spellings.iter().any(|spelling| page.contains(spelling))
    };
    let missing: Vec<_> = keys.iter().filter(is_missing).collect();
    assert!(missing.is_empty(), "docs/contracts.md lacks {missing:?}");
}

#[test]
fn every_toml_example_is_a_valid_contract_or_config() {
    let docs = loops::git::names_in(&Path::new(ROOT).join("docs"));
    let docs =
        docs.iter().filter_map(|name| Some(format!("docs/{}.md", name.strip_suffix(".md")?)));
    let mut flaws = Vec::new();
    for path in docs.chain(["README.md".to_owned()]) {
        let text = page(&path);
        let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let (mut config, mut contracts) = (Config::default(), Vec::new());
        for block in blocks {
            match Config::parse(block) {
                // A contract may name an agent that another example on its page defines.
                Ok(example) => config.agents.extend(example.agents),
                Err(flaw) => contracts.push((block, flaw)),
            }
        }
        for (block, as_config) in contracts {
            if let Err(as_contract) = parse_contract(block, &config) {
                flaws.push(format!("{path}:\n{block}{as_contract}\n{as_config}"));
            }
        }
    }
    assert!(flaws.is_empty(), "{}", flaws.join("\n\n"));
}
