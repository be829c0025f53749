//! Compiles a team's programs, and makes its sandboxes.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use cohab::{Host, Program, Sandbox, SandboxSpec};

use super::model::{Entry, ProgramName, Team, names_a_host_file};
use super::results::EntryResults;
use super::source::Place;
use super::task::Task;
use crate::error::{self, Error, ErrorKind};
use crate::image_cache::ImageCache;
use crate::secrets::read_secret;

/// A team with its programs compiled and its secrets read, ready to run any number of times.
///
/// ```
/// # use cohab_teams::{LoadedTeam, RunOptions, Task, Team};
/// # #[tokio::main] async fn main() -> cohab_teams::Result<()> {
/// let team = Team::parse("agents.a = { program = 'echo', args = ['{{word}}'] }", "t".as_ref())?;
/// let team = LoadedTeam::new(&cohab::Host::new()?, team).await?;
/// let result = team.run(&Task::parse(r#"{"word": "hi"}"#)?, &RunOptions::default()).await?;
/// assert_eq!(result.agents["a"].stdout, "hi\n");
/// # Ok(()) }
/// ```
pub struct LoadedTeam {
    pub(super) team: Team,
    /// One for each entry, or none where the sandbox looks the name up when the entry starts.
    pub(super) programs: Vec<Option<Program>>,
    pub(crate) host: Host,
    pub(crate) images: ImageCache,
    /// The sandbox's settings that no task can change.
    spec: SandboxSpec,
    /// One for each of the team's `programs`.
    registered: Vec<Program>,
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
    pub fn of(entry: &Entry, program: Option<&Program>) -> Self {
        let Some(program) = program else {
            return Self::Process;
        };
        match (&entry.message, program.is_agent(), program.is_process()) {
            (Some(_), true, _) => Self::Asked,
            (None, true, false) => Self::Peer,
            _ => Self::Process,
        }
    }
}

impl LoadedTeam {
    /// Compiles the team's programs, and reads its secrets from the host's variables.
    ///
    /// # Errors
    /// If a program or a secret is missing, or an entry's program does not suit its part.
    pub async fn new(host: &Host, team: Team) -> error::Result<Self> {
        let settings = &team.sandbox;
        let mut spec = settings.spec.clone();
        for (secret, place) in spec.secrets.iter_mut().zip(&settings.secret_places) {
            read_secret(secret).with_context(|| place.clone())?;
        }
        let bundled = host.bundled();
        let mut registered = Vec::new();
        for source in settings.programs.values() {
            registered.push(load(host, &team, &bundled, source).await?);
        }
        let mut known: HashMap<_, _> = settings
            .programs
            .keys()
            .zip(registered.iter().cloned().map(Some))
            .collect();
        let mut programs = Vec::new();
        for Entry { program, .. } in &team.entries {
            if !known.contains_key(&program.text) {
                known.insert(
                    &program.text,
                    load_entry(host, &team, &bundled, program).await?,
                );
            }
            programs.push(known[&program.text].clone());
        }
        check_peers(&team, &programs)?;
        Ok(Self {
            team,
            programs,
            host: host.clone(),
            images: ImageCache::new(host),
            spec,
            registered,
        })
    }

    /// The team file.
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// The team's sandbox, without the image, files and variables that a task may fill in.
    pub(crate) async fn bare_sandbox(&self) -> error::Result<Sandbox> {
        self.create(self.spec.clone(), "[sandbox]").await
    }

    /// The task's image. `digest` is the one that a batch has fixed for it.
    pub(crate) async fn image(
        &self,
        task: &Task,
        digest: Option<&str>,
    ) -> error::Result<Option<String>> {
        Ok(match (self.team.image(task)?, digest) {
            (None, _) => None,
            (Some(image), None) if image.build.is_some() || image.is_confined => {
                Some(Box::pin(image.resolve(&self.host)).await?)
            }
            (Some(image), None) => Some(image.source.to_string()),
            (Some(image), Some(digest)) => {
                Box::pin(image.fetch(&self.host, digest)).await?;
                Some(digest.to_owned())
            }
        })
    }

    /// The task's sandbox, but for its image.
    pub(crate) fn spec(&self, task: &Task) -> error::Result<SandboxSpec> {
        let mut spec = self.spec.clone();
        if let Some(files) = &self.team.sandbox.files {
            spec.files = Some(self.team.resolve_files(files, task)?);
        }
        for (key, value) in &self.team.sandbox.env {
            let value = value.render(task, &EntryResults::new())?;
            spec.env.push((key.clone(), value));
        }
        Ok(spec)
    }

    /// A sandbox with the team's programs. An error names `table` as the place of the settings.
    pub(crate) async fn create(&self, spec: SandboxSpec, table: &str) -> error::Result<Sandbox> {
        let mut builder = self.host.sandbox().spec(spec);
        for (name, program) in self.team.sandbox.programs.keys().zip(&self.registered) {
            builder = builder.program(name, program);
        }
        let created = Box::pin(builder.create()).await;
        Ok(created.with_context(|| format!("{}, {table}", self.team.path.display()))?)
    }
}

impl fmt::Debug for LoadedTeam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LoadedTeam").field(&self.team.path).finish()
    }
}

/// An agent is never looked up in an image, where a solver could plant a judge.
async fn load_entry(
    host: &Host,
    team: &Team,
    bundled: &[String],
    name: &ProgramName,
) -> Result<Option<Program>> {
    if names_a_host_file(&name.text, team.has_image()) {
        return load(host, team, bundled, name).await.map(Some);
    }
    if !bundled.contains(&name.text) {
        return Ok(None);
    }
    let program = load(host, team, bundled, name).await?;
    Ok(program.is_agent().then_some(program))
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
        .map_err(|error| match error {
            cohab::Error::NotFound(_) => Error::new(ErrorKind::NoSuchProgram, error),
            _ => error.into(),
        })
        .with_context(|| name.place.clone())
}

/// Refuses settings that need a result from an agent without a message, which never has one.
fn check_peers(team: &Team, programs: &[Option<Program>]) -> Result<()> {
    let is_peer =
        |index: usize| Role::of(&team.entries[index], programs[index].as_ref()) == Role::Peer;
    let refuse = |index: usize, place: &Place, what: &str| {
        if is_peer(index) {
            let name = &team.entries[index].name;
            bail!("{place}: `{name}` has no `message`, so it only answers its peers and {what}");
        }
        Ok(())
    };
    for (index, entry) in team.entries.iter().enumerate() {
        for first in &entry.after {
            refuse(first.index, &first.place, "cannot appear in `after`")?;
        }
        if entry.fork {
            refuse(index, &entry.program.place, "would have none in a fork")?;
        }
    }
    match &team.score {
        Some(judge) => refuse(judge.index, &judge.place, "cannot give the `score`"),
        None => Ok(()),
    }
}
