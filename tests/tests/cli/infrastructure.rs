//! A fault of the host is named, is nobody's result, and runs again on resume.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::batches::{BATCH, batch, column, results, run};
use crate::project::{Project, Ran, Running};

const NAMED: &str = "cohab: infrastructure error: ";
/// Gives the workspaces a disk of 1 MiB.
const SMALL_DISK: &str = r#"mount -t tmpfs -o size=1m none "$TMPDIR""#;
const FILL: &str = "printf %02000000d 0 > answer";

/// The solver hides its failure, and the judge gives 0 for an answer that is cut short.
const TEAM: &str = r#"
score = "judge"
[agents.solver]
program = "sh"
args = ["-c", "(printf %0{{size}}d 0 > answer) 2> /dev/null; true"]
[agents.judge]
program = "sh"
args = ["-c", "echo $(($(wc -c < answer) == {{size}}))"]
after = ["solver"]
"#;

/// Runs the command after `setup`, in user and mount namespaces of its own.
fn cramped(project: &Project, setup: &str, args: &[&str]) -> Ran {
    project.run(&["compile", "sh", "wc"]).exits(0);
    Running::start(&mut project.command_after(setup, args)).finish()
}

fn faults(project: &Project) -> Vec<Value> {
    project.json_lines("out/infrastructure-errors.jsonl")
}

#[test]
fn a_full_disk_costs_no_score_and_runs_again_on_resume() {
    let tasks = [10, 2_000_000, 10, 2_000_000].map(|size| json!({ "size": size }).to_string());
    let project = batch(TEAM, &tasks.join("\n"));
    cramped(&project, SMALL_DISK, &[&BATCH[..], &["-j", "1"]].concat()).refuses(&[
        NAMED,
        "disk is full",
        "in 2 of the rollouts",
        "2 of 4 rollouts are recorded",
    ]);
    assert_eq!(column(&project, "/id"), json!([1, 3]));
    for (fault, id) in faults(&project).iter().zip([2, 4]) {
        assert_eq!(
            json!([
                fault["id"],
                fault["status"],
                fault["score"],
                fault["agents"]
            ]),
            json!([id, "infrastructure", null, {}])
        );
    }
    assert_eq!(faults(&project).len(), 2);

    let summary = run(&project, &["--json"]).exits(0).json();
    assert_eq!(
        json!([summary["mean_score"], summary["scored"]]),
        json!([1.0, 4])
    );
    assert!(!project.path("out/infrastructure-errors.jsonl").exists());
}

#[test]
fn a_batch_gives_up_on_a_host_that_keeps_failing() {
    let project = batch(TEAM, &"{\"size\": 2000000}\n".repeat(100));
    cramped(&project, SMALL_DISK, &[&BATCH[..], &["-j", "1"]].concat())
        .refuses(&[NAMED, "0 of 100 rollouts"]);
    assert_eq!(faults(&project).len(), 16);
}

#[test]
fn the_sandboxes_own_limits_are_still_the_agents_result() {
    let project = batch(TEAM, "{\"size\": 2000000}");
    run(&project, &["--disk", "1MiB"]).exits(0);
    assert_eq!(column(&project, "/score"), json!([0.0]));

    // The host has no more places than the sandbox, but it is the sandbox's limit that counts.
    project.add_probe();
    let flags = ["ask", "--limit", "guests=3", "--program"];
    let process = format!(
        "probe-process={}",
        cohab_tests::guest("probe_process").display()
    );
    let crowd = [&process, "probe.wasm", "spawn spin; spawn spin; spawn spin"];
    let refused = project.run(&[&flags[..], &crowd].concat());
    refused.exits(1).says(&["`guests` limit"]);
}

/// Under `setup`, the host cannot hold every rollout at once.
fn a_shortage_is_nobodys_result(setup: &str, script: &str, rollouts: usize) {
    let team = format!("score = 'a'\nagents.a = {{ program = 'sh', args = ['-c', '{script}'] }}");
    let project = batch(&team, &"{}\n".repeat(rollouts));
    cramped(&project, setup, &[&BATCH[..], &["-j", "64"]].concat()).refuses(&[NAMED]);
    for result in results(&project) {
        assert_eq!(
            json!([result["status"], result["score"]]),
            json!(["ok", 1.0])
        );
    }
    let summary = run(&project, &["-j", "64", "--json"]).exits(0).json();
    assert_eq!(
        json!([summary["scored"], summary["mean_score"]]),
        json!([rollouts, 1.0])
    );
}

#[test]
fn a_host_out_of_address_space_records_no_trap() {
    a_shortage_is_nobodys_result("ulimit -v 8000000", "echo 1", 2000);
}

#[test]
fn a_host_out_of_descriptors_records_no_failure() {
    let script = "exec 3> a 4> b 5> c 6> d; echo 1 > e; sleep 0.05; cat e";
    a_shortage_is_nobodys_result("ulimit -n 64", script, 200);
}

#[test]
fn single_commands_name_a_full_disk_and_print_no_result() {
    let hidden = format!("({FILL}) 2> /dev/null; true");
    let project = Project::with_team(&TEAM.replace("{{size}}", "2000000"));
    project.add_probe();
    let message = format!("catch {{write /answer {}}}", "0".repeat(100_000));
    let full = format!(r#"{SMALL_DISK} && head -c 990000 /dev/zero > "$TMPDIR/other""#);
    for args in [
        &["exec", "sh", "-c", &hidden][..],
        &["ask", "probe.wasm", &message],
        &["run", "team.toml", "--json"],
        &["run", "team.toml", "--out", "out"],
    ] {
        cramped(&project, &full, args).refuses(&[NAMED, "disk is full"]);
    }
    let again = project.run(&["run", "team.toml", "--out", "out", "--json"]);
    assert_eq!(again.exits(0).json()["score"], 1.0);
}

#[test]
fn a_full_disk_in_a_fork_counts_too() {
    let team = format!(
        "agents.a = {{ program = 'sh', fork = true, args = ['-c', '({FILL}) 2> /dev/null; true'] }}"
    );
    let project = Project::with_team(&team);
    cramped(&project, SMALL_DISK, &["run", "team.toml", "--json"]).refuses(&[NAMED]);
}

#[test]
fn a_rollout_whose_events_cannot_be_written_has_no_result() {
    let project = batch("agents.a.program = 'true'", "{}\n{}\n");
    run(&project, &[]).exits(0);
    project.write("out/results.jsonl", "");
    let full = "mount -t tmpfs -o size=4k none out/events && echo > out/events/other";
    cramped(&project, full, &BATCH).refuses(&[NAMED, "cannot write events", "0 of 2 rollouts"]);
    run(&project, &[]).exits(0);
    assert_eq!(column(&project, "/status"), json!(["ok", "ok"]));
}

#[test]
fn an_mcp_call_that_meets_a_full_disk_says_so_and_so_does_the_exit_code() {
    let project = Project::new();
    for (name, arguments) in [
        (
            "bash",
            json!({"command": format!("({FILL}) 2> /dev/null; true")}),
        ),
        (
            "write_file",
            json!({"path": "f", "content": "0".repeat(2_000_000)}),
        ),
    ] {
        let mut command = project.command_after(SMALL_DISK, &["mcp"]);
        let mut server = Running::start(command.stdin(std::process::Stdio::piped()));
        let mut stdin = server.0.stdin.take().unwrap();
        let mut replies = BufReader::new(server.0.stdout.take().unwrap()).lines();
        let mut call = |method: &str, params: Value| -> Value {
            let request =
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
            writeln!(stdin, "{request}").unwrap();
            serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap()
        };
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        call("initialize", hello);
        let reply = call("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert!(text.contains("infrastructure error: "), "{text}");
        drop(stdin);
        server.finish().exits(125).says(&[NAMED]);
    }
}
