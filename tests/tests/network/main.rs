//! The network policy, as real guests meet it on real servers.

mod failures;
mod http;
mod limits;
mod rules;
mod secrets;
mod shortage;
mod sockets;
mod tls;
mod turns;

use std::time::Duration;

use cohab::{Agent, Error, Event, Events, Limits, Sandbox, SandboxBuilder};

/// Ends a guest whose rendezvous never happens.
const PATIENCE: Duration = Duration::from_secs(120);

fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    limits.timeout = PATIENCE;
    change(&mut limits);
    limits
}

/// A sandbox in which `net` is the test guest.
fn allowing<R: ToString>(rules: impl IntoIterator<Item = R>) -> SandboxBuilder {
    let sandbox = cohab_tests::host().sandbox().limits(limits(|_| {}));
    let sandbox = sandbox.program("net", cohab_tests::guest("net"));
    rules
        .into_iter()
        .fold(sandbox, |sandbox, rule| sandbox.allow(rule.to_string()))
}

struct Scene {
    sandbox: Sandbox,
    agent: Agent,
    events: Events,
}

impl Scene {
    async fn new(sandbox: SandboxBuilder) -> Self {
        let sandbox = sandbox.create().await.unwrap();
        let events = sandbox.events();
        let agent = sandbox
            .view()
            .launch("net")
            .name("first")
            .agent()
            .await
            .unwrap();
        Self {
            sandbox,
            agent,
            events,
        }
    }

    async fn another_agent(&self) -> Agent {
        self.sandbox.view().agent("net").await.unwrap()
    }

    async fn ok(&self, message: impl Into<String>) -> String {
        self.agent.ask(message).await.unwrap()
    }

    /// The agent must report an error that holds `expected`, and live on.
    async fn fails(&self, message: impl Into<String>, expected: &str) {
        let message = message.into();
        match self.agent.ask(message.clone()).await {
            Err(Error::Failed(error)) if error.contains(expected) => {}
            other => panic!("{message:?} should fail with {expected:?}, but gave {other:?}"),
        }
    }

    /// The network events since the last call.
    fn decisions(&mut self) -> Vec<Event> {
        let events = std::iter::from_fn(|| self.events.try_next());
        events.filter(|event| event.kind() == "network").collect()
    }

    fn only_denial(&mut self) -> Event {
        let mut denials = self.decisions();
        denials.retain(|event| event.field("allowed") == false);
        assert_eq!(denials.len(), 1, "{denials:?}");
        denials.remove(0)
    }
}

fn text<'a>(event: &'a Event, field: &str) -> &'a str {
    event
        .field(field)
        .as_str()
        .unwrap_or_else(|| panic!("no {field} in {event:?}"))
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("it should have happened by now")
}

async fn refusal(sandbox: SandboxBuilder) -> String {
    sandbox.create().await.map(drop).unwrap_err().to_string()
}
