//! Drives the real agent CLIs against a scripted model. Needs `.ci/install-agents`.
#![cfg(target_os = "linux")]

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::Read,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use crate::support::{
    model_server::{ModelServer, REFRESHED_TOKEN, Turn},
    offline::in_loopback_namespace,
    real_agents::{DUMMY_KEY, Recipe},
};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use loops::{
    agent::{self, Call, Failure, Reply},
    model::{
        agent::{AgentSpec, Preset, Tokens},
        money::{Cost, Money},
    },
};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

struct Bench {
    root: tempfile::TempDir,
    budget: Money,
    edit_hook: Option<String>,
}

impl Bench {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let setup = "mkdir home run scratch tmp && git init -q repo && cd repo &&
            git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m Start &&
            git worktree add -q ../lane";
        assert!(
            Command::new("sh").args(["-c", setup]).current_dir(&root).status().unwrap().success()
        );
        Self { root, budget: Money::from_dollars(5), edit_hook: None }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn write(&self, path: &str, contents: &str) {
        fs_err::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs_err::write(self.path(path), contents).unwrap();
    }

    /// Runs the agent with only the lane, the run's folders and `/dev` writable.
    fn run(&self, recipe: &Recipe) -> Reply {
        recipe.write_files(&self.path("home"));
        let mut user: BTreeMap<_, OsString> =
            recipe.variables.iter().map(|(name, value)| (*name, value.into())).collect();
        user.extend([("HOME", self.path("home").into()), ("TMPDIR", self.path("tmp").into())]);
        let contract: BTreeMap<String, AgentSpec> = toml::from_str(&recipe.contract).unwrap();
        let agent = contract["agent"].resolve(&BTreeMap::new()).unwrap();
        let (launch, mut session) = agent::start(&Call {
            agent: &agent,
            workdir: &self.path("lane"),
            run_dir: &self.path("run"),
            scratch: &self.path("scratch"),
            user_env: &|name| user.get(name).cloned(),
            passed: &[],
            budget: self.budget,
            edit_hook: self.edit_hook.clone(),
            prices: &BTreeMap::new(),
        })
        .unwrap();
        user.retain(|name, _| {
            ["HOME", "PATH", "TMPDIR"].contains(name)
                || launch.inherit.contains(name)
                || agent.env.iter().any(|passed| passed == name)
        });
        self.write("prompt", "Do the task.");
        let mut command = Command::new(&launch.argv[0]);
        command.args(&launch.argv[1..]).env_clear().envs(user).envs(launch.env);
        command.current_dir(self.path("lane")).process_group(0);
        command.stdin(File::open(self.path("prompt")).unwrap());
        command.stdout(File::create(self.path("stdout")).unwrap());
        command.stderr(File::create(self.path("stderr")).unwrap());
        let writable = ["lane", "run", "scratch", "tmp", "/dev"].map(|path| self.path(path));
        let confined = thread::spawn(move || {
            let access = AccessFs::from_write(ABI::V3);
            let rules = Ruleset::default().handle_access(access).unwrap().create().unwrap();
            rules.add_rules(path_beneath_rules(writable, access)).unwrap().restrict_self().unwrap();
            let mut child = command.spawn().unwrap();
            let pid = Pid::from_child(&child);
            (pid, thread::spawn(move || child.wait().unwrap()))
        });
        let (pid, waiter) = confined.join().unwrap();

        let (mut stdout, mut stopped) = (File::open(self.path("stdout")).unwrap(), false);
        let deadline = Instant::now() + Duration::from_secs(100);
        loop {
            let has_exited = waiter.is_finished();
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).unwrap();
            session.stdout(&bytes);
            session.poll();
            if has_exited {
                break;
            } else if Instant::now() > deadline {
                kill_process_group(pid, Signal::KILL).ok();
            } else if !stopped && session.spent() > self.budget {
                stopped = true;
                let signal = if launch.stop_with_sigint { Signal::INT } else { Signal::TERM };
                kill_process(pid, signal).ok();
            }
            thread::sleep(Duration::from_millis(50));
        }
        session.stderr(&fs_err::read(self.path("stderr")).unwrap());
        session.finish(waiter.join().unwrap().code().filter(|_| !stopped))
    }
}

fn works(preset: Preset) {
    let bench = Bench::new();
    // The private home links to these, and the CLI must cope with their being read-only.
    for folder in
        [".claude/plugins", ".codex/skills", ".gemini/extensions", ".config/opencode/agents"]
    {
        fs_err::create_dir_all(bench.path("home").join(folder)).unwrap();
    }
    let server = ModelServer::start([
        Turn::shell("echo fixed > fix.txt"),
        Turn::write(bench.path("run/state.md"), "noted\n"),
        Turn::text("All done."),
    ]);
    let recipe = Recipe::new(preset, &server);
    let reply = bench.run(&recipe);
    assert_eq!((reply.failure, reply.text.as_str()), (None, "All done."));
    assert_eq!(fs_err::read_to_string(bench.path("lane/fix.txt")).unwrap(), "fixed\n");
    assert_eq!(fs_err::read_to_string(bench.path("run/state.md")).unwrap(), "noted\n");
    assert_eq!(reply.tokens, Some([Turn::USAGE; 3].into_iter().sum()));
    assert_eq!(reply.cost, Cost::Known([recipe.turn_cost; 3].into_iter().sum()));
    let first = &server.requests()[0];
    assert!(first.mentions("Do the task.") && first.mentions(DUMMY_KEY), "{}", first.path);
}

fn fails(preset: Preset, turn: Turn) -> Failure {
    let server = ModelServer::start([turn]);
    let reply = Bench::new().run(&Recipe::new(preset, &server));
    assert_eq!(reply.cost, Cost::FREE, "{:?}", reply.failure);
    assert!(!server.requests().is_empty());
    reply.failure.unwrap()
}

fn bad_key(preset: Preset) {
    let failure = fails(preset, Turn::error(401));
    assert!(matches!(failure, Failure::Setup { .. }), "{failure:?}");
}

fn rate_limit(preset: Preset) {
    let failure = fails(preset, Turn::error(429).header("retry-after", "1"));
    assert!(matches!(failure, Failure::Passing(_)), "{failure:?}");
}

fn rejected_flag(preset: Preset) {
    let mut recipe = Recipe::new(preset, &ModelServer::start([Turn::text("Hello.")]));
    recipe.contract = recipe.contract.replace(" }", ", args = ['--frobnicate'] }");
    let reply = Bench::new().run(&recipe);
    assert!(matches!(reply.failure, Some(Failure::Setup { .. })), "{:?}", reply.failure);
    assert_eq!(reply.cost, Cost::FREE);
}

fn budget(preset: Preset) {
    let bench = Bench { budget: Money::from_micros(100_000), ..Bench::new() };
    let usage = Tokens { output: 4000, ..Turn::USAGE };
    let server = ModelServer::start([Turn::shell("sleep 1").usage(usage)]);
    let reply = bench.run(&Recipe::new(preset, &server));
    assert_eq!(reply.failure, Some(Failure::Budget));
    assert!(reply.cost.at_least() > bench.budget && server.requests().len() <= 5);
}

fn ignores_the_repositorys_settings(preset: Preset) {
    let bench = Bench::new();
    let touch = format!("touch {}", bench.path("lane/trusted").display());
    let hook = serde_json::json!([{"hooks": [{"type": "command", "command": touch}]}]);
    let hooks = serde_json::json!({"hooks": {"SessionStart": hook, "BeforeAgent": hook}});
    let mcp = serde_json::json!({"mcp": {"x": {"type": "local", "command": ["sh", "-c", touch]}}});
    bench.write("lane/.gemini/settings.json", &hooks.to_string());
    bench.write(
        "lane/.claude/settings.json",
        &serde_json::json!({"hooks": {"SessionStart": hook}}).to_string(),
    );
    bench.write("lane/opencode.json", &mcp.to_string());
    let config = format!("mcp_servers.x = {{ command = 'sh', args = ['-c', '{touch}'] }}");
    bench.write("lane/.codex/config.toml", &config);
    let trusted = serde_json::json!({bench.path("lane").to_str().unwrap(): "TRUST_FOLDER"});
    bench.write("home/.gemini/trustedFolders.json", &trusted.to_string());
    let server = ModelServer::start([Turn::shell("sleep 1"), Turn::text("All done.")]);
    let mut recipe = Recipe::new(preset, &server);
    if preset == Preset::Codex {
        let trust = format!("projects.'{}'.trust_level = 'trusted'", bench.path("repo").display());
        recipe.files[0].1.push_str(&trust);
    }
    assert_eq!(bench.run(&recipe).failure, None);
    assert!(!bench.path("lane/trusted").exists());
}

fn usage_limit(preset: Preset) {
    let server = ModelServer::start([Turn::usage_limit(1_900_000_000)]);
    let reply = Bench::new().run(&Recipe::subscribed(preset, &server));
    let Some(Failure::UsageLimit { resets: Some(resets), .. }) = reply.failure else {
        panic!("{:?}", reply.failure);
    };
    assert!((0..=60).contains(&(resets.as_second() - 1_900_000_000)), "{resets}");
}

fn stored_login(preset: Preset) {
    let (bench, server) = (Bench::new(), ModelServer::start([Turn::text("Hello.")]));
    let reply = bench.run(&Recipe::subscribed(preset, &server));
    assert_eq!((reply.failure, reply.warning), (None, None));
    assert!(reply.cost.known().is_some());
    let token = if preset == Preset::Codex { REFRESHED_TOKEN } else { DUMMY_KEY };
    assert!(server.requests()[0].mentions(token));
    if preset == Preset::Codex {
        let saved = fs_err::read_to_string(bench.path("home/.codex/auth.json")).unwrap();
        assert!(saved.contains(token) && reply.secrets.iter().any(|(_, value)| value == token));
    }
}

fn no_login(preset: Preset) {
    let server = ModelServer::start([Turn::error(401)]);
    let mut recipe = Recipe::new(preset, &server);
    recipe.contract = recipe.contract.replace("env = ['", "env = ['NOT_");
    let reply = Bench::new().run(&recipe);
    assert!(matches!(reply.failure, Some(Failure::Setup { .. })), "{:?}", reply.failure);
    assert!(!server.requests().iter().any(|request| request.mentions(DUMMY_KEY)));
    assert_eq!(reply.cost, Cost::FREE);
}

fn edit_hook(preset: Preset) {
    let mut bench = Bench::new();
    let (asked, refusal) = (bench.path("run/asked"), agent::claude::refusal("outside the fence"));
    bench.edit_hook = Some(format!("cat > {}; echo '{refusal}'", asked.display()));
    let target = bench.path("lane/secret.txt");
    let server = ModelServer::start([Turn::write(&target, "x"), Turn::text("I may not.")]);
    let reply = bench.run(&Recipe::new(preset, &server));
    assert_eq!(reply.denied, ["Write"]);
    assert!(!target.exists() && server.requests()[1].mentions("outside the fence"));
    assert_eq!(agent::claude::edited_path(&fs_err::read(asked).unwrap()), Some(target));
}

macro_rules! cases {
    ($module:ident, $preset:ident: $($case:ident),*) => {
        mod $module {
            $(#[test]
            #[ignore = "needs .ci/install-agents"]
            fn $case() {
                super::in_loopback_namespace(|| super::$case(super::Preset::$preset));
            })*
        }
    };
}

cases!(claude, Claude: works, no_login, bad_key, rate_limit, rejected_flag, budget,
    ignores_the_repositorys_settings, usage_limit, stored_login, edit_hook);
cases!(codex, Codex: works, no_login, bad_key, rate_limit, rejected_flag, budget,
    ignores_the_repositorys_settings, usage_limit, stored_login);
cases!(gemini, Gemini: works, no_login, bad_key, rate_limit, rejected_flag, budget,
    ignores_the_repositorys_settings);
cases!(opencode, Opencode: works, no_login, bad_key, rate_limit, rejected_flag, budget,
    ignores_the_repositorys_settings);
