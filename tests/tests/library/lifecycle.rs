//! Invariant 6.

use std::time::Duration;

use cohab::Error;

use crate::support::*;

#[tokio::test]
async fn close_waits_for_a_live_guest_which_can_still_work() {
    let sandbox = sandbox().await;
    let (view, other) = (sandbox.view(), sandbox.view().with_env([("A", "b")]));
    let agent = view.agent("probe").await.unwrap();
    let mut closing = std::pin::pin!(sandbox.close());
    assert!(stays_pending(&mut closing).await);

    assert!(matches!(view.agent("probe").await, Err(Error::Closed(_))));
    assert_eq!(
        agent.ask("write /f late; process {read /f}").await.unwrap(),
        "late"
    );
    drop(agent);
    soon(closing).await.unwrap();

    for view in [view, other] {
        assert!(matches!(exec(&view, "echo").await, Err(Error::Closed(_))));
        assert!(matches!(view.read("/f").await, Err(Error::Closed(_))));
    }
    sandbox.close().await.unwrap();
}

#[tokio::test]
async fn try_close_and_reset_refuse_and_name_the_guest() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let agent = peer(&view, "lodger").await;
    agent.ask("write /f old").await.unwrap();
    for refusal in [sandbox.try_close().await, sandbox.reset().await] {
        assert!(matches!(refusal, Err(Error::Busy { users, .. }) if users == ["lodger"]));
    }
    assert_eq!(run(&view, "read /f").await, "old");

    agent.finish().await;
    sandbox.reset().await.unwrap();
    assert!(view.read("/f").await.is_err());
    assert_eq!(run(&view, "write /f new; read /f").await, "new");
    sandbox.try_close().await.unwrap();
    assert!(matches!(sandbox.reset().await, Err(Error::Closed(_))));
}

#[tokio::test]
async fn a_directory_used_in_place_is_neither_reset_nor_deleted() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = builder().dir(dir.path()).create().await.unwrap();
    run(&sandbox.view(), "write /f kept").await;
    assert!(matches!(sandbox.reset().await, Err(Error::Invalid(_))));
    sandbox.close().await.unwrap();
    assert_eq!(
        std::fs::read_to_string(dir.path().join("f")).unwrap(),
        "kept"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_launch_that_races_close_is_waited_for_or_refused() {
    for round in 0..200 {
        let sandbox = sandbox().await;
        let (view, mut events) = (sandbox.view(), sandbox.events());
        let racer = tokio::spawn(async move { exec(&view, "write /f ok; read /f").await });
        for _ in 0..round % 20 {
            tokio::task::yield_now().await;
        }
        sandbox.close().await.unwrap();
        let ended = events_so_far(&mut events)
            .iter()
            .any(|event| event.kind() == "exit");
        match racer.await.unwrap() {
            Ok(output) => assert!(ended && output.stdout == b"ok", "{output:?}"),
            Err(error) => assert!(!ended && matches!(error, Error::Closed(_)), "{error}"),
        }
    }
}

#[tokio::test]
async fn shutdown_stops_what_is_left_and_a_pending_close_sees_it() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let (idle, busy) = (
        view.agent("probe").await.unwrap(),
        view.agent("probe").await.unwrap(),
    );
    let answer = ask_aside(&busy, "process {write /started; spin}");
    file_appears(&view, "/started").await;
    soon(async { tokio::try_join!(sandbox.close(), sandbox.shutdown(Duration::from_millis(10))) })
        .await
        .unwrap();
    assert!(matches!(answer.await.unwrap(), Err(Error::Closed(_))));
    assert!(matches!(idle.ask("echo").await, Err(Error::Closed(_))));
    assert!(idle.fault().is_none());
}

#[tokio::test]
async fn dropping_the_sandbox_leaves_a_live_guest_its_files() {
    let sandbox = sandbox().await;
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let agent = view.agent("probe").await.unwrap();
    agent.ask("write /f mine").await.unwrap();
    drop(sandbox);
    assert!(matches!(view.read("/f").await, Err(Error::Closed(_))));
    assert_eq!(agent.ask("read /f").await.unwrap(), "mine");
    drop(agent);
    next_event(&mut events, "exit").await;
    assert!(
        soon(events.next()).await.is_none(),
        "the sandbox closed after its last guest"
    );
}

#[tokio::test]
async fn a_dropped_agent_finishes_what_it_has_accepted() {
    let sandbox = sandbox().await;
    let script = "hire {await /go; echo done}; drop-agents; write /go; wait-replies";
    assert_eq!(run(&sandbox.view(), script).await, "done");
}

#[tokio::test]
async fn a_guest_takes_those_it_launched_with_it() {
    let sandbox = sandbox().await;
    let script = "hire {spawn {write /deep; spin}; sleep 100000}; spawn spin; await /deep";
    run(&sandbox.view(), script).await;
    sandbox.try_close().await.unwrap();
}

#[tokio::test]
async fn being_published_or_found_keeps_no_agent_alive() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let (asker, helper) = (peer(&view, "asker").await, peer(&view, "helper").await);
    assert_eq!(
        asker.ask("agents; ask helper sender").await.unwrap(),
        "asker,helper\nasker"
    );
    assert!(matches!(
        view.publish("asker", &helper),
        Err(Error::Invalid(_))
    ));
    soon(helper.finish()).await;
    assert!(
        asker
            .ask("catch {ask helper name}")
            .await
            .unwrap()
            .starts_with("NotFound")
    );
}

#[tokio::test]
async fn settle_waits_for_work_but_not_for_idle_agents() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let agent = view.agent("probe").await.unwrap();
    let answer = ask_aside(&agent, "write /started; await /go");
    file_appears(&view, "/started").await;
    assert!(stays_pending(sandbox.settle()).await);
    view.write("/go", "").await.unwrap();
    soon(sandbox.settle()).await;
    answer.await.unwrap().unwrap();
}

#[test]
fn a_runtime_that_shuts_down_ends_its_guests() {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let (sandbox, spinner, idle) = runtime().block_on(async {
        let sandbox = sandbox().await;
        let view = sandbox.view();
        let spinner = view
            .launch("probe-process")
            .arg("write /f; spin")
            .process()
            .await
            .unwrap();
        file_appears(&view, "/f").await;
        (sandbox, spinner, view.agent("probe").await.unwrap())
    });
    runtime().block_on(async {
        let ended = soon(spinner.wait()).await;
        assert!(matches!(ended, Err(Error::Closed(_))), "{ended:?}");
        assert!(matches!(idle.ask("echo").await, Err(Error::Closed(_))));
        soon(sandbox.close()).await.unwrap();
    });
}
