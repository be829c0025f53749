//! `cohab new`. The tests that build a project install its tools, so `make test-new` runs them.

use std::process::Command;

use crate::project::Project;

fn builds_and_runs(language: &str) {
    let project = Project::new();
    let advice = project
        .run(&["new", language, "my agent"])
        .exits(0)
        .stdout();
    assert!(
        advice.ends_with("cd 'my agent' && make && cohab run team.toml\n"),
        "{advice}"
    );
    let mut make = Command::new("make");
    make.current_dir(project.path("my agent"))
        .env_remove("MAKEFLAGS");
    make.env("CARGO_TARGET_DIR", cohab_tests::built("guests"));
    assert!(make.status().unwrap().success());

    let outcome = project
        .run(&["run", "my agent/team.toml", "--json"])
        .exits(0)
        .json();
    let answered = |role| format!("{language} agent {role} answered message 1");
    let reply = format!(
        "{}: I read: {}: hello",
        answered("reviewer"),
        answered("writer")
    );
    assert_eq!(outcome["agents"]["reviewer"]["reply"], reply);
}

#[test]
#[ignore = "run by `make test-new`"]
fn a_rust_project_builds_and_runs() {
    builds_and_runs("rust");
}

#[test]
#[ignore = "run by `make test-new`"]
fn a_python_project_builds_and_runs() {
    builds_and_runs("python");
}

#[test]
#[ignore = "run by `make test-new`"]
fn a_js_project_builds_and_runs() {
    builds_and_runs("js");
}

#[test]
fn nothing_is_written_over() {
    let project = Project::new();
    project.write("mine/team.toml", "precious");
    project
        .run(&["new", "rust", "mine"])
        .refuses(&["mine", "not empty"]);
    project
        .run(&["new", "js", "mine/team.toml"])
        .refuses(&["mine/team.toml"]);
    assert_eq!(project.read("mine/team.toml"), "precious");
    assert_eq!(project.path("mine").read_dir().unwrap().count(), 1);
}
