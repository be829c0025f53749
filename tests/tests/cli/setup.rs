//! A team's `[setup]`: its own policy, and its cache. A server on loopback counts how often it runs.

use rustix::process::Signal;
use serde_json::json;

use crate::batches::{BATCH, batch, column, run};
use crate::network::server;
use crate::project::{Project, Running};

fn team(address: &str) -> String {
    format!(
        r#"
        [sandbox]
        files = "start"
        env = {{ FLAVOUR = "plain" }}
        [setup]
        run = "curl -sS http://{address}/ > fetched; cat seed >> fetched; rm seed; echo {{{{version}}}} >> fetched"
        network = {{ allow = ["{address}"] }}
        [agents.a]
        program = "sh"
        args = ["-c", "cat fetched; echo more >> fetched; test ! -e seed && ! curl -s http://{address}/"]
        "#
    )
}

fn run_anew(project: &Project, flags: &[&str]) {
    let _ = std::fs::remove_dir_all(project.path("out"));
    run(project, flags).exits(0);
}

#[test]
fn rollouts_share_one_set_up_for_each_input_and_lack_its_network() {
    let (address, requests) = server();
    let tasks = "{\"version\": 1}\n{\"version\": 2}\n{\"version\": 1}";
    let project = batch(&team(&address), tasks);
    project.write("start/seed", "-");
    run(&project, &["--repeat", "2", "-j", "6"]).exits(0);
    assert_eq!(requests.try_iter().count(), 2);
    let [one, two] = ["pong-1\n", "pong-2\n"];
    let printed = column(&project, "/agents/a/stdout");
    assert_eq!(printed, json!([one, one, two, two, one, one]));
    let images = column(&project, "/setup");
    assert!(images[0] == images[5] && images[0] != images[2]);

    run_anew(&project, &[]);
    assert_eq!(requests.try_iter().count(), 0);
    run_anew(&project, &["--repeat", "3", "--rebuild"]);
    assert_eq!(requests.try_iter().count(), 2);
}

#[test]
fn a_resume_keeps_a_tasks_set_up_while_the_store_has_it() {
    let project = batch(
        "setup.run = 'date +%N > seed'\nagents.a.program = 'true'",
        "{}",
    );
    run(&project, &["--rebuild"]).exits(0);
    run(&project, &["--rebuild", "--repeat", "2"]).exits(0);
    project.run(&["image", "prune", "--all"]).exits(0);
    run(&project, &["--repeat", "3"]).exits(0);
    let images = column(&project, "/setup");
    assert!(images[0] == images[1] && images[1] != images[2]);
}

#[test]
fn a_resume_gets_past_tasks_whose_set_up_always_fails() {
    let tasks = "{\"run\": \"false\"}\n".repeat(20) + "{\"run\": \"true\"}";
    let project = batch("setup.run = '{{run}}'\nagents.a.program = 'true'", &tasks);
    run(&project, &["-j", "1"]).refuses(&["0 of 21 rollouts"]);
    run(&project, &["-j", "1"]).refuses(&["1 of 21 rollouts"]);
}

#[test]
fn a_projects_own_tmp_stays_in_the_workspace() {
    let team = r#"
        sandbox.files = "start"
        setup.run = "true"
        agents.a = { program = "touch", args = ["tmp/result"] }
    "#;
    let project = batch(team, "{}");
    project.write("start/tmp/x", "");
    run(&project, &["--keep", "all"]).exits(0);
    assert!(project.path("out/workspaces/1-0/tmp/result").exists());
}

#[test]
fn the_cache_follows_the_image_script_files_variables_and_policy() {
    let (address, requests) = server();
    let project = batch(&team(&address), "{\"version\": 1}");
    let runs = || {
        run_anew(&project, &[]);
        requests.try_iter().count()
    };
    let edit = |old, new| project.write("team.toml", project.read("team.toml").replace(old, new));
    project.write("start/seed", "a");
    assert_eq!(runs(), 1);
    project.write("start/seed", "a");
    edit("echo more", "echo other");
    assert_eq!(runs(), 0);

    project.write("start/seed", "b");
    assert_eq!(runs(), 1);
    project.write("base/version", "1");
    for (old, new) in [
        ("rm seed", "rm -f seed"),
        ("plain", "salted"),
        ("allow = [", "block = ['example.com'], allow = ["),
        ("[sandbox]", "[sandbox]\nimage = './base'"),
    ] {
        edit(old, new);
        assert_eq!(runs(), 1, "{new}");
    }
    project.write("base/version", "22");
    assert_eq!([runs(), runs()], [1, 0]);
}

#[test]
fn processes_that_ask_at_once_share_one_set_up() {
    let (address, requests) = server();
    let team = team(&address).replace("{{version}}", "1; sleep 1; echo");
    let project = Project::with_team(&team);
    project.write("start/seed", "-");
    for running in [(); 3].map(|()| project.start(&["run", "team.toml"])) {
        running.finish().exits(0);
    }
    assert_eq!(requests.try_iter().count(), 1);
}

#[test]
fn a_failed_set_up_is_an_infrastructure_error_with_its_output_and_is_not_cached() {
    let team = r#"
        sandbox.mounts = [{ host = "outside", guest = "/outside", read_only = true }]
        setup.run = "echo starting; cat /outside/{{name}}; echo done"
        agents.a.program = "true"
    "#;
    let project = batch(team, "{\"name\": \"absent\"}\n{\"name\": \"present\"}");
    project.write("outside/present", "");
    let said = [
        "infrastructure error",
        "line 3: the set-up failed with exit code 1",
        "starting\ncat: ",
    ];
    run(&project, &[]).refuses(&said);
    assert_eq!(column(&project, "/id"), json!([2]));
    let [fault] = &project.json_lines("out/infrastructure-errors.jsonl")[..] else {
        panic!("one rollout has no result");
    };
    assert!(fault["error"].as_str().unwrap().contains("/outside/absent"));

    project.write("outside/absent", "");
    run(&project, &[]).exits(0);
    assert_eq!(column(&project, "/id"), json!([1, 2]));
}

#[test]
fn a_set_up_has_only_its_own_rules_secrets_and_time() {
    let (address, requests) = server();
    let with_setup = |setup: &str| {
        let project = Project::with_team(&format!(
            "sandbox.network.allow = ['{address}']\n\
             agents.a = {{ program = 'sh', args = ['-c', 'test -z \"$TOKEN\"'] }}\n\
             [setup]\nrun = 'curl -sS -H \"key: $TOKEN\" http://{address}/; sleep 0.5'\n{setup}"
        ));
        Running::start(
            project
                .command(&["run", "team.toml"])
                .env("TOKEN", "hunter2"),
        )
        .finish()
    };
    with_setup("").refuses(&["the set-up failed", "to `network.allow` under [setup]"]);
    assert_eq!(requests.try_iter().count(), 0);

    let allowed = format!("network.allow = ['{address}']\n");
    with_setup(&format!("{allowed}secrets.TOKEN = ['{address}']")).exits(0);
    assert!(requests.try_recv().unwrap().contains("key: hunter2"));
    with_setup(&format!("{allowed}timeout = '100ms'")).refuses(&["setup timed out after 100ms"]);
}

#[test]
fn a_mistake_in_the_table_gives_its_line() {
    for (text, parts) in [
        (
            "[setup]\nscript = 'x'",
            &["line 3", "`script`", "`run`"][..],
        ),
        (
            "[setup]\nrun = ''\nnetwork.allow = ['a/b']",
            &["line 4", "a/b"],
        ),
        ("[setup]\nrun = ''\ntimeout = 'long'", &["line 4", "long"]),
        (
            "sandbox.dir = '.'\nsetup.run = ''",
            &["line 3", "not `dir`"],
        ),
        ("setup.run = '{{commit}}'", &["line 2", "needs a task"]),
    ] {
        let project = Project::with_team(&format!("agents.a.program = 'true'\n{text}"));
        project.run(&["run", "team.toml"]).refuses(parts);
    }
}

#[test]
fn a_set_up_that_is_cut_off_leaves_nothing_and_runs_again() {
    let team = r#"
        sandbox.mounts = [{ host = "outside", guest = "/outside" }]
        setup.run = "touch /half /outside/begun; until [ -e /outside/go ]; do sleep 0.05; done; echo whole > /made"
        agents.a = { program = "cat", args = ["/made"] }
    "#;
    let project = batch(team, "{}\n{}");
    project.write("outside/begun", "");
    for signal in [Signal::INT, Signal::KILL] {
        std::fs::remove_file(project.path("outside/begun")).unwrap();
        let mut running = project.start(&BATCH);
        running.until(|| project.path("outside/begun").exists());
        running.signal(signal);
        running.finish();
        assert_eq!(project.has_left("half"), signal == Signal::KILL);
    }
    project.write("outside/go", "");
    run(&project, &[]).exits(0);
    assert_eq!(
        column(&project, "/agents/a/stdout"),
        json!(["whole\n", "whole\n"])
    );
}
