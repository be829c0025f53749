use std::sync::Arc;

use shuttle::thread;

use super::{origin, policy};
use crate::events::{EventLog, Events, Recorder};
use crate::network::gate::{Gatekeeper, Slot};
use crate::sync::explore;

const PEER: &str = "1.2.3.4:443";

fn gate(connections: u64, requests: u64) -> (Arc<Gatekeeper>, Recorder, Events) {
    let gate = Gatekeeper::new(
        Arc::new(policy("example.com 1.2.3.4", "")),
        connections,
        requests,
    );
    let log = EventLog::new("test".into());
    (Arc::new(gate), log.recorder(None), log.subscribe())
}

fn connect(gate: &Gatekeeper, by: &Recorder, peer: &str) -> Option<Slot> {
    let mut slot = None;
    let admitted = gate.admit_socket(by, "connect", peer.parse().unwrap(), &mut slot, &|| false);
    assert_eq!(admitted.is_ok(), slot.is_some());
    slot
}

fn verdicts(mut events: Events) -> Vec<bool> {
    std::iter::from_fn(|| events.try_next())
        .map(|event| event.field("allowed") == true)
        .collect()
}

fn race<T: Send + 'static>(work: impl Fn(usize) -> T + Clone + Send + 'static) -> Vec<T> {
    let spawn = |index| {
        let work = work.clone();
        thread::spawn(move || work(index))
    };
    let racers: Vec<_> = (0..4).map(spawn).collect();
    racers
        .into_iter()
        .map(|racer| racer.join().unwrap())
        .collect()
}

#[test]
fn racing_connections_fill_the_limit_exactly_and_are_recorded_in_order() {
    explore(|| {
        let (gate, by, events) = gate(2, 100);
        let slots = race(move |_| connect(&gate, &by, PEER));
        assert_eq!(slots.iter().flatten().count(), 2);
        assert_eq!(verdicts(events), [true, true, false, false]);
    });
}

#[test]
fn refused_attempts_spend_nothing() {
    explore(|| {
        let (gate, by, _) = gate(1, 2);
        let (racing, recorder) = (gate.clone(), by.clone());
        let slots =
            race(move |index| connect(&racing, &recorder, [PEER, "1.2.3.5:443"][index % 2]));
        assert_eq!(slots.iter().flatten().count(), 1);
        drop(slots);
        assert!(connect(&gate, &by, PEER).is_some());
        assert!(
            gate.admit_request(&by, &origin("https://example.com"), false)
                .is_err()
        );
    });
}

#[test]
fn a_socket_that_races_a_lookup_is_admitted_only_after_the_answer() {
    explore(|| {
        let (gate, by, events) = gate(4, 100);
        let (racing, recorder) = (gate.clone(), by.clone());
        race(move |index| {
            if index == 0 {
                let answer = vec!["1.2.3.5".parse().unwrap()];
                racing
                    .admit_answer(&recorder, "example.com", answer)
                    .unwrap();
            }
            let slot = connect(&racing, &recorder, "1.2.3.5:443");
            assert!(index != 0 || slot.is_some());
        });
        assert!(verdicts(events).is_sorted());
    });
}

#[test]
fn the_gate_forgets_only_its_oldest_answers() {
    let gate = Gatekeeper::new(Arc::new(policy("*.example.com", "")), 1, 100);
    let by = EventLog::new("test".into()).recorder(None);
    let address = |number: u32| std::net::Ipv4Addr::from((1 << 24) + number);
    for number in 0..10_000 {
        gate.admit_answer(&by, "a.example.com", vec![address(number).into()])
            .unwrap();
    }
    assert!(connect(&gate, &by, &format!("{}:1", address(0))).is_none());
    assert!(connect(&gate, &by, &format!("{}:1", address(6_000))).is_some());
}
