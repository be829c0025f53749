//! Shell sessions. `tests/python/test_shell.py` has what each kind of shell does with commands.

use std::time::Duration;

use cohab::{Error, Stdin};

use crate::support::{sandbox, soon, stays_pending, text};

#[tokio::test]
async fn a_timeout_is_an_error_and_its_output_can_be_read() {
    let sandbox = sandbox().await;
    let mut shell = sandbox.view().shell().await.unwrap();
    shell.run("x=1").await.unwrap();
    let late = shell.run_within("echo so far; sleep 1000", Duration::from_secs(1));
    assert!(matches!(late.await, Err(Error::TimedOut { .. })));
    assert_eq!(text(shell.stdio().stdout()), "so far\n");
    assert_eq!(text(shell.run("echo $x").await.unwrap().stdout), "1\n");
}

#[tokio::test]
async fn a_shell_holds_its_sandbox_open_until_it_is_dropped() {
    let sandbox = sandbox().await;
    let mut shell = sandbox.view().shell().await.unwrap();
    shell.run("yes | wc -l &").await.unwrap();
    assert!(stays_pending(sandbox.close()).await);
    drop(shell);
    soon(sandbox.close()).await.unwrap();
}

#[tokio::test]
async fn a_shutdown_during_a_command_is_no_result() {
    let sandbox = sandbox().await;
    let mut shell = sandbox.view().shell().await.unwrap();
    let stop = sandbox.shutdown(Duration::from_millis(50));
    let (result, stopped) = tokio::join!(shell.run("sleep 1000"), stop);
    assert!(matches!(result, Err(Error::Closed(_))), "{result:?}");
    stopped.unwrap();
}

#[tokio::test]
async fn settings_that_a_session_cannot_honour_are_refused() {
    let sandbox = sandbox().await;
    let sh = || sandbox.view().launch("sh");
    for (launch, named) in [
        (sh().arg("-e"), "arguments"),
        (sh().stdin(Stdin::Piped), "input"),
        (sh().terminal(24, 80), "terminal"),
    ] {
        let error = launch.shell().await.unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
