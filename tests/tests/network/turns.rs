//! Under `per-agent`, a guest's network work stops with its turn, and goes on in its next.

use std::time::Duration;

use cohab::Gate;
use cohab_tests::servers::Authority;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::{Scene, allowing, soon};

/// How long a test watches for something that must not happen.
const WATCH: Duration = Duration::from_millis(300);

impl Scene {
    /// Runs `work` while the agent has the turn.
    async fn during_a_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let watching = async {
            let output = soon(work).await;
            self.sandbox.view().write("/done", "").await.unwrap();
            output
        };
        tokio::join!(self.ok("await-file /done"), watching).1
    }
}

/// Counts the guest's filler, until there is `enough` or the stream is silent for `silence`.
async fn filler(mut from: impl AsyncRead + Unpin, enough: usize, silence: Duration) -> usize {
    let (mut buffer, mut count) = (vec![0; 1 << 20], 0);
    while count < enough
        && let Ok(Ok(read @ 1..)) = timeout(silence, from.read(&mut buffer)).await
    {
        count += buffer[..read].iter().filter(|byte| **byte == b'x').count();
    }
    count
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_host_has_yet_to_send_waits_for_the_agents_next_turn() {
    for flood in ["flood-tcp", "flood-upload"] {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = server.local_addr().unwrap();
        let scene = Scene::new(allowing([address]).gate(Gate::PerAgent)).await;
        let written = scene.ok(format!("{flood} {address}")).await;
        let written: usize = written.parse().unwrap();

        let mut stream = server.accept().await.unwrap().0;
        let early = filler(&mut stream, written, WATCH).await;
        assert!(early < written, "{flood} went on after its turn");
        let rest = filler(&mut stream, written - early, Duration::MAX);
        assert_eq!(early + scene.during_a_turn(rest).await, written);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_was_still_connecting_is_sent_in_the_agents_next_turn() {
    let authority = Authority::generate();
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    let sandbox = allowing([address]).ca_file(authority.file());
    let mut scene = Scene::new(sandbox.gate(Gate::PerAgent)).await;
    scene.ok(format!("hold-secure-request {address}")).await;
    scene.decisions();

    let mut request = std::pin::pin!(async {
        let stream = server.accept().await.unwrap().0;
        let tls = authority.certify("127.0.0.1");
        tls.accept(stream).await.unwrap().read_u8().await.unwrap()
    });
    assert!(timeout(WATCH, &mut request).await.is_err());
    // Another guest's turn is not this one's.
    scene.another_agent().await.ask("echo hello").await.unwrap();
    assert!(timeout(WATCH, &mut request).await.is_err());
    assert!(scene.decisions().is_empty());
    assert_eq!(scene.during_a_turn(request).await, b'G');
}

#[tokio::test(flavor = "multi_thread")]
async fn without_turns_an_idle_agents_upload_goes_on_and_an_ended_agents_does_not() {
    for ends in [false, true] {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = server.local_addr().unwrap();
        let scene = Scene::new(allowing([address])).await;
        let written = scene.ok(format!("flood-upload {address}")).await;
        let written: usize = written.parse().unwrap();
        if ends {
            scene.agent.stop().await;
        }
        let stream = server.accept().await.unwrap().0;
        let arrived = soon(filler(stream, written, Duration::MAX)).await;
        assert_eq!(arrived < written, ends);
    }
}
