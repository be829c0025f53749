//! One team over many tasks.

use serde_json::{Value, json};

use crate::project::{Project, Ran};

pub const BATCH: [&str; 6] = ["run", "team.toml", "--tasks", "tasks.jsonl", "--out", "out"];

const ECHO: &str = r#"agents.a = { program = "sh", args = ["-c", 'printf %s "$0"', "{{text}}"] }"#;

pub fn batch(team: &str, tasks: &str) -> Project {
    let project = Project::with_team(team);
    project.write("tasks.jsonl", tasks);
    project
}

pub fn run(project: &Project, flags: &[&str]) -> Ran {
    project.run(&[&BATCH[..], flags].concat())
}

/// In the order of the tasks.
pub fn results(project: &Project) -> Vec<Value> {
    let mut results = project.json_lines("out/results.jsonl");
    results.sort_by_key(|result| (result["index"].as_u64(), result["repeat"].as_u64()));
    results
}

/// The value at `pointer` in each result.
pub fn column(project: &Project, pointer: &str) -> Value {
    let results = results(project);
    results
        .iter()
        .map(|result| result.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn each_rollout_has_a_fresh_sandbox_a_result_and_its_events() {
    let team = r#"
        score = "judge"
        sandbox.env.SUM = "{{sum}}"
        [agents.solver]
        program = "sh"
        args = ["-c", 'echo $(($SUM)) >> answer; cat answer']
        [agents.judge]
        program = "sh"
        args = ["-c", 'echo checking; [ "$(cat)" = "$0" ] && echo 1 || echo 0', "{{want}}"]
        message = "{{agents.solver.stdout}}"
        after = ["solver"]
    "#;
    let tasks = "{\"id\": \"right\", \"sum\": \"2+3\", \"want\": 5}\n{\"id\": 9, \"sum\": \"1\", \"want\": 2}";
    let project = batch(team, tasks);
    let summary = run(&project, &["--repeat", "2", "-j", "3"])
        .exits(0)
        .stdout();
    assert_eq!(
        summary,
        "rollouts    4\nok          4 (100.0%)\nmean score  0.5000\n\
         pass@1      0.5000\npass@2      0.5000\nresults     out/results.jsonl\n"
    );
    assert_eq!(column(&project, "/id"), json!(["right", "right", 9, 9]));
    assert_eq!(column(&project, "/repeat"), json!([0, 1, 0, 1]));
    assert_eq!(column(&project, "/score"), json!([1.0, 1.0, 0.0, 0.0]));
    assert_eq!(column(&project, "/version"), json!([1, 1, 1, 1]));
    for result in results(&project) {
        let events = project.json_lines(&format!("out/{}", result["events"].as_str().unwrap()));
        let last = events.last().unwrap();
        assert_eq!([&last["kind"], &last["guest"]], ["exit", "judge"]);
    }
}

#[test]
fn rollouts_run_at_once() {
    let team = r#"
        sandbox.mounts = [{ host = "meet", guest = "/meet" }]
        agents.a = { program = "sh", args = ["-c", "echo > /meet/{{id}}; until [ -e /meet/{{peer}} ]; do sleep 0.01; done"] }
    "#;
    let project = batch(team, "{\"peer\": 2}\n{\"peer\": 3}\n{\"peer\": 1}");
    project.write("meet/place", "");
    run(&project, &["-j", "3"]).exits(0);
}

#[test]
fn a_failure_stops_no_other_rollout_and_is_counted() {
    let team = r#"
        score = "a"
        agents.a = { program = "sh", args = ["-c", "echo {{id}} > mine; {{script}}"] }
    "#;
    let tasks = ["echo 0.25; exit 3", "echo 0.75", "echo NaN"]
        .map(|script| json!({ "script": script }).to_string());
    let project = batch(team, &tasks.join("\n"));
    let summary = run(&project, &["-j", "1", "--keep", "failed", "--json"])
        .exits(1)
        .json();
    assert_eq!(
        summary["statuses"],
        json!({"ok": 2, "failed": 1, "trapped": 0, "timed-out": 0, "error": 0})
    );
    assert_eq!(
        [&summary["mean_score"], &summary["ok_share"]],
        [0.5, 2.0 / 3.0]
    );
    assert_eq!(column(&project, "/score"), json!([0.25, 0.75, null]));
    assert_eq!(
        results(&project)[2]["score_error"],
        "a ended with \"NaN\", not a number"
    );
    assert_eq!(
        column(&project, "/workspace"),
        json!(["workspaces/1-0", null, null])
    );
    assert_eq!(project.read("out/workspaces/1-0/mine"), "1\n");
    assert!(!project.has_left("mine"));
}

#[test]
fn a_tasks_text_stays_text_and_names_no_path() {
    let text = "\"\"\"\n[agents.evil] {{id}} {{agents.a.reply}} $(echo x) \\ \u{1b}[2J é";
    let project = batch(
        ECHO,
        &json!({ "id": "../../escape", "text": text }).to_string(),
    );
    run(&project, &["--keep", "all"]).exits(0);
    let result = &results(&project)[0];
    assert_eq!(result["agents"]["a"]["stdout"], text);
    assert_eq!(
        [&result["events"], &result["workspace"]],
        ["events/1-0.jsonl", "workspaces/1-0"]
    );
}

#[test]
fn task_files_work_as_people_save_them() {
    let tasks = "\u{feff}{\"text\": \"a\"}\r\n\r\n  \r\n{\"text\": 1.10}\r\n{\"id\": 12345678901234567890123, \"text\": [1]}";
    let project = batch(ECHO, tasks);
    run(&project, &[]).exits(0);
    assert_eq!(
        column(&project, "/agents/a/stdout"),
        json!(["a", "1.10", "[1]"])
    );
    assert_eq!(
        [&results(&project)[0]["id"], &results(&project)[1]["id"]],
        [1, 4]
    );
    assert!(
        project
            .read("out/results.jsonl")
            .contains("\"id\":12345678901234567890123,")
    );
}

#[test]
fn tasks_can_come_from_a_pipe() {
    let project = Project::with_team(ECHO);
    let args = ["run", "team.toml", "--tasks", "/dev/stdin", "--out", "out"];
    project
        .run_with_input(&args, b"{\"text\": \"piped\"}\n")
        .exits(0);
    assert_eq!(column(&project, "/agents/a/stdout"), json!(["piped"]));
}

#[test]
fn a_wrong_task_is_reported_with_its_line_before_anything_runs() {
    for (line, parts) in [
        (&b"{\"id\": 8}"[..], &["`text`", "team.toml, line 1"][..]),
        (b"{\"id\": \"7\", \"text\": \"\"}", &["repeated", "line 1"]),
        (b"{\"id\": null, \"text\": \"\"}", &["id null"]),
        (b"{\"text\": null}", &["`text`", "is null"]),
        (b"{\"text\": NaN}", &["column 10", "NaN"]),
        (b"{\"text\": \"cut", &["whole JSON object"]),
        (b"{\"text\": 1} {\"text\": 2}", &["whole JSON object"]),
        (b"[{\"text\": 1}]", &["whole JSON object"]),
        (b"{\"text\": \"caf\xe9\"}", &["UTF-8"]),
        (b"{\"text\": \"\\ud800\"}", &["`text`"]),
    ] {
        let project = Project::with_team(ECHO);
        project.write(
            "tasks.jsonl",
            [b"{\"id\": 7, \"text\": \"\"}\n\n", line].concat(),
        );
        run(&project, &[]).refuses(&[&["tasks.jsonl, line 3"], parts].concat());
        assert!(!project.path("out").exists());
    }
    run(&batch(ECHO, "\n"), &[]).refuses(&["tasks.jsonl", "no tasks"]);
}

#[test]
fn a_tasks_files_must_stay_under_the_team_file() {
    let team = "sandbox.files = '{{repo}}'\nagents.a = { program = 'sh', args = ['-c', 'cat f'] }";
    let project = batch(team, "{\"repo\": \"repos/x\"}\n{\"repo\": \"repos/y\"}");
    project.write("repos/x/f", "x");
    project.write("repos/y/f", "y");
    project.write("../outside/f", "private");
    std::os::unix::fs::symlink("../../outside", project.path("repos/link")).unwrap();
    run(&project, &[]).exits(0);
    assert_eq!(column(&project, "/agents/a/stdout"), json!(["x", "y"]));

    let absolute = project.path("../outside");
    for repo in [
        "../outside",
        "repos/link",
        "repos/..",
        "",
        absolute.to_str().unwrap(),
    ] {
        project.write("tasks.jsonl", json!({ "repo": repo }).to_string());
        run(&project, &[]).refuses(&["tasks.jsonl, line 1", "not under"]);
    }
}

#[test]
fn rollouts_share_neither_a_workspace_nor_the_results() {
    for (sandbox, parts) in [
        ("dir = 'work'", &["`dir`", "`files`"][..]),
        ("files = '.'", &["holds --out"]),
        (
            "mounts = [{ host = '.', guest = '/m' }]",
            &["--out", "guests can write"],
        ),
    ] {
        let project = batch(
            &format!("agents.a.program = 'sh'\nsandbox.{sandbox}"),
            "{}\n{}",
        );
        project.write("work/file", "");
        run(&project, &[]).refuses(parts);
    }
}

#[test]
fn a_directory_that_cohab_did_not_make_is_left_alone() {
    for name in [
        "out/workspaces/1-0/mine",
        "out/results.jsonl",
        "out/batch.json",
    ] {
        let project = batch(ECHO, "{\"text\": \"\"}");
        project.write(name, "precious");
        run(&project, &["--keep", "all"]).refuses(&["another --out"]);
        assert_eq!(project.read(name), "precious");
    }
}

#[test]
fn out_and_keep_work_without_tasks() {
    let project =
        Project::with_team("agents.a = { program = 'sh', args = ['-c', 'echo hi > f; cat f'] }");
    let args = [
        "run",
        "team.toml",
        "--out",
        "out",
        "--keep",
        "all",
        "--json",
    ];
    let first = project.run(&args).exits(0).json();
    assert_eq!(first, project.run_team(0));
    assert_eq!(column(&project, "/agents"), json!([first["agents"]]));
    assert_eq!(project.read("out/workspaces/1-0/f"), "hi\n");
    assert_eq!(project.run(&args).exits(0).says(&["already"]).json(), first);
    assert_eq!(results(&project).len(), 1);
}
