//! A batch records each rollout exactly once, however it is interrupted.

use rustix::process::Signal;
use serde_json::json;

use crate::batches::{BATCH, batch, column, results, run};
use crate::project::{Project, Ran, Running};

/// Each rollout notes that it started. Task 3 then waits until `door/open` exists.
const TEAM: &str = r#"
sandbox.mounts = [{ host = "door", guest = "/door" }]
[agents.a]
program = "sh"
args = ["-c", "echo > held; echo {{id}} >> /door/starts; until [ {{id}} != 3 -o -e /door/open ]; do sleep 0.01; done"]
"#;

fn project() -> Project {
    let project = batch(TEAM, &"{}\n".repeat(5));
    project.write("door/starts", "");
    project
}

fn held_at_task_3(project: &Project) -> Running {
    let mut running = project.start(&[&BATCH[..], &["-j", "1"]].concat());
    running.until(|| project.read("door/starts") == "1\n2\n3\n");
    running
}

fn finished() -> Project {
    let project = project();
    project.write("door/open", "");
    run(&project, &["-j", "1"]).exits(0);
    project
}

#[test]
fn the_same_command_runs_only_what_is_left() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = project();
        let running = held_at_task_3(&project);
        running.signal(signal);
        let stopped = running.finish();
        if signal == Signal::INT {
            stopped.exits(130).says(&["2 of 5"]);
            assert!(!project.has_left("held"));
        }
        assert_eq!(column(&project, "/id"), json!([1, 2]));

        project.write("door/open", "");
        let summary = run(&project, &["-j", "1", "--json"]).exits(0).json();
        assert_eq!(summary["statuses"]["ok"], 5);
        assert_eq!(column(&project, "/id"), json!([1, 2, 3, 4, 5]));
        assert_eq!(project.read("door/starts"), "1\n2\n3\n3\n4\n5\n");
    }
}

#[test]
fn kills_at_any_moment_lose_and_repeat_nothing() {
    let project = batch(
        "agents.a = { program = 'sh', args = ['-c', 'echo > f'] }",
        &"{}\n".repeat(150),
    );
    let size = || {
        project
            .path("out/results.jsonl")
            .metadata()
            .map_or(0, |file| file.len())
    };
    for _ in 0..5 {
        let before = size();
        let mut running =
            project.start(&[&BATCH[..], &["--repeat", "2", "--keep", "all"]].concat());
        while size() <= before && running.0.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    run(&project, &["--repeat", "2", "--keep", "all"]).exits(0);
    let twice: Vec<_> = (1..=150).flat_map(|id| [id, id]).collect();
    assert_eq!(column(&project, "/id"), json!(twice));
    assert_eq!(column(&project, "/repeat"), json!([0, 1].repeat(150)));
    for result in results(&project) {
        assert_eq!(
            project.read(&format!("out/{}/f", result["workspace"].as_str().unwrap())),
            "\n"
        );
    }
}

#[test]
fn a_torn_or_deleted_line_is_run_again() {
    let project = finished();
    let whole = project.read("out/results.jsonl");
    let (_first, rest) = whole.split_once('\n').unwrap();
    project.write("out/results.jsonl", &rest[..rest.len() - 20]);
    run(&project, &["-j", "1"]).exits(0);
    assert_eq!(column(&project, "/id"), json!([1, 2, 3, 4, 5]));
    assert_eq!(project.read("door/starts"), "1\n2\n3\n4\n5\n1\n5\n");
}

#[test]
fn a_damaged_line_is_reported_and_nothing_is_dropped() {
    let project = finished();
    let damaged = project
        .read("out/results.jsonl")
        .replacen('\n', "\noops\n", 1);
    project.write("out/results.jsonl", &damaged);
    run(&project, &[]).refuses(&["results.jsonl, line 2"]);
    assert_eq!(project.read("out/results.jsonl"), damaged);
}

#[test]
fn a_second_run_refuses_while_the_first_lives() {
    let project = project();
    let running = held_at_task_3(&project);
    run(&project, &[]).refuses(&["another run holds out"]);
    project.write("door/open", "");
    running.finish().exits(0);
    assert_eq!(column(&project, "/id"), json!([1, 2, 3, 4, 5]));
}

#[test]
fn a_changed_team_refuses_but_a_new_comment_is_not() {
    let project = finished();
    run(&project, &["--timeout", "1h"]).refuses(&["team has changed"]);
    project.write("team.toml", format!("{TEAM}env.A = '1'"));
    run(&project, &[]).refuses(&["team has changed"]);
    project.write(
        "team.toml",
        format!("# A note.\n{TEAM}").replace('\n', "\r\n"),
    );
    run(&project, &[]).exits(0);
    assert_eq!(results(&project).len(), 5);
}

#[test]
fn a_rebuilt_program_is_a_changed_team() {
    let project = batch("agents.a.program = 'p.wasm'", "{}");
    project.write_wat("p.wasm", &crate::exec::component("", "i32.const 0"));
    run(&project, &[]).exits(0);
    project.write_wat("p.wasm", &crate::exec::component("", "i32.const 1"));
    run(&project, &[]).refuses(&["team has changed"]);
}

#[test]
fn a_batch_can_grow_but_what_has_run_cannot_change() {
    let project = finished();
    project.write("tasks.jsonl", "{}\n{\"new\": 1}\n{}\n{}\n{}\n");
    run(&project, &[]).refuses(&["task number 2 has changed"]);
    project.write("tasks.jsonl", "{}\n".repeat(4));
    run(&project, &[]).refuses(&["task number 5"]);
    project.write("tasks.jsonl", "{}\n".repeat(6));
    run(&project, &["--repeat", "2"]).exits(0);
    assert_eq!(
        column(&project, "/id"),
        json!([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6])
    );
    assert_eq!(project.read("door/starts").lines().count(), 12);
    run(&project, &[]).refuses(&["--repeat 2"]);
}

#[test]
fn a_batch_that_cannot_write_its_results_stops_and_resumes() {
    let team = "agents.a = { program = 'sh', args = ['-c', 'printf %0100000d 0'] }";
    let project = batch(team, &"{}\n".repeat(200));
    project.run(&["compile", "sh"]).exits(0);
    // A limit on file size stands in for a full disk. It leaves room for wasmtime's memory images.
    let mut limited = std::process::Command::new("bash");
    limited.args(["-c", r#"ulimit -f 8192; exec "$0" "$@""#]);
    limited.arg(cohab_tests::cohab_binary()).args(BATCH);
    let stopped = Ran(limited.current_dir(project.path("")).output().unwrap());
    stopped.refuses(&[
        "infrastructure error: cannot write out/results.jsonl",
        "the same command resumes",
    ]);
    assert!((1..200).contains(&results(&project).len()));
    run(&project, &[]).exits(0);
    assert_eq!(
        column(&project, "/id"),
        json!((1..=200).collect::<Vec<_>>())
    );
}

#[test]
fn a_rollout_that_finds_no_room_for_its_files_is_not_recorded() {
    for team in [
        "sandbox.files = 'large'\nagents.a.program = 'true'",
        "agents.a = { program = 'true', fork = true, files = 'large' }",
    ] {
        let project = batch(team, "{}\n{}\n");
        project.write("large/file", vec![1; 2 << 20]);
        let small = r#"mount -t tmpfs -o size=1m none "$TMPDIR""#;
        let stopped = Running::start(&mut project.command_after(small, &BATCH)).finish();
        stopped.refuses(&["infrastructure error", "0 of 2 rollouts are recorded"]);
        run(&project, &[]).exits(0);
        assert_eq!(column(&project, "/status"), json!(["ok", "ok"]));
    }
}

#[test]
fn results_that_an_editor_saved_still_count() {
    let project = finished();
    let saved = project.read("out/results.jsonl").replace('\n', "\r\n");
    project.write("out/results.jsonl", format!("\u{feff}{saved}"));
    run(&project, &[]).exits(0).says(&["5 of 5 rollouts"]);
}
