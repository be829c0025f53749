//! The tools that every client is offered, and what a model is told about each.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use cohab::{Gate, Host, Policy};
use cohab_toolbox::{EditFile, ReadFile, SESSION, ShellFacts, WriteFile};
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::Value;

use super::agents::AgentTool;
use super::files::ListFiles;
use super::jobs::{ReadJob, StopJob};
use super::shell::{Bash, InSession};
use crate::context::Context;
use crate::flags::{SandboxFlags, UserFlag};

const READS_IMAGES: &str = "A PNG, JPEG, GIF or WebP file is shown as an image.";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bash,
    ReadFile,
    WriteFile,
    EditFile,
    ListFiles,
    Shell,
    ReadJob,
    StopJob,
    Agent,
}

pub struct Catalog {
    pub tools: Vec<Tool>,
    kinds: HashMap<String, Kind>,
    /// The names of the secrets, which every command and agent may use.
    pub secrets: Vec<String>,
    pub user: UserFlag,
    /// The owner's timeout, which a model can only lower.
    pub longest: Duration,
}

impl Catalog {
    pub async fn new(
        flags: &SandboxFlags,
        user: UserFlag,
        host: &Host,
        context: &Context,
    ) -> Result<Self> {
        let (mut commands, mut agents) = (host.bundled(), Vec::new());
        for (name, _) in &flags.programs {
            if flags.program(host, name, context).await?.is_agent() {
                AgentTool::check_name(name)?;
                agents.push(&**name);
            } else {
                commands.push(name.clone());
            }
        }
        let spec = flags.spec()?;
        let policy = Policy::new(&spec.network.allow, &spec.network.block)?;
        let mut catalog = Self {
            tools: Vec::new(),
            kinds: HashMap::new(),
            secrets: flags.secret_names().into_iter().map(String::from).collect(),
            longest: spec.effective_limits().timeout,
            user,
        };
        let facts = ShellFacts {
            programs: (!flags.has_image()).then_some(commands),
            allow: policy.allow(),
            block: policy.block(),
        };
        let reads = ToolAnnotations::new().read_only(true).open_world(false);
        let writes = ToolAnnotations::new().open_world(false);
        let runs = ToolAnnotations::new().open_world(!facts.allow.is_empty());
        // With the `per-agent` gate, a guest that outlives its call would keep the turn and block
        // every later call.
        let may_last = spec.network.gate != Gate::PerAgent || !policy.is_restricted();
        // Leave out a built-in tool if an agent has its name.
        let is_free = |names: &[&str]| may_last && !agents.iter().any(|name| names.contains(name));
        let has_jobs = is_free(&["read_job", "stop_job"]);

        let bash = catalog.describe_bash(&facts, flags);
        catalog.add("bash", Kind::Bash, &bash, Bash::schema(has_jobs), &runs)?;
        let read = format!("{} {READS_IMAGES}", ReadFile::DESCRIPTION);
        let (write, edit) = (WriteFile::DESCRIPTION, EditFile::DESCRIPTION);
        let list = ListFiles::DESCRIPTION;
        catalog.add(
            "read_file",
            Kind::ReadFile,
            &read,
            ReadFile::schema(),
            &reads,
        )?;
        catalog.add(
            "write_file",
            Kind::WriteFile,
            write,
            WriteFile::schema(),
            &writes,
        )?;
        catalog.add(
            "edit_file",
            Kind::EditFile,
            edit,
            EditFile::schema(),
            &writes,
        )?;
        catalog.add(
            "list_files",
            Kind::ListFiles,
            list,
            ListFiles::schema(),
            &reads,
        )?;
        if is_free(&["shell"]) {
            let shell = format!("Like `bash`, with the same programs and files. {SESSION}");
            catalog.add("shell", Kind::Shell, &shell, InSession::schema(), &runs)?;
        }
        if has_jobs {
            let (read, stop) = (ReadJob::DESCRIPTION, StopJob::DESCRIPTION);
            catalog.add("read_job", Kind::ReadJob, read, ReadJob::schema(), &reads)?;
            catalog.add("stop_job", Kind::StopJob, stop, StopJob::schema(), &writes)?;
        }
        for name in agents {
            let description = AgentTool::describe(name);
            catalog.add(name, Kind::Agent, &description, AgentTool::schema(), &runs)?;
        }
        Ok(catalog)
    }

    pub fn kind(&self, name: &str) -> Option<Kind> {
        self.kinds.get(name).copied()
    }

    pub fn agents(&self) -> impl Iterator<Item = &String> {
        let agents = self.kinds.iter().filter(|(_, kind)| **kind == Kind::Agent);
        agents.map(|(name, _)| name)
    }

    fn add(
        &mut self,
        name: &str,
        kind: Kind,
        description: &str,
        schema: Value,
        annotations: &ToolAnnotations,
    ) -> Result<()> {
        ensure!(
            self.kinds.insert(name.into(), kind).is_none(),
            "--program {name}: there is already a tool of that name"
        );
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.insert("additionalProperties".into(), false.into());
        let tool = Tool::new(name.to_owned(), description.to_owned(), schema);
        self.tools.push(tool.annotate(annotations.clone()));
        Ok(())
    }

    fn describe_bash(&self, facts: &ShellFacts, flags: &SandboxFlags) -> String {
        let start = match flags.has_image() {
            true => "the image's working directory, but the other tools' paths start at /",
            false => "the workspace, /",
        };
        let mut description = format!(
            "{} A command runs for at most {}. It starts in {start}.",
            facts.describe(),
            humantime::format_duration(self.longest)
        );
        for (path, is_read_only) in flags.mounts() {
            let access = match is_read_only {
                true => "read-only",
                false => "writable",
            };
            description += &format!(" {path} is a {access} directory of the user's.");
        }
        if !self.secrets.is_empty() {
            description += &format!(
                " These variables stand for secrets, and work only in HTTP request headers: {}.",
                self.secrets.join(", ")
            );
        }
        description
    }
}
