//! Which agent to run, and what its tokens cost.

use std::{collections::BTreeMap, fmt, iter::Sum, ops::Add};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::money::Money;

/// An agent CLI whose command line and output `loops` knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

impl Preset {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    /// The name in contracts, which is also the program's.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|preset| preset.name() == name)
    }
}

/// An agent as a contract or `config.toml` writes it. A bare name is short for `{ preset = name }`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentSpec(Table);

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    preset: Option<String>,
    run: Option<String>,
    model: Option<String>,
    args: Vec<String>,
    argv: Option<Vec<String>>,
    env: Vec<String>,
}

impl Table {
    fn check(&self) -> Result<(), &'static str> {
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|t| t.trim().is_empty());
        let is_name = |name: &String| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if self.preset.is_some() && self.run.is_some() {
            Err("an agent takes `preset` or `run`, not both; remove one")
        } else if is_blank(&self.run) {
            Err("`run` is empty; write the shell command that starts the agent")
        } else if is_blank(&self.model) {
            Err("`model` is empty; name a model, or remove the key for the agent's default")
        } else if self.argv.as_ref().is_some_and(Vec::is_empty) {
            Err("`argv` is empty; list the program and then its arguments")
        } else if !self.env.iter().all(is_name) {
            // The item is not quoted: it may well be `NAME=secret`.
            Err("`env` lists names of variables without values, such as \"ANTHROPIC_API_KEY\"")
        } else {
            Ok(())
        }
    }
}

impl<'de> Deserialize<'de> for AgentSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;

        impl<'de> de::Visitor<'de> for NameOrTable {
            type Value = AgentSpec;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name such as \"claude\", or a table such as { run = \"command\" }")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<AgentSpec, E> {
                Ok(AgentSpec::named(name))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<AgentSpec, A::Error> {
                let table = Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
                table.check().map_err(de::Error::custom)?;
                Ok(AgentSpec(table))
            }
        }

        deserializer.deserialize_any(NameOrTable)
    }
}

impl AgentSpec {
    pub fn named(name: &str) -> Self {
        Self(Table { preset: Some(name.to_owned()), ..Table::default() })
    }

    /// Follows names through `named`, the `[agents.<name>]` tables of `config.toml`.
    pub fn resolve(&self, named: &BTreeMap<String, AgentSpec>) -> Result<Agent, String> {
        self.resolve_via(named, &[])
    }

    /// `trail` holds the names that led here; the last is this table's own.
    fn resolve_via(&self, named: &BTreeMap<String, Self>, trail: &[&str]) -> Result<Agent, String> {
        let Self(table) = self;
        let own_preset = trail.last().copied().filter(|name| Preset::named(name).is_some());
        let mut agent = match (&table.run, table.preset.as_deref().or(own_preset)) {
            (Some(command), _) => Agent::new(Program::Shell(command.clone())),
            (None, Some(name)) => look_up(name, named, trail)?,
            (None, None) => {
                let place = trail.last().map_or("the agent".into(), |n| format!("[agents.{n}]"));
                return Err(format!("{place} needs `preset = \"claude\"` or `run = \"command\"`"));
            }
        };
        match &mut agent.program {
            Program::Preset { argv, args, .. } => {
                if table.argv.is_some() {
                    argv.clone_from(&table.argv);
                    args.clear();
                }
                args.extend_from_slice(&table.args);
            }
            Program::Shell(_) if table.argv.is_none() && table.args.is_empty() => {}
            Program::Shell(_) => {
                return Err("`args` and `argv` go with a preset; write them into `run`".into());
            }
        }
        agent.model = table.model.clone().or(agent.model);
        agent.env.extend_from_slice(&table.env);
        agent.env.sort();
        agent.env.dedup();
        Ok(agent)
    }
}

fn look_up(
    name: &str,
    named: &BTreeMap<String, AgentSpec>,
    trail: &[&str],
) -> Result<Agent, String> {
    let longer_trail = [trail, &[name]].concat();
    match (named.get(name), Preset::named(name)) {
        (Some(spec), _) if !trail.contains(&name) => {
            Ok(Agent { name: name.to_owned(), ..spec.resolve_via(named, &longer_trail)? })
        }
        (_, Some(preset)) => Ok(Agent::new(Program::Preset { preset, argv: None, args: vec![] })),
        (Some(_), None) => Err(format!(
            "agents refer to each other in a circle ({}); base one of them on a preset",
            longer_trail.join(" -> ")
        )),
        (None, None) => {
            let own = named.keys().map(String::as_str).filter(|n| Preset::named(n).is_none());
            let known: Vec<_> = Preset::ALL.map(Preset::name).into_iter().chain(own).collect();
            Err(format!(
                "there is no agent `{name}`; choose from {}, or write {{ run = \"command\" }}",
                known.join(", ")
            ))
        }
    }
}

/// An agent with every name resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    pub name: String,
    pub program: Program,
    /// A preset is told to use it. For a shell command it only prices the tokens.
    pub model: Option<String>,
    /// Names of the variables to pass in.
    pub env: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    Preset { preset: Preset, argv: Option<Vec<String>>, args: Vec<String> },
    Shell(String),
}

impl Agent {
    fn new(program: Program) -> Self {
        let name = match &program {
            Program::Preset { preset, .. } => preset.name(),
            Program::Shell(_) => "command",
        };
        Self { name: name.to_owned(), program, model: None, env: Vec::new() }
    }

    pub fn preset(&self) -> Option<Preset> {
        match self.program {
            Program::Preset { preset, .. } => Some(preset),
            Program::Shell(_) => None,
        }
    }

    /// The program that must be installed. Only the shell knows what a shell command needs.
    pub fn executable(&self) -> Option<&str> {
        match &self.program {
            Program::Preset { argv: Some(argv), .. } => argv.first().map(String::as_str),
            _ => self.preset().map(Preset::name),
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.model.as_ref().map_or(Ok(()), |model| write!(f, " ({model})"))
    }
}

/// Dollars per million tokens. A cache rate that is left out is the input rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Money,
    pub output: Money,
    pub cache_read: Option<Money>,
    pub cache_write: Option<Money>,
}

impl Price {
    pub fn of(&self, tokens: Tokens) -> Money {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
        ];
        let scaled = parts.map(|(count, rate)| count.saturating_mul(rate.micros()));
        Money::from_micros(scaled.into_iter().fold(0, u64::saturating_add).div_ceil(1_000_000))
    }
}

/// Four counts that do not overlap: `input` leaves out the cache, `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
        }
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<Agent, String> {
        #[derive(Deserialize)]
        struct File {
            agent: AgentSpec,
            #[serde(default)]
            agents: BTreeMap<String, AgentSpec>,
        }
        let file: File = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        file.agent.resolve(&file.agents)
    }

    #[test]
    fn each_layer_refines_the_one_it_names() {
        let agent = resolve(
            "agent = { preset = 'cheap', args = ['c'], env = ['A'] }
             agents.cheap = { preset = 'claude', model = 'haiku', args = ['b'] }
             agents.claude = { model = 'opus', args = ['a'], env = ['B', 'A'] }",
        )
        .unwrap();
        let args = ["a", "b", "c"].map(String::from).into();
        assert_eq!(agent.program, Program::Preset { preset: Preset::Claude, argv: None, args });
        assert_eq!(agent.env, ["A", "B"]);
        assert_eq!(agent.to_string(), "cheap (haiku)");
    }

    #[test]
    fn config_can_put_a_command_in_place_of_a_preset() {
        let agent = resolve("agent = 'codex'\nagents.codex.run = './mine'").unwrap();
        assert_eq!(agent.program, Program::Shell("./mine".into()));
    }

    #[test]
    fn mistakes_are_explained() {
        for (text, expected) in [
            ("agent = 'clod'\nagents.mine.run = 'x'", "claude, codex, gemini, opencode, mine"),
            ("agent = { preset = 'claude', modle = 'x' }", "unknown field `modle`"),
            ("agent = 3", "a name such as"),
            ("agent = { model = 'x' }", "the agent needs `preset"),
            ("agent = 'a'\nagents.a.model = 'x'", "[agents.a] needs `preset"),
            ("agent = { preset = 'claude', run = 'x' }", "not both"),
            ("agent = { run = ' ' }", "`run` is empty"),
            ("agent = { run = 'x', args = ['y'] }", "go with a preset"),
            ("agent = { preset = 'codex', argv = [] }", "`argv` is empty"),
            ("agent = { preset = 'codex', env = ['KEY=value'] }", "without values"),
            ("agent = 'a'\nagents = { a = 'b', b = 'a' }", "a -> b -> a"),
        ] {
            let error = resolve(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn cache_rates_default_to_the_input_rate() {
        let price: Price = toml::from_str("input = 2\noutput = 10\ncache_read = 0.5").unwrap();
        let tokens = Tokens { input: 1000, output: 100, cache_read: 10, cache_write: 1 };
        assert_eq!(price.of(tokens), Money::from_micros(3007));
    }
}
