//! A sandbox as the command runs it: watched, interruptible, and always cleaned up.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use cohab::{Events, Sandbox};
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::denials::Denials;
use crate::event_log::EventLog;
use crate::signals::{self, unless_stopped};

pub struct Session {
    sandbox: Sandbox,
    /// Kept here, so that they are cleaned up even if the job that made them is dropped.
    forks: Mutex<Vec<Arc<Sandbox>>>,
    subscribe: UnboundedSender<Events>,
    watcher: tokio::sync::Mutex<Watcher>,
    stop: CancellationToken,
}

struct Watcher {
    /// The sandbox's, then each fork's.
    subscriptions: UnboundedReceiver<Events>,
    log: EventLog,
    denials: Arc<Denials>,
}

impl Session {
    /// Takes over a sandbox in which nothing has run yet. Its events go to each of `logs`.
    pub async fn new(
        sandbox: Sandbox,
        logs: &[PathBuf],
        denials: Arc<Denials>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let mut paths = logs.iter();
        let checked = paths.try_for_each(|log| refuse_writable(&sandbox, "the event log", log));
        let log = match checked.and_then(|()| EventLog::create(logs)) {
            Ok(log) => log,
            Err(error) => {
                sandbox.close().await?;
                return Err(error);
            }
        };
        let (subscribe, subscriptions) = mpsc::unbounded();
        subscribe.unbounded_send(sandbox.events())?;
        Ok(Self {
            sandbox,
            forks: Mutex::default(),
            subscribe,
            watcher: tokio::sync::Mutex::new(Watcher {
                subscriptions,
                log,
                denials,
            }),
            stop: stop.child_token(),
        })
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// A fork whose events go to the same log, and which ends with the session at the latest.
    pub async fn fork(&self) -> cohab::Result<Arc<Sandbox>> {
        let fork = Arc::new(self.sandbox.fork().await?);
        // The channel is open for as long as the job, which alone calls this, is running.
        let _ = self.subscribe.unbounded_send(fork.events());
        let mut forks = self.forks.lock().unwrap_or_else(PoisonError::into_inner);
        forks.push(fork.clone());
        Ok(fork)
    }

    /// Runs `job` until it ends, a signal comes or the log cannot be written. Then stops every
    /// guest, removes the workspace and flushes the events.
    pub async fn supervise<T>(&self, job: impl Future<Output = Result<T>>) -> Result<T> {
        let work = async {
            let outcome = unless_stopped(&self.stop, job).await;
            self.subscribe.close_channel();
            let closed = self.shut_down().await;
            outcome.and_then(|value| closed.map(|()| value))
        };
        let watch = async {
            let watched = self.watcher.lock().await.run().await;
            watched.inspect_err(|_| self.stop.cancel())
        };
        let (outcome, watched) = tokio::join!(work, watch);
        watched.and(outcome)
    }

    async fn shut_down(&self) -> Result<()> {
        let forks = self
            .forks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let all = forks.iter().map(Arc::as_ref).chain([&self.sandbox]);
        let closed = join_all(all.map(signals::remove)).await;
        Ok(closed.into_iter().collect::<cohab::Result<()>>()?)
    }
}

impl Watcher {
    async fn run(&mut self) -> Result<()> {
        let events = (&mut self.subscriptions).flat_map_unordered(None, into_stream);
        let events = events.inspect(|event| self.denials.observe(event));
        self.log.record(events).await
    }
}

fn into_stream(events: Events) -> stream::BoxStream<'static, cohab::Event> {
    let next = |mut events: Events| async { Some((events.next().await?, events)) };
    stream::unfold(events, next).boxed()
}

/// A guest that could write to `path` could forge the record of what it did.
pub fn refuse_writable(sandbox: &Sandbox, what: &str, path: &Path) -> Result<()> {
    ensure!(
        !sandbox.guests_can_write(path),
        "{what} {} is where guests can write; put it outside the sandbox's directories",
        path.display()
    );
    Ok(())
}
