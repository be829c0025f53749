//! The task that talks to a shell. It is a task so that a command whose caller has gone is stopped.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

use super::dialect::Dialect;
use super::transcript::{Report, Transcript};
use crate::error::{Error, Result, excerpt};
use crate::network::random_token;
use crate::sandbox::guests::Process;
use crate::sandbox::launch::Launch;
use crate::sandbox::stdio::{Stdin, Stdio};
use crate::streams::PipeWriter;

/// Only commands have a timeout, so the shell's own is ten years.
const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// How long a shell may take to start, to take a command or to abandon one.
const PATIENCE: Duration = Duration::from_secs(10);
/// A command can start a process just as it is interrupted, so that is repeated after this long.
const INTERRUPT_AGAIN: Duration = Duration::from_millis(500);

pub(super) struct Request {
    pub command: String,
    pub timeout: Duration,
    pub reply: oneshot::Sender<(Result<u8>, Stdio)>,
}

pub(super) struct Driver {
    pub process: Arc<Process>,
    dialect: Dialect,
    input: PipeWriter,
    /// Stdout, and stderr unless it is merged.
    outputs: Vec<Arc<Transcript>>,
    token: String,
    serial: u64,
    last_report: Report,
}

enum Answer {
    Report(Report),
    Ended(Result<u8>),
    /// None came in time.
    Late,
}

impl Driver {
    /// `timeout` bounds the wait for a turn.
    pub async fn start(launch: Launch, timeout: Duration) -> Result<Self> {
        launch.check_for_shell()?;
        let (dialect, token) = (Dialect::of(&launch).await?, random_token()?);
        let launch = launch.args(dialect.arguments().iter().copied());
        let launch = launch.stdin(Stdin::Piped).timeout(LIFETIME);
        let shared = launch.shared().clone();
        let mut outputs = Vec::new();
        let started = launch.process_writing_to(|| {
            outputs.push(Transcript::new(&token, shared.limits.output));
            outputs[outputs.len() - 1].clone()
        });
        let turn_limit = if shared.takes_turns() {
            timeout
        } else {
            LIFETIME
        };
        let no_turn = |_| Error::TimedOut {
            what: "a shell's wait for its turn".into(),
            after: timeout,
        };
        let process = tokio::time::timeout(turn_limit, started).await;
        let process = process.map_err(no_turn)??;
        let mut driver = Self {
            input: process.stdio().take_stdin().expect("stdin is piped"),
            process: Arc::new(process),
            serial: 0,
            last_report: Report::default(),
            dialect,
            outputs,
            token,
        };
        driver.greet().await.map(|()| driver)
    }

    async fn greet(&mut self) -> Result<()> {
        let tag = self.next_tag();
        let greeting = self.dialect.setup().to_owned() + &self.dialect.report(&tag);
        self.send(&greeting, PATIENCE).await;
        let answer = self.answer(PATIENCE).await;
        let written = self.take_output();
        match answer {
            Answer::Report(report) => {
                self.last_report = report;
                Ok(())
            }
            Answer::Ended(Err(error)) => Err(error),
            Answer::Ended(Ok(_)) | Answer::Late => Err(Error::Invalid(format!(
                "{} does not answer as a shell; its stderr is {:?}",
                self.process.name(),
                excerpt(&String::from_utf8_lossy(&written.stderr()))
            ))),
        }
    }

    pub async fn serve(mut self, mut inbox: mpsc::Receiver<Request>) {
        while let Some(mut request) = inbox.recv().await {
            if !request.reply.is_closed() {
                let exit_code = self.run(&mut request).await;
                // The caller may have gone.
                _ = request.reply.send((exit_code, self.take_output()));
            }
        }
    }

    async fn run(&mut self, request: &mut Request) -> Result<u8> {
        let guest = self.process.guest().clone();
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
        let guest = self.process.guest().clone();
        let attempts = async {
            loop {
                let (shell, before) = (&self.process, &self.last_report);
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
        self.process.kill();
        self.process.wait().await.map(drop).or_else(only_faults)?;
        report.map(|_| false)
    }

    fn next_tag(&mut self) -> String {
        self.serial += 1;
        format!("{} {}", self.token, self.serial)
    }

    /// A shell that has part of a request is of no more use, so it ends if it does not take all.
    async fn send(&mut self, text: &str, limit: Duration) {
        tokio::select! {
            // This fails only once the shell has closed its input, and `answer` then sees it end.
            _ = self.input.write_all(text.as_bytes()) => {}
            () = self.process.guest().sleep(limit) => {
                self.process.guest().dismiss("because it did not read its input");
            }
        }
    }

    /// The answer to the latest request.
    async fn answer(&self, limit: Duration) -> Answer {
        let reports = self.outputs.iter().map(|output| output.report(self.serial));
        tokio::select! {
            biased;
            () = self.process.guest().sleep(limit) => Answer::Late,
            mut reports = futures::future::join_all(reports) => Answer::Report(reports.remove(0)),
            exit_code = self.process.wait() => Answer::Ended(exit_code),
        }
    }

    fn take_output(&self) -> Stdio {
        let has_ended = self.process.guest().ended().initialized();
        let mut captures = self.outputs.iter().map(|output| output.take(has_ended));
        Stdio::captured(captures.next(), captures.next())
    }
}

/// Ignores every error but a fault of the host.
fn only_faults(error: Error) -> Result<()> {
    match error.is_infrastructure() {
        true => Err(error),
        false => Ok(()),
    }
}
