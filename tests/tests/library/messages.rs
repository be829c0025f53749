//! Invariant 5.

use std::time::Duration;

use cohab::{Error, Gate};
use futures::future::join_all;

use crate::support::*;

#[tokio::test]
async fn an_agent_answers_in_order_and_outlives_its_own_errors() {
    let sandbox = sandbox().await;
    let agent = sandbox.view().agent("probe").await.unwrap();
    let counts = join_all((0..3).map(|_| agent.ask("count"))).await;
    assert_eq!(
        counts.into_iter().map(Result::unwrap).collect::<Vec<_>>(),
        ["1", "2", "3"]
    );
    assert!(matches!(agent.ask("fail no").await, Err(Error::Failed(why)) if why == "no"));
    assert_eq!(agent.ask("count; sender").await.unwrap(), "4\nowner");
}

#[tokio::test]
async fn agents_that_wait_on_each_other_get_deadlock_and_live_on() {
    for gate in [Gate::PerConnection, Gate::PerAgent] {
        // Whoever waits last is refused, which on a loaded machine may be `a`.
        let (_sandbox, mut events, a, b, told) = soon(async {
            loop {
                let sandbox = restricted(gate).await;
                let (view, events) = (sandbox.view(), sandbox.events());
                let (a, b) = (peer(&view, "a").await, peer(&view, "b").await);
                match a.ask("ask b {sleep 50; catch {ask a count}}").await {
                    Err(Error::Failed(why)) if why == "deadlock: a waits for b waits for a" => {}
                    told => break (sandbox, events, a, b, told.unwrap()),
                }
            }
        })
        .await;
        assert_eq!(told, "Deadlock: deadlock: b waits for a waits for b");
        assert_eq!(next_event(&mut events, "deadlock").await.guest(), Some("b"));
        assert_eq!(
            a.ask("count").await.unwrap(),
            "1",
            "the refused message was withdrawn"
        );
        assert_eq!(b.ask("ask a count").await.unwrap(), "2");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_that_close_a_cycle_at_once_exactly_one_is_refused() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let (a, b) = (peer(&view, "a").await, peer(&view, "b").await);
    for round in 0..20 {
        let script = |other| format!("meet /{round} 2; catch {{ask {other} {{echo ok}}}}");
        let (one, two) = tokio::try_join!(a.ask(script("b")), b.ask(script("a"))).unwrap();
        let mut answers = [one, two];
        answers.sort();
        assert!(
            answers[0].starts_with("Deadlock") && answers[1] == "ok",
            "{answers:?}"
        );
    }
}

#[tokio::test]
async fn a_cycle_through_a_process_or_to_oneself_is_found() {
    let sandbox = sandbox().await;
    let a = peer(&sandbox.view(), "a").await;
    assert_eq!(
        a.ask("catch {ask a name}").await.unwrap(),
        "Deadlock: deadlock: a waits for a"
    );
    // Whoever waits last is refused.
    match a.ask("status name:p {ask a name}").await {
        Ok(_) => assert_eq!(
            text(a.stdio().stderr()),
            "deadlock: p#1 waits for a waits for p#1"
        ),
        Err(error) => assert_eq!(error.to_string(), "deadlock: a waits for p#1 waits for a"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn asking_back_after_an_answer_is_no_deadlock() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let (a, b) = (peer(&view, "a").await, peer(&view, "b").await);
    for _ in 0..200 {
        // `b` starts on the second message while `a` has yet to wake for the first answer.
        a.ask("send b {echo 1}; send b {send a {echo 2}}; wait-replies")
            .await
            .unwrap();
        assert_eq!(b.ask("wait-replies").await.unwrap(), "2");
    }
}

#[tokio::test]
async fn a_caller_that_gives_up_withdraws_a_queued_message_but_not_a_started_one() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    let agent = view.agent("probe").await.unwrap();
    let started = ask_aside(&agent, "write /started; await /go; count");
    file_appears(&view, "/started").await;
    assert!(stays_pending(agent.ask("count; count")).await);
    started.abort();
    view.write("/go", "").await.unwrap();
    assert_eq!(agent.ask("count").await.unwrap(), "2");
}

#[tokio::test]
async fn a_timeout_ends_the_agent_and_its_queued_callers_get_closed() {
    let sandbox = sandbox().await;
    let launch = sandbox
        .view()
        .launch("probe")
        .timeout(Duration::from_secs(1));
    let agent = launch.agent().await.unwrap();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    let (first, late, queued) =
        tokio::join!(agent.ask("count"), agent.ask("spin"), agent.ask("count"));
    assert_eq!(first.unwrap(), "1", "idle time does not count");
    assert!(matches!(late, Err(Error::TimedOut { .. })), "{late:?}");
    assert!(matches!(queued, Err(Error::Closed(_))), "{queued:?}");
    assert!(matches!(agent.fault(), Some(Error::TimedOut { .. })));
}

#[tokio::test]
async fn one_guest_keeps_many_agents_busy() {
    let sandbox = sandbox().await;
    let script = "repeat 3 {hire {meet /all 3; echo here}}; wait-replies";
    assert_eq!(run(&sandbox.view(), script).await, "here,here,here");
}

#[tokio::test]
async fn a_guest_kills_a_process_or_gives_it_less_time() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    assert_eq!(
        run(&view, "spawn spin; kill-children; wait-children").await,
        "137"
    );
    assert!(
        run(&view, "catch {status timeout:20 spin}")
            .await
            .starts_with("TimedOut")
    );
}
