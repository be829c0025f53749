//! Invariant 4.

use std::time::Duration;

use cohab::{Error, Gate};
use futures::future::join_all;

use crate::support::*;

#[tokio::test]
async fn three_nested_agents_finish_under_every_gate() {
    let open = builder()
        .allow("*")
        .gate(Gate::PerAgent)
        .create()
        .await
        .unwrap();
    for sandbox in [
        open,
        restricted(Gate::PerConnection).await,
        restricted(Gate::PerAgent).await,
    ] {
        let first = sandbox.view().agent("probe").await.unwrap();
        let names = first
            .ask("name; agent {name; agent {name; process name}}")
            .await
            .unwrap();
        assert_eq!(names, "probe#1\nprobe#2\nprobe#3\nprobe-process#4");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn per_agent_never_overlaps_two_calls() {
    let sandbox = restricted(Gate::PerAgent).await;
    let view = sandbox.view();
    // A second claim fails while the first stands.
    let script = "claim /turn; process {sleep 5}; remove /turn";
    let processes = join_all((0..8).map(|_| run(&view, script)));
    let agents = join_all((0..8).map(async |_| view.agent("probe").await?.ask(script).await));
    for answer in tokio::join!(processes, agents).1 {
        answer.unwrap();
    }
}

#[tokio::test]
async fn calls_overlap_per_connection_and_in_an_unrestricted_sandbox() {
    let open = builder()
        .allow("*")
        .gate(Gate::PerAgent)
        .create()
        .await
        .unwrap();
    for sandbox in [open, restricted(Gate::PerConnection).await] {
        let view = sandbox.view();
        join_all((0..4).map(|_| run(&view, "meet /all 4"))).await;
        assert_eq!(view.list("/all").await.unwrap().len(), 4);
    }
}

#[tokio::test]
async fn turns_go_first_come_first_served() {
    let sandbox = restricted(Gate::PerAgent).await;
    let view = sandbox.view();
    let agent = view.agent("probe").await.unwrap();
    let holder = view
        .launch("probe-process")
        .arg("sleep 100000")
        .process()
        .await
        .unwrap();
    let mut waiting = std::pin::pin!(join_all((0..5).map(|_| agent.ask("count"))));
    assert!(stays_pending(&mut waiting).await);
    holder.kill();
    let counts: Vec<_> = waiting.await.into_iter().map(Result::unwrap).collect();
    assert_eq!(counts, ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_trap_a_timeout_or_a_cancelled_caller_frees_the_turn() {
    let sandbox = restricted(Gate::PerAgent).await;
    let view = sandbox.view();
    let trapping = view.agent("probe").await.unwrap();
    assert!(matches!(
        trapping.ask("agent trap; trap").await,
        Err(Error::Failed(_))
    ));
    assert!(matches!(
        trapping.ask("trap").await,
        Err(Error::Trapped { .. })
    ));

    let slow = view
        .launch("probe-process")
        .arg("process spin")
        .timeout(Duration::from_millis(50));
    assert!(matches!(slow.output().await, Err(Error::TimedOut { .. })));

    tokio::select! {
        _ = exec(&view, "write /started; process spin") => panic!("it never ends"),
        () = file_appears(&view, "/started") => {}
    }
    assert_eq!(run(&view, "echo free").await, "free");
}

#[tokio::test]
async fn a_wait_for_the_turn_times_out_and_names_the_holder() {
    let sandbox = restricted(Gate::PerAgent).await;
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let _hog = view
        .launch("probe-process")
        .name("hog")
        .arg("sleep 100000")
        .process()
        .await
        .unwrap();
    let late = view
        .launch("probe-process")
        .timeout(Duration::from_millis(20))
        .output()
        .await;
    let error = late.unwrap_err();
    assert!(
        matches!(error, Error::TimedOut { .. }) && error.to_string().contains("hog"),
        "{error}"
    );
    assert_eq!(
        next_event(&mut events, "turn.wait").await.field("holder"),
        "hog"
    );
}

#[tokio::test]
async fn the_end_of_a_call_stops_its_processes_and_withdraws_its_queued_messages() {
    let sandbox = restricted(Gate::PerAgent).await;
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let (lead, worker) = (peer(&view, "lead").await, peer(&view, "worker").await);
    let script = "spawn spin; send worker {write /busy; await /go; count}; send worker count";
    lead.ask(format!("{script}; await /busy")).await.unwrap();
    next_event(&mut events, "message.withdrawn").await;

    // The message that had started still holds the turn.
    let mut next = std::pin::pin!(worker.ask("count"));
    assert!(stays_pending(&mut next).await);
    view.write("/go", "").await.unwrap();
    assert_eq!(next.await.unwrap(), "2");
    assert!(
        lead.ask("catch wait-children")
            .await
            .unwrap()
            .starts_with("Closed")
    );
}
