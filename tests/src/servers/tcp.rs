//! A TCP server that counts its connections.

use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// Runs a function for each connection.
pub struct TcpServer {
    address: SocketAddr,
    counts: watch::Receiver<Counts>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Counts {
    accepted: usize,
    finished: usize,
}

impl TcpServer {
    /// Listens on a free port of 127.0.0.1.
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (count, counts) = watch::channel(Counts::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Ok((stream, _)) = listener.accept() => {
                        count.send_modify(|counts| counts.accepted += 1);
                        _ = stream.set_nodelay(true);
                        connections.spawn(serve(stream));
                    }
                    Some(_) = connections.join_next() => {
                        count.send_modify(|counts| counts.finished += 1);
                    }
                    else => {}
                }
            }
        });
        Self {
            address,
            counts,
            task,
        }
    }

    /// A server that sends back what it gets.
    pub async fn echo() -> Self {
        Self::start(|mut stream| async move {
            let (mut from, mut to) = stream.split();
            tokio::io::copy(&mut from, &mut to).await
        })
        .await
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has had.
    pub fn accepted(&self) -> usize {
        self.counts.borrow().accepted
    }

    /// Waits until it has had `count` connections.
    pub async fn until_accepted(&self, count: usize) {
        self.counts
            .clone()
            .wait_for(|counts| counts.accepted >= count)
            .await
            .unwrap();
    }

    /// Waits until `count` connections have ended.
    pub async fn until_finished(&self, count: usize) {
        self.counts
            .clone()
            .wait_for(|counts| counts.finished >= count)
            .await
            .unwrap();
    }
}

impl Drop for TcpServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
