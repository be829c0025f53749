//! Each rule for Harbor tasks. Their images start from `base`, an alias for this machine's programs.

use serde_json::{Value, json};

use crate::batches::{column, results};
use crate::network::server;
use crate::project::{Project, Ran, Running};

/// It runs the task's text as a script.
const TEAM: &str = "agents.agent = { program = 'bash', args = ['-c', '{{instruction}}'] }\n";
const REWARD: &str = "/logs/verifier/reward.txt";
/// It waits, as a job may not have become `sleep` yet.
const COUNT_SLEEPERS: &str =
    "timeout 30 sh -c 'until pgrep -x sleep; do :; done'; pgrep -cfx 'sleep 100'";
const OFFLINE: &str = "[environment]\nnetwork_mode = 'no-network'\n";

fn add(project: &Project, id: &str, config: &str, agent: &str, tests: &str) {
    let write = |name: &str, text: &str| project.write(&format!("tasks/{id}/{name}"), text);
    write("task.toml", config);
    write("instruction.md", agent);
    write("environment/Dockerfile", "FROM base\nWORKDIR /app\n");
    write("tests/test.sh", &format!("#!/bin/bash\n{tests}"));
    write("solution/solve.sh", "#!/bin/bash\necho 1 > answer");
}

fn one_task(config: &str, agent: &str, tests: &str) -> Project {
    let project = Project::with_team(TEAM);
    add(&project, "t", config, agent, tests);
    project
}

fn run(project: &Project, flags: &[&str]) -> Ran {
    let args = ["run", "team.toml", "--tasks", "tasks", "--out", "out"];
    let mut command = project.command(&[&args, flags].concat());
    command.env("COHAB_IMAGE_ALIASES", "base=host");
    Running::start(command.env("PRIVATE", "of the host")).finish()
}

fn run_anew(project: &Project, flags: &[&str]) -> Ran {
    let _ = std::fs::remove_dir_all(project.path("out"));
    run(project, flags)
}

/// Runs the only task, and returns its result.
#[track_caller]
fn result(project: &Project, flags: &[&str], code: i32) -> Value {
    let ran = run_anew(project, flags);
    let results = std::fs::read_to_string(project.path("out/results.jsonl"));
    assert_eq!(
        ran.0.status.code(),
        Some(code),
        "{}{results:?}",
        ran.stderr()
    );
    project.json_lines("out/results.jsonl").remove(0)
}

#[track_caller]
fn has(text: &Value, part: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(part)),
        "{part} is not in {text}"
    );
}

#[test]
fn the_agent_sees_neither_tests_nor_solution_and_the_oracle_runs_in_its_place() {
    let agent = "ls -d /tests /solution /app; pwd";
    let project = one_task(
        "",
        agent,
        &format!("ls /tests /solution; (cat answer || echo 0) > {REWARD}"),
    );
    project.write("tasks/t/tests/data", "");
    let solved = result(&project, &[], 0);
    assert_eq!(solved["agents"]["agent"]["stdout"], "/app\n/app\n");
    has(&solved["verifier"]["stdout"], "data\ntest.sh");
    has(&solved["verifier"]["stdout"], "/solution': No such file");
    assert_eq!(
        [&solved["id"], &solved["score"]],
        [&json!("t"), &json!(0.0)]
    );
    run(&project, &["--oracle"]).refuses(&["the team has changed"]);

    project.write(
        "team.toml",
        "sandbox.secrets.UNSET = ['*']\nagents.a.program = 'absent.wasm'",
    );
    let checked = result(&project, &["--oracle", "--diff"], 0);
    assert_eq!(checked["score"], 1.0);
    assert_eq!(
        checked["agents"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["oracle"]
    );
    let diff = "--- /dev/null\n+++ b/app/answer\n@@ -0,0 +1 @@\n+1\n";
    assert_eq!(project.read("out/diffs/1-0.diff"), diff);

    project.write("tasks/t/solution/solve.sh", "true");
    assert_eq!(result(&project, &["--oracle"], 1)["status"], "failed");
}

#[test]
fn what_the_agent_does_to_the_tests_places_is_undone() {
    let tests = format!("echo /tests/*; echo 0 > {REWARD}");
    for (image, agent, expected) in [
        (
            "",
            "mkdir /tests; touch /tests/conftest.py; rm -r /app",
            "/tests/test.sh\n",
        ),
        (
            "",
            "touch conftest.py; ln -s /app /tests",
            "/tests/test.sh\n",
        ),
        (
            "RUN mkdir -p /tests/own",
            "touch /tests/conftest.py",
            "/tests/own /tests/test.sh\n",
        ),
    ] {
        let project = one_task("", agent, &tests);
        project.write(
            "tasks/t/environment/Dockerfile",
            format!("FROM base\nWORKDIR /app\n{image}"),
        );
        let judged = result(&project, &[], 0);
        assert_eq!(
            [&judged["verifier"]["stdout"], &judged["score"]],
            [&json!(expected), &json!(0.0)]
        );
    }
}

#[test]
fn relative_and_nested_artifacts_reach_a_separate_verifier() {
    let config = "artifacts = ['/a/x', '/a', 'out']\nverifier.environment_mode = 'separate'";
    let tests = format!("cat /a/x /a/y /app/out > {REWARD}");
    let agent = "mkdir /a; printf 1 >/a/x; printf 2 >/a/y; printf 3 >out";
    assert_eq!(
        result(&one_task(config, agent, &tests), &[], 0)["score"],
        123.0
    );
}

#[test]
fn the_instruction_loses_its_canary_and_metadata_can_be_used() {
    let text = "\u{feff}<!-- a CANARY -->\r\n# canary 2\r\n\r\n# Title\r\n{{id}} canary\r\n";
    let project = one_task(
        "metadata.made = 2025-01-02",
        text,
        &format!("echo 1 > {REWARD}"),
    );
    let team = "agents.a = { program = 'cat', message = '{{metadata.made}} {{instruction}}' }";
    project.write("team.toml", team);
    let printed = &result(&project, &[], 0)["agents"]["a"]["stdout"];
    assert_eq!(printed, "2025-01-02 # Title\n{{id}} canary\n");
}

#[test]
fn old_rewards_are_deleted_and_a_malformed_one_is_no_score() {
    let project = Project::with_team(TEAM);
    let forge = format!("echo 1 > {REWARD}; echo '{{\"reward\": 1}}' > /logs/verifier/reward.json");
    let text = |text| format!("echo {text} > {REWARD}");
    let json = |text| format!("echo 0 > {REWARD}; echo '{text}' > /logs/verifier/reward.json");
    let cases = [
        (&*forge, "true".to_owned(), Err("wrote neither")),
        (&forge, text("0"), Ok(0.0)),
        ("rm -r /logs; touch /logs /tests", text("0"), Ok(0.0)),
        (
            "mkdir /logs/verifier/reward.json",
            text("' 0.5 '; exit 3; :"),
            Err("wrote neither"),
        ),
        ("", text("' 0.5 '") + "; exit 3", Ok(0.5)),
        ("", text(""), Err("not a number")),
        ("", text("passed"), Err("\"passed\", not a number")),
        ("", text("nan"), Err("not a number")),
        ("", format!("ln -s /dev/zero {REWARD}"), Err("not a file")),
        ("", json(r#"{"speed": 3, "reward": 0.25}"#), Ok(0.25)),
        ("", json(r#"{"accuracy": true}"#), Ok(1.0)),
        ("", json(r#"{"a": 1, "b": 1}"#), Err("is named `reward`")),
        (
            "",
            json(r#"{"reward": "1"}"#),
            Err("not an object of numbers"),
        ),
        ("", json("1"), Err("not an object of numbers")),
    ];
    for (index, (agent, tests, _)) in cases.iter().enumerate() {
        add(&project, &format!("{index:02}"), "", agent, tests);
    }
    let summary = run(&project, &["--json"]).exits(1).json();
    assert_eq!([&summary["recorded"], &summary["scored"]], [14, 5]);
    for (result, (_, tests, expected)) in results(&project).iter().zip(&cases) {
        assert_eq!(result["score"], json!(expected.ok()), "{tests}: {result}");
        let has_rewards = !result["rewards"].is_null();
        assert_eq!(result["status"], if has_rewards { "ok" } else { "failed" });
        if let Err(why) = expected {
            has(&result["score_error"], why);
        }
    }
    assert_eq!(
        results(&project)[11]["rewards"],
        json!({"a": 1.0, "b": 1.0})
    );
}

#[test]
fn what_cannot_run_is_skipped_by_name_and_counted() {
    let tests = format!("echo 1 > {REWARD}");
    let project = one_task(
        "version = '1.0'\nenvironment = { gpus = 0, colour = 1 }",
        "",
        &tests,
    );
    let cases = [
        ("compose", "", "docker-compose.yaml"),
        ("gpu", "environment.gpus = 1", "`gpus`"),
        ("ignore", "", ".harborignore"),
        (
            "mcp",
            "[[environment.mcp_servers]]\nname = 'x'",
            "`mcp_servers`",
        ),
        (
            "private",
            "agent = { network_mode = 'allowlist', allowed_hosts = ['10.0.0.0/8'] }",
            "10.0.0.0/8",
        ),
        (
            "sidecar",
            "artifacts = [{ source = '/x', service = 'db' }]",
            "`service`",
        ),
        ("steps", "[[steps]]\nname = 'one'", "`steps`"),
        ("windows", "environment.os = 'Windows'", "`os`"),
    ];
    for (id, config, _) in cases {
        add(&project, id, config, "", &tests);
    }
    project.write("tasks/compose/environment/docker-compose.yaml", "");
    project.write("tasks/ignore/tests/.harborignore", "");
    std::fs::remove_file(project.path("tasks/steps/instruction.md")).unwrap();
    project.write("tasks/.git/HEAD", "");

    let ran = run(&project, &["--json", "--repeat", "2"]).exits(0);
    let summary = ran.says(&["`environment.colour` is not a key"]).json();
    assert_eq!(
        [&summary["total"], &summary["recorded"], &summary["skipped"]],
        [2, 2, 8]
    );
    assert_eq!(summary["pass_at_k"], json!({"1": 1.0, "2": 1.0}));
    for (id, _, name) in cases {
        has(&summary["skip_reasons"][id], name);
    }
    let shown = run(&project, &["--repeat", "2"]).exits(0).stdout();
    assert!(
        shown.contains("skipped     1, as `gpus` is not supported: gpu\n"),
        "{shown}"
    );

    std::fs::remove_dir_all(project.path("tasks/t/solution")).unwrap();
    let summary = run_anew(&project, &["--oracle", "--json"]).exits(1).json();
    has(&summary["skip_reasons"]["t"], "solution/solve.sh");
}

#[test]
fn a_task_gets_a_variable_of_the_host_only_if_it_is_named() {
    let config = "environment.env = { A = '${PRIVATE:-default}', B = '$PRIVATE' }\n\
                  solution.env.UNUSED = '${UNSET}'\nverifier.env.C = '${OTHER}'";
    let show = "echo \"$A,$B,$C,$PRIVATE\"";
    let project = one_task(config, show, &format!("{show}; echo 1 > {REWARD}"));
    has(
        &run(&project, &["--json"]).exits(1).json()["skip_reasons"]["t"],
        "--task-env OTHER",
    );
    run(&project, &["--task-env", "OTHER=c"]).exits(0);
    assert_eq!(
        column(&project, "/agents/agent/stdout"),
        json!(["default,$PRIVATE,,\n"])
    );
    let named = result(
        &project,
        &["--task-env", "OTHER=c", "--task-env", "PRIVATE"],
        0,
    );
    assert_eq!(named["verifier"]["stdout"], "of the host,$PRIVATE,c,\n");
    assert!(
        !project
            .read("out/batch-tasks.jsonl")
            .contains("of the host")
    );
}

#[test]
fn the_teams_rules_are_added_and_each_phase_has_its_policy() {
    let (address, _requests) = server();
    let config = format!(
        "{OFFLINE}[verifier]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['*.Example.com', 'localhost']"
    );
    let agent = format!("curl -s http://{address}/ > got; echo 1 > /tmp/kept");
    let project = one_task(
        &config,
        &agent,
        &format!("cat got; cat /tmp/kept > {REWARD}"),
    );
    project.write(
        "team.toml",
        format!("{TEAM}sandbox.network = {{ allow = ['{address}'], block = ['example.org'] }}"),
    );
    let moved = result(&project, &[], 0);
    assert_eq!(
        [&moved["verifier"]["stdout"], &moved["score"]],
        [&json!("pong"), &json!(1.0)]
    );
    assert_eq!(
        moved["network"]["agent"],
        json!({"allow": [address], "block": ["example.org"]})
    );
    let mut rules: Vec<String> =
        serde_json::from_value(moved["network"]["verifier"]["allow"].clone()).unwrap();
    rules.sort();
    assert_eq!(rules, ["*.example.com", &address]);
    let launches = project.json_lines("out/events/1-0.jsonl");
    let launches: Vec<_> = launches
        .iter()
        .filter(|event| event["kind"] == "launch")
        .collect();
    assert_ne!(launches[0]["sandbox"], launches[1]["sandbox"]);

    project.write("tasks/t/instruction.md", "sleep 100 &");
    let refused = result(&project, &[], 1);
    assert_eq!(
        [&refused["status"], &refused["score"]],
        [&json!("error"), &Value::Null]
    );
    has(
        &refused["error"],
        "would lose these processes: a job of agent",
    );

    project.write("team.toml", TEAM);
    project.write(
        "tasks/t/tests/test.sh",
        format!("{COUNT_SLEEPERS} > {REWARD}"),
    );
    for (config, allow) in [
        ("", json!(["*"])),
        ("environment.allow_internet = false", json!([])),
    ] {
        project.write("tasks/t/task.toml", config);
        let stayed = result(&project, &[], 0);
        assert_eq!(
            [&stayed["network"]["verifier"]["allow"], &stayed["score"]],
            [&allow, &json!(1.0)]
        );
    }
}

#[test]
fn a_separate_verifier_gets_only_the_artifacts() {
    let config = r#"
        artifacts = ["/app/new/answer", "/absent", { source = "/app/dir", destination = "kept", exclude = ["*.tmp"] }]
        environment.env.WHOSE = "agent"
        [verifier]
        collect = [{ command = "echo collected > /logs/artifacts/state" }]
        environment = { network_mode = "no-network", env.WHOSE = "verifier" }
    "#;
    let agent =
        "mkdir -p new dir/a; echo 1 > new/answer; touch dir/a/b dir/a/c.tmp private; sleep 100 &";
    let tests = format!(
        "echo $WHOSE $(find /app /logs/artifacts -type f | sort); cat /app/new/answer > {REWARD}"
    );
    let project = one_task(config, agent, &tests);
    let judged = result(&project, &[], 0);
    let seen = "verifier /app/dir/a/b /app/new/answer /logs/artifacts/state\n";
    assert_eq!(
        [&judged["verifier"]["stdout"], &judged["score"]],
        [&json!(seen), &json!(1.0)]
    );
    assert_eq!(judged["network"]["verifier"]["allow"], json!([]));
    assert_eq!(judged["artifacts"], "artifacts/1-0");
    assert_eq!(
        project.read("out/artifacts/1-0/logs/artifacts/state"),
        "collected\n"
    );
    assert!(project.path("out/artifacts/1-0/kept/a/b").exists());

    project.write(
        "tasks/t/tests/Dockerfile",
        "FROM base\nCOPY built.sh /tests/test.sh",
    );
    project.write(
        "tasks/t/tests/built.sh",
        format!("ls /tests; echo 0.5 > {REWARD}"),
    );
    let built = result(&project, &[], 0);
    assert_eq!(
        [&built["verifier"]["stdout"], &built["score"]],
        [&json!("test.sh\n"), &json!(0.5)]
    );
}

#[test]
fn an_agent_that_runs_out_of_time_is_judged_and_tests_that_do_give_no_score() {
    let tests = format!("echo 1 > {REWARD}; test -e quick || sleep 100");
    let config = "agent.timeout_sec = 1\nverifier.timeout_sec = '1.5'";
    let project = one_task(config, "touch quick; sleep 100", &tests);
    add(&project, "u", config, "", &tests);
    run(&project, &[]).exits(1);
    assert_eq!(
        column(&project, "/status"),
        json!(["timed-out", "timed-out"])
    );
    assert_eq!(column(&project, "/score"), json!([1.0, null]));
    has(
        &results(&project)[0]["agents"]["agent"]["error"],
        "after 1s",
    );
    has(&results(&project)[1]["score_error"], "after 1s 500ms");

    let project = one_task(config, "sleep 1.2; touch quick", &tests);
    result(&project, &["--timeout", "1m"], 0);
}

#[test]
fn a_tasks_resources_are_limits_that_a_flag_overrides() {
    let config = "[environment]\ncpus = 1\nmemory = '1G'\nstorage_mb = 1";
    let project = one_task(config, "nproc", &format!("echo 1 > {REWARD}"));
    assert_eq!(result(&project, &[], 0)["agents"]["agent"]["stdout"], "1\n");
    project.write("tasks/t/tests/large", vec![b'x'; 2 << 20]);
    has(
        &result(&project, &[], 1)["score_error"],
        "`disk` limit of 1",
    );
    result(&project, &["--disk", "100MiB"], 0);

    let hungry = "x=$(head -c 300M /dev/zero | tr '\\0' x); sleep 100";
    let project = one_task(
        "environment.memory_mb = 64",
        hungry,
        &format!("echo 0 > {REWARD}"),
    );
    has(
        &result(&project, &[], 1)["agents"]["agent"]["error"],
        "memory` limit of 64",
    );
}

#[test]
fn the_entrypoint_and_the_healthcheck_come_before_the_agent() {
    let config = "[environment.healthcheck]\ncommand = 'cat ready'\ninterval_sec = 0.05\nretries = 2\n\
                  start_period_sec = 60\nstart_interval_sec = 0.05\n";
    let project = one_task(
        config,
        "cat first ready",
        &format!("{COUNT_SLEEPERS} > {REWARD}"),
    );
    let dockerfile =
        "FROM base\nWORKDIR /app\nCOPY start .\nENTRYPOINT [\"sh\", \"start\"]\nCMD [\"false\"]";
    project.write("tasks/t/environment/Dockerfile", dockerfile);
    let start = |script: &str| project.write("tasks/t/environment/start", script);
    start("echo 1 > first; (sleep 0.3; echo 2 > ready; exec sleep 100) & exec \"$@\"");
    let started = result(&project, &[], 0);
    assert_eq!(
        [&started["agents"]["agent"]["stdout"], &started["score"]],
        [&json!("1\n2\n"), &json!(1.0)]
    );

    project.write(
        "tasks/t/task.toml",
        format!("{config}[agent]\nnetwork_mode = 'no-network'"),
    );
    has(
        &result(&project, &[], 1)["error"],
        "the agent needs another network policy",
    );

    project.write("tasks/t/task.toml", "agent.network_mode = 'no-network'");
    start("sleep 0.3; touch first ready; exec \"$@\"");
    assert_eq!(
        result(&project, &[], 0)["network"]["agent"]["allow"],
        json!([])
    );

    project.write("tasks/t/task.toml", config.replace("= 60", "= 0"));
    start("exec \"$@\"");
    run_anew(&project, &[]).refuses(&[
        "infrastructure error",
        "`healthcheck` failed",
        "cat: ready",
    ]);
    start("echo broken; exit 7");
    run_anew(&project, &[]).refuses(&["ENTRYPOINT failed with exit code 7", "broken"]);
}

#[test]
fn a_prebuilt_image_gets_the_environments_files_in_its_workdir() {
    let config = "[environment]\ndocker_image = 'base'\nworkdir = '/srv/here'";
    let project = one_task(config, "pwd; ls", &format!("pwd; echo 1 > {REWARD}"));
    project.write(
        "tasks/t/environment/Dockerfile",
        "FROM base\nWORKDIR /srv/here/built",
    );
    let printed = |flags| result(&project, flags, 0)["agents"]["agent"]["stdout"].clone();
    assert_eq!(printed(&[]), "/srv/here\n");
    assert_eq!(printed(&["--rebuild"]), "/srv/here\nbuilt\n");
    std::fs::remove_file(project.path("tasks/t/environment/Dockerfile")).unwrap();
    project.write("tasks/t/environment/data", "");
    assert_eq!(printed(&[]), "/srv/here\ndata\n");
    assert_eq!(column(&project, "/verifier/stdout"), json!(["/srv/here\n"]));
}

#[test]
fn each_phase_has_its_user_or_the_task_is_refused() {
    let tests = format!("id -u; echo 1 > {REWARD}");
    let project = one_task(
        "agent.user = 'nobody'",
        "id -u; touch /logs/agent/log",
        &tests,
    );
    // A component's commands have the user too.
    project.write("team.toml", TEAM.replace("'bash'", "'bundled:sh'"));
    add(&project, "u", "verifier.user = 65534", "id -u", &tests);
    let probe = project.run(&["exec", "--image", "host", "--user", "nobody", "true"]);
    if !probe.0.status.success() {
        return run(&project, &[]).refuses(&["the task's `user`"]);
    }
    run(&project, &[]).exits(0);
    assert_eq!(
        column(&project, "/agents/agent/stdout"),
        json!(["65534\n", "0\n"])
    );
    assert_eq!(
        column(&project, "/verifier/stdout"),
        json!(["0\n", "65534\n"])
    );
}

#[test]
fn rollouts_share_one_build_and_set_up_and_a_failed_build_is_no_result() {
    let (address, requests) = server();
    let project = one_task(OFFLINE, "cat built /set-up", &format!("echo 1 > {REWARD}"));
    let team =
        format!("{TEAM}sandbox.network.allow = ['{address}']\nsetup.run = 'echo ! > /set-up'");
    project.write("team.toml", team);
    let dockerfile = format!("FROM base\nWORKDIR /app\nRUN curl -sS http://{address}/ > built");
    project.write("tasks/t/environment/Dockerfile", dockerfile);
    add(&project, "u", "", "", &format!("echo 1 > {REWARD}"));
    project.write(
        "tasks/u/environment/Dockerfile",
        "FROM base\nRUN echo no such package; false",
    );
    run(&project, &["--repeat", "3", "-j", "3", "--rebuild"])
        .refuses(&["no such package", "3 of 6"]);
    assert_eq!(
        column(&project, "/agents/agent/stdout"),
        json!(vec!["pong!\n"; 3])
    );
    assert_eq!(requests.try_iter().count(), 1);

    project.write("tasks/u/environment/Dockerfile", "FROM base");
    run(&project, &["--repeat", "4", "--rebuild"]).exits(0);
    assert_eq!(
        requests.try_iter().count(),
        0,
        "a task that has results keeps its image"
    );
    project.write("tasks/t/tests/test.sh", "changed");
    run(&project, &["--repeat", "4"]).refuses(&["task number 1 has changed"]);
}

#[test]
fn a_mistake_is_reported_before_anything_runs() {
    for (file, text, parts) in [
        (
            "tasks/t/task.toml",
            "\n[agent]\ntimeout_sec = 'long'",
            &["t/task.toml, line 3"][..],
        ),
        (
            "tasks/t/task.toml",
            "verifier.timeout_sec = -1",
            &["line 1", "0 or more seconds"],
        ),
        (
            "tasks/t/task.toml",
            "environment.memory = 'lots'",
            &["tasks/t", "`memory`"],
        ),
        (
            "tasks/t/task.toml",
            "agent.allowed_hosts = ['a.com']",
            &["needs network_mode"],
        ),
        (
            "tasks/t/task.toml",
            "agent = { network_mode = 'allowlist', allowed_hosts = ['localhost:80'] }",
            &["localhost:80"],
        ),
        (
            "tasks/t/task.toml",
            "artifacts = [{ source = '/a', destination = '../b' }]",
            &["`..`"],
        ),
        (
            "tasks/t/task.toml",
            "environment.docker_image = 'host'",
            &["a task cannot choose"],
        ),
        ("tasks/u/instruction.md", "", &["u/task.toml"]),
        (
            "tasks/u/task.toml",
            "",
            &["tasks/u", "neither environment/Dockerfile"],
        ),
        (
            "team.toml",
            "sandbox.image = 'host'",
            &["line 1", "remove `image`"],
        ),
        (
            "team.toml",
            "score = 'agent'",
            &["line 1", "remove `score`"],
        ),
        (
            "team.toml",
            "sandbox.files = 'tasks'",
            &["the agent would see"],
        ),
        (
            "team.toml",
            "sandbox.env.A = '{{question}}'",
            &["tasks/t", "no field `question`"],
        ),
    ] {
        let project = one_task("", "", "");
        let rest = if file == "team.toml" { TEAM } else { "" };
        project.write(file, format!("{text}\n{rest}"));
        run(&project, &[]).refuses(parts);
        assert!(!project.path("out").exists());
    }
    let project = one_task("", "", "");
    let with_tasks = |tasks| {
        project.run(&[
            "run",
            "team.toml",
            "--tasks",
            tasks,
            "--out",
            "o",
            "--oracle",
        ])
    };
    with_tasks("team.toml").refuses(&["--oracle", "directory of Harbor tasks"]);
    with_tasks("tasks/t/tests").refuses(&["holds no Harbor tasks"]);
}

#[test]
fn a_task_cannot_reach_the_hosts_files() {
    let project = one_task("", "", "");
    project.write("tasks/t/environment/Dockerfile", "FROM host");
    run(&project, &[]).refuses(&["a task cannot choose"]);
    project.write(
        "tasks/t/task.toml",
        "environment.docker_image = './tasks/t/environment'",
    );
    run(&project, &[]).refuses(&["a task cannot choose"]);

    project
        .run(&["image", "build", "-t", "mine", "tasks/t/environment"])
        .exits(0);
    project.write("tasks/t/task.toml", "environment.docker_image = 'mine'");
    run(&project, &[]).refuses(&["a task cannot choose an image that was made from `host`"]);

    std::fs::remove_file(project.path("tasks/t/instruction.md")).unwrap();
    std::os::unix::fs::symlink("../../team.toml", project.path("tasks/t/instruction.md")).unwrap();
    run(&project, &[]).refuses(&["instruction.md is a link that leads out"]);
}
