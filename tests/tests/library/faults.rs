//! Invariant 7. Each fault happens beside a neighbour, which must not notice.

use std::time::Duration;

use cohab::{Error, Host, Limit, Limits, Output, Result, View};
use cohab_tests::servers::TcpServer;
use cohab_tests::{guest, probing};
use futures::future::try_join_all;

use crate::support::*;

const MIB: u64 = 1 << 20;

/// Runs `fault` while a neighbour is in the middle of a message, then runs another guest.
async fn beside_a_neighbour<T>(
    limits: impl FnOnce(&mut Limits),
    fault: impl AsyncFnOnce(&View) -> T,
) -> T {
    let sandbox = limited(limits).create().await.unwrap();
    let view = sandbox.view();
    let neighbour = peer(&view, "neighbour").await;
    let answer = ask_aside(&neighbour, "count; write /started; await /over; count");
    file_appears(&view, "/started").await;
    let result = soon(fault(&view)).await;
    view.write("/over", "").await.unwrap();
    assert_eq!(answer.await.unwrap().unwrap(), "1\n2");
    neighbour.finish().await;
    assert_eq!(run(&view, "echo next").await, "next");
    soon(sandbox.close()).await.unwrap();
    result
}

async fn faulty(limits: impl FnOnce(&mut Limits), script: &str) -> Result<Output> {
    beside_a_neighbour(limits, async |view| exec(view, script).await).await
}

async fn told(limits: impl FnOnce(&mut Limits), script: &str) -> String {
    text(
        faulty(limits, &format!("catch {{{script}}}"))
            .await
            .unwrap()
            .stdout,
    )
}

#[track_caller]
fn assert_over<T: std::fmt::Debug>(result: Result<T>, expected: Limit) {
    let error = result.unwrap_err();
    assert!(
        matches!(error, Error::Limit { limit, .. } if limit == Some(expected)),
        "{error}"
    );
    assert_names(&error.to_string(), expected);
}

#[track_caller]
fn assert_names(message: &str, limit: Limit) {
    assert!(
        message.contains(&format!("`limits.{}`", limit.name())),
        "{message}"
    );
}

#[tokio::test]
async fn a_trap_or_a_stack_overflow_is_a_typed_error() {
    for (script, expected) in [("trap", "unreachable"), ("recurse", "")] {
        let error = faulty(|_| {}, script).await.unwrap_err();
        assert!(
            matches!(&error, Error::Trapped { reason, .. } if reason.contains(expected)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_exits_has_trapped() {
    let exit = async |view: &View| view.agent("probe").await?.ask("exit 3").await;
    let error = beside_a_neighbour(|_| {}, exit).await.unwrap_err();
    assert!(
        error.to_string().ends_with("trapped: exited with code 3"),
        "{error}"
    );
}

#[tokio::test]
async fn a_guest_stops_on_time_whatever_it_is_doing() {
    let scripts = [
        "spin",
        "sleep 1000000",
        "block-on-pipe",
        "flood 1000000000000",
        "repeat 1000000000 {write /f x}",
        "repeat 1000000000 {status echo}",
        "ask neighbour count",
        "spawn spin; hire spin; process {process spin}",
    ];
    for script in scripts {
        let late = async |view: &View| {
            let launch = view.launch("probe-process").arg(script);
            launch.timeout(Duration::from_millis(100)).output().await
        };
        let error = beside_a_neighbour(|_| {}, late).await.unwrap_err();
        assert!(matches!(error, Error::TimedOut { .. }), "{script}: {error}");
        assert_names(&error.to_string(), Limit::Timeout);
    }
}

#[tokio::test]
async fn a_guest_that_waits_on_a_socket_stops_on_time() {
    let silent = TcpServer::start(|stream| async move {
        let _open = stream;
        std::future::pending::<()>().await
    })
    .await;
    let address = silent.address().to_string();
    let sandbox = builder().allow(&address).create().await.unwrap();
    let launch = sandbox.view().launch(guest("net"));
    let agent = launch
        .timeout(Duration::from_secs(2))
        .agent()
        .await
        .unwrap();
    let late = soon(agent.ask(format!("tcp {address} hello"))).await;
    assert!(matches!(late, Err(Error::TimedOut { .. })), "{late:?}");
    soon(silent.until_accepted(1)).await;
    assert_eq!(run(&sandbox.view(), "echo next").await, "next");
    sandbox.try_close().await.unwrap();
}

/// The test's runtime has one thread, which the spinners would keep for good.
#[tokio::test]
async fn spinning_guests_do_not_starve_their_neighbours() {
    let sandbox = sandbox().await;
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let spin = |_| {
        view.launch("probe-process")
            .arg("emit spinning 0; spin")
            .process()
    };
    let spinners = try_join_all((0..8).map(spin)).await.unwrap();
    for _ in &spinners {
        next_event(&mut events, "guest.spinning").await;
    }
    assert_eq!(
        soon(run(&view, "compute 20000000; echo heard")).await,
        "heard"
    );
    for spinner in &spinners {
        spinner.kill();
        assert_eq!(
            soon(spinner.wait()).await.unwrap(),
            137,
            "it had ended early"
        );
    }
}

/// The test blocks the runtime's one thread, so the guest can only go on if it has left it.
#[tokio::test]
async fn a_spinning_guest_leaves_the_embedders_runtime() {
    let sandbox = sandbox().await;
    let mut events = sandbox.events();
    let script = "emit spinning 0; compute 300000000; emit done 0";
    let process = sandbox.view().launch("probe-process").arg(script).process();
    let _process = process.await.unwrap();
    next_event(&mut events, "guest.spinning").await;
    assert!(
        events.try_next().is_none(),
        "it kept the runtime until it was done"
    );
    let done = (0..12_000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        events.try_next()
    });
    assert_eq!(done.expect("it needs the runtime").kind(), "guest.done");
}

#[tokio::test]
async fn a_guest_is_refused_memory_and_may_cope() {
    let small = |limits: &mut Limits| limits.memory = 16 * MIB;
    assert_over(faulty(small, "repeat 100 {alloc 1}").await, Limit::Memory);
    assert!(
        told(small, "try-alloc 100")
            .await
            .contains("memory allocation failed")
    );
    assert_eq!(told(small, "alloc 8; echo fits").await, "fits");
}

#[tokio::test]
async fn guests_share_the_sandboxs_memory_and_give_it_back() {
    let total = |limits: &mut Limits| limits.total_memory = 32 * MIB;
    assert_names(
        &told(total, "alloc 16; process {alloc 16}").await,
        Limit::TotalMemory,
    );
    assert_eq!(
        told(total, "repeat 5 {process {alloc 16}}; echo fits").await,
        "fits"
    );
}

#[tokio::test]
async fn what_the_host_holds_for_a_guest_counts_as_its_memory() {
    let small = |limits: &mut Limits| limits.memory = 8 * MIB;
    assert_names(&told(small, "repeat 400 pipe").await, Limit::Memory);
    let message = "x".repeat(100_000);
    let flood = format!("repeat 100 {{send neighbour {message}}}");
    assert_names(&told(small, &flood).await, Limit::Memory);
}

#[tokio::test]
async fn all_of_a_guests_memories_and_tables_count() {
    let dir = tempfile::tempdir().unwrap();
    for body in [
        "(memory 100) (memory 100)",
        "(memory 120) (table 100000 funcref)",
    ] {
        let path = dir.path().join(format!("{}.wasm", body.len()));
        let module = format!(r#"(module {body} (func (export "_start")))"#);
        std::fs::write(&path, wat::parse_str(module).unwrap()).unwrap();
        let launch = async |view: &View| view.launch(&path).output().await;
        assert_over(
            beside_a_neighbour(|limits| limits.memory = 8 * MIB, launch).await,
            Limit::Memory,
        );
    }
}

#[tokio::test]
async fn pipes_count_as_handles() {
    assert_names(
        &told(|limits| limits.handles = 20, "repeat 11 pipe").await,
        Limit::Handles,
    );
}

#[tokio::test]
async fn a_launch_over_the_guest_or_depth_limit_fails_at_once() {
    let crowd = "repeat 9 {spawn {sleep 100000}}";
    assert_names(
        &told(|limits| limits.guests = 8, crowd).await,
        Limit::Guests,
    );
    assert_eq!(
        told(|limits| limits.guests = 3, "repeat 9 {status echo}").await,
        "0"
    );
    assert_eq!(
        told(|limits| limits.depth = 3, "agent {agent {echo 3}}").await,
        "3"
    );
    assert_names(
        &told(|limits| limits.depth = 3, "agent {agent {agent name}}").await,
        Limit::Depth,
    );
}

#[tokio::test]
async fn messages_replies_and_mailboxes_are_bounded() {
    let flood = "repeat 5 {send neighbour count}";
    assert_names(
        &told(|limits| limits.mailbox = 4, flood).await,
        Limit::Mailbox,
    );
    let oversized = async |view: &View| {
        let agent = view.agent("probe").await.unwrap();
        assert_over(agent.ask("x".repeat(101)).await, Limit::Message);
        assert_over(agent.ask("bytes 101").await, Limit::Message);
        agent.ask("bytes 100").await.unwrap().len()
    };
    assert_eq!(
        beside_a_neighbour(|limits| limits.message = 100, oversized).await,
        100
    );
}

#[tokio::test]
async fn output_past_the_limit_loses_its_middle_and_the_guest_carries_on() {
    let output = faulty(|limits| limits.output = 20, "flood 100000; echo end")
        .await
        .unwrap();
    let (code, output) = (output.exit_code, text(output.stdout));
    assert!(
        output.starts_with("1\n2\n3\n4\n5\n\n[588878 bytes cut: "),
        "{output}"
    );
    assert!(output.ends_with("]\n100000\nend") && code == 0, "{output}");
    assert_names(&output, Limit::Output);
}

#[tokio::test]
async fn a_full_host_refuses_and_recovers() {
    let host = Host::builder().max_guests(2).build().unwrap();
    let (one, two) = tokio::try_join!(probing(&host).create(), probing(&host).create()).unwrap();
    let first = one.view().agent("probe").await.unwrap();
    let _second = two.view().agent("probe").await.unwrap();
    let error = exec(&two.view(), "echo").await.unwrap_err();
    assert!(matches!(error, Error::Limit { .. }) && error.to_string().contains("max_guests"));
    first.finish().await;
    assert_eq!(run(&two.view(), "echo room").await, "room");
}

#[tokio::test]
async fn a_guests_long_names_are_neither_handed_down_nor_repeated() {
    let long = "x".repeat(100_000);
    for (script, expected) in [
        (format!("process cwd:{long} cwd"), "under 4096 bytes"),
        (format!("ask {long} hello"), "no agent is published"),
        (format!("process name:{long} name"), "a guest's name"),
    ] {
        let told = told(|_| {}, &script).await;
        assert!(told.contains(expected) && told.len() < 500, "{told:.500}");
    }
}
