//! A macOS launch agent that ticks each minute.

use anyhow::Result;

use super::{MARK, Plan, Setup, Step, argv, path_text};

pub(super) fn plan(setup: &Setup) -> Result<Plan> {
    let label = setup.job_name();
    let log = string(path_text(&setup.log_file)?);
    let tick = setup.tick_argv()?.map(string).join("\n    ");
    let env = setup.local_env(|name, value| format!("<key>{name}</key>{}", string(value)))?;
    let env = env.join("\n    ");
    let text = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- {MARK}. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key>
  <array>
    {tick}
  </array>
  <key>EnvironmentVariables</key>
  <dict>
    {env}
  </dict>
  <key>StartInterval</key><integer>60</integer>
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
    );

    let path = setup.user.home.join(format!("Library/LaunchAgents/{label}.plist"));
    let domain = format!("gui/{}", setup.user.id);
    let unload = Step::TryRun(argv(["launchctl", "bootout", &format!("{domain}/{label}")]));
    let load = Step::Run(argv(["launchctl", "bootstrap", &domain, path_text(&path)?]));
    let mut plan = Plan::of_file(path, text);
    plan.install.extend([setup.create_log_dir(), unload.clone(), load]);
    plan.uninstall.insert(0, unload);
    Ok(plan)
}

fn string(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<string>{escaped}</string>")
}
