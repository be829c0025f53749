//! The life of one entry: prepared, started, done, stopped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use cohab::{Agent, Launch, Process, Sandbox, Stdin, Stdio, Stdout, View};
use tokio::sync::Barrier;
use tokio_util::task::AbortOnDropHandle;

use super::loaded::{LoadedTeam, Role};
use super::model::Entry;
use super::results::{EntryResult, EntryResults, Status};
use super::stage::Stage;
use super::task::Task;
use crate::options::LiveOutput;
use crate::session::Session;

/// An entry's text, filled in.
pub struct Inputs {
    args: Vec<String>,
    env: Vec<(String, String)>,
    message: Option<String>,
    files: Option<PathBuf>,
}

impl Inputs {
    pub fn new(team: &LoadedTeam, index: usize, task: &Task, done: &EntryResults) -> Result<Self> {
        let entry = &team.team.entries[index];
        let args = entry.args.iter().map(|arg| arg.render(task, done));
        let env = entry
            .env
            .iter()
            .map(|(key, value)| Ok((key.clone(), value.render(task, done)?)));
        let message = entry.message.as_ref().map(|text| text.render(task, done));
        let files = entry
            .files
            .as_ref()
            .map(|files| team.team.resolve_files(files, task));
        Ok(Self {
            args: args.collect::<Result<_>>()?,
            env: env.collect::<Result<_>>()?,
            message: message.transpose()?,
            files: files.transpose()?,
        })
    }
}

enum Guest {
    Agent(Agent),
    Process(Process),
}

impl Guest {
    fn stdio(&self) -> &Stdio {
        match self {
            Self::Agent(agent) => agent.stdio(),
            Self::Process(process) => process.stdio(),
        }
    }
}

/// One entry in one run, with whatever it holds so far.
pub struct Member<'a> {
    pub index: usize,
    team: &'a LoadedTeam,
    session: &'a Session,
    stage: &'a Stage,
    fork: Option<Arc<Sandbox>>,
    guest: Option<Guest>,
    following: Option<AbortOnDropHandle<()>>,
    result: EntryResult,
}

impl<'a> Member<'a> {
    pub fn new(team: &'a LoadedTeam, index: usize, session: &'a Session, stage: &'a Stage) -> Self {
        Self {
            index,
            team,
            session,
            stage,
            fork: None,
            guest: None,
            following: None,
            result: EntryResult::ok(),
        }
    }

    pub fn entry(&self) -> &'a Entry {
        &self.team.team.entries[self.index]
    }

    pub fn role(&self) -> Role {
        Role::of(self.entry(), self.team.programs[self.index].as_ref())
    }

    /// Takes the entry as far as being done. An agent can still answer its peers afterwards.
    ///
    /// `together` is shared by the entries that start at the same moment. They all take their
    /// forks, then all publish their agents, and only then begin to work.
    pub async fn work(mut self, inputs: Result<Inputs>, together: Arc<Barrier>) -> Result<Self> {
        let prepared = async {
            let inputs = inputs?;
            let view = self.view(&inputs).await?;
            anyhow::Ok((view, inputs))
        };
        let prepared = prepared.await;
        together.wait().await;
        let started = async {
            let (view, inputs) = prepared?;
            if self.role() != Role::Process {
                let agent = self.launch(&view, &inputs).agent().await?;
                self.adopt(Guest::Agent(agent.clone()));
                view.publish(&self.entry().name, &agent)?;
            }
            anyhow::Ok((view, inputs))
        };
        let started = started.await;
        together.wait().await;
        let result = match started {
            Ok((view, inputs)) => self.finish(&view, inputs).await,
            Err(error) => Err(error),
        };
        match result {
            Ok(result) => self.result = result,
            Err(error) => self.result.fail(error)?,
        }
        Ok(self)
    }

    fn output(&self) -> Option<&'a Arc<dyn LiveOutput>> {
        self.session.options().output.as_ref()
    }

    pub async fn show_reply(&self) {
        if let (Some(output), Some(reply)) = (self.output(), &self.result.reply) {
            output.reply(self.index, reply).await;
        }
    }

    async fn view(&mut self, inputs: &Inputs) -> Result<View> {
        if !self.entry().fork {
            return Ok(self.stage.sandbox.view());
        }
        let fork = self.session.fork(&self.stage.sandbox).await?;
        let view = self.fork.insert(fork).view();
        if let Some(files) = &inputs.files {
            view.copy_in(files, "/").await?;
        }
        Ok(view)
    }

    fn launch(&self, view: &View, inputs: &Inputs) -> Launch {
        let view = view.with_env(inputs.env.iter().cloned());
        // Launched by its registered name, a program gets that name as its argv[0].
        let name = &self.entry().program.text;
        let is_registered = self.team.team.sandbox.programs.contains_key(name);
        let launch = match &self.team.programs[self.index] {
            Some(program) if !is_registered => view.launch(program),
            _ => view.launch(name),
        };
        let launch = self.stage.apply(launch);
        let mut launch = launch.name(&self.entry().name).args(&inputs.args);
        for secret in &self.entry().secrets {
            launch = launch.secret(secret);
        }
        if let Some(user) = &self.entry().user {
            launch = launch.user(user);
        }
        match self.output() {
            Some(_) => launch.stdout(Stdout::Stream).stderr(Stdout::Stream),
            None => launch,
        }
    }

    fn adopt(&mut self, guest: Guest) {
        let (index, stdio) = (self.index, guest.stdio());
        if let Some(output) = self.output().cloned()
            && let (Some(stdout), Some(stderr)) = (stdio.take_stdout(), stdio.take_stderr())
        {
            self.following = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                output.follow(index, stdout, stderr).await;
            })));
        }
        self.guest = Some(guest);
    }

    async fn finish(&mut self, view: &View, mut inputs: Inputs) -> Result<EntryResult> {
        let message = inputs.message.take();
        if self.role() == Role::Process {
            let stdin = message
                .clone()
                .map_or(Stdin::Null, |text| Stdin::Bytes(text.into()));
            let process = self.launch(view, &inputs).stdin(stdin).process().await?;
            self.adopt(Guest::Process(process));
        }
        Ok(match (&self.guest, message) {
            (Some(Guest::Process(process)), _) => EntryResult::exited(process.wait().await?),
            (Some(Guest::Agent(agent)), Some(message)) => {
                EntryResult::replied(agent.ask(message).await?)
            }
            _ => EntryResult::ok(),
        })
    }

    /// Stops the guest and all that it launched, and removes its fork. A job that a native command
    /// left running belongs to the sandbox, and goes on.
    pub async fn stop(mut self) -> Result<EntryResult> {
        if let Some(Guest::Agent(agent)) = &self.guest {
            agent.stop().await;
            // An agent that has replied can still trap or time out over a peer's message.
            if let (Status::Ok, Some(fault)) = (self.result.status, agent.fault()) {
                self.result.fail(fault.into())?;
            }
        }
        if let Some(following) = self.following {
            following.await?;
        }
        if let Some(guest) = self.guest {
            self.result.stdout = String::from_utf8_lossy(&guest.stdio().stdout()).into_owned();
            self.result.stderr = String::from_utf8_lossy(&guest.stdio().stderr()).into_owned();
        }
        if let Some(fork) = self.fork {
            self.session.options().stop.remove(&fork).await?;
        }
        Ok(self.result)
    }
}
