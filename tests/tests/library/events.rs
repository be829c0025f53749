//! Invariant 8.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn each_step_is_one_event_under_its_guests_name_in_one_order() {
    let sandbox = builder()
        .env("TOKEN", "hidden-value")
        .create()
        .await
        .unwrap();
    let mut events = sandbox.events();
    let lead = peer(&sandbox.view(), "lead").await;
    lead.ask("status name:worker {write /f hidden-text; exit 2}")
        .await
        .unwrap();
    lead.finish().await;
    sandbox.close().await.unwrap();

    let events = events_so_far(&mut events);
    assert!(
        events
            .iter()
            .zip(1..)
            .all(|(event, seq)| event.seq() == seq)
    );
    let steps: Vec<_> = events
        .iter()
        .map(|event| (event.guest(), event.kind()))
        .collect();
    let (lead, worker) = (Some("lead"), Some("worker#1"));
    let expected = [
        (lead, "launch"),
        (None, "message"),
        (lead, "message.start"),
        (worker, "launch"),
        (worker, "file.create"),
        (worker, "file.open"),
        (worker, "file.close"),
        (worker, "exit"),
        (lead, "reply"),
        (lead, "exit"),
    ];
    assert_eq!(steps, expected);
    assert_eq!(events[3].field("parent"), "lead");
    assert_eq!(
        (events[7].field("status"), events[7].field("exit_code")),
        (&json!("failed"), &json!(2))
    );
    assert!(!serde_json::to_string(&events).unwrap().contains("hidden"));
}

#[tokio::test]
async fn a_guests_own_events_cannot_pass_for_the_hosts() {
    let sandbox = sandbox().await;
    let mut events = sandbox.events();
    let (long, deep) = ("x".repeat(70_000), "[".repeat(100) + &"]".repeat(100));
    let script =
        format!(r#"emit exit {{{{"guest":"other"}}}}; emit a oops; emit b {long}; emit c {deep}"#);
    run(&sandbox.view(), &script).await;

    let forged = serde_json::to_value(next_event(&mut events, "guest.exit").await).unwrap();
    assert_eq!(
        (&forged["guest"], &forged["data"]),
        (&json!("probe-process#1"), &json!({"guest": "other"}))
    );
    assert_eq!(
        next_event(&mut events, "guest.a").await.field("data"),
        "oops"
    );
    let omitted = next_event(&mut events, "guest.b").await;
    assert_eq!(
        (omitted.field("data"), omitted.field("omitted_bytes")),
        (&Value::Null, &json!(70_000))
    );
    assert_eq!(
        next_event(&mut events, "guest.c").await.field("data"),
        &json!(deep)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_event_arrives_while_its_guest_goes_on_computing() {
    let sandbox = sandbox().await;
    let mut events = sandbox.events();
    let agent = peer(&sandbox.view(), "busy").await;
    let file_is_closed = async {
        // The subscriber is asleep by the time that the guest writes.
        next_event(&mut events, "file.close").await;
    };
    tokio::select! {
        () = file_is_closed => {}
        answer = agent.ask("sleep 50; write /f x; spin") => panic!("it ended with {answer:?}"),
    }
}

#[tokio::test]
async fn a_subscriber_that_falls_behind_is_told_how_many_it_lost() {
    let sandbox = sandbox().await;
    let mut events = sandbox.events();
    run(
        &sandbox.view(),
        &format!("repeat 1000 {{emit big {}}}", "x".repeat(60_000)),
    )
    .await;
    let (lost, kept): (Vec<_>, Vec<_>) = events_so_far(&mut events)
        .into_iter()
        .partition(|event| event.kind() == "lost");
    let lost: u64 = lost
        .iter()
        .map(|event| event.field("count").as_u64().unwrap())
        .sum();
    assert!(lost > 0);
    assert_eq!(kept.len() as u64 + lost, 1002);
    assert_eq!(kept.last().unwrap().kind(), "exit");
}
