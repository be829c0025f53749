use std::time::Duration;

use cohab::{Agent, Event, Events, Gate, Limits, Output, Result, Sandbox, SandboxBuilder, View};
use cohab_tests::{host, probing};

/// Long enough for the slowest machine. Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a test watches for something that must not happen.
const WATCH: Duration = Duration::from_millis(100);

pub fn builder() -> SandboxBuilder {
    limited(|_| {})
}

pub fn limited(change: impl FnOnce(&mut Limits)) -> SandboxBuilder {
    let mut limits = Limits::default();
    limits.timeout = PATIENCE;
    change(&mut limits);
    probing(&host()).limits(limits)
}

pub async fn sandbox() -> Sandbox {
    builder().create().await.unwrap()
}

pub async fn restricted(gate: Gate) -> Sandbox {
    builder()
        .allow("api.example.com")
        .gate(gate)
        .create()
        .await
        .unwrap()
}

/// Starts the probe as an agent, and publishes it under the same name.
pub async fn peer(view: &View, name: &str) -> Agent {
    let agent = view.launch("probe").name(name).agent().await.unwrap();
    view.publish(name, &agent).unwrap();
    agent
}

pub async fn exec(view: &View, script: &str) -> Result<Output> {
    view.exec("probe-process", [script]).await
}

/// The result of a script that succeeds as a process.
pub async fn run(view: &View, script: &str) -> String {
    let output = exec(view, script).await.unwrap();
    assert_eq!(output.exit_code, 0, "{}", text(output.stderr));
    text(output.stdout)
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// Asks from another task, so that the message is under way while the test goes on.
pub fn ask_aside(agent: &Agent, script: &str) -> tokio::task::JoinHandle<Result<String>> {
    let (agent, script) = (agent.clone(), script.to_owned());
    tokio::spawn(async move { agent.ask(script).await })
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it never finished")
}

pub async fn stays_pending<T>(work: impl Future<Output = T>) -> bool {
    tokio::time::timeout(WATCH, work).await.is_err()
}

pub async fn file_appears(view: &View, path: &str) {
    soon(async {
        while view.metadata(path).await.is_err() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Skips to the next event of this kind.
pub async fn next_event(events: &mut Events, kind: &str) -> Event {
    loop {
        let event = soon(events.next()).await.expect("the log ended");
        if event.kind() == kind {
            return event;
        }
    }
}

pub fn events_so_far(events: &mut Events) -> Vec<Event> {
    std::iter::from_fn(|| events.try_next()).collect()
}
