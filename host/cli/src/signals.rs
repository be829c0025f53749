//! Turns Ctrl-C and SIGTERM into an orderly stop.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// How long cleaning up may take, as when a write to stdout is blocked. The next cohab to start
/// removes what is left.
const PATIENCE: Duration = Duration::from_secs(5);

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
            let _ = tokio::time::timeout(PATIENCE, asked_again).await;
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
