//! Native processes at a terminal.

use cohab::{Error, Stdin, Stdout};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::native::with_image;
use crate::support::*;

#[tokio::test]
async fn keys_and_sizes_reach_the_process() {
    let sandbox = with_image(|_| {}).await;
    let script = "stty -echo; trap 'stty size' WINCH; trap 'exit 9' INT; stty size >&2
        while :; do sleep 0.01; done";
    let launch = sandbox.view().launch("sh").args(["-c", script]);
    let launch = launch.stdin(Stdin::Piped).stdout(Stdout::Stream);
    let process = launch.terminal(30, 100).process().await.unwrap();
    let mut keys = process.stdio().take_stdin().unwrap();
    let mut lines = BufReader::new(process.stdio().take_stdout().unwrap()).lines();
    assert_eq!(soon(lines.next_line()).await.unwrap().unwrap(), "30 100");
    process.resize(10, 20).unwrap();
    assert_eq!(soon(lines.next_line()).await.unwrap().unwrap(), "10 20");
    keys.write_all(b"\x03").await.unwrap();
    assert_eq!(soon(process.wait()).await.unwrap(), 9);
}

#[tokio::test]
async fn input_ends_and_no_output_is_lost() {
    let sandbox = with_image(|_| {}).await;
    let at_terminal = |script| {
        let launch = sandbox.view().launch("sh").args(["-c", script]);
        launch.terminal(24, 80)
    };
    for input in ["", "abc", "ab\n"] {
        let launch = at_terminal("exit $(wc -c)").stdin(Stdin::Bytes(input.into()));
        let output = soon(launch.output()).await.unwrap();
        assert_eq!(usize::from(output.exit_code), input.len());
    }
    let twice = soon(at_terminal("cat; cat; bash --norc -i").output()).await;
    assert_eq!(twice.unwrap().exit_code, 0);
    let unread = at_terminal("exec yes")
        .stdout(Stdout::Stream)
        .process()
        .await
        .unwrap();
    drop(unread.stdio().take_stdout());
    assert_eq!(soon(unread.wait()).await.unwrap(), 129);
    let expected: String = (1..=20000).map(|n| format!("{n}\r\n")).collect();
    for script in ["seq 20000", "trap '' HUP; sleep 9000 & seq 20000"].repeat(5) {
        let output = soon(at_terminal(script).output()).await.unwrap();
        assert!(text(output.stdout) == expected, "{script}");
    }
}

#[tokio::test]
async fn a_component_is_refused_one() {
    let sandbox = with_image(|_| {}).await;
    let view = sandbox.view();
    let refused = view.launch("bundled:sh").terminal(24, 80).output().await;
    assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    assert!(!view.launch("probe-process").is_native().await.unwrap());
    assert!(view.launch("sh").is_native().await.unwrap());
    let plain = view.launch("true").process().await.unwrap();
    assert!(matches!(plain.resize(1, 1), Err(Error::Invalid(_))));
}
