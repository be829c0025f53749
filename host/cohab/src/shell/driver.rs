//! The task that talks to a shell. Being its own task, it can stop a command whose caller has gone.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

use super::dialect::Dialect;
use super::transcript::{Report, Transcript};
use crate::error::{Error, Result, excerpt};
use crate::launch::LaunchRequest;
use crate::limits::Allowance;
use crate::network::random_token;
use crate::streams::{Capture, PipeWriter, Sink, Streams, pipe};
use crate::supervisor::{ExitStatus, Guest, ProcessHandle, Shared};

/// Only commands have a timeout, so the shell's own is ten years.
const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// How long a shell may take to start, to take a command or to abandon one.
const PATIENCE: Duration = Duration::from_secs(10);
/// An interrupt can miss a process that is just starting, so it is repeated after this long.
const INTERRUPT_AGAIN: Duration = Duration::from_millis(500);

pub(crate) struct ShellSettings<'a> {
    pub dialect: Dialect,
    pub shared: &'a Shared,
    /// Pays for the pipe that carries the commands.
    pub payer: &'a Allowance,
    pub merges_stderr: bool,
    /// The bytes that are kept of each output of a command.
    pub max_output: u64,
}

pub(super) struct Request {
    pub command: String,
    pub timeout: Duration,
    pub reply: oneshot::Sender<Ran>,
}

/// How a command ended, and what it wrote until then.
pub(crate) struct Ran {
    pub exit_code: Result<u8>,
    pub stdout: Arc<Capture>,
    /// None if stderr is merged into stdout.
    pub stderr: Option<Arc<Capture>>,
}

pub(super) struct Driver {
    guest: Arc<Guest>,
    dialect: Dialect,
    input: PipeWriter,
    stdout: Arc<Transcript>,
    /// None if stderr is merged into stdout.
    stderr: Option<Arc<Transcript>>,
    token: String,
    serial: u64,
    last_report: Report,
}

enum Answer {
    Report(Report),
    Ended(Result<u8>),
    /// No report came in time.
    Late,
}

impl Driver {
    /// Launches the shell and waits for its first report. The request's timeout bounds the wait for
    /// a turn.
    pub async fn start<F: Future<Output = Result<ProcessHandle>>>(
        mut request: LaunchRequest,
        settings: ShellSettings<'_>,
        launch: impl FnOnce(LaunchRequest) -> F,
    ) -> Result<(Self, ProcessHandle)> {
        let (token, (stdin, input)) = (random_token()?, pipe(settings.payer)?);
        let transcript = || Transcript::new(&token, settings.max_output);
        let (stdout, stderr) = (transcript(), (!settings.merges_stderr).then(transcript));
        request.streams = Streams {
            stdin: Arc::new(stdin),
            stdout: stdout.clone(),
            stderr: stderr.as_ref().unwrap_or(&stdout).clone() as Arc<dyn Sink>,
            ..Streams::null()
        };
        let arguments = settings.dialect.arguments().iter();
        request.args = arguments.map(|&arg| arg.into()).collect();
        let timeout = std::mem::replace(&mut request.timeout, LIFETIME);
        // A shell that a guest launches shares that guest's turn, so it never waits for one.
        let turn_limit = match settings.shared.takes_turns() && !request.is_background {
            true => timeout,
            false => LIFETIME,
        };
        let no_turn = |_| Error::TimedOut {
            what: "a shell's wait for its turn".into(),
            after: timeout,
        };
        let process = tokio::time::timeout(turn_limit, launch(request)).await;
        let process = process.map_err(no_turn)??;
        let mut driver = Self {
            guest: process.0.clone(),
            dialect: settings.dialect,
            input: PipeWriter(Some(input)),
            serial: 0,
            last_report: Report::default(),
            stdout,
            stderr,
            token,
        };
        driver.greet().await.map(|()| (driver, process))
    }

    async fn greet(&mut self) -> Result<()> {
        let tag = self.next_tag();
        let greeting = self.dialect.setup().to_owned() + &self.dialect.report(&tag);
        self.send(&greeting, PATIENCE).await;
        let answer = self.answer(PATIENCE).await;
        let (stdout, stderr) = self.take_output();
        match answer {
            Answer::Report(report) => {
                self.last_report = report;
                Ok(())
            }
            Answer::Ended(Err(error)) => Err(error),
            Answer::Ended(Ok(_)) | Answer::Late => Err(Error::Invalid(format!(
                "{} does not answer as a shell; its stderr is {:?}",
                self.guest.name,
                excerpt(&String::from_utf8_lossy(
                    &stderr.unwrap_or(stdout).contents()
                ))
            ))),
        }
    }

    pub async fn serve(mut self, mut inbox: mpsc::Receiver<Request>) {
        while let Some(mut request) = inbox.recv().await {
            if !request.reply.is_closed() {
                let exit_code = self.run(&mut request).await;
                let (stdout, stderr) = self.take_output();
                // The caller may have gone.
                _ = request.reply.send(Ran {
                    exit_code,
                    stdout,
                    stderr,
                });
            }
        }
    }

    async fn run(&mut self, request: &mut Request) -> Result<u8> {
        let guest = self.guest.clone();
        if let Some(status) = guest.exit_status() {
            let fault = status.code().err().filter(Error::is_infrastructure);
            return Err(fault.unwrap_or_else(|| guest.gone()));
        }
        let (tag, timeout) = (self.next_tag(), request.timeout);
        let text = self.dialect.run(&request.command, &tag);
        self.send(&text, PATIENCE.max(timeout)).await;
        let answer = tokio::select! {
            answer = self.answer(timeout) => answer,
            () = request.reply.closed() => Answer::Late,
        };
        match answer {
            Answer::Report(report) => {
                self.last_report = report;
                Ok(self.last_report.exit_code)
            }
            Answer::Ended(exit_code) => exit_code,
            Answer::Late => {
                let what = match self.interrupt().await? {
                    true => format!("a command of {}", guest.name),
                    false => format!("{} has ended, after a command that", guest.name),
                };
                let after = timeout;
                Err(Error::TimedOut { what, after })
            }
        }
    }

    /// Stops the command, or failing that the shell. Says whether the shell lives on.
    async fn interrupt(&mut self) -> Result<bool> {
        let guest = self.guest.clone();
        let attempts = async {
            loop {
                let (shell, before) = (&self.guest, &self.last_report);
                let sent = self.dialect.interrupt(shell, before, PATIENCE).await;
                sent.or_else(only_faults)?;
                let tag = self.next_tag();
                self.send(&self.dialect.report(&tag), PATIENCE).await;
                match self.answer(INTERRUPT_AGAIN).await {
                    Answer::Report(report) => return Ok(Some(report)),
                    Answer::Ended(_) => return Ok::<_, Error>(None),
                    Answer::Late => {}
                }
            }
        };
        let report = tokio::select! {
            report = attempts => report,
            () = guest.sleep(PATIENCE) => Ok(None),
        };
        if let Ok(Some(report)) = report {
            self.last_report = report;
            return Ok(true);
        }
        guest.stop(ExitStatus::Killed);
        guest
            .ended()
            .wait()
            .await
            .code()
            .map(drop)
            .or_else(only_faults)?;
        report.map(|_| false)
    }

    fn next_tag(&mut self) -> String {
        self.serial += 1;
        format!("{} {}", self.token, self.serial)
    }

    /// Writes `text` to the shell. A shell that does not read it all within `limit` is stopped,
    /// since a partial request leaves it unusable.
    async fn send(&mut self, text: &str, limit: Duration) {
        tokio::select! {
            // This fails only once the shell has closed its input, and `answer` then sees it end.
            _ = self.input.write_all(text.as_bytes()) => {}
            () = self.guest.sleep(limit) => {
                self.guest.dismiss("because it did not read its input");
            }
        }
    }

    /// The answer to the latest request.
    async fn answer(&self, limit: Duration) -> Answer {
        let outputs = [&self.stdout].into_iter().chain(&self.stderr);
        let reports = outputs.map(|output| output.report(self.serial));
        tokio::select! {
            biased;
            () = self.guest.sleep(limit) => Answer::Late,
            mut reports = futures::future::join_all(reports) => Answer::Report(reports.remove(0)),
            status = self.guest.ended().wait() => Answer::Ended(status.code()),
        }
    }

    fn take_output(&self) -> (Arc<Capture>, Option<Arc<Capture>>) {
        let has_ended = self.guest.ended().initialized();
        let stderr = self.stderr.as_ref().map(|stderr| stderr.take(has_ended));
        (self.stdout.take(has_ended), stderr)
    }
}

/// Ignores every error but a fault of the host.
fn only_faults(error: Error) -> Result<()> {
    match error.is_infrastructure() {
        true => Err(error),
        false => Ok(()),
    }
}
