//! Turns Ctrl-C and SIGTERM into an orderly stop.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cohab_teams::Stop;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

/// How long an orderly stop may take. It can hang, for example on a blocked write to stdout.
const PATIENCE: Duration = Duration::from_secs(5);

/// Returns when stopping has taken too long. It keeps waiting while a sandbox's files are being
/// removed, which only a second Ctrl-C cuts short.
async fn out_of_patience(stop: &Stop) {
    tokio::time::sleep(PATIENCE).await;
    while stop.is_removing_files() {
        tokio::time::sleep(PATIENCE).await;
    }
}

#[derive(Clone, Default)]
pub struct Signals {
    stop: Stop,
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
            stop.request();
            // `timeout` and other wrappers deliver one signal twice, so only a later Ctrl-C counts
            // as a second one from the user.
            let asked_again = async {
                let echo = async { while interrupt.recv().await.is_some() {} };
                let _ = tokio::time::timeout(Duration::from_secs(1), echo).await;
                interrupt.recv().await
            };
            tokio::select! {
                _ = asked_again => {}
                () = out_of_patience(&stop) => {}
            }
            std::process::exit(code.into());
        });
        Ok(signals)
    }

    /// Requested by the first signal.
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// The exit code that a shell would report for the signal received, if any.
    pub fn exit_code(&self) -> Option<u8> {
        self.exit_code.get().copied()
    }
}
