//! A team with its programs compiled, ready to run any number of times.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use cohab::{Host, Program, Sandbox, SandboxBuilder};

use super::model::{Entry, ProgramName, Team, Workspace};
use super::outcome::Reports;
use super::task::Task;
use crate::denials::{Denials, Remedy};
use crate::{exit, secrets};

pub struct LoadedTeam {
    pub(super) team: Team,
    /// One for each entry.
    pub(super) programs: Vec<Program>,
    /// All of the sandbox that no task can change.
    common: SandboxBuilder,
    denials: Arc<Denials>,
}

/// How an entry takes part.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Process,
    /// An agent that gets a message.
    Asked,
    /// An agent that only answers its peers.
    Peer,
}

impl Role {
    pub fn of(entry: &Entry, program: &Program) -> Self {
        match (&entry.message, program.is_agent(), program.is_process()) {
            (Some(_), true, _) => Self::Asked,
            (None, true, false) => Self::Peer,
            _ => Self::Process,
        }
    }
}

impl LoadedTeam {
    pub async fn new(host: &Host, team: Team) -> Result<Self> {
        let mut common = describe(&team, host.sandbox())?;
        let bundled = host.bundled();
        let mut registered = Vec::new();
        for (name, source) in &team.sandbox.programs {
            let program = load(host, &team, &bundled, source).await?;
            common = common.program(name, &program);
            registered.push((name, program));
        }
        let mut programs = Vec::new();
        for entry in &team.entries {
            programs.push(
                match registered
                    .iter()
                    .find(|(name, _)| **name == entry.program.text)
                {
                    Some((_, program)) => program.clone(),
                    None => load(host, &team, &bundled, &entry.program).await?,
                },
            );
        }
        check_peers(&team, &programs)?;
        let network = team
            .content
            .get("sandbox")
            .and_then(|sandbox| sandbox.get("network"));
        let network = network.and_then(toml::Value::as_table).cloned();
        let denials = Arc::new(Denials::new(Remedy::TeamFile(network.unwrap_or_default())));
        Ok(Self {
            team,
            programs,
            common,
            denials,
        })
    }

    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Shared by all of its runs, so that a batch gives each hint once.
    pub fn denials(&self) -> Arc<Denials> {
        self.denials.clone()
    }

    /// The team's sandbox, without the files and variables that a task may fill in.
    pub async fn bare_sandbox(&self) -> Result<Sandbox> {
        self.create(self.common.clone()).await
    }

    pub async fn sandbox(&self, task: &Task) -> Result<Sandbox> {
        let mut builder = self.common.clone();
        if let Workspace::CopyOf(files) = &self.team.sandbox.workspace {
            builder = builder.files(self.team.resolve_files(files, task)?);
        }
        for (key, value) in &self.team.sandbox.env {
            builder = builder.env(key, value.render(task, &Reports::new())?);
        }
        self.create(builder).await
    }

    async fn create(&self, builder: SandboxBuilder) -> Result<Sandbox> {
        let created = builder.create().await;
        created.with_context(|| format!("{}, [sandbox]", self.team.path.display()))
    }
}

fn describe(team: &Team, builder: SandboxBuilder) -> Result<SandboxBuilder> {
    let settings = &team.sandbox;
    let mut builder = builder.limits(settings.limits.clone()).gate(settings.gate);
    if let Workspace::InPlace(dir) = &settings.workspace {
        builder = builder.dir(dir);
    }
    for mount in &settings.mounts {
        builder = if mount.read_only {
            builder.mount_read_only(&mount.host, &mount.guest)
        } else {
            builder.mount(&mount.host, &mount.guest)
        };
    }
    for rule in &settings.allow {
        builder = builder.allow(rule);
    }
    for rule in &settings.block {
        builder = builder.block(rule);
    }
    for file in &settings.ca_files {
        builder = builder.ca_file(file);
    }
    for secret in &settings.secrets {
        let value =
            secrets::from_environment(&secret.name).with_context(|| secret.place.clone())?;
        builder = builder.secret(&secret.name, value, &secret.rules);
    }
    Ok(builder)
}

async fn load(host: &Host, team: &Team, bundled: &[String], name: &ProgramName) -> Result<Program> {
    let path = team.base.join(&name.text);
    // Given a bare name, the host says how to install a bundled program that is missing.
    let names_no_file =
        || !name.text.contains(['/', '.']) && !path.exists() && !Path::new(&name.text).exists();
    let program = if bundled.contains(&name.text) || names_no_file() {
        host.program(&*name.text).await
    } else {
        host.program(&path).await
    };
    program
        .map_err(exit::from_loading)
        .with_context(|| name.place.clone())
}

/// An agent without a message is never done, and has no result.
fn check_peers(team: &Team, programs: &[Program]) -> Result<()> {
    let is_peer = |index: usize| Role::of(&team.entries[index], &programs[index]) == Role::Peer;
    let refuse = |index: usize, place: &str, what: &str| {
        if is_peer(index) {
            let name = &team.entries[index].name;
            bail!("{place}: `{name}` has no `message`, so it only answers its peers and {what}");
        }
        Ok(())
    };
    for (index, entry) in team.entries.iter().enumerate() {
        for (first, place) in &entry.after {
            refuse(*first, place, "cannot appear in `after`")?;
        }
        if entry.fork {
            refuse(index, &entry.program.place, "would have none in a fork")?;
        }
    }
    match &team.score {
        Some((index, place)) => refuse(*index, place, "cannot give the `score`"),
        None => Ok(()),
    }
}
