//! Host code that guests call, and that works on their behalf.

use std::time::Duration;

use cohab::{Caller, Error, Gate, Request};

use crate::support::*;

#[tokio::test]
async fn a_host_agent_works_on_its_callers_turn_even_while_the_sandbox_drains() {
    let sandbox = restricted(Gate::PerAgent).await;
    let view = sandbox.view();
    let inner = view.clone();
    let trainer = view.host_agent("trainer", move |request: Request| {
        let view = inner.clone();
        async move {
            let caller = Caller::current().unwrap();
            let work = async move { run(&view, &request.text).await };
            let result = tokio::spawn(caller.scope(work)).await.unwrap();
            Ok(format!("{result} for {}", request.sender.unwrap()))
        }
    });
    let trainer = trainer.unwrap();
    view.publish("trainer", &trainer).unwrap();
    let solver = peer(&view, "solver").await;
    assert!(stays_pending(sandbox.close()).await);
    assert_eq!(
        solver.ask("ask trainer {echo graded}").await.unwrap(),
        "graded for solver"
    );
}

#[tokio::test]
async fn a_cycle_through_a_host_agent_is_found() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let solver = peer(&view, "solver").await;
    let inner = solver.clone();
    let trainer = view.host_agent("trainer", move |_| {
        let solver = inner.clone();
        async move { solver.ask("name").await.map_err(|error| error.to_string()) }
    });
    let trainer = trainer.unwrap();
    view.publish("trainer", &trainer).unwrap();
    let told = solver.ask("catch {ask trainer hello}").await.unwrap();
    assert!(
        told.contains("deadlock") && told.contains("trainer waits for solver"),
        "{told}"
    );
}

#[tokio::test]
async fn a_host_agent_that_panics_ends_alone() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let panicking = view
        .host_agent("a", |_| async { panic!("a bug in the embedder") })
        .unwrap();
    assert!(matches!(
        panicking.ask("").await,
        Err(Error::Trapped { .. })
    ));
    assert!(sandbox.infrastructure_error().is_some());
    sandbox.try_close().await.unwrap();
}

#[tokio::test]
async fn a_host_agent_that_hangs_ends_alone() {
    let hasty = limited(|limits| limits.timeout = Duration::from_millis(50));
    let sandbox = hasty.create().await.unwrap();
    let view = sandbox.view();
    let hanging = view.host_agent("b", |_| std::future::pending()).unwrap();
    assert!(matches!(hanging.ask("").await, Err(Error::TimedOut { .. })));
    sandbox.try_close().await.unwrap();
}
