//! Streams between the owner and guests, and between guests.

use cohab::{Stdin, Stdout};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn output_and_the_exit_code_are_captured() {
    let sandbox = sandbox().await;
    let launch = || {
        sandbox
            .view()
            .launch("probe-process")
            .arg("print a; eprint b; print c; exit 7")
    };
    let apart = launch().output().await.unwrap();
    assert_eq!(
        (apart.exit_code, &*apart.stdout, &*apart.stderr),
        (7, &b"a\nc\n"[..], &b"b\n"[..])
    );
    assert_eq!(
        launch().merge_stderr().output().await.unwrap().stdout,
        b"a\nb\nc\n"
    );
    assert_eq!(
        launch().stdout(Stdout::Null).output().await.unwrap().stdout,
        b""
    );
}

#[tokio::test]
async fn output_streams_while_the_guest_runs() {
    let sandbox = sandbox().await;
    let launch = sandbox
        .view()
        .launch("probe-process")
        .arg("print ready; stdin");
    let process = launch
        .stdin(Stdin::Piped)
        .stdout(Stdout::Stream)
        .process()
        .await
        .unwrap();
    let mut lines = BufReader::new(process.stdio().take_stdout().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "ready");
    process
        .stdio()
        .take_stdin()
        .unwrap()
        .write_all(b"go")
        .await
        .unwrap();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "go");
    assert_eq!(lines.next_line().await.unwrap(), None);
    assert_eq!(process.wait().await.unwrap(), 0);
    assert_eq!(process.stdio().stdout(), b"ready\ngo");
}

#[tokio::test(flavor = "multi_thread")]
async fn any_bytes_pass_through_pipes_whole() {
    let sandbox = sandbox().await;
    let mut input = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut input);
    let cat = || sandbox.view().launch("probe-process").arg("cat");
    assert!(
        cat()
            .stdin(Stdin::Bytes(input.clone()))
            .output()
            .await
            .unwrap()
            .stdout
            == input
    );

    let process = cat()
        .stdin(Stdin::Piped)
        .stdout(Stdout::Stream)
        .process()
        .await
        .unwrap();
    let (stdio, mut output) = (process.stdio(), Vec::new());
    let mut reader = stdio.take_stdout().unwrap();
    let feed = async { stdio.take_stdin().unwrap().write_all(&input).await };
    tokio::try_join!(feed, reader.read_to_end(&mut output)).unwrap();
    assert!(output == input);
}

#[tokio::test]
async fn guests_pipe_to_each_other() {
    let sandbox = sandbox().await;
    let expected: String = (1..=50_000).map(|line| format!("{line}\n")).collect();
    assert!(run(&sandbox.view(), "pipeline {flood 50000} cat").await == expected + "[0]");
}

#[tokio::test]
async fn an_endless_producer_ends_with_141_when_its_reader_does() {
    let sandbox = sandbox().await;
    let script = "pipeline {flood 1000000000000} {echo enough}";
    assert_eq!(run(&sandbox.view(), script).await, "enough[141]");
}

#[tokio::test]
async fn a_launched_guest_writes_to_its_launchers_output() {
    let sandbox = sandbox().await;
    assert_eq!(
        run(&sandbox.view(), "print 1; agent {print 2}; print 3").await,
        "1\n2\n3\n"
    );
}
