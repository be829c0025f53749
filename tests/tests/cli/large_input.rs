//! However large the input, an error is short and still names the cause.

use serde_json::{Map, Value, json};

use crate::batches::{batch, run};
use crate::project::{Project, Ran};

#[track_caller]
fn is_brief(ran: Ran, parts: &[&str]) {
    let length = ran.stderr().len();
    assert!(length < 2500, "{length} bytes: {:.300}", ran.stderr());
    assert!(matches!(ran.0.status.code(), Some(125 | 127)));
    ran.says(parts);
}

fn entries(count: usize, after: impl Fn(usize) -> String) -> String {
    let entry = |n| format!("[agents.a{n}]\nprogram = 'sh'\nafter = ['{}']\n", after(n));
    (0..count).map(entry).collect()
}

#[test]
fn long_lists_in_a_team_file_are_counted() {
    let cycle = entries(5000, |n| format!("a{}", (n + 1) % 5000));
    is_brief(
        Project::with_team(&cycle).run(&["run", "team.toml"]),
        &["a0 waits for a1 waits for", "4990 more waits for a0"],
    );
    let unknown = entries(5000, |_| "nobody".into());
    is_brief(
        Project::with_team(&unknown).run(&["run", "team.toml"]),
        &["line 3", "`nobody`; there are a0, a1", "4990 more"],
    );
}

#[test]
fn a_long_value_anywhere_in_a_team_file_is_cut() {
    for line in [
        "LONG = 1",
        "score = 'LONG'",
        "sandbox = 'LONG'",
        "sandbox.LONG = 1",
        "sandbox.files = 'LONG'",
        "sandbox.dir = 'LONG'",
        "sandbox.mounts = [{ host = 'LONG', guest = '/m' }]",
        "sandbox.env.'LONG=' = ''",
        "sandbox.network.allow = ['LONG']",
        "sandbox.network.gate = 'LONG'",
        "sandbox.network.ca = 'LONG'",
        "sandbox.limits.LONG = 1",
        "sandbox.limits.memory = 'LONG'",
        "sandbox.programs.p = 'LONG'",
        "sandbox.secrets.LONG = ['a.test']",
        "agents.b.program = 'LONG'",
        "agents.a.secrets = ['LONG']",
        "agents.a.message = '{{LONG}}'",
        "agents.a.message = '{{agents.LONG.reply}}'",
        "agents.a.message = '{{agents.LONG}}'",
        "agents.LONG = { program = 'sh', requires.allow = ['a.test'] }",
        "agents.LONG = { program = 'sh', after = ['LONG'] }",
    ] {
        let line = line.replace("LONG", &"x".repeat(200_000));
        let project = Project::with_team(&format!("agents.a.program = 'sh'\n{line}"));
        is_brief(project.run(&["run", "team.toml"]), &["team.toml, "]);
    }
}

#[test]
fn a_wide_task_and_a_long_field_are_cut() {
    let team = "sandbox.files = '{{repo}}'\nagents.a.program = 'sh'";
    let wide: Map<_, _> = (0..100_000).map(|n| (format!("f{n}"), json!(n))).collect();
    is_brief(
        run(&batch(team, &Value::from(wide).to_string()), &[]),
        &["line 1", "no field `repo`", "id, f0, f1", "99991 more"],
    );
    let long = json!({"repo": "x".repeat(200_000)}).to_string();
    is_brief(run(&batch(team, &long), &[]), &["line 1", "too long"]);
}

#[test]
fn a_long_argument_is_cut() {
    let (project, long) = (Project::new(), "x".repeat(100_000));
    for flag in [
        "--limit", "--gate", "--allow", "--dir", "--memory", "--secret", "--ca", "--events",
    ] {
        is_brief(project.run(&["exec", flag, &long, "sh"]), &["xxx"]);
    }
    is_brief(project.run(&["exec", &long]), &["xxx"]);
    project.write("log.jsonl", json!({ "version": long }).to_string());
    is_brief(
        project.run(&["report", "log.jsonl"]),
        &["log.jsonl, line 1"],
    );
}

#[test]
fn a_team_file_is_limited_by_its_values_and_not_by_its_text() {
    let many = format!(
        "[agents.a]\nprogram = 'true'\nargs = [{}]",
        "'a',".repeat(2_000_000)
    );
    is_brief(
        Project::with_team(&many).run(&["run", "team.toml"]),
        &["team.toml", "2,000,000 keys and values"],
    );
    let text = "a = [b, c]\n".repeat(1_000_000);
    let long = format!("[agents.a]\nprogram = 'wc'\nargs = ['-l']\nmessage = '''{text}'''");
    let result = Project::with_team(&long).run_team(0);
    assert_eq!(result["agents"]["a"]["stdout"], "1000000\n");
}

#[test]
fn a_very_long_name_does_not_widen_every_line() {
    let team = format!(
        "agents.a = {{ program = 'echo' }}\nagents.{}.program = 'true'",
        "n".repeat(70_000)
    );
    let ran = Project::with_team(&team).run(&["run", "team.toml"]);
    assert!(ran.stdout().contains(&format!("\n{:40}  ok ", "a")));
}
