//! The handle through which commands reach a shell.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::driver::{Driver, Ran, Request, ShellSettings};
use crate::error::{Error, Result};
use crate::launch::LaunchRequest;
use crate::limits::Limit;
use crate::supervisor::{ExitStatus, Guest, ProcessHandle};

/// Dropping it kills the shell.
pub(crate) struct ShellSession {
    guest: Arc<Guest>,
    requests: mpsc::Sender<Request>,
    /// The default timeout for each command.
    pub timeout: Duration,
}

impl ShellSession {
    /// Gives `request` the session's arguments and streams, and has `launch` start it.
    pub async fn start<F: Future<Output = Result<ProcessHandle>>>(
        request: LaunchRequest,
        settings: ShellSettings<'_>,
        launch: impl FnOnce(LaunchRequest) -> F,
    ) -> Result<(Self, ProcessHandle)> {
        let timeout = request.timeout;
        let (driver, process) = Driver::start(request, settings, launch).await?;
        let (requests, inbox) = mpsc::channel(1);
        tokio::spawn(driver.serve(inbox));
        let session = Self {
            guest: process.0.clone(),
            requests,
            timeout,
        };
        Ok((session, process))
    }

    /// Dropping the future stops the command.
    pub async fn run(&self, command: String, timeout: Duration) -> Result<Ran> {
        let guest = &self.guest;
        if command.contains('\0') {
            return Err(Error::Invalid("the command contains a NUL".into()));
        }
        let max = guest.shared.limits.message;
        if command.len() as u64 > max {
            let subject = format!("a command for {}", guest.name);
            return Err(Error::over(Limit::Message, max, &subject));
        }
        let (reply, answer) = oneshot::channel();
        let request = Request {
            command,
            timeout,
            reply,
        };
        let sent = self.requests.send(request).await;
        sent.map_err(|_| guest.gone())?;
        answer.await.map_err(|_| guest.gone())
    }
}

impl Drop for ShellSession {
    fn drop(&mut self) {
        self.guest.stop(ExitStatus::Killed);
    }
}
