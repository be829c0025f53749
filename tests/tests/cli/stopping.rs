//! Signals, a closed stdout and a full disk.

use std::fs::File;
use std::io::Read;

use rustix::process::Signal;

use crate::project::{Project, Running};

const SPIN: &str = "echo > started; while :; do :; done";

#[test]
fn a_signal_stops_the_guest_flushes_events_and_removes_the_workspace() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let project = Project::new();
        let mut running = project.start(&["exec", "--events", "log.jsonl", "sh", "-c", SPIN]);
        running.until(|| project.has_left("started"));
        running.signal(signal);
        running.finish().exits(code);
        assert!(!project.has_left("started"));
        let last = project.json_lines("log.jsonl").pop().unwrap();
        assert_eq!([&last["kind"], &last["status"]], ["exit", "stopped"]);
    }
}

#[test]
fn a_signal_removes_a_teams_forks_too() {
    let project = Project::with_team(&format!(
        "agents.a = {{ program = 'sh', args = ['-c', '{SPIN}'], fork = true }}"
    ));
    let mut running = project.start(&["run", "team.toml", "--events", "log.jsonl"]);
    running.until(|| project.has_left("started"));
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert!(!project.has_left("started"));
    let events = project.json_lines("log.jsonl");
    assert!(
        events
            .iter()
            .any(|event| event["guest"] == "a" && event["status"] == "stopped")
    );
}

#[test]
fn the_next_cohab_removes_what_a_killed_one_left_but_not_a_live_ones() {
    let project = Project::new();
    let mut killed = project.start(&["exec", "sh", "-c", "echo > orphan; sleep 600"]);
    let mut live = project.start(&["exec", "sh", "-c", "echo > in-use; sleep 600"]);
    killed.until(|| project.has_left("orphan"));
    live.until(|| project.has_left("in-use"));
    drop(killed);
    project.run(&["exec", "sh", "-c", "true"]).exits(0);
    assert!(!project.has_left("orphan"));
    assert!(project.has_left("in-use"));
}

#[test]
fn a_guest_whose_reader_goes_away_ends_as_in_a_pipeline() {
    let project = Project::new();
    let mut running = project.start(&[
        "exec",
        "sh",
        "-c",
        "echo > started; while :; do echo y; done",
    ]);
    running
        .0
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    running.finish().exits(141);
    assert!(!project.has_left("started"));
}

#[test]
fn a_team_whose_reader_goes_away_is_stopped() {
    let project = Project::with_team(
        "agents.a = { program = 'sh', args = ['-c', 'echo > started; while :; do echo y; done'] }",
    );
    let mut running = project.start(&["run", "team.toml"]);
    running
        .0
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    running
        .finish()
        .exits(125)
        .says(&["cannot write to stdout"]);
    assert!(!project.has_left("started"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_clear_error() {
    let project = Project::with_team("agents.a = { program = 'sh', args = ['-c', 'echo hi'] }");
    for args in [
        &["run", "team.toml"][..],
        &["run", "team.toml", "--json"],
        &["inspect", "sh"],
        &["completions", "zsh"],
        &["--help"],
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let ran = Running::start(project.command(args).stdout(full)).finish();
        ran.refuses(&["stdout", "No space left"]);
    }
    let unlogged = project.run(&["exec", "--events", "/dev/full", "sh", "-c", SPIN]);
    unlogged.refuses(&["/dev/full", "No space left"]);
    assert!(!project.has_left("started"));
}
