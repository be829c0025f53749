//! A native shell that runs `ask` and the registered programs.

use std::time::Duration;

use cohab::{Error, Gate, Request, Sandbox};

use crate::native::{sh, with_image};
use crate::support::*;

async fn with_shouter() -> (Sandbox, cohab::Agent) {
    let sandbox = with_image(|_| {}).await;
    let shout = |request: Request| async move {
        let sender = request.sender.unwrap_or_default();
        Ok(format!(
            "{} {}",
            request.text.trim().to_uppercase(),
            &sender[..3]
        ))
    };
    let agent = sandbox.view().host_agent("shouter", shout).unwrap();
    sandbox.view().publish("shouter", &agent).unwrap();
    (sandbox, agent)
}

#[tokio::test]
async fn ask_reads_its_input_only_if_it_needs_it() {
    let (sandbox, _agent) = with_shouter().await;
    let script = "echo piped | ask shouter; seq 3 | while read n; do ask shouter n$n; done";
    let expected = "PIPED ask\nN1 ask\nN2 ask\nN3 ask\n";
    assert_eq!(sh(&sandbox.view(), script).await, (0, expected.into()));
}

#[tokio::test]
async fn a_registered_program_behaves_as_a_command() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let script = "mkdir /work; cd /work
        seq 300000 | probe-process cat >out; seq 300000 | cmp - out && echo same
        A=1 probe-process 'env A'; echo
        probe-process 'exit 7'; echo $?
        probe-process trap 2>/dev/null; echo $?
        probe 2>&1; echo $?
        { probe-process 'flood 100000000'; echo $? >code; } | head -c1 >/dev/null; cat code
        probe-process 'print lost' >/dev/full 2>/dev/null; echo $?
        probe-process envs | grep -c -i proxy
        timeout 0.2 probe-process 'sleep 9000000'; echo $?";
    let agent = "probe: probe is an agent, not a process; send it a message with `ask`";
    let expected = format!("same\n1\n7\n134\n{agent}\n126\n141\n1\n0\n124\n");
    assert_eq!(soon(sh(&view, script)).await.1, expected);
    sandbox.try_close().await.unwrap();
}

#[tokio::test]
async fn a_call_is_the_commands_child_and_runs_on_its_turn() {
    let builder = builder().image("host").allow("api.example.com");
    let sandbox = builder.gate(Gate::PerAgent).create().await.unwrap();
    let mut events = sandbox.events();
    let script = "probe-process echo 1; probe-process echo 2";
    let launch = sandbox.view().launch("sh").args(["-c", script]);
    let output = soon(launch.name("top").output()).await;
    assert_eq!(text(output.unwrap().stdout), "12");
    let events = events_so_far(&mut events);
    let launches = events.iter().filter(|event| event.kind() == "launch");
    let parents: Vec<_> = launches.map(|e| e.field("parent").as_str()).collect();
    assert_eq!(parents, [None, Some("top"), Some("top")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shell_does_not_outlive_a_call_that_its_deadline_or_a_kill_ended() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let script = "probe-process 'write /began x; sleep 9000000'; echo >/late";
    for _ in 0..10 {
        let launch = || view.launch("sh").args(["-c", script]);
        let process = launch().process().await.unwrap();
        file_appears(&view, "/began").await;
        process.kill();
        assert_eq!(process.wait().await.unwrap(), 137);
        let result = launch().timeout(Duration::from_millis(50)).output().await;
        assert!(matches!(result, Err(Error::TimedOut { .. })), "{result:?}");
        assert!(view.metadata("/late").await.is_err());
        view.remove("/began").await.unwrap();
    }
}

#[tokio::test]
async fn a_job_of_a_finished_command_is_refused() {
    let (sandbox, _agent) = with_shouter().await;
    let view = sandbox.view();
    let job =
        "(until [ -e /go ]; do sleep 0.01; done; ask shouter x >/a 2>&1; echo $? >>/a; >/b) &";
    sh(&view, job).await;
    view.write("/go", "").await.unwrap();
    file_appears(&view, "/b").await;
    let expected = "ask: the command that started this job has ended\n126\n";
    assert_eq!(text(view.read("/a").await.unwrap()), expected);
}
