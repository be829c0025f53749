//! Drops each public future at each of its await points.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use cohab::{Gate, Result, Sandbox};
use cohab_tests::{guest, host};
use tokio::sync::Notify;

use crate::support::*;

/// An agent that spins while it is instantiated.
const NEVER_STARTS: &str = r#"(component
    (core module $module
        (func $spin (loop br 0))
        (start $spin)
        (func (export "handle")))
    (core instance $instance (instantiate $module))
    (func $handle (canon lift (core func $instance "handle")))
    (instance $handler (export "handle" (func $handle)))
    (export "cohab:sandbox/handler@0.1.0" (instance $handler)))"#;

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Polls `work` `polls` times, each after it was woken. None if it was dropped unfinished.
async fn poll_then_drop<T>(polls: usize, work: impl Future<Output = T>) -> Option<T> {
    let woken = Arc::new(Woken(Notify::new()));
    let (waker, mut work) = (Waker::from(woken.clone()), pin!(work));
    for poll in 0..polls {
        if poll > 0 {
            soon(woken.0.notified()).await;
        }
        if let Poll::Ready(done) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(done);
        }
    }
    None
}

/// Cancels `work` after one poll, then after two and so on, until it gets to succeed.
async fn at_every_await<T>(work: impl AsyncFn(&Sandbox) -> Result<T>) {
    for gate in [Gate::PerConnection, Gate::PerAgent] {
        // Another thread may finish the work before its first poll ends, so that needs more tries.
        let mut cancelled = 0;
        for _ in 0..100 {
            while !finishes_within(cancelled + 1, gate, &work).await {
                cancelled += 1;
            }
            if cancelled > 0 {
                break;
            }
        }
        assert!(
            cancelled > 0,
            "the work never waited, so nothing was cancelled"
        );
    }
}

/// Either way, the turn is free afterwards, no place is taken and no lease is left.
async fn finishes_within<T>(
    polls: usize,
    gate: Gate,
    work: &impl AsyncFn(&Sandbox) -> Result<T>,
) -> bool {
    let builder = limited(|limits| limits.guests = 3).allow("api.example.com");
    let sandbox = builder.gate(gate).create().await.unwrap();
    let (view, mut events) = (sandbox.view(), sandbox.events());
    view.write("/dir/file", "text").await.unwrap();
    let result = poll_then_drop(polls, work(&sandbox)).await;
    let finished = result.transpose().unwrap().is_some();

    soon(sandbox.settle()).await;
    soon(async {
        loop {
            match exec(&view, "agent {agent {echo room}}").await {
                Ok(output) if output.stdout == b"room" => break,
                Err(cohab::Error::Closed(_)) => break,
                _ => tokio::task::yield_now().await,
            }
        }
    })
    .await;
    soon(sandbox.close()).await.unwrap();
    let events = events_so_far(&mut events);
    let count = |kind| events.iter().filter(|event| event.kind() == kind).count();
    assert_eq!(count("launch"), count("exit"));
    finished
}

#[tokio::test]
async fn an_agent_that_is_still_starting_stops_with_its_launch() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("slow.wasm");
    std::fs::write(&path, wat::parse_str(NEVER_STARTS).unwrap()).unwrap();
    let sandbox = builder().program("slow", path).create().await.unwrap();
    let mut events = sandbox.events();
    assert!(stays_pending(sandbox.view().agent("slow")).await);
    assert_eq!(
        next_event(&mut events, "exit").await.field("status"),
        "stopped"
    );
    soon(sandbox.close()).await.unwrap();
}

#[tokio::test]
async fn launching_and_waiting() {
    at_every_await(async |sandbox| exec(&sandbox.view(), "process {sleep 1}").await).await;
    at_every_await(async |sandbox| sandbox.view().launch(guest("probe_process")).output().await)
        .await;
    at_every_await(async |sandbox| {
        let view = sandbox.view();
        tokio::try_join!(exec(&view, "sleep 1"), view.agent("probe"))
    })
    .await;
}

#[tokio::test]
async fn asking_stopping_and_finishing() {
    at_every_await(async |sandbox| {
        let agent = sandbox.view().agent("probe").await.unwrap();
        let (first, second) = tokio::join!(agent.ask("agent {sleep 1}"), agent.ask("count"));
        assert!(first.is_ok() && second.is_ok());
        agent.stop().await;
        sandbox.view().agent("probe").await.unwrap().finish().await;
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn file_operations() {
    let outside = tempfile::tempdir().unwrap();
    at_every_await(async |sandbox| {
        let (view, out) = (
            sandbox.view(),
            tempfile::tempdir_in(outside.path()).unwrap().keep(),
        );
        view.write("/big", vec![0; 2 << 20]).await?;
        view.read("/big").await?;
        view.create_dir("/new").await?;
        view.rename("/big", "/new/big").await?;
        view.list("/").await?;
        view.copy_out("/new", &out.join("copy")).await?;
        view.copy_in(&out.join("copy"), "/back").await?;
        view.remove("/new").await?;
        sandbox.changes().await
    })
    .await;
}

#[tokio::test]
async fn creating_forking_resetting_and_closing() {
    let start = tempfile::tempdir().unwrap();
    std::fs::write(start.path().join("file"), "text").unwrap();
    at_every_await(async |_| builder().files(start.path()).create().await).await;
    at_every_await(async |_| host().inspect(guest("probe")).await).await;
    at_every_await(async |sandbox| sandbox.fork().await?.close().await).await;
    at_every_await(async |sandbox| sandbox.reset().await).await;
    at_every_await(async |sandbox| sandbox.try_close().await).await;
    at_every_await(async |sandbox| sandbox.close().await).await;
    at_every_await(async |sandbox| {
        let _idle = sandbox.view().agent("probe").await?;
        sandbox.shutdown(Duration::from_millis(1)).await
    })
    .await;
}
