//! The tasks in `tests/harbor`, on the tests' Debian image.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use cohab_tests::servers::{HttpServer, TcpServer};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::project::{Project, Running};

const BASES: [&str; 3] = [
    "debian:12",
    "buildpack-deps:bookworm",
    "python:3.11-bookworm",
];

/// A project with a copy of the tasks, and the image that stands for their bases.
fn project(team: &str) -> Project {
    let project = Project::with_team(team);
    let tasks = Path::new(env!("CARGO_MANIFEST_DIR")).join("harbor");
    let mut copy = Command::new("cp");
    let copied = copy
        .arg("-r")
        .arg(tasks)
        .arg(project.path("tasks"))
        .status();
    assert!(copied.unwrap().success());
    let images = std::env::var("COHAB_TEST_IMAGES").expect("`make test-rust` sets it");
    // The image has what the tasks install, and pip must never look elsewhere.
    let dockerfile = format!("FROM \"{images}/debian.tar\"\nENV PIP_NO_INDEX=1\n");
    project.write("base/Dockerfile", dockerfile);
    project
}

fn start(project: &Project, out: &str, flags: &[&str]) -> Running {
    let args = ["run", "team.toml", "--tasks", "tasks", "--out", out];
    let mut command = project.command(&[&args, flags].concat());
    let aliases = BASES.map(|base| format!("{base}=./base")).join(",");
    Running::start(command.env("COHAB_IMAGE_ALIASES", aliases))
}

/// Asserts that the batch in `out` has one result for each task, and that each has this score.
#[track_caller]
fn assert_scores(project: &Project, out: &str, score: f64) {
    let mut results = project.json_lines(&format!("{out}/results.jsonl"));
    results.sort_by_key(|result| result["index"].as_u64());
    for result in &results {
        assert_eq!(result["score"], score, "{result:#}");
    }
    let tasks = std::fs::read_dir(project.path("tasks")).unwrap();
    let mut tasks = Vec::from_iter(tasks.map(|it| it.unwrap().file_name().into_string().unwrap()));
    tasks.sort();
    assert!(tasks.len() >= 10);
    let ids: Value = results.iter().map(|result| result["id"].clone()).collect();
    assert_eq!(ids, json!(tasks));
}

#[test]
fn each_task_scores_1_with_the_oracle_and_0_with_an_agent_that_does_nothing() {
    let project = project("agents.idle.program = 'true'");
    let oracle = start(&project, "oracle", &["--oracle"]).finish();
    assert_scores(&project, "oracle", 1.0);
    oracle.exits(0);
    let idle = start(&project, "idle", &[]).finish();
    assert_scores(&project, "idle", 0.0);
    idle.exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_is_killed_during_a_build_loses_and_repeats_nothing() {
    let counter = HttpServer::start().await;
    let is_first = AtomicBool::new(true);
    let gate = TcpServer::start(move |mut client| {
        let answers = !is_first.swap(false, Ordering::Relaxed);
        async move {
            // An answer must not come before its request.
            let _ = client.read(&mut [0; 4096]).await;
            if answers {
                client
                    .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
                    .await
                    .unwrap();
            }
            let _ = client.read_to_end(&mut Vec::new()).await;
        }
    })
    .await;
    let (counted, held) = (counter.url(""), format!("http://{}", gate.address()));
    let project = project(&format!("sandbox.network.allow = ['{counted}', '{held}']"));
    // The build of the seventh task gets a step that finishes, and then one that hangs once.
    let file = "tasks/numpy-repair/environment/Dockerfile";
    let steps = format!("RUN curl -fsS {counted}/a > /a\nRUN mkdir /half && curl -fsS {held}\n");
    project.write(file, project.read(file) + &steps);

    let flags = ["--oracle", "-j", "1"];
    let mut running = start(&project, "out", &flags);
    running.until(|| gate.accepted() == 1);
    running.signal(Signal::KILL);
    running.finish();
    let before = project.read("out/results.jsonl");
    assert_eq!(before.lines().count(), 6);
    assert!(project.has_left("half"));

    start(&project, "out", &flags[..1]).finish().exits(0);
    assert_scores(&project, "out", 1.0);
    assert!(project.read("out/results.jsonl").starts_with(&before));
    assert_eq!((counter.seen().len(), gate.accepted()), (1, 2));
    assert!(!project.has_left("half"));
}
