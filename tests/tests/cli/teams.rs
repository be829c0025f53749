//! Running a team: its order, its forks and what it prints.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::project::Project;

/// `team` may use the programs `probe`, an agent, and `probe-process`.
fn project(team: &str) -> Project {
    let process = cohab_tests::guest("probe_process");
    let programs = format!("{{ probe = 'probe.wasm', probe-process = {process:?} }}");
    let project = Project::with_team(&format!("sandbox.programs = {programs}\n{team}"));
    project.add_probe();
    project
}

#[test]
fn json_has_exactly_the_documented_shape() {
    let project = project(
        "agents.solver = { program = 'probe', message = 'print out; eprint err; echo 42' }
         agents.judge = { program = 'probe-process', args = ['cat'], message = 'on stdin' }",
    );
    let expected = json!({"ok": true, "agents": {
        "solver": {"status": "ok", "exit_code": null, "reply": "42", "stdout": "out\n", "stderr": "err\n", "error": null},
        "judge": {"status": "ok", "exit_code": 0, "reply": null, "stdout": "on stdin", "stderr": "", "error": null},
    }});
    let ran = project.run(&["run", "team.toml", "--json"]).exits(0);
    assert_eq!(
        (ran.stdout(), ran.stderr()),
        (format!("{expected}\n"), String::new())
    );
}

#[test]
fn entries_run_at_once_each_with_its_own_environment() {
    let project = project(
        "sandbox.env = { ROLE = 'shared', LANG = 'C' }
         [agents]
         a = { program = 'probe', env.ROLE = 'a', env.KEY = '1', message = 'meet /m 3; envs' }
         b = { program = 'probe', env.ROLE = 'b', message = 'meet /m 3; envs' }
         c = { program = 'probe-process', args = ['meet /m 3'] }
         judge = { program = 'probe', message = 'envs', after = ['a'] }",
    );
    let agents = &project.run_team(0)["agents"];
    assert_eq!(
        ["a", "b", "judge"].map(|name| &agents[name]["reply"]),
        ["ROLE=a,LANG=C,KEY=1", "ROLE=b,LANG=C", "ROLE=shared,LANG=C"]
    );
}

#[test]
fn agents_are_published_before_any_work_and_until_their_dependants_start() {
    for gate in ["per-connection", "per-agent"] {
        let project = project(&format!(
            "sandbox.network.gate = '{gate}'
             [agents]
             first = {{ program = 'probe-process', args = ['agents; ask peer count'] }}
             solver = {{ program = 'probe', message = 'echo done' }}
             peer = {{ program = 'probe' }}
             judge = {{ program = 'probe', message = 'agents; ask peer count', after = ['first', 'solver'] }}"
        ));
        let agents = &project.run_team(0)["agents"];
        assert_eq!(agents["first"]["stdout"], "peer,solver\n1");
        assert_eq!(agents["judge"]["reply"], "judge,peer\n2");
        assert_eq!(
            [&agents["peer"]["status"], &agents["peer"]["reply"]],
            [&json!("ok"), &json!(null)]
        );
    }
}

#[test]
fn what_an_entry_launched_is_gone_before_its_dependant_starts() {
    let project = project(
        "agents.solver = { program = 'probe', message = 'spawn name:stray spin' }
         agents.judge = { program = 'probe-process', after = ['solver'] }",
    );
    project
        .run(&["run", "team.toml", "--events", "log.jsonl"])
        .exits(0);
    let events = project.json_lines("log.jsonl");
    let lives = events
        .iter()
        .filter(|event| event["kind"] == "launch" || event["kind"] == "exit");
    let guests: Vec<_> = lives
        .map(|event| event["guest"].as_str().unwrap())
        .collect();
    assert_eq!(
        guests,
        ["solver", "stray#1", "stray#1", "solver", "judge", "judge"]
    );
}

#[test]
fn every_failure_has_its_status_and_dependants_still_run() {
    let project = project(
        "sandbox.limits.timeout = '3s'
         [agents]
         refuses = { program = 'probe', message = 'fail no idea' }
         exits = { program = 'probe-process', args = ['exit 3'] }
         traps = { program = 'probe-process', args = ['print so far; trap'] }
         sleeps = { program = 'probe', message = 'sleep 600000' }
         peer = { program = 'probe' }
         [agents.judge]
         program = 'probe'
         message = 'catch {ask peer trap}; echo [{{agents.refuses.reply}}]'
         after = ['refuses', 'exits', 'traps', 'sleeps']",
    );
    let result = project.run_team(1);
    let agents = result["agents"].as_object().unwrap();
    let statuses: Vec<_> = agents.values().map(|agent| &agent["status"]).collect();
    assert_eq!(
        statuses,
        ["failed", "failed", "trapped", "timed-out", "trapped", "ok"]
    );
    assert_eq!(result["ok"], false);
    assert_eq!(agents["refuses"]["error"], "no idea");
    assert_eq!(agents["exits"]["exit_code"], 3);
    assert_eq!(agents["traps"]["stdout"], "so far\n");
    assert!(agents["judge"]["reply"].as_str().unwrap().ends_with("\n[]"));
}

#[test]
fn an_agent_that_is_cut_short_after_its_reply_is_not_ok() {
    for (script, status) in [("trap", "trapped"), ("{sleep 600000}", "timed-out")] {
        let project = project(&format!(
            "sandbox.limits.timeout = '3s'
             [agents]
             first = {{ program = 'probe', message = 'write /asked; echo done' }}
             second = {{ program = 'probe', message = 'await /asked; catch {{ask first {script}}}' }}
             wait = {{ program = 'probe', message = 'sleep 1500', after = ['second'] }}"
        ));
        let first = &project.run_team(1)["agents"]["first"];
        assert_eq!([&first["status"], &first["reply"]], [status, "done"]);
    }
}

#[test]
fn an_agent_without_a_message_cannot_be_waited_for() {
    for (rest, part) in [
        (
            "agents.b = { program = 'probe-process', after = ['peer'] }",
            "`after`",
        ),
        ("score = 'peer'", "`score`"),
        ("agents.b = { program = 'probe', fork = true }", "fork"),
    ] {
        let project = project(&format!("agents.peer.program = 'probe'\n{rest}"));
        project
            .run(&["run", "team.toml"])
            .refuses(&["line 3", "no `message`", part]);
    }
}

#[test]
fn a_judge_grades_a_reply_in_a_fork_that_only_it_sees() {
    let project = project(
        "score = 'judge'
         [agents]
         solver = { program = 'probe', message = 'write /work solved; write /test forged; echo 0.5' }
         later = { program = 'probe', message = 'read /test; claim /mark', after = ['judge'] }
         [agents.judge]
         program = 'probe'
         message = 'write /mark; read /work; read /test; echo {{agents.solver.reply}}'
         after = ['solver']
         fork = true
         files = 'hidden'",
    );
    project.write("hidden/test", "real");
    let result = project.run_team(0);
    assert_eq!(result["agents"]["judge"]["reply"], "solved\nreal\n0.5");
    assert_eq!(result["agents"]["later"]["reply"], "forged");
    assert_eq!(result["score"], 0.5);
    assert!(!project.has_left("mark"));
}

#[test]
fn forks_are_taken_before_the_entries_beside_them_write() {
    let attempt = "{ program = 'probe-process', args = ['claim /mine'], fork = true }";
    let project = project(&format!(
        "[agents]\nmain = {{ program = 'probe-process', args = ['claim /mine'] }}\na = {attempt}\nb = {attempt}"
    ));
    assert_eq!(project.run_team(0)["ok"], true);
}

#[test]
fn output_is_shown_under_its_name_while_the_team_runs() {
    let project = project(
        r#"sandbox.dir = 'work'
           agents.writer = { program = 'probe', message = "print early; await /go; eprint warn; echo \u001b[2Jend" }"#,
    );
    project.write("work/place", "");
    let mut running = project.start(&["run", "team.toml"]);
    let mut lines = BufReader::new(running.0.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "writer | early");
    project.write("work/go", "");
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            r"writer | \u{1b}[2Jend",
            "",
            "AGENT   STATUS     RESULT",
            r"writer  ok         \u{1b}[2Jend"
        ]
    );
    assert_eq!(running.finish().exits(0).stderr(), "writer | warn\n");
}

#[test]
fn live_output_is_whole_even_past_the_captured_limit() {
    let long = "€".repeat(30_000);
    let project = project(&format!(
        "agents.a = {{ program = 'probe-process', args = ['flood 20000; print {long}'] }}"
    ));
    let shown = project
        .run(&["run", "team.toml", "--limit", "output=1KiB"])
        .exits(0)
        .stdout();
    let lines: Vec<_> = shown
        .lines()
        .filter_map(|line| line.strip_prefix("a | "))
        .collect();
    assert!((1..=20_000).all(|number| lines[number - 1] == number.to_string()));
    assert!(lines[20_000..].concat() == long);
    let captured = project.run(&["run", "team.toml", "--limit", "output=1KiB", "--json"]);
    assert!(
        captured.exits(0).json()["agents"]["a"]["stdout"]
            .as_str()
            .unwrap()
            .len()
            < 2048
    );
}
