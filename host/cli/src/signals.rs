//! Turns Ctrl-C and SIGTERM into an orderly stop.

use std::io;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anyhow::Result;
use cohab::Sandbox;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long stopping may take, as when a write to stdout is blocked.
const PATIENCE: Duration = Duration::from_secs(5);

/// Sandboxes that are being removed, which takes as long as the disk needs.
static REMOVALS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Stops a sandbox's guests and removes it. Only a second Ctrl-C cuts this short.
pub async fn remove(sandbox: &Sandbox) -> cohab::Result<()> {
    REMOVALS
        .track_future(sandbox.shutdown(Duration::ZERO))
        .await
}

async fn out_of_patience() {
    tokio::time::sleep(PATIENCE).await;
    while !REMOVALS.is_empty() {
        tokio::time::sleep(PATIENCE).await;
    }
}

/// The work was cut short on request.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Runs `work`, or drops it and fails with [`Interrupted`] once `stop` is cancelled.
pub async fn unless_stopped<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = stop.cancelled() => Err(Interrupted.into()),
        outcome = work => outcome,
    }
}

#[derive(Clone, Default)]
pub struct Signals {
    stop: CancellationToken,
    exit_code: Arc<OnceLock<u8>>,
}

impl Signals {
    pub fn listen(runtime: &Runtime) -> io::Result<Self> {
        let _entered = runtime.enter();
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let signals = Self::default();
        let Self { stop, exit_code } = signals.clone();
        runtime.spawn(async move {
            let code = tokio::select! {
                _ = interrupt.recv() => 130,
                _ = terminate.recv() => 143,
            };
            exit_code.get_or_init(|| code);
            stop.cancel();
            // `timeout` and other wrappers pass one signal on twice. Only a later Ctrl-C is the
            // user's impatience.
            let asked_again = async {
                let echo = async { while interrupt.recv().await.is_some() {} };
                let _ = tokio::time::timeout(Duration::from_secs(1), echo).await;
                interrupt.recv().await
            };
            tokio::select! {
                _ = asked_again => {}
                () = out_of_patience() => {}
            }
            std::process::exit(code.into());
        });
        Ok(signals)
    }

    /// Cancelled by the first signal.
    pub fn stop_token(&self) -> CancellationToken {
        self.stop.clone()
    }

    /// What a shell reports for the signal that came, if one did.
    pub fn exit_code(&self) -> Option<u8> {
        self.exit_code.get().copied()
    }
}
