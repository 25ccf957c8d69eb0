//! A user service, and a timer that starts it each minute.

use anyhow::Result;

use super::{MARK, Plan, Setup, Step, argv, path_text};

pub(super) fn plan(setup: &Setup) -> Result<Plan> {
    let name = setup.job_name();
    let repo = path_text(&setup.repo)?.replace('%', "%%");
    let log = path_text(&setup.log_file)?.replace('%', "%%");
    let env = setup.local_env(|name, value| quote(&format!("{name}={value}")))?.join(" ");
    let tick = setup.tick_argv()?.map(quote).join(" ");
    // The colon keeps `$` in a path literal.
    let service = format!(
        "# {MARK}.
[Unit]
Description=Run the loops that are due in {repo}.

[Service]
Type=oneshot
Environment={env}
ExecStart=:{tick}
StandardOutput=append:{log}
StandardError=inherit
"
    );
    let timer = format!(
        "# {MARK}.
[Unit]
Description=Look each minute for loops that are due in {repo}.

[Timer]
OnCalendar=minutely
AccuracySec=1s

[Install]
WantedBy=timers.target
"
    );

    let timer_name = format!("{name}.timer");
    let folder = setup.user.config_dir.join("systemd/user");
    let units =
        [(folder.join(format!("{name}.service")), service), (folder.join(&timer_name), timer)];
    let switch = |verb| argv(["systemctl", "--user", verb, "--now", &timer_name]);
    let reload = Step::Run(argv(["systemctl", "--user", "daemon-reload"]));

    let mut plan = Plan {
        text: units
            .each_ref()
            .map(|(path, text)| format!("# {}\n{text}", path.display()))
            .join("\n"),
        install: vec![setup.create_log_dir()],
        uninstall: vec![Step::TryRun(switch("disable"))],
        notes: vec!["To keep it running after you log out: loginctl enable-linger".into()],
    };
    for (path, text) in units {
        plan.uninstall.push(Step::Remove(path.clone()));
        plan.install.push(Step::Write { path, text });
    }
    plan.install.extend([reload.clone(), Step::Run(switch("enable"))]);
    plan.uninstall.push(reload);
    Ok(plan)
}

fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
