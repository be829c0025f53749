//! Native processes beside components, under the same supervision.

use std::time::Duration;

use cohab::{Error, Limit, Limits, Sandbox, Stdin, View};

use crate::support::*;

pub async fn with_image(change: impl FnOnce(&mut Limits)) -> Sandbox {
    limited(change).image("host").create().await.unwrap()
}

pub async fn sh(view: &View, script: &str) -> (u8, String) {
    let output = view.exec("sh", ["-c", script]).await.unwrap();
    (output.exit_code, text(output.stdout))
}

#[tokio::test]
async fn a_name_means_a_registered_program_then_the_images_then_a_bundled_one() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let plant = "mkdir /planted; cd /planted; printf '#!/bin/sh\\necho planted' >llm; chmod +x llm;
        cp llm probe-process; cp llm sh";
    assert_eq!(sh(&view, plant).await.0, 0);
    let view = view.with_env([("PATH", "/planted")]);
    assert_eq!(sh(&view, "echo native").await.1, "planted\n");
    assert_eq!(run(&view, "echo registered").await, "registered");
    let bundled = view.exec("bundled:sh", ["-c", "echo bundled"]).await;
    assert_eq!(bundled.unwrap().stdout, b"bundled\n");
    assert_eq!(view.exec("seq", ["1"]).await.unwrap().stdout, b"1\n");
    assert!(view.agent("llm").await.is_ok());
    let missing = view.exec("/planted/absent", [""; 0]).await;
    assert!(matches!(missing, Err(Error::NotFound(_))), "{missing:?}");
}

#[tokio::test]
async fn pipes_join_the_two_kinds_and_exit_codes_agree() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let script = "seq 200000 | probe-process cat | tail -n1; yes | probe-process echo done;
        echo \" ${PIPESTATUS[0]}\"";
    let output = view.exec("bundled:sh", ["-c", script]).await.unwrap();
    assert_eq!(text(output.stdout), "200000\ndone 141\n");
    assert_eq!(sh(&view, "kill -TERM $$").await.0, 143);
    let input = view
        .launch("wc")
        .arg("-c")
        .stdin(Stdin::Bytes(vec![0; 1 << 20]));
    assert_eq!(input.output().await.unwrap().stdout, b"1048576\n");
}

#[tokio::test]
async fn the_bundled_shell_runs_the_images_binaries_and_interpreters() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let script = "cp /bin/dash /own; printf '#!/own\\nreadlink /proc/$$/exe' >/script
        /script; cd /; ./own -c 'echo path'; dash -c 'echo name'";
    let output = view.exec("bundled:sh", ["-c", script]).await.unwrap();
    assert_eq!(text(output.stdout), "/own\npath\nname\n");
}

#[tokio::test]
async fn a_native_process_takes_only_the_input_that_it_reads() {
    let sandbox = with_image(|_| {}).await;
    let script = "seq 3 >/f; while read n; do basename /$n; done </f
        seq 3 | { sleep 0.1; head -c2; cat; }; seq 100000 | { head -c 5000 >/dev/null; wc -c; }";
    let output = sandbox.view().exec("bundled:sh", ["-c", script]).await;
    assert_eq!(text(output.unwrap().stdout), "1\n2\n3\n1\n2\n3\n583895\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadline_ends_a_mixed_tree_and_nothing_in_it_carries_on() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let native = "setsid sleep 9000 & sleep 9000 | { cat; echo >/late; }; echo >/late";
    let mixed = "probe-process sleep 9000000 | sh -c 'cat; echo >/late'; echo >/late";
    for (shell, script) in [("sh", native), ("bundled:sh", mixed)].repeat(5) {
        let launch = view.launch(shell).args(["-c", script]);
        let result = launch.timeout(Duration::from_millis(100)).output().await;
        assert!(matches!(result, Err(Error::TimedOut { .. })), "{result:?}");
        assert!(view.metadata("/late").await.is_err(), "{script}");
        assert_eq!(sh(&view, "cat /proc/*/comm | grep -c sleep").await.1, "0\n");
    }
    sandbox.try_close().await.unwrap();
}

#[tokio::test]
async fn a_job_outlives_its_command_until_a_reset() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let job = "(until [ -e /go ]; do echo waiting; sleep 0.01; done; echo >/went; sleep 9000) &";
    assert_eq!(soon(sh(&view, job)).await.0, 0);
    view.write("/go", "").await.unwrap();
    file_appears(&view, "/went").await;
    sandbox.reset().await.unwrap();
    assert_eq!(sh(&view, "cat /proc/*/comm | grep -c sleep").await.1, "0\n");
    soon(sandbox.close()).await.unwrap();
}

#[tokio::test]
async fn going_over_memory_is_a_typed_error_that_stays_with_its_command() {
    let sandbox = with_image(|limits| limits.memory = 32 << 20).await;
    let view = sandbox.view();
    let hog = "x=$(head -c 100000000 /dev/zero | tr '\\0' x); sleep 9000";
    let error = soon(view.exec("sh", ["-c", hog])).await.unwrap_err();
    let limit = Some(Limit::Memory);
    assert!(
        matches!(error, Error::Limit { limit: named, .. } if named == limit),
        "{error}"
    );
    assert_eq!(sh(&view, "echo next").await.1, "next\n");
}

#[tokio::test]
async fn processors_and_processes_are_limited() {
    let sandbox = with_image(|limits| (limits.cpus, limits.processes) = (1, 20)).await;
    let view = sandbox.view();
    assert_eq!(sh(&view, "nproc").await.1, "1\n");
    let fork = "for n in $(seq 100); do sleep 9000 & echo >>/forked; done; wait";
    match soon(view.exec("sh", ["-c", fork])).await {
        Ok(output) => assert_ne!(output.exit_code, 0),
        Err(error) => assert!(error.to_string().contains("`processes`"), "{error}"),
    }
    assert!(view.read("/forked").await.unwrap().len() < 100);
    soon(sandbox.close()).await.unwrap();
}

#[tokio::test]
async fn a_process_of_either_kind_gets_the_images_variables_and_an_agent_does_not() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let native = sh(&view, "printf %s $PATH").await.1;
    assert_eq!(run(&view, "env PATH").await, native);
    let agent = view.agent("probe").await.unwrap();
    assert_eq!(agent.ask("envs").await.unwrap(), "");
    assert_eq!(agent.ask("process {env PATH}").await.unwrap(), native);
}

#[tokio::test]
async fn what_needs_an_image_is_refused_without_one() {
    let sandbox = sandbox().await;
    let as_user = sandbox.view().launch("sh").user("nobody").output().await;
    assert!(matches!(as_user, Err(Error::Invalid(_))), "{as_user:?}");
    let pinned = limited(|limits| limits.cpus = 1).create().await;
    assert!(matches!(pinned, Err(Error::Invalid(_))), "{pinned:?}");
}
