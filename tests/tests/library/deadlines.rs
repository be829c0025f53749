//! A deadline, a kill or a shutdown ends a whole tree at once, and is what the caller is told.

use std::time::Duration;

use cohab::{Error, Events, Gate, Process, View};

use crate::support::*;

/// Each `emit late` runs only if a guest sees the sleeper end and carries on.
const PIPELINE: &str =
    "catch {pipeline {emit ready 0; sleep 1000000} {emit ready 0; cat; emit late 0}}; emit late 0";

async fn start_pipeline(view: &View, events: &mut Events) -> Process {
    let process = view.launch("probe-process").arg(PIPELINE).process();
    let process = process.await.unwrap();
    until_ready(events).await;
    process
}

async fn until_ready(events: &mut Events) {
    next_event(events, "guest.ready").await;
    next_event(events, "guest.ready").await;
}

#[track_caller]
fn assert_nothing_late(events: &mut Events) {
    let events = events_so_far(events);
    assert!(events.iter().any(|event| event.kind() == "exit"));
    let late = events.iter().find(|event| event.kind() == "guest.late");
    assert!(late.is_none(), "{late:?}");
}

/// Blocking the runtime's one thread makes every timer due at once, as a loaded machine does.
#[tokio::test]
async fn a_deadline_that_passes_during_a_stall_is_still_a_timeout() {
    let timeout = Duration::from_millis(150);
    let sandbox = sandbox().await;
    for script in [PIPELINE, "sleep 50; emit late 0"] {
        let mut events = sandbox.events();
        let launch = sandbox.view().launch("probe-process").arg(script);
        let process = launch.timeout(timeout).process().await.unwrap();
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        // A machine that is slow enough has let the second script finish already.
        if events_so_far(&mut events)
            .iter()
            .any(|e| e.kind() == "exit")
        {
            continue;
        }
        std::thread::sleep(2 * timeout);
        let result = soon(process.wait()).await;
        assert!(matches!(result, Err(Error::TimedOut { .. })), "{result:?}");
        assert_nothing_late(&mut events);
    }
}

#[tokio::test]
async fn an_answer_that_comes_after_the_deadline_is_a_timeout() {
    let timeout = Duration::from_millis(20);
    let builder = limited(|limits| limits.timeout = timeout);
    let sandbox = builder.create().await.unwrap();
    let slow = sandbox.view().host_agent("slow", move |_| async move {
        std::thread::sleep(2 * timeout);
        Ok("late".to_owned())
    });
    let result = slow.unwrap().ask("").await;
    assert!(matches!(result, Err(Error::TimedOut { .. })), "{result:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_guest_carries_on_after_a_kill() {
    let sandbox = sandbox().await;
    for _ in 0..50 {
        let mut events = sandbox.events();
        let process = start_pipeline(&sandbox.view(), &mut events).await;
        process.kill();
        assert_eq!(soon(process.wait()).await.unwrap(), 137);
        assert_nothing_late(&mut events);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_guest_makes_no_call_after_a_kill() {
    let sandbox = sandbox().await;
    for _ in 0..20 {
        let mut events = sandbox.events();
        let launch = sandbox.view().launch("probe-process");
        let launch = launch.arg("repeat 1000000000 {emit tick 0}");
        let process = launch.process().await.unwrap();
        next_event(&mut events, "guest.tick").await;
        process.kill();
        let mut after = sandbox.events();
        soon(process.wait()).await.unwrap();
        // One call may have been under way, and then comes the exit.
        assert!(events_so_far(&mut after).len() <= 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_guest_carries_on_after_a_shutdown() {
    for _ in 0..50 {
        let sandbox = sandbox().await;
        let mut events = sandbox.events();
        let process = start_pipeline(&sandbox.view(), &mut events).await;
        soon(sandbox.shutdown(Duration::ZERO)).await.unwrap();
        assert!(matches!(process.wait().await, Err(Error::Closed(_))));
        assert_nothing_late(&mut events);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_guest_carries_on_after_its_launcher_ends_in_any_way() {
    let small = limited(|limits| limits.memory = 16 << 20);
    let sandbox = small.create().await.unwrap();
    let view = sandbox.view();
    for (round, end) in ["exit 0", "trap", "repeat 100 {alloc 1}"]
        .iter()
        .enumerate()
    {
        let mut events = sandbox.events();
        let script = format!("spawn {{{PIPELINE}}}; await /go{round}; {end}");
        let process = view.launch("probe-process").arg(script).process();
        let process = process.await.unwrap();
        until_ready(&mut events).await;
        view.write(format!("/go{round}"), "").await.unwrap();
        assert_eq!(soon(process.wait()).await.is_ok(), round == 0);
        assert_nothing_late(&mut events);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_guest_carries_on_after_its_turn() {
    let sandbox = restricted(Gate::PerAgent).await;
    let view = sandbox.view();
    let agent = view.agent("probe").await.unwrap();
    for _ in 0..20 {
        let mut events = sandbox.events();
        let script = format!("spawn {{{PIPELINE}}}; sleep 5");
        agent.ask(script).await.unwrap();
        assert_eq!(run(&view, "echo next").await, "next");
        assert_nothing_late(&mut events);
    }
}
