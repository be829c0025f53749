//! Any input may be refused, with a short error. None may panic, hang or exhaust memory.

use std::fmt::Display;
use std::path::Path;
use std::sync::LazyLock;

use cohab::Policy;
use cohab_teams::{Task, Team};

const MAX_ERROR_BYTES: usize = 2000;

/// Gives `input` to the target of that name.
pub fn run(target: &str, input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match target {
        "rules" => rules(&text),
        "team" => team(&text),
        "task" => task(&text),
        _ => panic!("there is no target {target}"),
    }
}

fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    let message = |error| format!("{error:#}");
    result
        .map_err(message)
        .inspect_err(|message| assert!(message.len() <= MAX_ERROR_BYTES, "{message}"))
        .ok()
}

/// A policy's normal form must mean the same policy.
fn rules(text: &str) {
    let (allow, block) = text.split_once('\n').unwrap_or((text, ""));
    let policy = Policy::new(allow.split_terminator(','), block.split_terminator(','));
    if let Some(policy) = accepted(policy) {
        let again = Policy::new(policy.allow(), policy.block()).expect("the normal form parses");
        assert_eq!(again, policy);
    }
}

fn team(text: &str) {
    if let Some(team) = accepted(Team::parse(text, Path::new("team.toml"))) {
        let task = Task::parse(r#"{"id": 1, "name": "a", "list": [null]}"#).expect("it is a task");
        accepted(team.check_task(&task));
    }
}

fn task(line: &str) {
    static TEAM: LazyLock<Team> = LazyLock::new(|| {
        let text = r#"
            sandbox = { files = "{{files}}", env = { ID = "{{id}}" } }
            agents.solver = { program = "sh", args = ["-c", "{{script.text}}"] }
        "#;
        Team::parse(text, Path::new("team.toml")).expect("it is a team")
    });
    if let Some(task) = accepted(Task::parse(line)) {
        accepted(TEAM.check_task(&task));
    }
}
