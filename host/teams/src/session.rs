//! A sandbox for the length of one job: watched, interruptible, and always cleaned up.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::ensure;
use cohab::{Events, Sandbox};
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::error::{Error, Result};
use crate::event_log::EventLog;
use crate::options::RunOptions;

/// Owns a sandbox while a job runs in it. It logs the events, and makes sure that a fault of the
/// host is never taken for the job's result.
///
/// ```
/// # use cohab_teams::{RunOptions, Session};
/// # #[tokio::main] async fn main() -> cohab_teams::Result<()> {
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let session = Session::new(sandbox, &RunOptions::default()).await?;
/// let job = async {
///     let view = session.sandbox().view();
///     view.write("/note", "hi").await?;
///     cohab_teams::Result::<_>::Ok(view.read("/note").await?)
/// };
/// assert_eq!(session.supervise(job).await?, b"hi");
/// # Ok(()) }
/// ```
pub struct Session {
    sandbox: Arc<Sandbox>,
    /// Its forks and successors. Kept here, so that they are cleaned up even if the job that made them is dropped.
    forks: Mutex<Vec<Arc<Sandbox>>>,
    subscribe: UnboundedSender<Events>,
    watcher: tokio::sync::Mutex<Watcher>,
    options: RunOptions,
}

struct Watcher {
    /// The sandbox's, then each fork's.
    subscriptions: UnboundedReceiver<Events>,
    log: EventLog,
}

impl Session {
    /// Takes over a sandbox in which nothing has run yet.
    ///
    /// # Errors
    /// If an event log cannot be created, or is where guests can write. The sandbox is then closed.
    pub async fn new(sandbox: Sandbox, options: &RunOptions) -> Result<Self> {
        let mut paths = options.event_logs.iter();
        let checked = paths.try_for_each(|log| refuse_writable(&sandbox, "the event log", log));
        let log = match checked.and_then(|()| EventLog::create(&options.event_logs)) {
            Ok(log) => log,
            Err(error) => {
                sandbox.close().await?;
                return Err(error.into());
            }
        };
        let (subscribe, subscriptions) = mpsc::unbounded();
        // This cannot fail, since the receiver is still in scope.
        let _ = subscribe.unbounded_send(sandbox.events());
        let mut options = options.clone();
        options.stop = options.stop.child();
        options.trace.follow(&sandbox);
        Ok(Self {
            sandbox: Arc::new(sandbox),
            forks: Mutex::default(),
            subscribe,
            watcher: tokio::sync::Mutex::new(Watcher { subscriptions, log }),
            options,
        })
    }

    /// The sandbox, for the job to use.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub(crate) fn options(&self) -> &RunOptions {
        &self.options
    }

    pub(crate) fn shared_sandbox(&self) -> Arc<Sandbox> {
        self.sandbox.clone()
    }

    pub(crate) async fn fork(&self, parent: &Sandbox) -> cohab::Result<Arc<Sandbox>> {
        Ok(self.adopt(parent.fork().await?))
    }

    /// Takes over another sandbox. Its events go to the same log, and it ends with the session at
    /// the latest.
    pub(crate) fn adopt(&self, sandbox: Sandbox) -> Arc<Sandbox> {
        let fork = Arc::new(sandbox);
        // The channel is open for as long as the job, which alone calls this, is running.
        let _ = self.subscribe.unbounded_send(fork.events());
        self.options.trace.follow(&fork);
        let mut forks = self.forks.lock().unwrap_or_else(PoisonError::into_inner);
        forks.push(fork.clone());
        fork
    }

    /// Runs `job` until it ends, a stop is requested or the log cannot be written. Then stops
    /// every guest, removes the workspace and flushes the events.
    ///
    /// # Errors
    /// An infrastructure error if the sandbox or a fork met one, whatever `job` returned: a guest
    /// may have hidden it, or failed because of it. Otherwise that of the log, then that of `job`.
    pub async fn supervise<T, E: From<Error>>(
        &self,
        job: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let stop = &self.options.stop;
        let work = async {
            let result = stop.guard(job).await;
            self.subscribe.close_channel();
            (result, self.shut_down().await)
        };
        let watch = async { self.watch().await.inspect_err(|_| stop.request()) };
        let ((result, closed), watched) = tokio::join!(work, watch);
        self.check_host()?;
        watched?;
        let value = result?;
        closed.map_err(Error::from)?;
        Ok(value)
    }

    /// Fails if the sandbox or a fork has met a fault of the host.
    pub(crate) fn check_host(&self) -> Result<()> {
        let forks = self.forks.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all = [&self.sandbox].into_iter().chain(forks.iter());
        all.find_map(|sandbox| sandbox.infrastructure_error())
            .map_or(Ok(()), |fault| Err(fault.into()))
    }

    async fn shut_down(&self) -> cohab::Result<()> {
        let forks = self
            .forks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let all = forks.iter().chain([&self.sandbox]);
        let closed = join_all(all.map(|sandbox| self.options.stop.remove(sandbox))).await;
        closed.into_iter().collect()
    }

    async fn watch(&self) -> Result<()> {
        let Watcher { subscriptions, log } = &mut *self.watcher.lock().await;
        let events = subscriptions.flat_map_unordered(None, into_stream);
        let events = events.inspect(|event| {
            if let Some(on_event) = &self.options.on_event {
                on_event(event);
            }
        });
        Ok(log.record(events).await?)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.sandbox).finish()
    }
}

fn into_stream(events: Events) -> stream::BoxStream<'static, cohab::Event> {
    let next = |mut events: Events| async { Some((events.next().await?, events)) };
    stream::unfold(events, next).boxed()
}

/// A guest that could write to `path` could forge the record of what it did.
pub(crate) fn refuse_writable(sandbox: &Sandbox, what: &str, path: &Path) -> anyhow::Result<()> {
    ensure!(
        !sandbox.guests_can_write(path),
        "{what} {} is where guests can write; put it outside the sandbox's directories",
        path.display()
    );
    Ok(())
}
