//! What the invariants require of a closed sandbox's whole log.

use std::collections::{BTreeSet, HashMap, HashSet};

use cohab::{Error, Event, Result};

fn of_kind<'a>(events: &'a [Event], kind: &'a str) -> impl Iterator<Item = &'a Event> {
    events.iter().filter(move |event| event.kind() == kind)
}

fn text<'a>(event: &'a Event, field: &str) -> &'a str {
    event.field(field).as_str().unwrap()
}

/// Invariant 1. Each guest reported the variables that it should have, then those that it has.
pub fn check_variables(events: &[Event], has_image: bool) {
    // An image and its shell add variables, and change their order. The test's own are all 1.
    fn own(list: &str) -> BTreeSet<&str> {
        let is_own = |variable: &&str| variable.ends_with("=1") && *variable != "SHLVL=1";
        list.split(',').filter(is_own).collect()
    }
    for event in of_kind(events, "guest.variables") {
        let (expected, actual) = text(event, "data").split_once('\n').unwrap();
        assert_eq!(own(actual), own(expected), "{event:?}");
        assert!(has_image || actual == expected, "{event:?}");
    }
}

/// Invariant 2. The owner sees the files that guests made, and each was logged once.
pub fn check_files(events: &[Event], files: &BTreeSet<String>) {
    let mut created: Vec<_> = of_kind(events, "file.create")
        .map(|e| text(e, "path"))
        .collect();
    created.sort_unstable();
    let files: Vec<_> = files.iter().filter(|path| path.starts_with("/N")).collect();
    assert_eq!(created, files);
}

/// Invariant 4. When a top-level call begins, every process and message before it has ended.
pub fn check_turns(events: &[Event]) {
    let (mut processes, mut messages) = (HashSet::new(), HashSet::new());
    for event in events {
        let is_top_level = match event.kind() {
            "launch" => event.field("parent").is_null(),
            "message" => event.guest().is_none(),
            _ => false,
        };
        if is_top_level {
            let is_free = processes.is_empty() && messages.is_empty();
            assert!(is_free, "{event:?} beside {processes:?} and {messages:?}");
        }
        match event.kind() {
            "launch" if event.field("role") == "process" => processes.insert(event.guest()),
            "exit" => processes.remove(&event.guest()),
            "message.start" => messages.insert(event.field("id")),
            "reply" => messages.remove(event.field("id")),
            _ => false,
        };
    }
}

/// Invariants 6 and 8. Events are numbered without gaps, each lies between its guest's launch and
/// exit, children end before their launchers, and everyone has ended.
pub fn check_lifetimes(events: &[Event]) {
    let (mut parents, mut names) = (HashMap::new(), HashSet::new());
    for (seq, event) in (1..).zip(events) {
        assert_eq!(event.seq(), seq);
        let Some(guest) = event.guest() else { continue };
        if event.kind() == "launch" {
            let parent = event.field("parent").as_str();
            assert!(parent.is_none_or(|parent| parents.contains_key(parent)));
            assert!(names.insert(guest), "{guest} was launched twice");
            parents.insert(guest, parent);
        }
        assert!(parents.contains_key(guest), "not live: {event:?}");
        if event.kind() == "exit" {
            parents.remove(guest);
            let orphan = parents.iter().find(|(_, parent)| **parent == Some(guest));
            assert_eq!(orphan, None);
        }
    }
    assert!(
        parents.is_empty(),
        "still live after the close: {parents:?}"
    );
}

/// Invariants 5 and 7. Nothing ran after it was stopped, only true cycles were refused, and the
/// log agrees with what each caller was told.
pub fn check_exits(events: &[Event], results: &[(String, Result<u8>)]) {
    let late = of_kind(events, "guest.late").next();
    assert!(late.is_none(), "{late:?}");
    for event in of_kind(events, "deadlock") {
        let cycle = event.field("cycle").as_array().unwrap();
        assert!(cycle[0] == event.guest().unwrap() && cycle.first() == cycle.last());
    }
    for (name, result) in results {
        let exit = of_kind(events, "exit").find(|event| event.guest() == Some(name));
        let status = match result {
            Ok(0) => "ok",
            Err(Error::TimedOut { .. }) => "timed-out",
            _ => "stopped",
        };
        match exit {
            Some(exit) => assert_eq!(exit.field("status"), status, "{name}: {result:?}"),
            None => assert!(result.is_err(), "{name} has a code but never started"),
        }
    }
}
