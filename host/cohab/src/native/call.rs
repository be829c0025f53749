//! Runs a component for a native process that has called `ask` or a registered program.

use std::future::pending;
use std::sync::Arc;

use cohab_jail::{Call, CallInput, Reply};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::call_streams::{self, STDERR, Step};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::GuestPath;
use crate::launch::{LaunchRequest, Launcher};
use crate::network::Grant;
use crate::streams::Streams;
use crate::supervisor::{ExitStatus, Guest};

/// The one bundled program that no image can have, so the jail offers it.
pub(super) const ASK: &str = "ask";
/// What a shell reports for a command that it could not run.
const NOT_RUN: u8 = 126;

/// Serves one command's calls, and holds what they inherit. Each call runs as a child of its guest.
pub(super) struct CallServer {
    pub guest: Arc<Guest>,
    pub launcher: Arc<dyn Launcher>,
    pub registered: Arc<[String]>,
    pub grants: Vec<Grant>,
    /// These identify the command to the proxy, so they are not passed on to another guest.
    pub proxy_variables: Vec<(String, String)>,
}

impl CallServer {
    /// Runs one call. If the calling process dies, this returns, which stops the component.
    pub async fn serve(self: Arc<Self>, call: Call) {
        let Ok(_socket) = self.guest.allowance.handles.charge(1) else {
            return;
        };
        let (steps, queued_steps) = mpsc::channel(2);
        let (input, queued_input) = mpsc::channel(1);
        let streams = call_streams::new(&steps, queued_input, &self.guest.allowance.memory);
        let request = self.request(&call, streams);
        let run = async {
            let result = async { self.run(&call.name, request?).await }.await;
            // A stopped caller is killed a moment later, and must not get a code and carry on.
            if !matches!(self.guest.exit_status(), None | Some(ExitStatus::Exited(_))) {
                return;
            }
            if let Err(error) = &result {
                let message = format!("{}: {error}\n", call.name);
                let _ = steps.send(Step::Write(STDERR, message.into())).await;
            }
            let code = result.unwrap_or_else(|error| exit_code(&error));
            let _ = steps.send(Step::Exit(code)).await;
        };
        tokio::select! {
            () = pass_input(call.input, input) => {}
            () = pass_steps(queued_steps, call.reply) => {}
            () = async { run.await; pending().await } => {}
        }
    }

    async fn run(&self, name: &str, request: LaunchRequest) -> Result<u8> {
        let program = match self.registered.iter().any(|known| known == name) {
            true => name.into(),
            false => format!("bundled:{name}"),
        };
        let process = self.launcher.clone().process(program, request).await?;
        process.wait(Some(&self.guest)).await
    }

    fn request(&self, call: &Call, streams: Streams) -> Result<LaunchRequest> {
        let not_text = |what| Error::Invalid(format!("{what} is not UTF-8, as a component's is"));
        let args = call.args.iter().map(|arg| arg.to_str().map(String::from));
        let args = args.collect::<Option<_>>();
        let directory = call.directory.to_str();
        let directory = directory.ok_or_else(|| not_text("the working directory"))?;
        let directory = String::from(GuestPath::ROOT.resolve(directory));
        let mut env: Env = (call.env.iter())
            .filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.into())))
            .filter(|variable| !self.proxy_variables.contains(variable))
            .collect();
        env.insert("PWD".into(), directory.clone());
        let is_passed_on = |grant: &&Grant| env.values().any(|value| value == grant.placeholder());
        Ok(LaunchRequest {
            name: None,
            is_named_by_owner: false,
            parent: Some(self.guest.clone()),
            args: args.ok_or_else(|| not_text("an argument"))?,
            grants: self.grants.iter().filter(is_passed_on).cloned().collect(),
            cwd: Some(directory),
            umask: Some(call.umask),
            user: None,
            terminal: None,
            is_background: false,
            timeout: self.guest.timeout,
            streams,
            env,
        })
    }
}

/// Refuses a call from a job whose command has ended, since no guest is left to be its parent.
pub(super) async fn refuse(mut call: Call) {
    let message = format!(
        "{}: the command that started this job has ended\n",
        call.name
    );
    let _ = call.reply.write(STDERR, message.into()).await;
    let _ = call.reply.exit(NOT_RUN).await;
}

/// The exit code that the bundled shell would report for `error`.
fn exit_code(error: &Error) -> u8 {
    match error {
        Error::NotFound(_) => 127,
        Error::TimedOut { .. } => 124,
        Error::Trapped { .. } => 134,
        _ => NOT_RUN,
    }
}

async fn pass_input(mut caller: CallInput, input: Sender<Vec<u8>>) {
    while let Some(bytes) = caller.next().await {
        // The channel always has room for input that was asked for. Any other can be dropped.
        let _ = input.try_send(bytes);
        tokio::task::consume_budget().await;
    }
}

async fn pass_steps(mut steps: Receiver<Step>, mut caller: Reply) {
    while let Some(step) = steps.recv().await {
        let sent = match step {
            Step::Read(most) => caller.ask_for_input(most).await,
            Step::Write(descriptor, bytes) => caller.write(descriptor, bytes.into()).await,
            Step::Exit(code) => return drop(caller.exit(code).await),
        };
        if sent.is_err() {
            return;
        }
    }
}
